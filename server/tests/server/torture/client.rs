//! One client of one node: it sends requests, and writes down each with its answer.

use std::net::SocketAddr;
use std::time::Instant;

use super::history::{Answer, Kind, Op, Span, Time};
use crate::support::*;

pub struct Client {
    pub node: usize,
    address: SocketAddr,
    admin_key: &'static str,
    start: Instant,
    /// With the last time at which it is known to have worked.
    connection: Option<(Connection, Time)>,
    pub ops: Vec<Op>,
}

pub struct Reply {
    pub span: Span,
    pub answer: Answer,
    pub location: String,
    pub body: Vec<u8>,
}

impl Reply {
    /// Null unless the request succeeded.
    pub fn json(&self) -> Value {
        match self.answer {
            Answer::Status(200 | 201) => serde_json::from_slice(&self.body).unwrap(),
            _ => Value::Null,
        }
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The number on the line that starts with `name`.
pub fn number_after(name: &str, lines: &[u8]) -> Option<u64> {
    let mut lines = str::from_utf8(lines).ok()?.lines();
    let rest = lines.find_map(|line| line.strip_prefix(name))?;
    Some(rest.split_whitespace().next()?.parse::<f64>().ok()? as u64)
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Client {
    pub fn new(node: usize, of: &hopwire_rigs::Node, start: Instant) -> Self {
        Self {
            node,
            address: of.address(),
            admin_key: of.admin_key(),
            start,
            connection: None,
            ops: Vec::new(),
        }
    }

    pub fn send(
        &mut self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &Value,
    ) -> Reply {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let mut began = self.start.elapsed();
        let open = || Some((Connection::open(self.address).ok()?, began));
        let (mut answer, mut response) = (Answer::Unsent, None);
        if let Some((mut connection, worked_at)) = self.connection.take().or_else(open) {
            response = connection
                .request(method, path, headers, body.as_bytes())
                .ok();
            match &response {
                Some(response) if response.header("connection") == Some("close") => {}
                Some(_) => self.connection = Some((connection, began)),
                // It may have broken at any time since.
                None => began = worked_at,
            }
            answer = response.as_ref().map_or(Answer::Lost, answer_of);
        }
        let location = response.as_ref().and_then(|found| found.header("location"));
        Reply {
            span: Span::new(began, self.start.elapsed()),
            answer,
            location: location.unwrap_or_default().into(),
            body: response.map(|found| found.body).unwrap_or_default(),
        }
    }

    pub fn api(&mut self, method: &str, path: &str, body: &Value) -> Reply {
        self.send(method, path, &[("X-Api-Key", self.admin_key)], body)
    }

    /// Says whether the operation succeeded.
    pub fn note(&mut self, kind: Kind, name: &str, target: &str, reply: &Reply) -> bool {
        let op = Op {
            node: self.node,
            span: reply.span,
            kind,
            name: name.into(),
            target: target.into(),
            answer: reply.answer,
        };
        let succeeded = op.succeeded();
        self.ops.push(op);
        succeeded
    }

    pub fn create(&mut self, url: &str, limit: Option<usize>) -> Option<String> {
        let link = match limit {
            Some(limit) => json!({"url": url, "max_clicks": limit}),
            None => json!({"url": url}),
        };
        let reply = self.api("POST", LINKS, &link);
        self.note_create(limit, url, &reply.json(), &reply)
    }

    /// Tries a second time, after `pause`, if the first may have been stored.
    pub fn create_once(&mut self, url: &str, pause: impl FnOnce()) -> Option<String> {
        let headers = [("X-Api-Key", self.admin_key), ("Idempotency-Key", url)];
        let link = json!({"url": url, "reuse": false});
        let mut reply = self.send("POST", LINKS, &headers, &link);
        if let Answer::Lost | Answer::Unavailable { is_in_doubt: true } = reply.answer {
            self.note(Kind::FirstTry, "", url, &reply);
            pause();
            let again = self.send("POST", LINKS, &headers, &link);
            reply.span.ended = again.span.ended;
            if let Answer::Status(_) = again.answer {
                (reply.answer, reply.body) = (again.answer, again.body);
            }
        }
        self.note_create(None, url, &reply.json(), &reply)
    }

    pub fn create_all(&mut self, urls: &[String]) -> Vec<String> {
        let links = Vec::from_iter(urls.iter().map(|url| json!({"url": url})));
        let mut reply = self.api("POST", &format!("{LINKS}/batch"), &json!({"links": links}));
        let (results, whole) = (reply.json()["results"].take(), reply.answer);
        let note = |(place, url): (usize, &String)| {
            reply.answer = match results[place]["status"].as_u64() {
                Some(503) => Answer::Unavailable { is_in_doubt: false },
                Some(status) => Answer::Status(status as u16),
                None => whole,
            };
            self.note_create(None, url, &results[place], &reply)
        };
        urls.iter().enumerate().filter_map(note).collect()
    }

    fn note_create(
        &mut self,
        limit: Option<usize>,
        url: &str,
        link: &Value,
        reply: &Reply,
    ) -> Option<String> {
        let code = text(&link["code"]);
        self.note(Kind::Create { limit }, code, url, reply)
            .then(|| code.into())
    }

    pub fn create_alias(&mut self, code: &str, url: &str) -> bool {
        let reply = self.api("POST", LINKS, &json!({"url": url, "code": code}));
        self.note(Kind::CreateAlias, code, url, &reply)
    }

    pub fn edit(&mut self, code: &str, url: &str) -> bool {
        let reply = self.api("PATCH", &format!("{LINKS}/{code}"), &json!({"url": url}));
        self.note(Kind::Edit, code, url, &reply)
    }

    pub fn delete(&mut self, code: &str) {
        let reply = self.api("DELETE", &format!("{LINKS}/{code}"), &Value::Null);
        self.note(Kind::Delete, code, "", &reply);
    }

    /// Returns one of the codes.
    pub fn acquire(&mut self, count: usize) -> Option<String> {
        let reply = self.api(
            "POST",
            &format!("{POOL}/acquire?count={count}"),
            &Value::Null,
        );
        let answer = reply.json();
        let codes = items(&answer["codes"]);
        for code in codes.iter().map(text).chain(codes.is_empty().then_some("")) {
            self.note(Kind::Acquire, code, "", &reply);
        }
        codes.first().map(|code| text(code).into())
    }

    /// False if the node could not tell.
    pub fn visit(&mut self, code: &str) -> bool {
        let reply = self.send(
            "GET",
            &format!("/{code}"),
            &[("User-Agent", BROWSER)],
            &Value::Null,
        );
        self.note(Kind::Visit, code, &reply.location, &reply);
        matches!(reply.answer, Answer::Status(_))
    }

    /// Returns the key, with its id and secret.
    pub fn add_key(&mut self, name: &str) -> Option<Value> {
        let reply = self.change_keys("POST", "", &json!({"name": name}));
        self.note(Kind::AddKey, name, "", &reply)
            .then(|| reply.json())
    }

    pub fn revoke_key(&mut self, key: &Value) {
        let reply = self.change_keys("DELETE", &format!("/{}", key["id"]), &Value::Null);
        self.note(Kind::RevokeKey, text(&key["name"]), "", &reply);
    }

    fn change_keys(&mut self, method: &str, rest: &str, body: &Value) -> Reply {
        let mut reply = self.api(method, &format!("/api/v1/keys{rest}"), body);
        // These routes do not say which of their 503s came after the commit.
        if let Answer::Unavailable { is_in_doubt } = &mut reply.answer {
            *is_in_doubt = true;
        }
        reply
    }

    pub fn use_key(&mut self, key: &Value) {
        let headers = [("X-Api-Key", text(&key["key"]))];
        let reply = self.send("GET", "/api/v1/me", &headers, &Value::Null);
        self.note(Kind::UseKey, text(&key["name"]), "", &reply);
    }

    /// Asks until the node can tell, and records nothing.
    pub fn read(&mut self, path: &str) -> Value {
        let mut found = Value::Null;
        hopwire_rigs::wait_until(&format!("{path} answers"), || {
            found = self.api("GET", path, &Value::Null).json();
            !found.is_null()
        });
        found
    }

    /// Every link that is not deleted, from the store.
    pub fn list(&mut self) -> Vec<Value> {
        let (mut links, mut query) = (Vec::new(), String::new());
        loop {
            let mut page = self.read(&format!("{LINKS}?limit=1000{query}"));
            links.append(page["links"].as_array_mut().unwrap());
            match page["next_cursor"].as_str() {
                Some(cursor) => query = format!("&cursor={cursor}"),
                None => return links,
            }
        }
    }
}

fn answer_of(response: &Response) -> Answer {
    match (response.status, response.header("retry-after")) {
        (503, Some(_)) => Answer::Unavailable {
            is_in_doubt: response.text().contains("may have been stored"),
        },
        (status, _) => Answer::Status(status),
    }
}
