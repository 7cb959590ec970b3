//! The program as its users run it, against servers on loopback.

mod addresses;
mod bench;
mod calls;
mod capacity;
mod input;
mod mock;
mod report;
mod run;

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

use self::mock::{KEY, Mock};

/// A working folder, and the server that commands go to.
struct Shell {
    folder: TempDir,
    url: String,
}

impl Shell {
    fn at(mock: &Mock) -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            url: mock.url.clone(),
        }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hopwire-loadgen"));
        command
            .args(line.split_whitespace())
            .current_dir(&self.folder);
        command
            .env("HOPWIRE_URL", &self.url)
            .env_remove("HOPWIRE_API_URL")
            .env("HOPWIRE_API_KEY", KEY);
        command
    }

    fn output(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    #[track_caller]
    fn text(&self, line: &str, exit_code: i32) -> String {
        let output = self.output(line);
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(exit_code), "{line}: {complaint}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --json"), 0)).unwrap()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }
}

#[track_caller]
fn assert_refused(output: Output, message: &str) {
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2), "{complaint}");
    assert_eq!(complaint.lines().count(), 1, "{complaint}");
    assert!(complaint.contains(message), "{complaint}");
    assert!(output.stdout.is_empty());
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}
