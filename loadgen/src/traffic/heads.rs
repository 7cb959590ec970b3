//! The parts of requests that never change, made once for each server.

use crate::api::Api;

/// A user agent, a language and a referrer each, so that click statistics have real work.
const BROWSERS: [(&str, &str, &str); 4] = [
    (
        "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
        "en-US,en;q=0.9",
        "https://search.example.com/",
    ),
    (
        "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.5 Mobile/15E148 Safari/604.1",
        "de-DE,de;q=0.9",
        "https://social.example.org/",
    ),
    (
        "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Mobile Safari/537.36",
        "pt-BR,pt;q=0.9,en;q=0.8",
        "https://mail.example.net/",
    ),
    (
        "Mozilla/5.0 (X11; Linux x86_64; rv:142.0) Gecko/20100101 Firefox/142.0",
        "fr,en;q=0.5",
        "https://news.example.org/",
    ),
];

pub struct Heads {
    /// All that follows the code in a browser's request.
    pub visits: [String; BROWSERS.len()],
    /// These two end just before the value of `Content-Length`.
    pub create: String,
    pub batch: String,
    pub acquire: String,
}

impl Heads {
    pub fn new(server: &Api, keep_alive: bool, acquire_query: &str) -> Self {
        let connection = if keep_alive { "keep-alive" } else { "close" };
        let host = &server.host;
        let common = format!(" HTTP/1.1\r\nHost: {host}\r\nConnection: {connection}\r\n");
        let key = server.authorization();
        let post = |path: &str| {
            format!(
                "POST /api/v1/{path}{common}Authorization: {key}\r\n\
                 Content-Type: application/json\r\nContent-Length: "
            )
        };
        Self {
            visits: BROWSERS.map(|(agent, language, referrer)| {
                format!(
                    "{common}Upgrade-Insecure-Requests: 1\r\nUser-Agent: {agent}\r\n\
                     Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8\r\n\
                     Sec-Fetch-Site: cross-site\r\nSec-Fetch-Mode: navigate\r\n\
                     Sec-Fetch-Dest: document\r\nReferer: {referrer}\r\n\
                     Accept-Encoding: gzip, deflate, br, zstd\r\n\
                     Accept-Language: {language}\r\n\r\n"
                )
            }),
            create: post("links"),
            batch: post("links/batch"),
            acquire: format!(
                "GET /api/v1/pool/shorturl/acquire?{acquire_query}{common}\
                 Authorization: {key}\r\n\r\n"
            ),
        }
    }
}
