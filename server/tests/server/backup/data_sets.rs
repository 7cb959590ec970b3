//! What each schema version stored, which every later build must open whole.
//!
//! A set is a store, and the answers that the build which wrote it gave. A later build may add
//! fields to an answer. `scripts/data-set` writes the sets of the current version.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hopwire_rigs::{program, wait_until};
use serde::{Deserialize, Serialize};

use super::{Issued, Vault, example, names_in, start_again};
use crate::clicks::{click_many, reach, stats_of};
use crate::support::*;

on_both_stores!(each_migration_has_a_data_set, each_data_set_opens_whole);

const ANSWERS: &str = "answers.json";
/// Their rows come and go within minutes, or only with Kafka.
pub const PASSING_TABLES: [&str; 5] = [
    "click_deliveries",
    "flushed",
    "leases",
    "outbox",
    "submissions",
];

#[derive(Deserialize, Serialize)]
struct DataSet {
    /// A hash of each.
    migrations: BTreeMap<String, String>,
    settings: String,
    /// Codes that the pools have handed out.
    issued: Vec<String>,
    answers: Vec<(Probe, Value)>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Probe {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub status: u16,
}

impl Probe {
    pub fn new(method: &str, path: &str, headers: &[(&str, &str)], status: u16) -> Self {
        let owned = |&(name, value): &(&str, &str)| (name.into(), value.into());
        Self {
            method: method.into(),
            path: path.into(),
            headers: headers.iter().map(owned).collect(),
            body: String::new(),
            status,
        }
    }

    /// The JSON of a success, or else where the answer leads.
    pub fn ask(&self, server: &Server) -> Value {
        let mut headers = BTreeMap::from([
            ("User-Agent", BROWSER),
            ("Accept", "text/html"),
            ("X-Api-Key", server.admin_key()),
        ]);
        headers.extend((self.headers.iter()).map(|(name, value)| (&**name, &**value)));
        let headers = Vec::from_iter(headers);
        let response = server.request(&self.method, &self.path, &headers, &self.body);
        assert_eq!(response.status, self.status, "{self:?} {}", response.text());
        match self.status {
            200 => response.json(200),
            _ => json!(response.header("location")),
        }
    }
}

impl Store {
    fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Postgres => "postgres",
        }
    }

    fn sets_folder(self) -> PathBuf {
        let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
        tests.join("data-sets").join(self.name())
    }

    fn sets(self) -> Vec<(PathBuf, DataSet)> {
        let read = |name| {
            let folder = self.sets_folder().join(name);
            let set = serde_json::from_slice(&fs::read(folder.join(ANSWERS)).unwrap());
            (folder, set.unwrap())
        };
        let sets = Vec::from_iter(names_in(&self.sets_folder()).into_iter().map(read));
        assert!(!sets.is_empty());
        sets
    }

    fn migrations(self) -> BTreeMap<String, String> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../migrations");
        let (mut paths, mut hashes) = (vec![self.name().to_owned()], BTreeMap::new());
        while let Some(path) = paths.pop() {
            let file = root.join(&path);
            if file.is_dir() {
                paths.extend(names_in(&file).iter().map(|name| format!("{path}/{name}")));
            } else {
                let hash = xxhash_rust::xxh3::xxh3_64(&fs::read(file).unwrap());
                hashes.insert(path, format!("{hash:016x}"));
            }
        }
        hashes
    }
}

fn each_migration_has_a_data_set(store: Store) {
    let (migrations, sets) = (store.migrations(), store.sets());
    for (folder, set) in &sets {
        for (name, hash) in &set.migrations {
            assert!(
                migrations.get(name) == Some(hash),
                "{name} has changed since {folder:?} was made. If it is released, add a migration \
                 instead; if not, run scripts/data-set"
            );
        }
    }
    assert!(
        sets.iter().any(|(_, set)| set.migrations == migrations),
        "a migration has no data set; run scripts/data-set"
    );
}

fn each_data_set_opens_whole(store: Store) {
    for (folder, set) in store.sets() {
        let flags = store.flags();
        if store == Store::Postgres {
            let dump = fs::read(folder.join("dump.sql")).unwrap();
            client(
                "psql",
                &flags,
                &["--no-psqlrc", "--set=ON_ERROR_STOP=1"],
                dump,
            );
        }
        let server = Server::with_flags(flags, &set.settings);
        if store == Store::Sqlite {
            let (backup, data) = (folder.join("backup.tar"), server.data_dir());
            run(hopwire(&["restore", "--check"]).arg(&backup), "").ok();
            // Unpacked and not restored, since an upgrade skips no codes.
            server.kill();
            fs::remove_dir_all(&data).unwrap();
            let mut archive = tar::Archive::new(fs::File::open(backup).unwrap());
            archive.unpack(data).unwrap();
            start_again(&server);
        }
        wait_for_spool(&server);
        for (probe, expected) in &set.answers {
            let place = format!("{}: {}", folder.display(), probe.path);
            assert_holds(&probe.ask(&server), expected, &place);
        }

        let mut issued = Issued(set.issued.into_iter().collect());
        for pool in example::POOLS {
            issued.draw(&server, pool, 500);
        }
        server.edit("edited", json!({"url": page(1)})).json(200);
        let clicks = server.get(&stats_of("busy"))["clicks"].as_u64().unwrap() as usize;
        click_many(&server, "busy", 3);
        reach(&server, &stats_of("busy"), "clicks", clicks + 3);
    }
}

