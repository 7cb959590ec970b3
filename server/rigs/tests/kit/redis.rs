use std::fs;

use hopwire_rigs::{Options, Redis};
use rustix::thread::{CpuSet, sched_getaffinity};

#[test]
fn a_write_survives_a_kill() {
    let redis = Redis::start();
    redis.command(&["RPUSH", "list", "a", "b c"]);
    redis.kill();
    redis.start_again();
    assert_eq!(redis.command(&["LRANGE", "list", "0", "-1"]), "a\nb c");
}

#[test]
fn a_restore_forgets_what_came_after_the_snapshot() {
    for append_only in ["yes", "no"] {
        let redis = Redis::start_with(&Options::new().args(["--appendonly", append_only]));
        redis.command(&["SET", "n", "1"]);
        let snapshot = redis.snapshot();
        for _ in 0..2 {
            assert_eq!(redis.command(&["INCR", "n"]), "2");
            redis.restore(&snapshot);
        }
        assert_eq!(redis.command(&["GET", "n"]), "1");
    }
}

#[test]
#[should_panic(expected = "unknown command")]
fn an_error_reply_fails_the_test() {
    Redis::start().command(&["NONSENSE"]);
}

#[test]
fn pinning_holds_across_a_restart() {
    let allowed = sched_getaffinity(None).unwrap();
    let core = (0..CpuSet::MAX_CPU)
        .find(|&core| allowed.is_set(core))
        .unwrap();
    let redis = Redis::start_with(&Options::new().cores(&[core]));
    assert!(redis.stop().success());
    redis.start_again();
    let status = fs::read_to_string(format!("/proc/{}/status", redis.pid())).unwrap();
    assert!(
        status.contains(&format!("Cpus_allowed_list:\t{core}\n")),
        "{status}"
    );
}
