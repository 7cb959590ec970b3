//! `Location` is the WHATWG form of the target, on every path that sets one.

use crate::support::*;

on_both_stores!(
    a_target_arrives_as_browsers_write_it,
    a_bad_target_is_refused_with_its_cause
);

fn a_target_arrives_as_browsers_write_it(store: Store) {
    let server = Server::with_settings(
        store,
        "allowed_schemes = ['mailto', 'MyApp']\nreuse_window = 'off'",
    );
    let mut random = fastrand::Rng::with_seed(1);
    let long = page(String::from_iter((0..5_000).map(|_| random.alphanumeric())));
    let longest = format!("{:a<16384}", page(""));
    let same = |url| (url, url);
    for (given, location) in [
        same("https://example.com/q1%20plan.pdf?to=a%2fb&q=c%2B%2B+book"),
        same("https://example.com/l?f[size][]=m&print#top"),
        (
            "https://bücher.example/café",
            "https://xn--bcher-kva.example/caf%C3%A9",
        ),
        (" \thttps://example.com/a \r\n", "https://example.com/a"),
        ("HTTPS://Example.com", "https://example.com/"),
        (
            "\u{202a}https://example.com/a\u{200b}\u{202c}",
            "https://example.com/a",
        ),
        ("example.com/pricing", "https://example.com/pricing"),
        same("mailto:team@example.com"),
        same("myapp://open/7"),
        same(&long),
        same(&longest),
    ] {
        let edited = server.create(json!({"url": page("before")}));
        assert_eq!(
            server.edit(&edited, json!({"url": given})).json(200)["url"],
            location
        );
        let batched = code_of(&server.create_all([json!({"url": given})])[0]);
        for code in [server.create(json!({"url": given})), batched, edited] {
            assert_eq!(server.follow(&code).as_deref(), Ok(location));
        }
    }
}

#[test]
fn a_307_or_308_link_redirects_every_method_and_never_a_password() {
    let server = Server::start(Store::Sqlite);
    let (large, plain) = ("x".repeat(300_000), server.create(json!({"url": page(0)})));
    for status in [307, 308] {
        let path = format!(
            "/{}",
            server.create(json!({"url": page(1), "redirect_status": status}))
        );
        for method in ["POST", "PUT", "PATCH", "DELETE"] {
            for body in ["", "name=a&password=b", &large] {
                let answer = server.request(method, &path, &[], body);
                assert_eq!(
                    (answer.status, answer.header("location")),
                    (status, Some(&*page(1))),
                    "{method}"
                );
            }
            assert_eq!(
                server.request(method, &format!("/{plain}"), &[], "").status,
                405
            );
        }
        // The form of a link that has since lost its password.
        let answer = server.request(
            "POST",
            &path,
            &[("Accept", "text/html")],
            "password=b&token=1",
        );
        assert_eq!(answer.status, 303);
    }
}

#[test]
fn an_alias_opens_as_people_type_it() {
    let server = Server::start(Store::Sqlite);
    for code in ["نامه\u{200c}ها", "☕\u{fe0f}", "✉", "docs"] {
        server.create(json!({"code": code, "url": page("to"), "forward_path": code == "docs"}));
    }
    for (path, target) in [
        ("نامه\u{200c}ها", "to"),
        ("☕", "to"),
        ("✉\u{fe0f}", "to"),
        ("Docs/A.md", "to/A.md"),
    ] {
        let path = percent_encoding::utf8_percent_encode(path, percent_encoding::CONTROLS);
        assert_eq!(server.browse(&format!("/{path}"), &[]), Ok(page(target)));
    }
}

fn a_bad_target_is_refused_with_its_cause(store: Store) {
    let server = Server::start(store);
    let kept = server.create(json!({"url": page("kept")}));
    for (given, cause) in [
        ("not a url", "not an absolute URL"),
        ("/path", "not an absolute URL"),
        ("", "not an absolute URL"),
        ("https://", "not a valid URL"),
        (
            "https://example.com/a\r\nSet-Cookie: a=b",
            "control character",
        ),
        ("https://example.com/a\0", "control character"),
        ("JavaScript:alert(1)", "never allowed"),
        ("data:text/html,hello", "never allowed"),
        ("file:///etc/hostname", "never allowed"),
        ("mailto:team@example.com", "--allowed-schemes"),
        ("myapp://open", "--allowed-schemes"),
        (&format!("{:a<16385}", page("")), "limit of 16384 bytes"),
        ("https://S.EXAMPLE:443/a", "loop"),
    ] {
        let link = json!({"url": given});
        server
            .api("POST", LINKS, link.clone())
            .assert_problem(400, cause);
        server
            .edit(&kept, link.clone())
            .assert_problem(400, "url: ");
        assert!(
            server.create_all([link])[0]["detail"]
                .as_str()
                .unwrap()
                .contains(cause)
        );
    }
    assert_eq!(server.get(LINKS)["links"].as_array().unwrap().len(), 1);
    assert_eq!(server.follow(&kept), Ok(page("kept")));
}
