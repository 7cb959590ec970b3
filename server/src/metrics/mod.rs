//! `/metrics`. Each part keeps plain counters of its own, which are gathered here at a scrape.

mod pools;
mod pulse;
mod scrape;
mod traffic;

use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::registry::Registry;

use pools::pools;
pub use pulse::{Period, Pulse};
pub use scrape::Scrape;
pub use traffic::{Timer, Traffic};

use crate::node::Node;

pub async fn render(node: &'static Node) -> String {
    // A scrape matters most when the store is in trouble, so it does not wait long for it.
    let store_bytes =
        tokio::time::timeout(Duration::from_millis(500), node.store.bytes_on_disk()).await;
    let figures = Figures {
        node,
        store_bytes: store_bytes.ok().and_then(Result::ok),
    };
    let (mut registry, mut text) = (Registry::with_prefix("hopwire"), String::new());
    registry.register_collector(Box::new(figures));
    text::encode(&mut text, &registry).expect("it is a string");
    text
}

struct Figures {
    node: &'static Node,
    store_bytes: Option<u64>,
}

impl fmt::Debug for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Figures")
    }
}

impl Collector for Figures {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let scrape = &mut Scrape(encoder);
        if let Some(bytes) = self.store_bytes {
            scrape.gauge("store_bytes", "The size of the database", bytes as f64)?;
        }
        [requests, redirects, writes, clicks, pools]
            .iter()
            .try_for_each(|part| part(self.node, scrape))
    }
}

fn requests(node: &Node, scrape: &mut Scrape<'_>) -> fmt::Result {
    let total = |of: &dyn Fn(&Traffic) -> u64| node.traffic.iter().map(of).sum::<u64>();
    let responses = (100..600).map(|status| {
        (
            status.to_string(),
            total(&|traffic| traffic.responses(status)),
        )
    });
    let responses = Vec::from_iter(responses.filter(|(_, count)| *count > 0));
    scrape.counters(
        "responses",
        "Answers, by status",
        responses
            .iter()
            .map(|(status, count)| (vec![("status", &**status)], *count)),
    )?;
    scrape.gauge(
        "workers",
        "Threads that serve requests",
        node.traffic.len() as f64,
    )?;
    scrape.gauge(
        "connections",
        "Open connections",
        total(&Traffic::connections) as f64,
    )?;
    scrape.counter("visits", "Requests for short URLs", total(&Traffic::visits))?;
    scrape.counter(
        "slow_visits",
        "Visits that memory could not answer at once",
        total(&Traffic::slow_visits),
    )?;
    if let Some(expiry) = node.tls.and_then(|tls| tls.certificates.expiry()) {
        scrape.gauge(
            "tls_certificate_expiry_timestamp_seconds",
            "When the first of the certificates in use expires",
            expiry
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_secs_f64(),
        )?;
    }
    let dependencies = node
        .dependencies()
        .into_iter()
        .map(|(name, is_up)| (vec![("dependency", name)], is_up.into()));
    scrape.gauges(
        "dependency_up",
        "0 while calls to it keep failing",
        dependencies,
    )
}

fn redirects(node: &Node, scrape: &mut Scrape<'_>) -> fmt::Result {
    let cache = node.memory.cache.size();
    scrape.gauge(
        "warm",
        "1 once warm-up has read every link",
        node.memory.filter.is_complete().into(),
    )?;
    scrape.gauge("cache_links", "Links in memory", cache.links as f64)?;
    scrape.gauge("cache_bytes", "Memory that they take", cache.bytes as f64)?;
    scrape.count(
        "redis_hits",
        "Codes that Redis answered for",
        &node.loader.redis_hits,
    )?;
    scrape.count(
        "store_lookups",
        "Codes that the store was asked about, for a visit",
        &node.store.lookups,
    )?;
    scrape.count("feed_polls", "Queries of the feed", &node.feed.polls)?;
    scrape.count(
        "feed_resets",
        "Times that this node missed changes and dropped its cache",
        &node.feed.resets,
    )?;
    scrape.gauge(
        "feed_position",
        "The last version that this node has taken in",
        node.feed.position().0 as f64,
    )?;
    scrape.gauge(
        "feed_lag_seconds",
        "Time since this node last knew that it had every change",
        node.feed.lag().as_secs_f64(),
    )
}

fn writes(node: &Node, scrape: &mut Scrape<'_>) -> fmt::Result {
    let state = node.feed.state();
    scrape.gauge(
        "store_links",
        "Links in the store, deleted ones too",
        state.links as f64,
    )?;
    scrape.count(
        "commits",
        "Batches of writes that this node committed",
        &node.writer.commits,
    )?;
    scrape.count(
        "commit_conflicts",
        "Batches that lost a race and were decided again",
        &node.writer.conflicts,
    )?;
    scrape.count(
        "links_written",
        "Links that this node made, changed or deleted",
        &node.writer.links_written,
    )?;
    if let Some((batches, bytes)) = state.outbox_lag() {
        scrape.gauge(
            "outbox_lag_batches",
            "Batches that Kafka has yet to get",
            batches as f64,
        )?;
        scrape.gauge(
            "outbox_lag_bytes",
            "Their size, which --outbox-limit bounds",
            bytes as f64,
        )?;
    }
    #[cfg(feature = "kafka")]
    if let Some(flusher) = node.flusher {
        let is_active = flusher.is_active.load(std::sync::atomic::Ordering::Relaxed);
        scrape.gauge(
            "flusher_active",
            "1 on the node that sends the outbox",
            is_active.into(),
        )?;
        scrape.count(
            "events_flushed",
            "Events that this node sent to Kafka",
            &flusher.events,
        )?;
    }
    Ok(())
}

fn clicks(node: &Node, scrape: &mut Scrape<'_>) -> fmt::Result {
    let counters = node.clicks.counters;
    scrape.count(
        "clicks_spooled",
        "Clicks that this node served, bots too",
        &counters.spooled,
    )?;
    scrape.count(
        "clicks_lost",
        "Clicks that the spool could not take, or that Kafka dropped unread",
        &counters.lost,
    )?;
    scrape.count(
        "clicks_folded",
        "Clicks that this node added to the statistics",
        &counters.folded,
    )?;
    scrape.count(
        "click_messages_skipped",
        "Malformed Kafka messages and spool files",
        &counters.malformed,
    )?;
    scrape.gauge(
        "click_spool_bytes",
        "Disk taken by clicks that wait for the store or Kafka",
        node.clicks.spool_bytes() as f64,
    )
}
