//! Throwaway Redis servers that fail over: a Redis Cluster, or a pair that a sentinel watches.

use crate::folder::Folder;
use crate::{Authority, Options, Port, Redis, wait_until};

const PASSWORD: &str = "open-sesame";
const SENTINEL_PASSWORD: &str = "who-goes-there";
/// What the sentinel calls the pair.
const NAME: &str = "links";
const SLOTS: [[&str; 2]; 3] = [["0", "5460"], ["5461", "10922"], ["10923", "16383"]];
/// How long a silent server is given, in milliseconds. It is short only while a failover is wanted,
/// so that a busy machine causes none.
const QUICK: &str = "1000";
const PATIENT: &str = "120000";

/// Servers with passwords, of which the first primary has a replica. With an authority, clients
/// reach them over TLS.
pub struct RedisGroup {
    primaries: Vec<Member>,
    replica: Member,
    sentinel: Option<Member>,
}

struct Member {
    redis: Redis,
    /// For a cluster's gossip.
    bus: Port,
    tls: Option<Port>,
}

impl Member {
    fn start(
        password: &'static str,
        authority: Option<&Authority>,
        role: impl FnOnce(&Port, Option<&Port>) -> String,
    ) -> Self {
        let (folder, bus) = (Folder::new("redis"), Port::reserve());
        let tls = authority.map(|_| Port::reserve());
        let role = role(&bus, tls.as_ref());
        let mut settings = format!("{role}\nrequirepass {password}\n");
        if let Some((authority, port)) = authority.zip(tls.as_ref()) {
            let file = |name: &str| folder.path().join(name);
            authority.issue(&["127.0.0.1"], &file("tls.crt"), &file("tls.key"));
            settings += &format!(
                "tls-port {}\ntls-cert-file tls.crt\ntls-key-file tls.key\ntls-ca-cert-file {:?}\n\
                 tls-auth-clients no\ntls-replication yes\n",
                port.number(),
                authority.ca_file()
            );
        }
        folder.write("redis.conf", settings);
        let mode = role.starts_with("sentinel").then_some("--sentinel");
        let file = Options::new().args(["redis.conf"]);
        let redis = Redis::launch(folder, file, Some(password), &Options::new().args(mode));
        Self { redis, bus, tls }
    }

    /// The one for clients and replicas.
    fn port(&self) -> u16 {
        (self.tls.as_ref()).map_or(self.redis.address().port(), Port::number)
    }

    fn wait_for(&self, command: &[&str], words: &str) {
        wait_until(&format!("{command:?} says {words}"), || {
            self.redis.command(command).contains(words)
        });
    }
}

fn replication() -> String {
    format!("masterauth {PASSWORD}\nrepl-diskless-sync-delay 0\n")
}

