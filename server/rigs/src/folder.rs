//! A service's temporary folder, and the janitor that cleans up after it.

use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::programs::{cache, run};

// The janitor reads lines of process ids until its pipe closes, which the kernel does however this
// process ends. PR_SET_PDEATHSIG would fire when the starting thread ends, and leave the folder.
// The second `rm` is for files that a dying process still made.
const JANITOR: &str = r#"
while read -r line; do pids=$line; done
[ -z "$pids" ] || kill -s KILL $pids
rm -rf "$1" || { sleep 1; rm -rf "$1"; }
"#;

// `nobody`, on every Linux.
const UNPRIVILEGED_ID: u32 = 65_534;

pub(crate) struct Folder {
    path: PathBuf,
    /// The user who works here, if not ours.
    owner: Option<u32>,
    janitor: Child,
}

impl Folder {
    pub fn new(name: &str) -> Self {
        let path = tempfile::Builder::new()
            .prefix(&format!("hopwire-{name}-"))
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .expect("make a temporary folder")
            .keep();
        let janitor = Command::new("sh")
            .args(["-c", JANITOR, "janitor"])
            .arg(&path)
            .env_remove("pids")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of the reach of Ctrl-C.
            .process_group(0)
            .spawn()
            .expect("start sh");
        Self {
            path,
            owner: None,
            janitor,
        }
    }

    /// A folder for a program that refuses to run as root.
    pub fn unprivileged(name: &str) -> Self {
        let mut folder = Self::new(name);
        folder.owner = rustix::process::geteuid()
            .is_root()
            .then_some(UNPRIVILEGED_ID);
        folder
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path.join(name), contents).expect("write in a temporary folder");
    }

    /// Gives the folder and all that is now in it to its owner.
    pub fn hand_over(&self) {
        if let Some(id) = self.owner {
            run(Command::new("chown")
                .args(["-R", &format!("{id}:{id}")])
                .arg(&self.path));
        }
    }

    /// Makes a command run in this folder, as its owner.
    pub fn enter<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        if let Some(id) = self.owner {
            command.uid(id).gid(id);
        }
        command.current_dir(&self.path)
    }

    /// Replaces the list of processes to kill if this one dies.
    pub fn guard(&self, pids: &[u32]) {
        let pids: Vec<_> = pids.iter().map(u32::to_string).collect();
        let mut pipe = self.janitor.stdin.as_ref().expect("the janitor's pipe");
        pipe.write_all((pids.join(" ") + "\n").as_bytes())
            .expect("write to the janitor");
    }

    /// Fills the subfolder `data` by running `init`, or with a cached copy of what it made before.
    pub fn initialise(&self, init: &mut Command) {
        // An upgrade changes the program's time, and so the key.
        let installed = fs::metadata(init.get_program()).and_then(|file| file.modified());
        let mut key = DefaultHasher::new();
        (format!("{init:?}"), installed.ok()).hash(&mut key);
        let templates = cache().join("templates");
        let template = templates.join(format!("{:016x}", key.finish()));
        let data = self.path.join("data");
        let copy = |from: &Path, to: &Path| run(Command::new("cp").arg("-RT").args([from, to]));

        fs::create_dir_all(&templates).expect("make the cache folder");
        let lock = File::create(template.with_extension("lock")).expect("make a lock file");
        lock.lock().expect("lock a template");
        if template.exists() {
            lock.unlock().expect("unlock a template");
            copy(&template, &data);
        } else {
            self.hand_over();
            run(self.enter(init));
            let unfinished = template.with_extension("unfinished");
            copy(&data, &unfinished);
            fs::rename(unfinished, template).expect("save a template");
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.janitor.wait();
    }
}
