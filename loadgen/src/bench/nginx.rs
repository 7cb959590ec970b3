//! nginx as a redirector: a `map` of the links, and a buffered access log as its record of clicks.

use std::collections::HashSet;
use std::fmt::Write;
use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::certificate::Certificate;
use super::{Bench, POLL, Server};
use crate::api::{Api, Seeded};

/// A `map` ignores case, and refuses two keys that differ in nothing else. Among a million
/// codes about ten pairs do, so one of each is left out of the traffic for every server.
pub fn drop_case_twins(links: &mut Vec<Seeded>) {
    let mut seen = HashSet::with_capacity(links.len());
    links.retain(|link| seen.insert(link.code.to_ascii_lowercase()));
}

pub fn start(
    bench: &Bench,
    program: &Path,
    links: &[Seeded],
    tls: Option<&(Certificate, SocketAddr)>,
) -> Result<Server> {
    let address = bench.free_address();
    let mut map = String::new();
    for Seeded { code, url } in links {
        writeln!(map, "/{code} \"{url}\";")?;
    }
    let buckets = (links.len() * 4).max(2048);
    // No client resumes a session here, so nginx is spared the making of tickets.
    let tls = tls.map_or_else(String::new, |(certificate, address)| {
        let [certificate, key] = ["crt", "key"].map(|extension| certificate.file(extension));
        format!(
            "listen {address} ssl backlog=4096 deferred;
        ssl_certificate {certificate:?}; ssl_certificate_key {key:?};
        ssl_protocols TLSv1.3; ssl_ecdh_curve X25519;
        ssl_session_tickets off; ssl_conf_command NumTickets 0;"
        )
    });
    // One process, so that its CPU time and memory are all in one place.
    let config = format!(
        r#"daemon off;
master_process off;
pid nginx.pid;
error_log stderr error;
events {{ worker_connections 4096; multi_accept on; }}
http {{
    access_log access.log combined buffer=64k;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    keepalive_requests 1000000000;
    map_hash_max_size {buckets};
    map_hash_bucket_size 512;
    map $uri $target {{
{map}    }}
    server {{
        listen {address} backlog=4096 deferred;
        {tls}
        if ($target) {{ return 302 $target; }}
        return 404;
    }}
}}
"#
    );
    let folder = bench.path("nginx");
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("nginx.conf"), config)?;
    let mut command = Command::new(program);
    command.arg("-p").arg(folder);
    command.args(["-c", "nginx.conf", "-e", "stderr"]);
    let server = bench.start("nginx", command, Api::at(address, None))?;
    server.wait_until("answer", POLL, |api| {
        Ok(api.request("GET", "/", None).is_ok())
    })?;
    Ok(server)
}
