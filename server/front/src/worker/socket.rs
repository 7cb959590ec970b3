//! A connection's plain bytes, in and out, with or without TLS beneath them.

use std::time::Duration;

use super::watchdog::Wait;
use super::wire::{self, Closed, Wire};
use crate::tls::Session;

/// How long to read on after an error, so that the close does not reset the answer away.
const LINGER: Duration = Duration::from_secs(2);
const SLIM_BYTES: usize = 512;

pub struct Socket {
    pub wire: Wire,
    tls: Option<Box<Session>>,
    /// Bytes before `used` belong to requests that have been answered.
    pub input: Vec<u8>,
    pub used: usize,
    pub output: Vec<u8>,
}

impl Socket {
    pub fn new(wire: Wire, tls: Option<Box<Session>>) -> Self {
        Self {
            wire,
            tls,
            input: Vec::new(),
            used: 0,
            output: Vec::new(),
        }
    }

    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.input[self.used..]
    }

    /// Passes over the unread input if it is just one empty line.
    #[inline]
    pub fn skip_empty_line(&mut self) -> bool {
        let is_empty_line = self.unread() == b"\r\n";
        self.used += if is_empty_line { 2 } else { 0 };
        is_empty_line
    }

    pub fn has_expired(&self) -> bool {
        self.wire.watch.has_expired.get()
    }

    /// Reads more input, after whatever is unread. `beside` is other memory that waits for it.
    pub async fn read(
        &mut self,
        mut wait: Wait,
        mut deadline: u64,
        beside: usize,
    ) -> Result<(), Closed> {
        self.input.drain(..std::mem::take(&mut self.used));
        let had = self.input.len();
        loop {
            let held = beside + self.held();
            let buffer = match &mut self.tls {
                None => &mut self.input,
                Some(tls) if tls.may_receive() => &mut tls.incoming,
                Some(_) => return Err(Closed),
            };
            let others = held - buffer.capacity();
            self.wire.make_room(buffer);
            self.wire.watch.held.set(others + buffer.capacity());
            self.wire.receive(buffer, wait, deadline).await?;

            let Some(tls) = &mut self.tls else {
                return Ok(());
            };
            tls.decrypt(&mut self.input);
            // What is left of the handshake then goes out with the answer, in one write.
            if self.input.len() > had {
                return Ok(());
            }
            // The buffer goes too: no answer needs as much room as the certificates did.
            self.wire
                .send(&mut std::mem::take(&mut tls.outgoing), deadline)
                .await?;
            // Part of a record is part of a request.
            if wait == Wait::Idle && !tls.incoming.is_empty() {
                self.wire.acknowledge();
                let worker = &self.wire.worker;
                let for_head = (worker.watchdog).deadline_in(worker.front.settings.head_timeout);
                (wait, deadline) = (Wait::Read, deadline.min(for_head));
            }
        }
    }

    /// Reads the rest of something, and lets other connections have their turn.
    pub async fn read_more(&mut self, deadline: u64, beside: usize) -> Result<(), Closed> {
        if !self.wire.was_full {
            self.wire.acknowledge();
        }
        self.read(Wait::Read, deadline, beside).await?;
        let Wire { worker, watch, .. } = &self.wire;
        worker.prefetcher.step_aside().await;
        // A sweep sees only those that wait, which a client that never pauses need not do.
        watch
            .has_expired
            .update(|has| has || worker.watchdog.is_past(deadline));
        if self.has_expired() {
            Err(Closed)
        } else {
            Ok(())
        }
    }

    /// Writes all of the output. After the last, TLS tells the client that nothing was cut off.
    pub async fn flush(&mut self, is_last: bool) -> Result<(), Closed> {
        if let Some(tls) = &mut self.tls {
            tls.encrypt(&self.output, is_last);
            wire::empty(&mut self.output);
        }
        self.wire.watch.held.set(self.held());
        let worker = &self.wire.worker;
        let deadline = (worker.watchdog).deadline_in(worker.front.settings.body_timeout);
        let bytes = (self.tls.as_mut()).map_or(&mut self.output, |tls| &mut tls.outgoing);
        match is_last && !bytes.is_empty() {
            true => self.wire.send_last(bytes, deadline).await,
            false => self.wire.send(bytes, deadline).await,
        }
    }

    /// Gives up what a TLS connection can do without while it waits for the rest of a head.
    pub fn slim(&mut self) {
        if let Some(tls) = self.tls.as_mut().filter(|_| !self.wire.was_full) {
            (self.output, tls.outgoing) = (Vec::new(), Vec::new());
            tls.incoming.shrink_to(SLIM_BYTES);
        }
    }

    /// Discards what the client still sends, after the last answer.
    pub async fn linger(&mut self) {
        let deadline = self.wire.worker.watchdog.deadline_in(LINGER);
        (self.tls, self.input, self.used) = (None, Vec::new(), 0);
        while self.read_more(deadline, 0).await.is_ok() {
            self.used = self.input.len();
        }
    }

    #[inline]
    fn held(&self) -> usize {
        let encrypted = |tls: &Session| tls.incoming.capacity() + tls.outgoing.capacity();
        self.input.capacity() + self.output.capacity() + self.tls.as_deref().map_or(0, encrypted)
    }
}
