//! The gRPC interface, through its generated client.

use hopwire_front::grpc::proto::batch_result::Result as Item;
use hopwire_front::grpc::proto::links_client::LinksClient;
use hopwire_front::grpc::proto::{AcquireRequest, GetRequest, NewLink, NewLinks};
use hopwire_rigs::{Port, wait_until};
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request};

use crate::support::*;

on_both_stores!(links_are_made_and_read_with_the_keys_of_http);

pub fn with_key<T>(key: &str, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request
        .metadata_mut()
        .insert("authorization", format!("Bearer {key}").parse().unwrap());
    request
}

#[tokio::main(flavor = "current_thread")]
async fn links_are_made_and_read_with_the_keys_of_http(store: Store) {
    let port = Port::reserve();
    let server = Server::with_settings(store, &format!("grpc_listen = '{}'", port.address()));
    let (admin, creator) = (
        server.admin_key(),
        &server.create_key(json!({"name": "app", "role": "creator"})),
    );
    let mut client = LinksClient::new(channel_to(&port).await);
    let link = |url: &str| NewLink {
        url: url.into(),
        ..NewLink::default()
    };

    let codes = client
        .acquire(with_key(
            creator,
            AcquireRequest {
                count: Some(3),
                pool: None,
            },
        ))
        .await
        .unwrap()
        .into_inner()
        .codes;
    let rules_json = Some(json!([{"query": {"a": null}, "url": page(2)}]).to_string());
    let full = NewLink {
        code: Some(codes[2].clone()),
        expires_at: Some("2990-05-01T12:00:00+05:30".into()),
        rules_json,
        ..link(&page(1))
    };
    let made = client
        .create(with_key(creator, full.clone()))
        .await
        .unwrap()
        .into_inner();
    assert_eq!(
        (made.expires_at.as_deref(), made.owner.as_str()),
        (Some("2990-05-01T06:30:00Z"), "app")
    );
    let get = || GetRequest {
        code: made.code.clone(),
        domain: None,
    };
    assert_eq!(
        client
            .get(with_key(admin, get()))
            .await
            .unwrap()
            .into_inner(),
        made
    );
    assert_eq!(server.follow(&format!("{}?a", made.code)), Ok(page(2)));

    assert_eq!(
        client
            .get(with_key(creator, get()))
            .await
            .unwrap_err()
            .code(),
        Code::PermissionDenied
    );
    assert_eq!(
        client.get(get()).await.unwrap_err().code(),
        Code::Unauthenticated
    );
    assert_eq!(
        client
            .create(with_key(creator, full))
            .await
            .unwrap_err()
            .code(),
        Code::AlreadyExists
    );

    let bad_rule = NewLink {
        rules_json: Some(r#"[{"device": "fridge"}]"#.into()),
        ..link(&page(3))
    };
    for is_repeat in [false, true] {
        let links = vec![
            NewLink {
                reuse: Some(false),
                ..link(&page(3))
            },
            link("nope"),
            bad_rule.clone(),
        ];
        let mut request = with_key(creator, NewLinks { links });
        request
            .metadata_mut()
            .insert("idempotency-key", "k".parse().unwrap());
        let results = client
            .create_batch(request)
            .await
            .unwrap()
            .into_inner()
            .results;
        let results = Vec::from_iter(results.into_iter().filter_map(|item| item.result));
        let [Item::Link(link), Item::Problem(url), Item::Problem(rule)] = &results[..] else {
            panic!("{results:?}")
        };
        assert_eq!(
            (link.reused, server.follow(&link.code)),
            (is_repeat, Ok(page(3)))
        );
        assert!(
            url.detail.starts_with("url: ") && rule.detail.starts_with("rules[0].device: "),
            "{results:?}"
        );
    }
    let stop = tokio::task::spawn_blocking(move || server.stop());
    assert!(stop.await.unwrap().success());
}

#[tokio::test]
async fn a_call_knows_a_key_that_another_node_has_just_made() {
    let (port, flags) = (Port::reserve(), Store::Postgres.flags());
    let first = Server::with_flags(flags.clone(), "");
    let _second = Server::with_flags(flags, &format!("grpc_listen = '{}'", port.address()));
    let mut client = LinksClient::new(channel_to(&port).await);
    for n in 0..10 {
        let key = first.create_key(json!({"name": n.to_string()}));
        client
            .acquire(with_key(&key, AcquireRequest::default()))
            .await
            .unwrap();
    }
}

pub async fn channel_to(port: &Port) -> Channel {
    let endpoint = Endpoint::new(format!("http://{}", port.address())).unwrap();
    endpoint.connect().await.unwrap()
}

#[tokio::test]
async fn a_large_message_needs_room_in_the_budget_of_http() {
    let port = Port::reserve();
    let settings = format!(
        "grpc_listen = '{}'\nmax_body_size = '64MiB'",
        port.address()
    );
    let server = Server::with_settings(Store::Sqlite, &settings);
    let key = server.admin_key();
    let promise_a_body = |_| {
        let mut connection = server.connect();
        let length = 64 << 20;
        connection.send(format!(
            "POST {LINKS} HTTP/1.1\r\nHost: h\r\nX-Api-Key: {key}\r\nExpect: 100-continue\r\nContent-Length: {length}\r\n\r\n"
        )).unwrap();
        assert_eq!(connection.read_head().unwrap().status, 100);
        connection
    };
    let all_the_room = Vec::from_iter((0..4).map(promise_a_body));
    let mut client = LinksClient::new(channel_to(&port).await);
    let mut create = async |count| {
        let link = |n| NewLink {
            url: page(n),
            ..NewLink::default()
        };
        let links = (0..count).map(link).collect();
        client
            .create_batch(with_key(key, NewLinks { links }))
            .await
            .map(drop)
            .map_err(|status| status.code())
    };
    assert_eq!(create(5_000).await, Err(Code::Unavailable));
    assert_eq!(create(5).await, Ok(()));
    drop(all_the_room);
    wait_until("they are gone", || server.metric("connections") <= 1.0);
    assert_eq!(create(5_000).await, Ok(()));
}
