//! The gRPC interface, through its generated client.

use hopwire::grpc::proto::batch_result::Result as Item;
use hopwire::grpc::proto::links_client::LinksClient;
use hopwire::grpc::proto::{AcquireRequest, GetRequest, NewLink, NewLinks};
use hopwire_services::Port;
use tonic::{Code, Request};

use crate::support::*;

on_both_stores!(links_are_made_and_read_with_the_keys_of_http);

fn with_key<T>(key: &str, message: T) -> Request<T> {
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
    let channel = tonic::transport::Endpoint::new(format!("http://{}", port.address())).unwrap();
    let mut client = LinksClient::new(channel.connect().await.unwrap());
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
