//! What `--redis-url` names, and how to find the servers that take writes now.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, FromRedisValue, IntoConnectionInfo, Pipeline, RedisResult};
use url::{Position, Url};

use super::shards::Shards;
use crate::ServiceUrl;
use crate::service_url::host_of;

const SENTINEL_PORT: u16 = 26_379;

/// Each URL is one that the library takes: of one host, and with a plain scheme.
pub(super) enum Servers {
    One(Url),
    Cluster {
        seeds: Vec<Url>,
        /// As of the last connection, so that the cluster is found even when every seed is gone.
        members: Mutex<Vec<Url>>,
    },
    Sentinel {
        sentinels: Vec<Url>,
        name: String,
        /// Complete but for its host.
        primary: Url,
    },
}

#[derive(Clone)]
pub(super) enum Connection {
    One(MultiplexedConnection),
    Shards(Shards),
}

/// A server answered, and is not what the URL says. Waiting will not mend that.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Misdirected(String);

impl Connection {
    pub async fn run<T: FromRedisValue>(&mut self, commands: &Pipeline) -> RedisResult<T> {
        match self {
            Self::One(server) => commands.query_async(server).await,
            Self::Shards(shards) => commands.query_async(shards).await,
        }
    }
}

impl Servers {
    pub fn new(url: &ServiceUrl) -> anyhow::Result<Self> {
        let scheme = url.first().scheme();
        let (scheme, kind) = match scheme.split_once('+') {
            Some((plain, kind @ ("cluster" | "sentinel"))) => (plain, kind),
            _ => (scheme, ""),
        };
        let plain = |url: &Url| Url::parse(&[scheme, &url[Position::AfterScheme..]].concat());
        let mut each = url
            .each()
            .iter()
            .map(plain)
            .collect::<Result<Vec<_>, _>>()?;
        let servers = match kind {
            "cluster" => {
                ensure!(
                    ["", "/", "/0"].contains(&url.first().path()),
                    "a Redis Cluster has no numbered databases; end the URL after its hosts"
                );
                Self::Cluster {
                    seeds: each.clone(),
                    members: Mutex::default(),
                }
            }
            "sentinel" => {
                let path = url.first().path().trim_start_matches('/');
                let (name, database) = path.split_once('/').unwrap_or((path, ""));
                ensure!(
                    !name.is_empty(),
                    "add the name that the sentinels know the primary by, as in \
                     {scheme}+sentinel://host:26379/mymaster"
                );
                let sentinels = each.iter().map(|one| sentinel_at(one, url));
                let sentinels = sentinels.collect::<Option<_>>().context("it has no host")?;
                each[0].set_path(database);
                Self::Sentinel {
                    sentinels,
                    name: percent_decode_str(name).decode_utf8()?.into(),
                    primary: each[0].clone(),
                }
            }
            _ => {
                ensure!(
                    each.len() == 1,
                    "several hosts need {scheme}+cluster:// or {scheme}+sentinel://"
                );
                Self::One(each[0].clone())
            }
        };
        each[0].as_str().into_connection_info()?;
        Ok(servers)
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self, Self::Cluster { .. })
    }

    /// Asks every host at once, because a frozen one would use up the deadline of those after it.
    pub async fn connect(&self, deadline: Duration) -> anyhow::Result<Connection> {
        match self {
            Self::One(url) => Ok(Connection::One(greet(url, "standalone").await?)),
            Self::Cluster { seeds, members } => {
                let mut known = members.lock().clone();
                known.retain(|member| !seeds.contains(member));
                known.extend_from_slice(seeds);
                let greeted = async |url: Url| greet(&url, "cluster").await.map(|_| url);
                let entry = first_to_succeed(known.into_iter().map(greeted).collect()).await?;
                let (shards, addresses) = Shards::connect(&entry, deadline).await?;
                let at = |(host, port): &(String, u16)| moved(&entry, host, *port);
                *members.lock() = addresses.iter().filter_map(at).collect();
                Ok(Connection::Shards(shards))
            }
            Self::Sentinel {
                sentinels,
                name,
                primary,
            } => {
                let asked = FuturesUnordered::new();
                for sentinel in sentinels {
                    asked.push(ask_sentinel(sentinel, name, primary));
                }
                Ok(Connection::One(first_to_succeed(asked).await?))
            }
        }
    }
}

/// Sentinels have passwords of their own, and no databases.
fn sentinel_at(plain: &Url, given: &ServiceUrl) -> Option<Url> {
    let secret = |name| {
        let value = given.option(name)?;
        Some(utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string())
    };
    let mut url = plain.clone();
    url.set_path("");
    url.set_port(plain.port().or(Some(SENTINEL_PORT))).ok()?;
    url.set_username(&secret("sentinel_username").unwrap_or_default())
        .ok()?;
    url.set_password(secret("sentinel_password").as_deref())
        .ok()?;
    Some(url)
}

