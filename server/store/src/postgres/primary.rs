//! Making connections: to whichever host is the primary now, and perhaps through a pooler.

use std::future::poll_fn;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use deadpool_postgres::ClientWrapper;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_postgres::config::TargetSessionAttrs;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{AsyncMessage, Client, Config, Connection, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::settings::SETTINGS;
use super::{first_value, tls};
use crate::ServiceUrl;
use crate::service_url::host_of;

/// Sent with the other settings when a connection starts. Postgres takes them; a pooler refuses
/// or drops them, and so shows that the session is not ours alone.
const MARK: &str = "hopwire.session";
/// Each promotion begins a timeline with a higher number, which starts the names of WAL files.
pub(super) const TIMELINE: &str = "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)";

pub(super) struct Primary {
    hosts: Vec<Host>,
    pub tls: MakeRustlsConnect,
    deadline: Duration,
    /// The host that was last found to be the primary, until a call fails.
    chosen: Mutex<Option<usize>>,
    /// The highest that any host has had. A connection on a lower one is closed.
    timeline: watch::Sender<u32>,
    /// Never unset, since what suits a pooler also works without one.
    is_pooled: AtomicBool,
}

struct Host {
    name: String,
    config: Config,
}

/// A connection to a host that takes writes.
struct Candidate {
    host: usize,
    timeline: u32,
    client: Client,
    connection: Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>,
}

impl Primary {
    pub fn new(url: &ServiceUrl, deadline: Duration) -> anyhow::Result<Self> {
        let (mode, tls) = tls::configure(url)?;
        let host = |url| {
            let mut config: Config = without_our_options(url).as_str().parse()?;
            config
                .ssl_mode(mode)
                // It is for each of a name's addresses in turn, and the first may be silent.
                .connect_timeout(deadline / 2)
                // A replica may lag, and its answers would pass for the last word.
                .target_session_attrs(TargetSessionAttrs::ReadWrite)
                .keepalives_idle(Duration::from_secs(30));
            if config.get_application_name().is_none() {
                config.application_name("hopwire");
            }
            let name = host_of(url).into();
            anyhow::Ok(Host { name, config })
        };
        let is_pooled = match url.option("pgbouncer").as_deref() {
            None | Some("false") => false,
            Some("true") => true,
            Some(other) => bail!("pgbouncer is `{other}`; use true or false"),
        };
        Ok(Self {
            hosts: url.each().iter().map(host).collect::<Result<_, _>>()?,
            tls,
            deadline,
            chosen: Mutex::default(),
            timeline: watch::Sender::new(0),
            is_pooled: is_pooled.into(),
        })
    }

    /// Whether each transaction may run in another session. Ask after taking a connection.
    pub fn is_pooled(&self) -> bool {
        self.is_pooled.load(Relaxed)
    }

    /// Makes the next connection ask every host again.
    pub fn doubt(&self) {
        *self.chosen.lock() = None;
    }

    async fn connect(&self) -> anyhow::Result<ClientWrapper> {
        let chosen = *self.chosen.lock();
        let found = match chosen {
            _ if self.hosts.len() == 1 => self.try_host(0).await?,
            Some(host) => self.try_host(host).await?,
            None => self.search().await?,
        };
        self.timeline.send_if_modified(|newest| {
            let is_newer = found.timeline > *newest;
            if is_newer {
                let name = &self.hosts[found.host].name;
                tracing::info!("the Postgres primary is {name}");
                *newest = found.timeline;
            }
            is_newer
        });
        *self.chosen.lock() = Some(found.host);
        let Candidate {
            mut connection,
            timeline,
            ..
        } = found;
        let mut newest = self.timeline.subscribe();
        let task = tokio::spawn(async move {
            let replaced = async { newest.wait_for(|&new| new > timeline).await.is_ok() };
            let served = async {
                while let Some(message) = poll_fn(|cx| connection.poll_message(cx)).await {
                    check(message?)?;
                }
                anyhow::Ok(())
            };
            tokio::select! {
                _ = replaced => {}
                result = served => if let Err(error) = result {
                    tracing::warn!("a connection to Postgres ended: {error:#}");
                }
            }
        });
        Ok(ClientWrapper::new(found.client, task))
    }

    /// Asks every host at once, because a frozen one would use up the deadline of those after it.
    /// A replaced primary may still take itself for one, so the first answer waits for a better.
    async fn search(&self) -> anyhow::Result<Candidate> {
        let mut tries = FuturesUnordered::new();
        for (index, Host { name, .. }) in self.hosts.iter().enumerate() {
            tries.push(async move {
                let tried = self.try_host(index).await;
                tried.map_err(|error| format!("{name}: {error:#}"))
            });
        }
        let mut failures = Vec::new();
        let mut best = loop {
            match tries.next().await {
                Some(Ok(candidate)) => break candidate,
                Some(Err(failure)) => failures.push(failure),
                None => bail!("no host is the primary ({})", failures.join("; ")),
            }
        };
        // At the start there is no timeline to hold an answer against, and nobody is waiting.
        let share = if *self.timeline.borrow() == 0 { 2 } else { 10 };
        let end = Instant::now() + self.deadline / share;
        while let Ok(Some(tried)) = timeout_at(end, tries.next()).await {
            if let Some(better) = tried.ok().filter(|other| other.timeline > best.timeline) {
                best = better;
            }
        }
        Ok(best)
    }

    async fn try_host(&self, host: usize) -> anyhow::Result<Candidate> {
        let plain = &self.hosts[host].config;
        let connected = match self.is_pooled() {
            true => None,
            false => Some(with_settings(plain).connect(self.tls.clone()).await),
        };
        let (client, mut connection) = match connected {
            Some(result) if !result.as_ref().is_err_and(refuses_settings) => result?,
            _ => plain.connect(self.tls.clone()).await?,
        };
        let mark = format!("SELECT current_setting('{MARK}', true)");
        let questions = async {
            let mark = client.simple_query(&mark).await;
            if self.hosts.len() == 1 {
                return (mark, None);
            }
            // Some hosted variants have no WAL files to name.
            let answer = client.simple_query(TIMELINE).await.unwrap_or_default();
            let number = first_value(&answer).and_then(|hex| u32::from_str_radix(hex, 16).ok());
            (mark, number)
        };
        let (mark, timeline) = tokio::select! {
            answers = questions => answers,
            ended = &mut connection => return Err(ended.map_or_else(Into::into, |()| anyhow!("it hung up"))),
        };
        let timeline = timeline.unwrap_or(0);
        ensure!(
            timeline >= *self.timeline.borrow(),
            "it is on timeline {timeline}, and has been replaced by a promoted standby; if it \
             was upgraded instead, restart this node"
        );
        if first_value(&mark?) != Some("on") && !self.is_pooled.swap(true, Relaxed) {
            tracing::info!("Postgres is behind a pooler; nothing will be kept in its sessions");
        }
        Ok(Candidate {
            host,
            timeline,
            client,
            connection,
        })
    }
}

impl Manager for Primary {
    type Type = ClientWrapper;
    type Error = anyhow::Error;

    async fn create(&self) -> anyhow::Result<ClientWrapper> {
        // Boxed, or every call would carry the room for it.
        Box::pin(self.connect()).await
    }

    async fn recycle(&self, client: &mut ClientWrapper, _: &Metrics) -> RecycleResult<Self::Error> {
        match client.is_closed() {
            true => Err(RecycleError::message("it is closed")),
            false => Ok(()),
        }
    }
}

/// When a COMMIT's wait for the synchronous standby is cancelled, Postgres warns and then reports
/// success. Hanging up between the two makes its outcome unknown, which it is.
fn check(message: AsyncMessage) -> anyhow::Result<()> {
    match message {
        // The routine's name is the one part that is not translated.
        AsyncMessage::Notice(notice) if notice.routine() == Some("SyncRepWaitForLSN") => {
            bail!("a commit may not have reached the standby: {notice}")
        }
        _ => Ok(()),
    }
}

fn with_settings(config: &Config) -> Config {
    let mut options = format!("{} -c {MARK}=on", config.get_options().unwrap_or_default());
    for (name, value) in SETTINGS {
        options += &format!(" -c {name}={value}");
    }
    options += r" -c default_transaction_isolation=read\ committed";
    let mut config = config.clone();
    config.options(options);
    config
}

/// PgBouncer gives all its errors one code, so only the words tell.
fn refuses_settings(error: &tokio_postgres::Error) -> bool {
    let message = error.as_db_error().map(|error| error.message());
    message.is_some_and(|text| text.contains("options") || text.contains("startup parameter"))
}

/// tokio-postgres refuses the parameters that it does not know.
fn without_our_options(url: &url::Url) -> url::Url {
    const OURS: [&str; 4] = [
        "sslmode=",
        "sslrootcert=",
        "target_session_attrs=",
        "pgbouncer=",
    ];
    let pairs = url.query().unwrap_or_default().split('&');
    let others = pairs.filter(|pair| !OURS.iter().any(|ours| pair.starts_with(ours)));
    let mut plain = url.clone();
    plain.set_query(Some(&Vec::from_iter(others).join("&")));
    plain
}
