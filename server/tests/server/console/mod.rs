//! The web console: its guards and forms over plain HTTP, and its journeys in Chromium.

mod back;
mod blocks;
mod browser;
mod bulk;
mod conflicts;
mod form;
mod forms;
mod import;
mod input;
mod journeys;
mod keys;
mod repeats;
mod results;
mod search;
mod sessions;

use self::form::{Form, between};
use crate::support::{Response, Server};

const SAME_ORIGIN: (&str, &str) = ("Sec-Fetch-Site", "same-origin");

/// A signed-in client that acts as a browser without scripts would.
pub struct Session<'a> {
    server: &'a Server,
    cookie: String,
}

fn encoded(fields: &[(&str, &str)]) -> String {
    serde_urlencoded::to_string(fields).unwrap()
}

fn sign_in(server: &Server, fields: &[(&str, &str)]) -> Response {
    server.request("POST", "/admin/sign-in", &[SAME_ORIGIN], encoded(fields))
}

impl<'a> Session<'a> {
    pub fn of(server: &'a Server, key: &str) -> Self {
        let answer = sign_in(server, &[("key", key)]);
        let cookie = answer.header("set-cookie").unwrap().split(';').next();
        Self {
            server,
            cookie: cookie.unwrap().into(),
        }
    }

    fn admin(server: &'a Server) -> Self {
        Self::of(server, server.admin_key())
    }

    pub fn get(&self, path: &str) -> Response {
        self.server
            .request("GET", path, &[("Cookie", &self.cookie)], "")
    }

    fn post(&self, path: &str, fields: &[(&str, &str)]) -> Response {
        self.send(path, encoded(fields))
    }

    pub fn send(&self, path: &str, body: impl AsRef<[u8]>) -> Response {
        self.server
            .request("POST", path, &[("Cookie", &self.cookie), SAME_ORIGIN], body)
    }

    /// The form with this `id` on a page.
    fn form(&self, path: &str, id: &str) -> Form {
        Form::on(&self.get(path), &format!("id=\"{id}\""))
    }

    fn submit(&self, path: &str, form: &Form) -> Response {
        self.send(path, form.encoded())
    }

    /// The notice that an answer leaves for the next page.
    #[track_caller]
    fn notice(answer: &Response) -> String {
        assert_eq!(answer.status, 303, "{}", answer.text());
        let cookie = answer.header("set-cookie").unwrap();
        let decoded = percent_encoding::percent_decode_str(between(cookie, "=", ";").unwrap());
        decoded.decode_utf8().unwrap().into()
    }

    fn is_signed_in(&self) -> bool {
        self.get("/admin").status == 200
    }
}

#[track_caller]
fn assert_page(page: &Response, status: u16, words: &[&str]) {
    assert_eq!(page.status, status, "{}", page.text());
    for words in words {
        assert!(
            page.text().contains(words),
            "{words:?} is not in {}",
            page.text()
        );
    }
}
