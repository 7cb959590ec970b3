//! Waiting for memory once for many requests.
//!
//! With a million links, most of a redirect's time in this process goes to two memory stalls. So a
//! connection that has read notes the codes in its input and steps aside. When all that were ready
//! have done so, their links are fetched side by side, and then each goes on.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use hopwire_core::Domain;
use hopwire_core::memory::prefetch;
use hopwire_service::visits::VisitService;
use memchr::memmem::Finder;

/// No more than stay in the CPU's nearest caches until they are used.
const MOST_CODES: usize = 1_024;
/// Longer codes are rare, and just not fetched ahead.
const MOST_CODE_BYTES: usize = 32;

pub struct Prefetcher {
    visits: &'static VisitService,
    end_of_head: Finder<'static>,
    round: RefCell<Round>,
}

#[derive(Default)]
struct Round {
    hashes: Vec<u64>,
    connections: Vec<Waker>,
    runner: Option<Waker>,
}

impl Prefetcher {
    pub fn new(visits: &'static VisitService) -> Self {
        Self {
            visits,
            end_of_head: Finder::new(b"\r\n\r\n"),
            round: RefCell::default(),
        }
    }

    /// Notes the link of the first request, for the next round. Only a hint: `input` is not parsed,
    /// and a wrong guess costs a little time.
    #[inline]
    pub fn note_link_in(&self, input: &[u8], domain: Domain) {
        let noted = &mut self.round.borrow_mut().hashes;
        if noted.len() < MOST_CODES {
            noted.extend(self.hash_at(input, domain));
        }
    }

    /// Pipelined requests are enough to fill a round by themselves.
    pub fn fetch_links_in(&self, input: &[u8], domain: Domain) {
        let later = self
            .end_of_head
            .find_iter(input)
            .map(|end| &input[end + 4..]);
        let hashes = later.filter_map(|request| self.hash_at(request, domain));
        self.visits
            .prefetch(&Vec::from_iter(hashes.take(MOST_CODES)));
    }

    #[inline]
    fn hash_at(&self, request: &[u8], domain: Domain) -> Option<u64> {
        Some(self.visits.hash_of(domain, code_at(request)?))
    }

    /// Goes on after every connection that is ready has had its turn. Each read must be followed
    /// by this: on epoll a read need not wait, so one client could keep the worker to itself.
    pub async fn step_aside(&self) {
        let mut has_waited = false;
        poll_fn(|context| {
            if std::mem::replace(&mut has_waited, true) {
                return Poll::Ready(());
            }
            let round = &mut *self.round.borrow_mut();
            round.connections.push(context.waker().clone());
            // It joins the back of the run queue. A task that woke itself would go to the front.
            round.runner.take().into_iter().for_each(Waker::wake);
            Poll::Pending
        })
        .await;
    }

    /// Runs for as long as the worker does.
    pub async fn run(&self) {
        poll_fn(|context| {
            let round = &mut *self.round.borrow_mut();
            self.visits.prefetch(&round.hashes);
            round.hashes.clear();
            round.connections.drain(..).for_each(Waker::wake);
            round.runner = Some(context.waker().clone());
            Poll::Pending
        })
        .await
    }
}

/// A connection's buffers have left the CPU's nearest cache by the time that its turn comes again.
#[inline]
pub fn fetch_buffers(input: &[u8], output: &[u8]) {
    /// What most redirects take.
    const ANSWER_LINES: usize = 4;
    let lines = input.iter().step_by(64).take(16);
    lines.for_each(|line| prefetch(line));
    (0..ANSWER_LINES).for_each(|line| prefetch(output.as_ptr().wrapping_add(64 * line)));
}

fn code_at(request: &[u8]) -> Option<&[u8]> {
    let path = request.strip_prefix(b"GET /")?;
    Some(&path[..memchr::memchr2(b' ', b'?', &path[..path.len().min(MOST_CODE_BYTES)])?])
}
