use std::io::{self, BufRead, BufReader, Read};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use hopwire_rigs::{Port, Postgres, Redis, wait_until};

/// The state letter of a process that has not ended.
pub fn state(pid: u32) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?
        .1
        .chars()
        .next()
        .filter(|state| !"ZX".contains(*state))
}

#[test]
fn a_service_outlives_its_thread_but_not_its_value() {
    let redis = thread::spawn(Redis::start).join().unwrap();
    assert_eq!(redis.command(&["PING"]), "PONG");
    let (pid, folder) = (redis.pid(), redis.folder().to_owned());
    drop(redis);
    assert_eq!(state(pid), None);
    assert!(!folder.exists());
}

#[test]
fn even_a_frozen_service_goes_with_a_killed_test() {
    const VICTIM: &str = "KIT_TEST_VICTIM";
    if env::var_os(VICTIM).is_some() {
        let postgres = Postgres::start();
        postgres.freeze();
        let pids: Vec<_> = postgres.pids().iter().map(u32::to_string).collect();
        eprintln!("{}:{}", pids.join(" "), postgres.folder().display());
        io::stdin().read_to_end(&mut Vec::new()).unwrap();
        return;
    }

    let mut victim = Command::new(env::current_exe().unwrap())
        .args([
            "--nocapture",
            "even_a_frozen_service_goes_with_a_killed_test",
        ])
        .env(VICTIM, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(victim.stderr.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let (pids, folder) = line.split_once(':').unwrap();
    let alive = || {
        pids.split(' ')
            .filter_map(|pid| state(pid.parse().unwrap()))
            .count()
    };
    assert!(alive() > 1 && Path::new(folder).exists());

    victim.kill().unwrap();
    victim.wait().unwrap();
    wait_until("Postgres and its folder are gone", || {
        alive() == 0 && !Path::new(folder).exists()
    });
}

#[test]
fn reserved_ports_are_distinct_and_free() {
    // Among 20,000 ports, 500 unguarded picks would collide 998 times in 1,000.
    let ports: Vec<_> = (0..500).map(|_| Port::reserve()).collect();
    let mut numbers: Vec<_> = ports.iter().map(Port::number).collect();
    numbers.sort();
    numbers.dedup();
    assert_eq!(numbers.len(), ports.len());
    TcpListener::bind(ports[0].address()).unwrap();
}
