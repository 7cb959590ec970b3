//! Who a click is from, and where, behind proxies and without.

use std::fs;

use crate::clicks::{click, reach, shares, stats_of};
use crate::support::*;

/// In MaxMind's format: 0.0.0.0/2 is in Chile, and 128.0.0.0/1 in Kenya, by another vendor's layout.
fn country_file() -> Vec<u8> {
    let text = |text: &str| [&[0x40 | text.len() as u8], text.as_bytes()].concat();
    let map = |fields: &[(&str, Vec<u8>)]| {
        let fields = fields
            .iter()
            .map(|(name, value)| [text(name), value.clone()].concat());
        [vec![0xe0 | fields.len() as u8], fields.flatten().collect()].concat()
    };
    let chile = map(&[("country", map(&[("iso_code", text("CL"))]))]);
    let kenya = map(&[("country_code", text("KE"))]);
    // A branch names a node, or nothing (the number of nodes), or data from 16 past that.
    let tree = [1, 18 + chile.len() as u8, 18, 2]
        .map(|branch| [0, 0, branch])
        .concat();
    let metadata = map(&[
        ("binary_format_major_version", vec![0xa1, 2]),
        ("binary_format_minor_version", vec![0xa0]),
        ("build_epoch", vec![0x01, 0x02, 1]),
        ("database_type", text("Test")),
        ("description", map(&[])),
        ("ip_version", vec![0xa1, 4]),
        ("languages", vec![0x00, 0x04]),
        ("node_count", vec![0xc1, 2]),
        ("record_size", vec![0xa1, 24]),
    ]);
    [
        tree,
        vec![0; 16],
        chile,
        kenya,
        b"\xab\xcd\xefMaxMind.com".into(),
        metadata,
    ]
    .concat()
}

#[test]
fn only_a_trusted_proxy_names_the_client_and_no_address_is_stored() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, country_file()).unwrap();
    let settings = |proxies| {
        format!(
            "country_file = {:?}\ncountry_header = 'CF-IPCountry'\ntrusted_proxies = {proxies}",
            file.path()
        )
    };
    let server = Server::with_settings(Store::Sqlite, &settings("['127.0.0.1', '10.0.0.0/8']"));
    let visit = |code| {
        server.create(json!({"url": page(1), "code": code}));
        click(
            &server,
            code,
            &[("X-Forwarded-For", "203.0.113.77, 9.9.9.9, 10.0.0.2")],
        );
        click(&server, code, &[("X-Forwarded-For", "203.0.113.77")]);
        click(
            &server,
            code,
            &[
                ("X-Forwarded-For", "203.0.113.77"),
                ("cf-ipcountry", "NO"),
                ("Accept", "*/*"),
            ],
        );
        click(&server, code, &[("X-Forwarded-For", "2001:db8::1")]);
        let stats = reach(&server, &stats_of(code), "clicks", 4);
        (
            shares(&stats["countries"], "name"),
            stats["visitors"].as_u64().unwrap(),
        )
    };
    assert_eq!(visit("trusted"), ("CL=1 KE=1 NO=1 unknown=1".into(), 3));
    assert!(!server.log().contains("--trusted-proxies"));

    server.restart(Some(&settings("['10.0.0.0/8']")));
    assert_eq!(visit("untrusted"), ("unknown=4".into(), 1));
    assert_eq!(server.log().matches("--trusted-proxies").count(), 1);
    let files = fs::read_dir(server.data_dir())
        .unwrap()
        .flatten()
        .map(|entry| entry.path());
    for bytes in files.chain([server.log_file()]).flat_map(fs::read) {
        for address in [&b"203.0.113.77"[..], &[203, 0, 113, 77], &[77, 113, 0, 203]] {
            assert_eq!(memchr::memmem::find(&bytes, address), None);
        }
    }
}
