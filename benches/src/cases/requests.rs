//! From a request's bytes to its answer's, as a worker goes, less the socket.

use std::hint::black_box;

use hopwire_core::clicks::Country;
use hopwire_core::steering::Visitor;
use hopwire_core::visit::Found;
use hopwire_core::{Domain, Link};
use hopwire_engine::lookup::Scratch;
use hopwire_front::http::{Head, ReplyStyle, pages};
use http::StatusCode;
use jiff::Timestamp;
use serde_json::json;

use super::{BROWSER, Entries, links, node, url};
use crate::Case;

const REQUESTS: usize = 2_000;

pub fn add(entries: &mut Entries) {
    let plain = || links(0..REQUESTS as u64);
    entries.gated("request/parse", REQUESTS, move || {
        let requests = requests(&plain());
        Case::new(move || {
            requests
                .iter()
                .for_each(|bytes| drop(black_box(Head::parse(bytes.as_bytes()))))
        })
    });
    entries.gated("request/redirect", REQUESTS, move || {
        answers(&plain(), true)
    });
    entries.gated("request/unknown code", REQUESTS, move || {
        answers(&plain(), false)
    });
    entries.gated("request/redirect with rules", REQUESTS, move || {
        let rules = json!([{"system": "ios", "url": url(1)}, {"language": "de", "url": url(2)}, {"split": [{"url": url(3)}, {"url": url(4)}]}]);
        let mut links = plain();
        for link in &mut links {
            link.details.rules = serde_json::from_value(rules.clone()).expect("they are valid");
        }
        answers(&links, true)
    });
}

fn requests(links: &[Link]) -> Vec<String> {
    let headers = format!(
        "Host: s.example\r\nConnection: keep-alive\r\nUpgrade-Insecure-Requests: 1\r\nUser-Agent: {BROWSER}\r\n\
         Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8\r\n\
         Sec-Fetch-Site: cross-site\r\nSec-Fetch-Mode: navigate\r\nSec-Fetch-Dest: document\r\n\
         Referer: https://news.example/\r\nAccept-Encoding: gzip, deflate, br, zstd\r\nAccept-Language: en-GB,en;q=0.9"
    );
    links
        .iter()
        .map(|link| format!("GET /{} HTTP/1.1\r\n{headers}\r\n\r\n", link.code))
        .collect()
}

fn answers(links: &[Link], are_known: bool) -> Case {
    let (node, requests) = (node(&[]), requests(links));
    node.parts.finder.memory.keep_links(
        links.iter().filter(|_| are_known),
        node.parts.finder.memory.stamp(),
    );
    Case::new(move || {
        let (mut scratch, mut out) = (Scratch::default(), Vec::new());
        for bytes in &requests {
            let head = Head::parse(bytes.as_bytes())
                .ok()
                .flatten()
                .expect("it is whole");
            let style = ReplyStyle::of(&head, [b' '; 29]);
            let answer = node
                .parts
                .finder
                .at_once(Domain::DEFAULT, &head.path[1..], &mut scratch);
            assert!(
                answer
                    == Some(if are_known {
                        Found::Live { rest: "" }
                    } else {
                        Found::NotFound
                    })
            );
            if are_known {
                let (record, steering) = (scratch.record(), scratch.record().steering());
                let target = steering
                    .choose(&Browser(&head), Timestamp::now)
                    .map_or(record.target(), |choice| choice.target);
                style.write_redirect(
                    StatusCode::FOUND,
                    |out| steering.write_location(target, "", "", out),
                    &mut out,
                );
            } else {
                pages::not_found(head.wants_html()).write(&style, &mut out);
            }
            black_box(&mut out).clear();
        }
    })
}

struct Browser<'a>(&'a Head<'a>);

impl Visitor for Browser<'_> {
    fn user_agent(&self) -> &[u8] {
        self.0.user_agent
    }

    fn accept_language(&self) -> &[u8] {
        self.0.accept_language
    }

    fn query(&self) -> &str {
        ""
    }

    fn country(&self) -> Option<Country> {
        None
    }

    fn identity(&self) -> u64 {
        u64::from(self.0.path.as_bytes()[7]) << 59
    }
}
