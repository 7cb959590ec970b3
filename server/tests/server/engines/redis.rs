//! Redis Cluster and Redis Sentinel, through real failovers.

use std::net::TcpListener;

use hopwire_rigs::{Authority, Node, Options, Port, Redis, RedisGroup, wait_until};

use super::{UNHURRIED, refusal};
use crate::cluster::traffic::Traffic;
use crate::support::*;

fn flags(redis_url: &str) -> Vec<String> {
    let mut flags = Store::Postgres.flags();
    flags.push(format!("--redis-url={redis_url}"));
    flags
}

fn keys(redis: &Redis, pattern: &str) -> Vec<String> {
    let keys = redis.command(&["KEYS", &format!("hopwire:*:{pattern}")]);
    keys.split_whitespace().map(String::from).collect()
}

/// Puts a dead host and one that never answers before the URL's own.
fn with_bad_hosts(url: &str) -> (String, impl Sized + use<>) {
    let (dead, silent) = (Port::reserve(), TcpListener::bind("127.0.0.1:0").unwrap());
    let hosts = format!("@{},{},", silent.local_addr().unwrap(), dead.address());
    (url.replace('@', &hosts), (dead, silent))
}

/// The promoted replica lacks the last writes, so it holds old targets, and may list blocks of
/// codes that were used.
fn survives_a_failover(group: RedisGroup, harm: fn(&Redis)) {
    let (url, _hosts) = with_bad_hosts(&group.url());
    let first = Server::with_flags(flags(&url), &[UNHURRIED, "redis_timeout = '1s'"].concat());
    let nodes = [first.sibling(), first];
    let [reader, writer] = &nodes;

    // Aliases that are cached on the primary that will fail, and that `reader` has never loaded.
    let (primary, mut made, mut aliases) = (group.primaries().next().unwrap(), 0, Vec::new());
    wait_until("the primary has some links", || {
        made += 1;
        writer.create_alias(&format!("alias-{made}"));
        let alias = |key: &String| Some(key[key.find("alias-")?..].replace('}', ""));
        aliases = Vec::from_iter(keys(primary, "link:*").iter().filter_map(alias));
        aliases.len() >= 5
    });

    Traffic::during(&nodes, |traffic| {
        group.cut_off_replica();
        for alias in &aliases {
            writer.retarget(alias, "edited");
        }
        traffic.wait_served();
        group.fail_over(harm);

        let inherited = keys(group.replica(), "link:*").len();
        wait_until("new links reach the promoted replica", || {
            keys(group.replica(), "link:*").len() > inherited + 5
        });
        for node in &nodes {
            let hits = node.metric("redis_hits_total");
            wait_until("Redis answers visits again", || {
                node.metric("redis_hits_total") > hits + 5.0
            });
        }
        for alias in &aliases {
            assert_eq!(reader.follow(alias), Ok(page("edited")));
        }
    });

    let takes = || writer.tier("redis", "takes");
    let before = takes();
    wait_until("blocks come through Redis again", || {
        writer.acquire("count=1000");
        takes() > before
    });
    for node in &nodes {
        let log = node.log();
        assert!(!log.contains("open-sesame") && !log.contains("who-goes-there"));
    }
}

#[test]
fn a_cluster_outlives_a_killed_primary_that_was_its_only_working_seed() {
    survives_a_failover(RedisGroup::cluster(None), |primary| primary.kill());
}

#[test]
fn a_cluster_outlives_a_frozen_primary() {
    survives_a_failover(RedisGroup::cluster(None), |primary| primary.freeze());
}

#[test]
fn a_sentinel_leads_past_a_killed_primary() {
    survives_a_failover(RedisGroup::sentinel(None), |primary| primary.kill());
}

#[test]
fn a_sentinel_leads_past_a_frozen_primary() {
    survives_a_failover(RedisGroup::sentinel(None), |primary| primary.freeze());
}

