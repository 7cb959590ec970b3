//! Pipelines on a Redis Cluster. The library sends a pipeline to one shard; ours touch many.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use redis::aio::ConnectionLike;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::{MultipleNodeRoutingInfo, RoutingInfo};
use redis::{Cmd, FromRedisValue, Pipeline, RedisFuture, RedisResult, Value};
use url::Url;

/// Enough to follow a slot that is being moved. A dead shard is the breaker's business.
const RETRIES: u32 = 3;
const RETRY_WAIT_MS: u64 = 2;

#[derive(Clone)]
pub(super) struct Shards(ClusterConnection);

impl Shards {
    /// Also returns the host and port of each member that answers.
    pub async fn connect(
        entry: &Url,
        deadline: Duration,
    ) -> RedisResult<(Self, Vec<(String, u16)>)> {
        let mut cluster = ClusterClient::builder([entry.as_str()])
            .connection_timeout(deadline)
            .retries(RETRIES)
            .min_retry_wait(RETRY_WAIT_MS)
            .max_retry_wait(RETRY_WAIT_MS)
            .build()?
            .get_async_connection()
            .await?;
        let everyone = RoutingInfo::MultiNode((MultipleNodeRoutingInfo::AllNodes, None));
        let answers = cluster.route_command(redis::cmd("PING"), everyone).await?;
        let answers = HashMap::<String, Value>::from_redis_value(answers)?;
        let split = |address: &String| {
            let (host, port) = address.rsplit_once(':')?;
            Some((host.into(), port.parse().ok()?))
        };
        Ok((Self(cluster), answers.keys().filter_map(split).collect()))
    }
}

impl ConnectionLike for Shards {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        self.0.req_packed_command(command)
    }

    /// The commands leave together and share each shard's connection; the library splits an MGET or
    /// a DEL by slot. The numbers are for transactions, which we never use.
    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        _: usize,
        _: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        Box::pin(try_join_all(commands.cmd_iter().map(|command| {
            let mut cluster = self.0.clone();
            async move { cluster.req_packed_command(command).await }
        })))
    }

    fn get_db(&self) -> i64 {
        0
    }
}
