//! TLS over either driver. A run with no `https` address does not pass through here.

use std::io::{self, BufRead, ErrorKind};
use std::mem;
use std::time::Instant;

use rustls::ClientConnection;
use socket2::Socket;

use super::transport::{Event, Transport};
use crate::tls::Tls;

pub struct Encrypted<'a, T> {
    transport: T,
    /// For each connection. One to a plain address has neither.
    servers: Vec<Option<&'a Tls>>,
    sessions: Vec<Option<ClientConnection>>,
    /// Connections whose sessions have something to say to what they received.
    to_flush: Vec<usize>,
    records: Vec<u8>,
}

impl<'a, T: Transport> Encrypted<'a, T> {
    pub fn new(transport: T, servers: Vec<Option<&'a Tls>>) -> Self {
        Self {
            transport,
            sessions: servers.iter().map(|_| None).collect(),
            servers,
            to_flush: Vec::new(),
            records: Vec::new(),
        }
    }

    fn flush(&mut self, connection: usize) -> io::Result<()> {
        if let Some(session) = &mut self.sessions[connection] {
            while session.wants_write() {
                session.write_tls(&mut self.records)?;
            }
        }
        match self.records.is_empty() {
            true => Ok(()),
            false => self.transport.send(connection, &mut self.records),
        }
    }
}

impl<T: Transport> Transport for Encrypted<'_, T> {
    fn open(&mut self, connection: usize, socket: Socket) -> io::Result<()> {
        self.transport.open(connection, socket)?;
        let session = self.servers[connection].map(Tls::session);
        self.sessions[connection] = session.transpose().map_err(io::Error::other)?;
        self.flush(connection)
    }

    fn is_settled(&self) -> bool {
        // The last to be opened are the last to be done.
        let mut sessions = self.sessions.iter().rev().flatten();
        sessions.all(|session| !session.is_handshaking())
    }

    fn close(&mut self, connection: usize) {
        self.sessions[connection] = None;
        self.transport.close(connection);
    }

    fn send(&mut self, connection: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
        let Some(session) = &mut self.sessions[connection] else {
            return self.transport.send(connection, bytes);
        };
        // During a handshake the session keeps them for its end.
        io::Write::write_all(&mut session.writer(), bytes)?;
        bytes.clear();
        self.flush(connection)
    }

    fn poll(&mut self, deadline: Instant, mut on: impl FnMut(usize, Event<'_>)) -> io::Result<()> {
        let mut to_flush = mem::take(&mut self.to_flush);
        self.transport.poll(deadline, |connection, event| {
            let (Some(session), Event::Received(records)) =
                (&mut self.sessions[connection], &event)
            else {
                return on(connection, event);
            };
            match decrypt(session, records, |event| on(connection, event)) {
                Ok(()) if session.wants_write() => to_flush.push(connection),
                Ok(()) => {}
                Err(error) => on(connection, Event::Ended(Some(error))),
            }
        })?;
        for connection in to_flush.drain(..) {
            self.flush(connection)?;
        }
        self.to_flush = to_flush;
        Ok(())
    }
}

fn decrypt(
    session: &mut ClientConnection,
    mut records: &[u8],
    mut on: impl FnMut(Event<'_>),
) -> io::Result<()> {
    while !records.is_empty() {
        session.read_tls(&mut records)?;
        let state = session.process_new_packets();
        let state = state.map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
        let mut reader = session.reader();
        while let Ok(text @ [_, ..]) = reader.fill_buf() {
            let length = text.len();
            on(Event::Received(text));
            reader.consume(length);
        }
        if state.peer_has_closed() {
            on(Event::Ended(None));
            break;
        }
    }
    Ok(())
}
