//! Imports that need the user's help.

use super::Session;
use super::browser::Browser;
use crate::support::*;

#[test]
fn an_unknown_header_is_mapped_with_a_preview() {
    let server = Server::start(Store::Sqlite);
    let browser = Browser::signed_in(&server);
    let file = server.folder().join("old.csv");
    std::fs::write(
        &file,
        format!(
            "Kürzel;Ziel;Aufrufe;Ablauf\nmesse;{};1200;2999-01-01\n",
            page(1)
        ),
    )
    .unwrap();
    browser.open("/admin/transfer");
    browser.write("[type=file]", file.to_str().unwrap());
    for (shown, choice) in [
        ("hold the targets", "Ziel=url"),
        ("hold the codes", "Kürzel=code"),
        ("closes, guards or steers", "Ablauf=expires_at"),
        ("Import 1 link", "Aufrufe=clicks"),
    ] {
        browser.expect("#result", shown);
        browser.click(&format!("[data-column] [value='{choice}']"));
    }
    browser.expect("#rows", "1,200");
    assert!(server.codes("").is_empty());

    let is_locked = "document.querySelector('[name=add_domains]').matches(':disabled')";
    let while_running = format!("(document.querySelector('[data-import]').click(), {is_locked})");
    assert_eq!(browser.value_of(&while_running), true);
    browser.expect("#result", "Imported 1 link");
    assert_eq!(browser.value_of(is_locked), false);
    browser.open("/admin/link?link=s.example/messe");
    browser.expect("#imported", "1,200 imported clicks. Those have no dates");
    browser.assert_no_errors(&[400; 3]);
}

#[test]
fn a_preview_sees_clashes_between_batches() {
    let server = Server::start(Store::Sqlite);
    let rows = String::from_iter((0..10_000).map(|n| format!("c{n},{}\n", page(n))));
    let (same, other, no_code) = (page(1), page("other"), page("no-code"));
    let file = format!("code,url\n,{no_code}\n{rows}c1,{same}\nc2,{other}\n,{no_code}\n");
    let session = Session::of(&server, server.admin_key());
    for query in ["", "for_good=on"] {
        let answer = session.send(&format!("/admin/import?{query}"), &file);
        for figure in [
            "New</dt><dd>10,001<",
            "Already here</dt><dd>2<",
            "Refused</dt><dd>1<",
        ] {
            assert!(answer.text().contains(figure), "{query}: {}", answer.text());
        }
    }
}