impl RedisGroup {
    /// Three shards.
    pub fn cluster(authority: Option<&Authority>) -> Self {
        let role = |bus: &Port, tls: Option<&Port>| {
            format!(
                "{}cluster-enabled yes\ncluster-port {}\ncluster-announce-port {}\n\
                 cluster-node-timeout {QUICK}\ncluster-replica-validity-factor 0\n\
                 cluster-replica-no-failover yes",
                replication(),
                bus.number(),
                tls.map_or(0, Port::number)
            )
        };
        let start = || Member::start(PASSWORD, authority, role);
        let group = Self {
            primaries: SLOTS.iter().map(|_| start()).collect(),
            replica: start(),
            sentinel: None,
        };
        for (epoch, (Member { redis, .. }, [from, to])) in
            (1..).zip(group.primaries.iter().zip(SLOTS))
        {
            redis.command(&["CLUSTER", "ADDSLOTSRANGE", from, to]);
            redis.command(&["CLUSTER", "SET-CONFIG-EPOCH", &format!("{epoch}")]);
        }
        let first = &group.primaries[0];
        let [port, bus] = [first.redis.address().port(), first.bus.number()].map(|n| n.to_string());
        let id = first.redis.command(&["CLUSTER", "MYID"]);
        for Member { redis, .. } in group.members().skip(1) {
            // A meeting that takes longer than the node timeout is given up.
            wait_until("a member has met the first", || {
                redis.command(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]);
                redis.command(&["CLUSTER", "NODES"]).contains(&id)
                    && (first.redis.command(&["CLUSTER", "NODES"]))
                        .contains(&redis.command(&["CLUSTER", "MYID"]))
            });
        }
        group.replica().command(&["CLUSTER", "REPLICATE", &id]);
        for member in group.members() {
            member.wait_for(&["CLUSTER", "NODES"], &format!("slave,nofailover {id}"));
            member.wait_for(&["CLUSTER", "INFO"], "cluster_slots_ok:16384");
        }
        Self::settle(group.members());
        group.wait_replicated();
        group
    }

    /// A primary, its replica, and one sentinel with a password of its own.
    pub fn sentinel(authority: Option<&Authority>) -> Self {
        let primary = Member::start(PASSWORD, authority, |_, _| replication());
        let address = format!("127.0.0.1 {}", primary.port());
        let follow = |_: &_, _: Option<&_>| format!("{}replicaof {address}", replication());
        let mut group = Self {
            primaries: vec![primary],
            replica: Member::start(PASSWORD, authority, follow),
            sentinel: None,
        };
        // First, or the sentinel would hear of the replica only at its next look, in ten seconds.
        group.wait_replicated();
        let sentinel = Member::start(SENTINEL_PASSWORD, authority, |_, _| {
            format!(
                "sentinel monitor {NAME} {address} 1\nsentinel auth-pass {NAME} {PASSWORD}\n\
                 sentinel down-after-milliseconds {NAME} {PATIENT}\n\
                 sentinel failover-timeout {NAME} 10000"
            )
        });
        sentinel.wait_for(&["SENTINEL", "REPLICAS", NAME], "master-link-status\nok");
        group.sentinel = Some(sentinel);
        group
    }

    /// Names one host: the sentinel, or the primary that [`Self::fail_over`] harms.
    pub fn url(&self) -> String {
        let entry = self.sentinel.as_ref().unwrap_or(&self.primaries[0]);
        let scheme = entry.tls.as_ref().map_or("redis", |_| "rediss");
        let place = format!(":{PASSWORD}@127.0.0.1:{}", entry.port());
        match self.sentinel {
            None => format!("{scheme}+cluster://{place}"),
            Some(_) => {
                format!("{scheme}+sentinel://{place}/{NAME}?sentinel_password={SENTINEL_PASSWORD}")
            }
        }
    }

    /// As they were at the start.
    pub fn primaries(&self) -> impl Iterator<Item = &Redis> {
        self.primaries.iter().map(|member| &member.redis)
    }

    pub fn replica(&self) -> &Redis {
        &self.replica.redis
    }

    /// Lets the replica catch up, and then keeps every later write from it until the failover.
    pub fn cut_off_replica(&self) {
        self.wait_replicated();
        self.replica().freeze();
        let primary = &self.primaries[0].redis;
        primary.command(&["CLIENT", "KILL", "TYPE", "replica"]);
    }

    /// Lets `harm` kill or freeze the first primary, and waits for Redis to promote the replica.
    pub fn fail_over(&self, harm: impl FnOnce(&Redis)) {
        harm(&self.primaries[0].redis);
        self.replica().thaw();
        let survivors = || self.members().skip(1);
        if let Some(sentinel) = &self.sentinel {
            let allow = |time| ["SENTINEL", "SET", NAME, "down-after-milliseconds", time];
            sentinel.redis.command(&allow(QUICK));
            let ask = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", NAME];
            sentinel.wait_for(&ask, &self.replica.port().to_string());
            sentinel.redis.command(&allow(PATIENT));
            return;
        }
        for Member { redis, .. } in survivors() {
            redis.command(&["CONFIG", "SET", "cluster-node-timeout", QUICK]);
            redis.command(&["CONFIG", "SET", "cluster-replica-no-failover", "no"]);
        }
        self.replica.wait_for(&["ROLE"], "master");
        Self::settle(survivors());
    }

    fn members(&self) -> impl Iterator<Item = &Member> + Clone {
        self.primaries.iter().chain([&self.replica])
    }

    fn settle<'a>(members: impl Iterator<Item = &'a Member> + Clone) {
        // A member that is wrongly marked as failed is cleared only after two node timeouts.
        let allow = |time| {
            for Member { redis, .. } in members.clone() {
                redis.command(&["CONFIG", "SET", "cluster-node-timeout", time]);
            }
        };
        let is_well = |member: &Member| {
            let state = member.redis.command(&["CLUSTER", "INFO"]);
            state.contains("cluster_state:ok") && state.contains("cluster_slots_ok:16384")
        };
        wait_until("the cluster is well", || {
            allow(QUICK);
            members.clone().all(is_well) && {
                allow(PATIENT);
                members.clone().all(is_well)
            }
        });
    }

    fn wait_replicated(&self) {
        let offset = |redis: &Redis| -> u64 {
            let facts = redis.command(&["INFO", "replication"]);
            let mut lines = facts.lines();
            let offset = lines.find_map(|line| line.strip_prefix("master_repl_offset:"));
            offset.and_then(|n| n.parse().ok()).expect("an offset")
        };
        (self.replica).wait_for(&["INFO", "replication"], "master_link_status:up");
        let goal = offset(&self.primaries[0].redis);
        wait_until("the replica catches up", || offset(self.replica()) >= goal);
    }
}