#[track_caller]
fn assert_holds(found: &Value, expected: &Value, place: &str) {
    match (found, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, field) in fields {
                assert_holds(&found[name], field, &format!("{place} .{name}"));
            }
        }
        (Value::Array(found), Value::Array(items)) if found.len() == items.len() => {
            for (number, (found, item)) in found.iter().zip(items).enumerate() {
                assert_holds(found, item, &format!("{place} [{number}]"));
            }
        }
        // A fraction may lose its last bit on the way through a file.
        _ if expected.is_f64() => {
            let [found, expected] = [found, expected].map(|n| n.as_f64().map(|n| n as f32));
            assert_eq!(found, expected, "{place}");
        }
        _ => assert_eq!(found, expected, "{place}"),
    }
}

fn wait_for_spool(server: &Server) {
    wait_until("the spool is counted", || {
        server.metric("click_spool_bytes") == 0.0
    });
    assert_eq!(server.metric("click_messages_skipped_total"), 0.0);
}

/// Runs one of Postgres's programs on the database that the flags name.
fn client(name: &str, flags: &[String], args: &[&str], input: impl AsRef<[u8]>) -> String {
    let mut command = Command::new(program(name));
    command.arg(flags[0].replace("--database-url", "--dbname"));
    run(command.args(args), input).ok()
}

#[test]
#[ignore = "it writes the data sets; scripts/data-set runs it"]
fn write_the_current_sets() {
    [Store::Sqlite, Store::Postgres].into_iter().for_each(write);
}

fn write(store: Store) {
    let (flags, migrations) = (store.flags(), store.migrations());
    let folder = store.sets_folder().join(format!("{:04}", migrations.len()));
    let server = Server::with_flags(flags.clone(), example::SETTINGS);
    let probes = example::fill(&server);
    let issued = example::POOLS.map(|pool| server.acquire(&format!("pool={pool}&count=10")));

    // The first column of a query's rows, in each of the store's databases.
    let ask = |query: &str| match store {
        Store::Postgres => {
            let rows = client("psql", &flags, &["-XAtc", query], "");
            Vec::from_iter(rows.lines().map(String::from))
        }
        Store::Sqlite => {
            let links = rusqlite::Connection::open(server.data_dir().join("links.db")).unwrap();
            let clicks = server.data_dir().join("clicks.db");
            (links.execute("ATTACH ?1 AS clicks", [clicks.to_str()])).unwrap();
            let mut query = links.prepare(query).unwrap();
            let rows = query.query_map([], |row| row.get(0)).unwrap();
            Vec::from_iter(rows.map(Result::unwrap))
        }
    };
    wait_until("the busy link has rollups", || {
        let busy = hopwire_core::LinkId::CODED;
        !ask(&format!(
            "SELECT 'yes' FROM click_rollups WHERE link = {busy}"
        ))
        .is_empty()
    });
    assert!(server.stop().success());
    // A set stands for a store that is upgraded where it is, and must not be taken for a copy.
    server.sql("UPDATE installation SET identity = NULL");
    let tables = ask(match store {
        Store::Sqlite => "SELECT name FROM pragma_table_list WHERE name NOT LIKE 'sqlite%'",
        Store::Postgres => {
            "SELECT relname FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition
             AND relnamespace = 'public'::regnamespace"
        }
    });
    for table in tables
        .iter()
        .filter(|&table| !PASSING_TABLES.contains(&&**table))
    {
        let rows = ask(&format!("SELECT 'yes' FROM {table} LIMIT 1"));
        assert!(!rows.is_empty(), "example.rs leaves `{table}` empty");
    }

    let (name, contents) = if store == Store::Sqlite {
        example::spool(&server, 1..8);
        let vault = Vault::new("");
        vault.back_up(&server);
        ("backup.tar", fs::read(vault.path("saved")).unwrap())
    } else {
        let dump = client("pg_dump", &flags, &["--no-owner"], "");
        // These lines tie a dump to one release of Postgres.
        let tied = [
            "\\restrict",
            "\\unrestrict",
            "SET transaction_timeout",
            "--",
        ];
        let is_kept =
            |line: &&str| *line != "\n" && !tied.iter().any(|start| line.starts_with(start));
        let lines = dump.split_inclusive('\n').filter(is_kept);
        ("dump.sql", String::from_iter(lines).into())
    };
    start_again(&server);
    wait_for_spool(&server);
    let answer = |probe: Probe| {
        let answer = probe.ask(&server);
        (probe, answer)
    };
    let set = DataSet {
        migrations,
        settings: example::SETTINGS.into(),
        issued: issued.concat(),
        answers: probes.into_iter().map(answer).collect(),
    };
    // A line for each answer, so that a diff can be read.
    let json = serde_json::to_string(&set).unwrap();
    let json = json.replace(r#"[{"method""#, "\n[{\"method\"") + "\n";
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(name), contents).unwrap();
    fs::write(folder.join(ANSWERS), json).unwrap();
}
