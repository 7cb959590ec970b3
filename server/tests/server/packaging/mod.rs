//! The files in `packaging/` agree with the server, and with the tools that read them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hopwire_rigs::program;

use crate::support::*;

const ALERTS: &str = "prometheus/alerts.yml";
const DASHBOARD: &str = "grafana/hopwire.json";

fn path(name: &str) -> PathBuf {
    let server = Path::new(env!("CARGO_MANIFEST_DIR"));
    server.join("../packaging").join(name)
}

fn read(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap()
}

#[track_caller]
fn promtool(args: &[&str], file: &Path) {
    run(Command::new(program("promtool")).args(args).arg(file), "").ok();
}

/// Each word that starts with `prefix`, and the text after it.
fn words<'a>(text: &'a str, prefix: &'a str) -> Vec<(&'a str, &'a str)> {
    let word = |(start, _)| {
        let rest: &str = &text[start..];
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        rest.split_at(end.unwrap_or(rest.len()))
    };
    let words = Vec::from_iter(text.match_indices(prefix).map(word));
    assert!(!words.is_empty(), "nothing starts with {prefix}");
    words
}

#[test]
fn each_alert_fires_in_a_test_and_is_in_the_manual() {
    promtool(&["test", "rules"], &path("prometheus/alerts.test.yml"));
    let config = path("prometheus/prometheus.yml");
    promtool(&["check", "config", "--syntax-only"], &config);
    let (alerts, tests) = (read(ALERTS), read("prometheus/alerts.test.yml"));
    let manual = read("../docs/monitoring.md");
    for (name, _) in words(&alerts.replace("alert: ", "alert_"), "alert_") {
        let name = &name["alert_".len()..];
        let firing = format!("{name}\n        exp_alerts:");
        assert!(tests.contains(&firing), "no test fires {name}");
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn the_dashboards_queries_parse() {
    let dashboard: Value = serde_json::from_str(&read(DASHBOARD)).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.flat_map(|panel| panel["targets"].as_array().into_iter().flatten());
    let rules = Vec::from_iter(targets.enumerate().map(|(number, target)| {
        let query = target["expr"].as_str().unwrap();
        json!({"record": format!("query{number}"), "expr": query.replace("$__rate_interval", "1m")})
    }));
    assert!(rules.len() > 20);
    let file = tempfile::NamedTempFile::new().unwrap();
    let groups = json!({"groups": [{"name": "dashboard", "rules": rules}]});
    fs::write(&file, groups.to_string()).unwrap();
    promtool(&["check", "rules"], file.path());
}

#[cfg(feature = "kafka")]
#[test]
fn a_node_serves_each_metric_and_label_that_is_asked_for() {
    // The outbox has its metrics whether or not a broker answers.
    let ports = [(); 2].map(|()| hopwire_rigs::Port::reserve());
    let [no_broker, admin] = ports.each_ref().map(|port| port.address());
    let settings = format!("kafka_brokers = '{no_broker}'\nadmin_listen = '{admin}'");
    let site = crate::https::Site::start(&settings);
    let key = [("X-Api-Key", site.server.admin_key())];
    let mut served = String::new();
    hopwire_rigs::wait_until("the store tells its size in time", || {
        let answer = (Connection::open(admin).unwrap()).request("GET", "/metrics", &key, b"");
        served = answer.unwrap().text().into();
        served.contains("hopwire_store_bytes")
    });
    for file in [ALERTS, DASHBOARD] {
        for (name, rest) in words(&read(file), "hopwire_") {
            let is_sample = |line: &&str| line.split(['{', ' ']).next() == Some(name);
            let sample = served.lines().find(is_sample);
            let sample = sample.unwrap_or_else(|| panic!("{file} names {name}"));
            let selector = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            for matcher in selector.iter().flat_map(|(inside, _)| inside.split(", ")) {
                let label = matcher.split(['=', '!']).next().unwrap();
                let is_from_prometheus = ["job", "instance"].contains(&label);
                assert!(
                    is_from_prometheus || sample.contains(&format!("{label}=\"")),
                    "{file} asks {name} for {label}"
                );
            }
        }
    }
}

#[test]
fn the_settings_and_variables_are_the_servers() {
    let settings = read("hopwire.toml");
    let (local, public) = settings.split_once("\n#base_url").unwrap();
    let public = format!("base_url{}", public.replace("\n#", "\n"));
    for (settings, line) in [
        (local, "\ndata_dir = \"/var/lib/hopwire\""),
        (&public, "\ntls_listen = "),
    ] {
        let ran = run(&mut hopwire(&["config", "--config=/dev/stdin"]), settings);
        assert!(format!("\n{}", ran.ok()).contains(line));
    }

    let help = [&["--help"][..], &["link", "--help"]].map(|args| run(&mut hopwire(args), "").ok());
    let help = help.concat();
    for file in [
        "docker/Dockerfile",
        "docker/compose.yaml",
        "docker/compose.cluster.yaml",
        "systemd/hopwire.service",
    ] {
        for (variable, _) in words(&read(file), "HOPWIRE_") {
            let is_known = (words(&help, "HOPWIRE_").iter()).any(|(known, _)| *known == variable);
            assert!(is_known, "{file} sets {variable}");
        }
    }
}
