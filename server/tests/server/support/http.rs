//! A client that sends exactly the bytes that it is given, and never follows a redirect.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::RecvFlags;
use serde_json::Value;

pub struct Connection<Stream = TcpStream>(pub BufReader<Stream>);

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Connection {
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// Whether the server has sent anything, or closed.
    pub fn has_news(&self) -> bool {
        let flags = RecvFlags::PEEK | RecvFlags::DONTWAIT;
        rustix::net::recv(self.0.get_ref(), &mut [0], flags) != Err(Errno::AGAIN)
    }
}

impl<Stream: Read + Write> Connection<Stream> {
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())
    }

    /// Sends one request, with a `Host` unless `headers` has one, and reads its answer.
    pub fn request(
        &mut self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> io::Result<Response> {
        let host = headers
            .iter()
            .all(|(name, _)| *name != "Host")
            .then_some(("Host", "s.example"));
        let headers: String = headers
            .iter()
            .chain(&host)
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        let head = format!(
            "{method} {path} HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n",
            body.len()
        );
        self.send([head.as_bytes(), body].concat())?;
        if method == "HEAD" {
            self.read_head()
        } else {
            self.read()
        }
    }

    pub fn read_head(&mut self) -> io::Result<Response> {
        let mut lines = Vec::new();
        for line in (&mut self.0).lines() {
            match line? {
                line if line.is_empty() => break,
                line => lines.push(line),
            }
        }
        let status = lines
            .first()
            .and_then(|line| line.strip_prefix("HTTP/1.1 ")?.get(..3)?.parse().ok());
        let header = |line: &String| {
            line.split_once(':')
                .map(|(name, value)| (name.to_lowercase(), value.trim_start().into()))
        };
        Ok(Response {
            status: status
                .ok_or_else(|| io::Error::other(format!("no status line in {lines:?}")))?,
            headers: lines.iter().skip(1).filter_map(header).collect(),
            body: Vec::new(),
        })
    }

    pub fn read(&mut self) -> io::Result<Response> {
        let mut response = self.read_head()?;
        response.body = vec![
            0;
            response
                .header("content-length")
                .map_or(0, |length| length.parse().unwrap())
        ];
        self.0.read_exact(&mut response.body)?;
        Ok(response)
    }

    /// Waits for the server to close, and is false if it sends anything first.
    pub fn is_closed(&mut self) -> bool {
        matches!(self.0.fill_buf(), Ok([]))
    }
}

impl Response {
    /// `name` in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    /// The JSON of an answer that must have this status.
    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Asserts a problem with this status, whose detail has these words.
    #[track_caller]
    pub fn assert_problem(&self, status: u16, words: &str) {
        let problem = self.json(status);
        assert_eq!(
            self.header("content-type"),
            Some("application/problem+json")
        );
        assert_eq!(problem["status"], status);
        assert!(
            problem["detail"].as_str().unwrap().contains(words),
            "{words:?} is not in {problem}"
        );
    }
}
