//! Logs go to standard error, through a queue, so that a reader that has stalled holds up nothing.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use hopwire_core::limit::{Limiter, Rate};
use tracing::callsite::Identifier;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

use crate::values;

const QUEUED_LINES: usize = 4_096;
/// For each warning or error in the source, since every request may run into the same one.
const REPEATS: Rate = Rate {
    requests: 10,
    period: Duration::from_mins(1),
};
/// How long the end of the process waits for the last lines.
const FLUSH_WITHIN: Duration = Duration::from_secs(1);

static QUEUE: OnceLock<SyncSender<Entry>> = OnceLock::new();
static DROPPED_LINES: AtomicU64 = AtomicU64::new(0);

#[derive(Args, Clone)]
#[group(skip)]
pub struct LogSettings {
    /// What to log: error, warn, info or debug, or a `tracing` filter
    #[arg(long, default_value = "info", value_name = "FILTER", value_parser = values::log_filter)]
    pub log: String,
    /// How to write the log
    #[arg(long, default_value = "text")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

enum Entry {
    Line(Vec<u8>),
    /// Dropped once all before it is written.
    Flush(#[expect(dead_code, reason = "its drop is the signal")] SyncSender<()>),
}

pub fn start(settings: &LogSettings) {
    let (queue, entries) = sync_channel(QUEUED_LINES);
    QUEUE.get_or_init(|| queue);
    let thread = std::thread::Builder::new().name("log".into());
    thread
        .spawn(|| write_all(entries))
        .expect("a thread can be started");
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(&settings.log))
        .with_writer(|| Stderr)
        .log_internal_errors(false);
    match settings.log_format {
        LogFormat::Text => {
            let logs = logs
                .with_target(false)
                .with_ansi(io::stderr().is_terminal());
            logs.finish().with(Sparingly::default()).init()
        }
        LogFormat::Json => logs
            .json()
            .flatten_event(true)
            .finish()
            .with(Sparingly::default())
            .init(),
    }
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

/// Standard error, by way of the queue if the log has started. Each write is one whole line.
pub struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let Some(queue) = QUEUE.get() else {
            return io::stderr().write(line);
        };
        if queue.try_send(Entry::Line(line.into())).is_err() {
            DROPPED_LINES.fetch_add(1, Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let (done, is_done) = sync_channel(0);
        if QUEUE
            .get()
            .is_some_and(|queue| queue.try_send(Entry::Flush(done)).is_ok())
        {
            let _ = is_done.recv_timeout(FLUSH_WITHIN);
        }
        Ok(())
    }
}

fn write_all(entries: Receiver<Entry>) {
    for entry in entries {
        if let Entry::Line(line) = entry {
            // On a full disk there is nowhere to say so.
            let _ = io::stderr().write_all(&line);
        }
        if let count @ 1.. = DROPPED_LINES.swap(0, Relaxed) {
            tracing::warn!("{count} lines of the log were dropped, because nothing read them");
        }
    }
}

#[derive(Default)]
struct Sparingly(Limiter<Identifier>);

impl<S: Subscriber> Layer<S> for Sparingly {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);
        let source = event.metadata();
        *source.level() > Level::WARN
            || self
                .0
                .admit(source.callsite(), REPEATS, STARTED.elapsed())
                .is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Lines(AtomicU64);

    impl<S: Subscriber> Layer<S> for &'static Lines {
        fn on_event(&self, _: &Event<'_>, _: Context<'_, S>) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    #[test]
    fn an_error_that_repeats_is_thinned_out_and_hides_no_other() {
        let lines: &Lines = crate::leak(Lines::default());
        let logs = tracing_subscriber::registry()
            .with(lines)
            .with(Sparingly::default());
        tracing::subscriber::with_default(logs, || {
            (0..1_000).for_each(|_| tracing::error!("the disk is full"));
            let repeats = lines.0.load(Relaxed);
            assert!((10..100).contains(&repeats), "{repeats}");
            tracing::error!("something else");
            assert_eq!(lines.0.load(Relaxed), repeats + 1);
        });
    }
}
