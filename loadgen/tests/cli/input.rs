use hopwire_rigs::Port;
use serde_json::json;

use crate::mock::Mock;
use crate::{Shell, assert_refused};

const BRIEF: &str = "--rate 1000 --duration 20ms --warm-up 0s --connections 2";

#[test]
fn an_unreachable_server_is_one_line() {
    let (shell, closed) = (Shell::at(&Mock::start()), Port::reserve());
    for command in ["run", "capacity"] {
        let output = shell.output(&format!("{command} --url http://{}", closed.address()));
        assert_refused(output, "cannot reach");
    }
    assert_refused(shell.output("run --url localhost:1"), "such as http://");
    assert_refused(
        shell.output(&format!("run --url {}", shell.url.replace("http", "ftp"))),
        "not a server's address",
    );
}

#[test]
fn a_wrong_or_missing_key_is_one_line() {
    let shell = Shell::at(&Mock::start());
    for scenario in ["run redirect", "run create", "run acquire"] {
        let with = |key| {
            shell
                .command(scenario)
                .env("HOPWIRE_API_KEY", key)
                .output()
                .unwrap()
        };
        assert_refused(with("wrong"), "refused the key");
        assert_refused(with(""), "needs a key");
        assert_refused(with("a\r\nX-Injected: 1"), "no key has");
    }
}

#[test]
fn saved_links_are_read_back_and_their_targets_checked() {
    let mock = Mock::start();
    let shell = Shell::at(&mock);
    shell.json(&format!("run --links 3 --save-links links.csv {BRIEF}"));
    shell.write(
        "edited.csv",
        format!(
            "\u{feff}{}",
            shell.read("links.csv").replace("//news", "//olds")
        ),
    );
    assert_eq!(shell.json("run cold --links-file links.csv")["errors"], 0);
    let result = shell.json("run cold --links-file edited.csv");
    assert_eq!(result["faults"], json!({ "wrong Location": 1 }));
    assert_eq!(mock.links.lock().unwrap().len(), 3);

    shell.write("wide.csv", b"\xff\xfec\0o\0d\0e\0");
    assert_refused(shell.output("run --links-file wide.csv"), "not UTF-8");
}

#[test]
fn a_scenario_file_gives_way_to_flags() {
    let shell = Shell::at(&Mock::start());
    let file = "\u{feff}rate = 1_000\r\nduration = \"1h\"\r\nwarm_up = \"0s\"\r\nlinks = 5\r\n\
                no-keep-alive = true\r\npeak_rate = 9\r\n[mix]\r\nunknown = 1\r\nacquire = 1\r\n";
    shell.write("load.toml", file);
    let result = shell.json("run load.toml --duration 100ms");
    assert_eq!(result["requests"], 100);
    assert_eq!(result["settings"]["no_keep_alive"], true);
    let kinds: Vec<_> = result["kinds"].as_object().unwrap().keys().collect();
    assert_eq!(kinds, ["acquire", "unknown"]);
}

#[test]
fn a_bad_scenario_file_names_its_fault() {
    let shell = Shell::at(&Mock::start());
    for (file, message) in [
        ("rtae = 5", "`rtae` is not a setting"),
        ("duration = 5", "with its unit"),
        ("scenario = \"burst\"", "give redirect"),
        ("scenario = \"bad.toml\"", "not another file"),
        ("[mix]\ncreate = -1", "a weight"),
        ("[mix]\ncreate = 0", "above zero"),
        (
            "scenario = \"create\"\n[mix]\ncreate = 1",
            "only for the scenario `mixed`",
        ),
        ("threads = 4\nconnections = 2", "every thread"),
        ("pipeline = 2\nno_keep_alive = true", "rule each other out"),
    ] {
        shell.write("bad.toml", file);
        assert_refused(shell.output("run bad.toml"), message);
    }
    assert_refused(shell.output("run absent.toml"), "cannot read absent.toml");
}
