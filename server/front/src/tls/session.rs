//! One connection's TLS, from bytes to bytes. The buffers are ours, which keeps a waiting
//! connection at half the size that rustls's own would.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{ConnectionState, EncodeError, EncryptError, UnbufferedStatus};

/// A record is at most 18 KiB, and an honest client's handshake far less.
const MOST_UNFINISHED_BYTES: usize = 32 * 1024;
/// A record's header and tag, and room for an alert or a key update beside it.
const USUAL_OVERHEAD: usize = 64;
const NOT_TLS: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\nContent-Length: 25\r\nConnection: close\r\n\r\n\
    This port takes https://\n";

pub struct Session {
    connection: UnbufferedServerConnection,
    /// From the client, and not yet decrypted.
    pub incoming: Vec<u8>,
    /// For the client, and not yet sent.
    pub outgoing: Vec<u8>,
    state: State,
}

#[derive(PartialEq)]
enum State {
    New,
    Open,
    /// The client will send no more, but may still read.
    Closing,
    Failed,
}

impl Session {
    pub(super) fn new(config: Arc<ServerConfig>) -> Self {
        Self {
            connection: UnbufferedServerConnection::new(config).expect("the settings are valid"),
            incoming: Vec::new(),
            outgoing: Vec::new(),
            state: State::New,
        }
    }

    pub fn may_receive(&self) -> bool {
        matches!(self.state, State::New | State::Open)
    }

    /// Takes in each whole record, and adds what they carry to `plain`.
    pub fn decrypt(&mut self, plain: &mut Vec<u8>) {
        if self.state == State::New {
            // A record starts with a control byte, and a request with a method.
            if self.incoming.first().is_some_and(u8::is_ascii_uppercase) {
                self.state = State::Failed;
                return self.outgoing.extend_from_slice(NOT_TLS);
            }
            self.state = State::Open;
        }
        self.advance(plain, &[], false);
        if self.incoming.len() > MOST_UNFINISHED_BYTES {
            self.state = State::Failed;
        }
    }

    pub fn encrypt(&mut self, plain: &[u8], is_last: bool) {
        if self.state != State::Failed {
            // Every whole record has been decrypted, so nothing can arrive here.
            self.advance(&mut Vec::new(), plain, is_last);
        }
    }

    fn advance(&mut self, received: &mut Vec<u8>, to_send: &[u8], is_last: bool) {
        let (out, mut used, mut is_done) = (&mut self.outgoing, 0, false);
        while !is_done {
            let UnbufferedStatus { mut discard, state } =
                (self.connection).process_tls_records(&mut self.incoming[used..]);
            let mut result = Ok(());
            match state {
                Ok(ConnectionState::EncodeTlsData(mut data)) => {
                    result = append(out, 0, |room| Ok(data.encode(room)?));
                }
                Ok(ConnectionState::ReadTraffic(mut traffic)) => {
                    while let Some(Ok(record)) = traffic.next_record() {
                        discard += record.discard;
                        received.extend_from_slice(record.payload);
                    }
                }
                Ok(ConnectionState::TransmitTlsData(data)) => data.done(),
                Ok(ConnectionState::PeerClosed) => self.state = State::Closing,
                Ok(ConnectionState::WriteTraffic(mut traffic)) => {
                    if !to_send.is_empty() {
                        let guess = to_send.len() + USUAL_OVERHEAD;
                        result = append(out, guess, |room| Ok(traffic.encrypt(to_send, room)?));
                    }
                    if is_last && result.is_ok() {
                        result = append(out, USUAL_OVERHEAD, |room| {
                            Ok(traffic.queue_close_notify(room)?)
                        });
                    }
                    is_done = true;
                }
                Ok(_) => is_done = true,
                Err(error) => {
                    tracing::debug!("TLS failed: {error}");
                    self.state = State::Failed;
                }
            }
            if result.is_err() {
                self.state = State::Failed;
            }
            used += discard;
            // After a failure, only its alert is left to send.
            is_done |= self.state == State::Failed && !self.connection.wants_write();
        }
        self.incoming.drain(..used);
    }
}

/// Why rustls wrote nothing.
enum Unwritten {
    Needs(usize),
    Failed,
}

impl From<EncodeError> for Unwritten {
    fn from(error: EncodeError) -> Self {
        match error {
            EncodeError::InsufficientSize(size) => Self::Needs(size.required_size),
            EncodeError::AlreadyEncoded => Self::Failed,
        }
    }
}

impl From<EncryptError> for Unwritten {
    fn from(error: EncryptError) -> Self {
        match error {
            EncryptError::InsufficientSize(size) => Self::Needs(size.required_size),
            EncryptError::EncryptExhausted => Self::Failed,
        }
    }
}

/// Gives `write` room at the end of `out`, and more if it asks.
fn append(
    out: &mut Vec<u8>,
    mut room: usize,
    mut write: impl FnMut(&mut [u8]) -> Result<usize, Unwritten>,
) -> Result<(), Unwritten> {
    let start = out.len();
    loop {
        out.resize(start + room, 0);
        match write(&mut out[start..]) {
            Err(Unwritten::Needs(needed)) => room = needed,
            written => {
                out.truncate(start + written.as_ref().unwrap_or(&0));
                return written.map(drop);
            }
        }
    }
}