#[test]
fn links_and_rate_limits_spread_over_the_shards_and_follow_a_moved_slot() {
    const LINK_COUNT: usize = 300;
    let group = RedisGroup::cluster(None);
    let limit = "address_rate_limit = '20/24h'\ntrusted_proxies = '127.0.0.1'\n";
    let first = Server::with_flags(
        flags(&group.url()),
        &[UNHURRIED, "redis_timeout = '1m'\n", limit].concat(),
    );
    let second = first.sibling();
    let counts = |pattern| Vec::from_iter(group.primaries().map(|one| keys(one, pattern).len()));
    let assert_spread = |pattern, total| {
        wait_until("every key is in Redis", || {
            counts(pattern).iter().sum::<usize>() >= total
        });
        assert!(counts(pattern).iter().all(|&count| count > total / 6));
    };
    let from = |node: &Server, visitor: usize, path: &str| {
        let address = format!("10.0.{}.{}", visitor / 256, visitor % 256);
        node.request("GET", path, &[("X-Forwarded-For", &address)], "")
    };
    let links = first.create_all((0..LINK_COUNT).map(|n| json!({"url": page(n)})));
    assert_spread("link:*", LINK_COUNT);

    // A slot moves, and the nodes are not told.
    let [old, new] = [0, 1].map(|shard| group.primaries().nth(shard).unwrap());
    let [old_id, new_id] = [old, new].map(|shard| shard.command(&["CLUSTER", "MYID"]));
    let key = keys(old, "link:*").remove(0);
    let slot = old.command(&["CLUSTER", "KEYSLOT", &key]);
    new.command(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &old_id]);
    old.command(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &new_id]);
    let port = new.address().port().to_string();
    for key in old
        .command(&["CLUSTER", "GETKEYSINSLOT", &slot, "100"])
        .lines()
    {
        old.command(&[
            "MIGRATE",
            "127.0.0.1",
            &port,
            key,
            "0",
            "60000",
            "AUTH",
            "open-sesame",
        ]);
    }
    for shard in [new, old] {
        shard.command(&["CLUSTER", "SETSLOT", &slot, "NODE", &new_id]);
    }

    // Together, so that the node asks for several links at a time.
    at_once(10, |thread| {
        for (n, link) in links.iter().enumerate().skip(thread).step_by(10) {
            let answer = from(&second, n, &format!("/{}", code_of(link)));
            assert_eq!(answer.header("location"), Some(&*page(n)));
        }
    });
    assert_eq!(second.metric("redis_hits_total"), LINK_COUNT as f64);
    assert_spread("limit:*", LINK_COUNT);

    // Each visitor's count must come back to that visitor, out of replies from every shard.
    let (greedy, modest) = (0..4, 4..8);
    for visitor in greedy.clone() {
        while from(&second, visitor, "/unknown").status != 429 {}
    }
    // A node reports in rounds, so once some later rounds are in Redis it has the earlier replies.
    let wait_reported = |node: &Server, newcomer| {
        let known = || counts("limit:Address:*").iter().sum::<usize>();
        for visitor in newcomer..newcomer + 4 {
            let before = known();
            from(node, visitor, "/unknown");
            wait_until("a newcomer is reported", || known() > before);
        }
    };
    wait_reported(&second, 1_000);
    for visitor in 0..modest.end {
        assert_eq!(from(&first, visitor, "/unknown").status, 404);
    }
    wait_reported(&first, 2_000);
    for visitor in greedy {
        assert_eq!(from(&first, visitor, "/unknown").status, 429);
    }
    for visitor in modest {
        assert_eq!(from(&first, visitor, "/unknown").status, 404);
    }
}

#[test]
fn both_are_reached_over_tls_and_a_url_of_the_wrong_form_is_refused() {
    let authority = Authority::create();
    let groups = at_once(2, |kind| {
        [RedisGroup::cluster, RedisGroup::sentinel][kind](Some(&authority))
    });
    let database = Store::Postgres.flags();
    let start = |url: &str| {
        let options = Options::new()
            .args(&database)
            .args(["--database-timeout=1m", "--redis-timeout=1m"])
            .args(["--redis-url", url])
            .env("SSL_CERT_FILE", authority.ca_file());
        Node::try_start(BINARY, &options)
    };
    for group in &groups {
        let _node = start(&group.url()).unwrap();
        wait_until("the pool is in Redis", || {
            group.primaries().any(|one| !keys(one, "pool:*").is_empty())
        });
    }

    let (cluster, sentinel, plain) = (groups[0].url(), groups[1].url(), Redis::start());
    let sentinel_host = sentinel.split(['@', '/']).nth(3).unwrap();
    for (url, words) in [
        (cluster.replace("+cluster", ""), "as rediss+cluster://"),
        (
            format!("rediss://:who-goes-there@{sentinel_host}"),
            "as rediss+sentinel://",
        ),
        (
            sentinel.replace("/links", "/other"),
            "no primary named `other`",
        ),
        (plain.url().replace("://", "+cluster://"), "as redis://"),
        (
            plain.url().replace("://", "+sentinel://") + "/a",
            "as redis://",
        ),
    ] {
        let output = start(&url).err().expect("the start fails").output;
        assert!(output.contains(words), "{words:?} is not in {output}");
        assert!(!output.contains("open-sesame") && !output.contains("who-goes-there"));
    }
}

#[test]
fn a_url_that_cannot_work_is_refused_with_its_fix() {
    let (database, port) = (Store::Postgres.flags().remove(0), Port::reserve());
    for (url, words) in [
        ("redis://:secret@HOST,HOST", "need redis+cluster://"),
        ("redis+cluster://:secret@HOST/2", "no numbered databases"),
        ("redis+sentinel://:secret@HOST", "add the name"),
        ("redis+sentinel://:secret@HOST/a/b", "database number"),
        ("redis+cluster://:secret@HOST,", "must look like"),
    ] {
        let url = url.replace("HOST", &port.address().to_string());
        let output = refusal(&[database.clone(), format!("--redis-url={url}")]);
        assert!(output.contains(words), "{words:?} is not in {output}");
        assert!(!output.contains("secret"), "{output}");
    }
}

#[test]
fn the_settings_show_every_host_and_no_password() {
    let shown = std::process::Command::new(BINARY)
        .arg("config")
        .arg("--database-url=postgres://u:secret@a:1,b:2/d")
        .arg("--redis-url=redis+sentinel://:secret@a:1,b:2/name?sentinel_password=secret")
        .output()
        .unwrap();
    let shown = String::from_utf8(shown.stdout).unwrap();
    assert!(shown.contains("postgres://u:********@a:1,b:2/d"), "{shown}");
    assert!(shown.contains("@a:1,b:2/name?sentinel_password=********"));
    assert!(!shown.contains("secret"));
}
