//! SIGHUP, and a log that nobody reads.

use std::io::Write;
use std::process::{Child, Stdio};

use hopwire_rigs::{Port, wait_until};
use rustix::process::{Pid, Signal, kill_process};

use crate::clicks::{click_many, reach, stats_of};
use crate::support::*;

fn send(signal: Signal, pid: u32) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

#[test]
fn a_node_goes_on_after_sighup() {
    let site = crate::https::Site::start("");
    send(Signal::HUP, site.server.pid());
    wait_until("it has reloaded", || {
        site.server.log().contains("certificates were read again")
    });
    assert!(site.server.stop().success());

    let server = Server::start(Store::Sqlite);
    let code = server.create(json!({"url": page(1)}));
    click_many(&server, &code, 5);
    send(Signal::HUP, server.pid());
    reach(&server, &stats_of(&code), "clicks", 5);
}

struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_full_pipe_on_standard_error_holds_up_neither_requests_nor_a_stop() {
    let (_unread, mut pipe) = std::io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&pipe, true).unwrap();
    while pipe.write(b"#").is_ok() {}
    rustix::io::ioctl_fionbio(&pipe, false).unwrap();

    let (port, data, key) = (
        Port::reserve(),
        tempfile::tempdir().unwrap(),
        "a-key-of-some-length",
    );
    let mut command = hopwire(&[
        "--log=debug",
        "--listen",
        &port.address().to_string(),
        "--data-dir",
    ]);
    command
        .arg(data.path())
        .env("HOPWIRE_ADMIN_KEY", key)
        .stdout(Stdio::null())
        .stderr(pipe);
    let mut server = Killed(command.spawn().unwrap());
    wait_until("it listens", || Connection::open(port.address()).is_ok());
    let mut connection = Connection::open(port.address()).unwrap();
    let mut ask = |method, path, body: String| {
        connection
            .request(method, path, &[("X-Api-Key", key)], body.as_bytes())
            .unwrap()
            .status
    };
    assert_eq!(ask("GET", "/healthz", String::new()), 200);
    assert_eq!(ask("POST", LINKS, json!({"url": page(1)}).to_string()), 201);

    send(Signal::TERM, server.0.id());
    wait_until("it stops", || server.0.try_wait().unwrap().is_some());
    assert!(server.0.wait().unwrap().success());
}