/// The same credentials and options, at an address that Redis has given.
fn moved(url: &Url, host: &str, port: u16) -> Option<Url> {
    let mut url = url.clone();
    match host.parse() {
        Ok(address) => url.set_ip_host(address).ok()?,
        Err(_) => url.set_host(Some(host)).ok()?,
    }
    url.set_port(Some(port)).ok()?;
    Some(url)
}

async fn ask_sentinel(
    sentinel: &Url,
    name: &str,
    primary: &Url,
) -> anyhow::Result<MultiplexedConnection> {
    let address: Option<(String, u16)> = redis::cmd("SENTINEL")
        .arg("GET-MASTER-ADDR-BY-NAME")
        .arg(name)
        .query_async(&mut greet(sentinel, "sentinel").await?)
        .await?;
    let (host, port) = address.ok_or_else(|| {
        let sentinel = host_of(sentinel);
        Misdirected(format!(
            "the sentinel at {sentinel} knows no primary named `{name}`; SENTINEL MASTERS lists them"
        ))
    })?;
    let primary = moved(primary, &host, port).context("a sentinel gave an unusable address")?;
    greet(&primary, "standalone").await
}

/// Connects, and checks that the server runs in this mode.
async fn greet(url: &Url, mode: &str) -> anyhow::Result<MultiplexedConnection> {
    // Without the library's own deadlines, since each call has ours.
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(None)
        .set_response_timeout(None);
    let place = if url.has_host() {
        host_of(url)
    } else {
        url.path()
    };
    let mut connection = redis::Client::open(url.as_str())?
        .get_multiplexed_async_connection_with_config(&config)
        .await
        .map_err(|error| anyhow!("{place}: {error}"))?;
    // Unlike INFO and ROLE, HELLO is open to every user.
    let hello = redis::cmd("HELLO").query_async(&mut connection).await;
    let mut fields: HashMap<String, redis::Value> = match hello {
        Ok(fields) => fields,
        Err(error) if error.code() == Some("NOAUTH") && mode == "sentinel" => {
            bail!("{place} wants a password; add ?sentinel_password=... to --redis-url")
        }
        // Some proxies lack the command.
        Err(error) if error.code() == Some("ERR") => return Ok(connection),
        Err(error) => bail!("{place}: {error}"),
    };
    let mut field = |name| String::from_redis_value(fields.remove(name)?).ok();
    let (what, form) = match field("mode").as_deref() {
        Some(found) if found == mode => {
            // A sentinel may not have heard of the last failover yet.
            let is_replica = mode == "standalone" && field("role").as_deref() == Some("replica");
            ensure!(!is_replica, "{place} is a replica, and takes no writes");
            return Ok(connection);
        }
        Some("cluster") => ("part of a Redis Cluster", "+cluster://HOST:PORT,HOST:PORT"),
        Some("sentinel") => ("a sentinel", "+sentinel://HOST:PORT,HOST:PORT/NAME"),
        Some("standalone") => ("a plain Redis server", "://HOST:PORT"),
        _ => return Ok(connection),
    };
    let scheme = url.scheme().trim_end_matches("+unix");
    Err(Misdirected(format!(
        "{place} is {what}; write the URL as {scheme}{form}"
    ))
    .into())
}

/// If all fail, the error that says most.
async fn first_to_succeed<T>(
    mut tries: FuturesUnordered<impl Future<Output = anyhow::Result<T>>>,
) -> anyhow::Result<T> {
    let mut failure = anyhow!("there is no host");
    while let Some(result) = tries.next().await {
        match result {
            Ok(value) => return Ok(value),
            Err(error) if !failure.is::<Misdirected>() => failure = error,
            Err(_) => {}
        }
    }
    Err(failure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sentinels_and_their_primary_each_get_their_own_credentials() {
        let url = "rediss+sentinel://u:p@a,b:1/my%20cache/3?sentinel_password=%2541%40";
        let Ok(Servers::Sentinel {
            sentinels,
            name,
            primary,
        }) = Servers::new(&ServiceUrl::parse(url).unwrap())
        else {
            panic!("it names sentinels");
        };
        let read = |url: &Url| {
            let info = url.as_str().into_connection_info().unwrap();
            let login = info.redis_settings();
            let (user, password) = (login.username(), login.password());
            format!("{} {user:?} {password:?} {}", info.addr(), login.db())
        };
        assert_eq!(name, "my cache");
        assert_eq!(read(&sentinels[0]), r#"a:26379 None Some("%41@") 0"#);
        assert_eq!(read(&sentinels[1]), r#"b:1 None Some("%41@") 0"#);
        let primary = moved(&primary, "::1", 2).unwrap();
        assert!(read(&primary).ends_with(r#":2 Some("u") Some("p") 3"#));
        assert_eq!((primary.scheme(), host_of(&primary)), ("rediss", "[::1]:2"));
    }
}
