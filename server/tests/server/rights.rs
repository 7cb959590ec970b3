//! Promise 9: a caller sees and changes only what its role and owner reach. Every action is tried by
//! every role, on its own and on another owner's link, through every interface.

use std::collections::BTreeSet;

use hopwire_core::Action;
use hopwire_front::grpc::proto::links_client::LinksClient;
use hopwire_front::grpc::proto::{AcquireRequest, GetRequest, NewLink, NewLinks};
use hopwire_rigs::Port;

use self::Effect::{Answers, Changes, Shows};
use crate::console::Session;
use crate::grpc::{channel_to, with_key};
use crate::support::*;

on_both_stores!(every_role_can_do_all_that_it_may_and_nothing_else);

/// How an attempt that works is told from one that does not.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    /// The answer has the link's target.
    Shows,
    /// Something that an admin can see is no longer as it was.
    Changes,
    /// Only by its status.
    Answers,
}

/// The first letters of the roles that may take the action beside admins, and each way to try it.
/// A way is an interface, and what to send it. `#` is a new number each time. The first use of
/// `link-#`, `key-#`, `old-#.example` or `bad-#.example` makes one; `ID` is that key's.
///
/// An action without a row does not compile.
#[rustfmt::skip]
fn row(action: Action) -> (&'static str, Effect, &'static [&'static str]) {
    match action {
        Action::CreateLink => ("ec", Changes, &[
            r#"api POST /api/v1/links {"url": "https://new-#.example/"}"#,
            r#"api POST /api/v1/links/batch {"links": [{"url": "https://new-#.example/"}]}"#,
            "grpc Create new-#.example", "grpc CreateBatch new-#.example",
            "console POST /admin url=new-#.example", "command link create new-#.example"]),
        Action::ReadLink => ("ev", Shows, &[
            "api GET /api/v1/links/link-#", "grpc Get link-#", "command link get link-#",
            "console GET /admin/link?link=s.example/link-#", "console GET /admin?q=s.example/link-#"]),
        Action::ListLinks => ("ev", Shows, &[
            "api GET /api/v1/links?tag=link-#", "api GET /api/v1/links?q=link-#",
            "console GET /admin?tag=link-#", "command link list --tag link-#"]),
        Action::ReadHistory => ("ev", Answers, &[
            "api GET /api/v1/links/link-#/history", "console GET /admin/link/history?link=s.example/link-#"]),
        Action::ReadLinkStatistics => ("ev", Answers, &[
            "api GET /api/v1/links/link-#/stats", "command link stats link-#",
            "console GET /admin/link?link=s.example/link-#&csv=1",
            // These show no more than that the link exists.
            "api GET /api/v1/links/link-#/qr", "console GET /admin/link/qr?link=s.example/link-#"]),
        Action::EditLink => ("e", Changes, &[
            r#"api PATCH /api/v1/links/link-# {"title": "New"}"#,
            r#"api PATCH /api/v1/links?tag=link-# {"enabled": false}"#,
            "console POST /admin/link/edit link=s.example/link-#&revision=0&url=new.example",
            "console POST /admin/links link=s.example/link-#&action=disable",
            "console POST /admin/links link=s.example/link-#&action=tag&tags=new",
            "command link edit link-# --title New"]),
        Action::DeleteLink => ("e", Changes, &[
            "api DELETE /api/v1/links/link-#", "api DELETE /api/v1/links?tag=link-#",
            "console POST /admin/links link=s.example/link-#&action=delete", "command link delete link-#"]),
        Action::ImportLinks => ("", Changes, &[
            r#"api POST /api/v1/import {"links": [{"url": "https://new-#.example/"}]}"#,
            "console POST /admin/import?for_good=1 https://new-#.example/", "command import -"]),
        Action::ExportLinks => ("", Shows, &[
            "api GET /api/v1/export?tag=link-#", "console GET /admin/export?tag=link-#", "command export --tag link-#"]),
        Action::ReadAllStatistics => ("v", Answers, &[
            "api GET /api/v1/stats", "api GET /api/v1/stats?tag=any", "console GET /admin/overview"]),

        Action::ReadOwnKey => ("ecv", Answers, &["api GET /api/v1/me", "console GET /admin/api"]),
        Action::ListKeys => ("", Answers, &["api GET /api/v1/keys", "console GET /admin/keys", "command key list"]),
        Action::CreateKey => ("", Changes, &[
            r#"api POST /api/v1/keys {"name": "new-#"}"#, "console POST /admin/keys name=new-#&key=OWN",
            "command key create new-#"]),
        Action::RotateKey => ("", Changes, &[
            "api POST /api/v1/keys/ID/rotate", "console POST /admin/keys id=ID&key=OWN", "command key rotate key-#"]),
        Action::RevokeKey => ("", Changes, &[
            "api DELETE /api/v1/keys/ID", "console POST /admin/keys id=ID&action=revoke", "command key revoke key-#"]),

        Action::ListDomains => ("ecv", Answers, &["api GET /api/v1/domains"]),
        Action::AddDomain => ("", Changes, &[
            r#"api POST /api/v1/domains {"host": "new-#.example"}"#, "console POST /admin/domains host=new-#.example"]),
        Action::EditDomain => ("", Changes, &[
            r#"api PATCH /api/v1/domains/old-#.example {"home_url": "example.com"}"#,
            "console POST /admin/domains domain=old-#.example&home_url=example.com"]),
        Action::RemoveDomain => ("", Changes, &[
            "api DELETE /api/v1/domains/old-#.example",
            "console POST /admin/domains domain=old-#.example&action=remove&confirmed=1"]),
        Action::ListBlockedHosts => ("", Answers, &["api GET /api/v1/blocked-hosts", "console GET /admin/blocked"]),
        Action::BlockHosts => ("", Changes, &[
            r#"api POST /api/v1/blocked-hosts {"host": "new-#.example"}"#,
            "console POST /admin/blocked hosts=new-#.example&confirmed=1"]),
        Action::UnblockHost => ("", Changes, &[
            "api DELETE /api/v1/blocked-hosts/bad-#.example", "console POST /admin/blocked unblock=bad-#.example"]),

        Action::AcquireCodes => ("ec", Answers, &[
            "api GET /api/v1/pool/shorturl/acquire", "api POST /api/v1/pool/shorturl/acquire", "grpc Acquire"]),
        Action::WatchPools => ("v", Answers, &[
            "api GET /api/v1/pool/shorturl/status", "api GET /api/v1/pool/shorturl/health",
            "api GET /api/v1/pool/shorturl/generation-stats"]),
        Action::OfferCodes => ("", Answers, &[r#"api POST /api/v1/pool/shorturl/offer ["offered-#"]"#]),
        Action::RefillPool => ("", Answers, &[
            "api POST /api/v1/pool/shorturl/refill", "console POST /admin/operations pool=default&action=refill"]),
        Action::ClearPool => ("", Answers, &["api DELETE /api/v1/pool/shorturl/clear"]),
        Action::SwitchGeneration => ("", Answers, &[
            "api POST /api/v1/pool/shorturl/stop", "console POST /admin/operations pool=default&action=stop",
            "api POST /api/v1/pool/shorturl/start"]),
        Action::WatchNode => ("v", Answers, &["api GET /metrics", "console GET /admin/operations"]),
    }
}

struct User<'a> {
    role: &'static str,
    key: String,
    session: Session<'a>,
}

struct Rig<'a> {
    server: &'a Server,
    runtime: tokio::runtime::Runtime,
    grpc: LinksClient<tonic::transport::Channel>,
}

/// Whether it was refused as not allowed, whether it succeeded, and its text.
struct Answer {
    is_forbidden: bool,
    is_success: bool,
    text: String,
}

impl From<Response> for Answer {
    fn from(response: Response) -> Self {
        let text = String::from_utf8_lossy(&response.body).into();
        Self {
            is_forbidden: response.status == 403,
            is_success: response.status < 400,
            text,
        }
    }
}

impl Rig<'_> {
    /// Makes what `way` names. Returns the way with its blanks filled, and the key that it names.
    fn set_up(&self, way: &str, number: usize, owner: &str) -> (String, Option<String>) {
        let post = |route, body| self.server.api("POST", &format!("/api/v1/{route}"), body);
        let (name, mut key) = (format!("link-{number}"), Value::Null);
        if way.contains("link-#") {
            post("import", json!({"links": [{"code": name, "tags": [name], "url": target(number), "owner": owner}]})).json(200);
        }
        if way.contains("key-#") || way.contains("ID") {
            key = post("keys", json!({"name": format!("key-{number}")})).json(201);
        }
        for (start, route) in [("old", "domains"), ("bad", "blocked-hosts")] {
            if way.contains(&format!("{start}-#")) {
                post(route, json!({"host": format!("{start}-{number}.example")})).json(201);
            }
        }
        let way = way
            .replace('#', &number.to_string())
            .replace("ID", &key["id"].to_string());
        (way, key["key"].as_str().map(String::from))
    }

    /// All that a change could show in.
    fn state(&self, key: Option<&str>) -> (Vec<Value>, Option<u16>) {
        let lists = ["links?limit=2", "keys", "domains", "blocked-hosts"];
        let lists = lists.map(|list| self.server.get(&format!("/api/v1/{list}")));
        (
            lists.into(),
            key.map(|key| {
                self.server
                    .api_as(key, "GET", "/api/v1/me", Value::Null)
                    .status
            }),
        )
    }

    fn send(&mut self, user: &User<'_>, way: &str, number: usize) -> Answer {
        let way = way.replace("OWN", &user.key);
        let mut words = way.splitn(4, ' ');
        let [interface, verb, path, body] = [(); 4].map(|()| words.next().unwrap_or_default());
        match (interface, verb) {
            ("api", _) => self
                .server
                .request(verb, path, &[("X-Api-Key", &user.key)], body)
                .into(),
            ("console", "GET") => user.session.get(path).into(),
            ("console", _) => user.session.send(path, body).into(),
            ("grpc", _) => self.call(&user.key, verb, path),
            _ => {
                let mut command = self.server.command(&Vec::from_iter(way.split(' ').skip(1)));
                let ran = run(
                    command.env("HOPWIRE_API_KEY", &user.key),
                    format!("https://new-{number}.example/"),
                );
                Answer {
                    is_forbidden: ran.code == 5,
                    is_success: ran.code == 0,
                    text: ran.out + &ran.err,
                }
            }
        }
    }

    fn call(&mut self, key: &str, method: &str, value: &str) -> Answer {
        let (client, link) = (
            &mut self.grpc,
            NewLink {
                url: value.into(),
                ..NewLink::default()
            },
        );
        let answer = self.runtime.block_on(async {
            Ok::<_, tonic::Status>(match method {
                "Create" => format!("{:?}", client.create(with_key(key, link)).await?),
                "CreateBatch" => format!(
                    "{:?}",
                    client
                        .create_batch(with_key(key, NewLinks { links: vec![link] }))
                        .await?
                ),
                "Get" => format!(
                    "{:?}",
                    client
                        .get(with_key(
                            key,
                            GetRequest {
                                code: value.into(),
                                domain: None
                            }
                        ))
                        .await?
                ),
                _ => format!(
                    "{:?}",
                    client
                        .acquire(with_key(key, AcquireRequest::default()))
                        .await?
                ),
            })
        });
        let is_forbidden = answer
            .as_ref()
            .is_err_and(|status| status.code() == tonic::Code::PermissionDenied);
        Answer {
            is_forbidden,
            is_success: answer.is_ok(),
            text: answer.unwrap_or_else(|status| status.to_string()),
        }
    }
}

fn target(number: usize) -> String {
    format!("private-{number}.example/page")
}

fn every_role_can_do_all_that_it_may_and_nothing_else(store: Store) {
    let port = Port::reserve();
    let server = &Server::with_settings(
        store,
        &format!(
            "grpc_listen = '{}'\n[pool]\nshared_size = 2000",
            port.address()
        ),
    );
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut rig = Rig {
        server,
        grpc: LinksClient::new(runtime.block_on(channel_to(&port))),
        runtime,
    };
    let users = ["admin", "editor", "creator", "viewer"].map(|role| {
        let key = server.create_key(json!({"name": format!("the {role}"), "role": role}));
        User {
            role,
            session: Session::of(server, &key),
            key,
        }
    });

    let mut numbers = 1_000..;
    for (roles, effect, ways) in Action::ALL.iter().copied().map(row) {
        for (way, user) in ways
            .iter()
            .flat_map(|way| users.iter().map(move |user| (way, user)))
        {
            let owners = [format!("the {}", user.role), "someone else".into()];
            for owner in owners
                .iter()
                .take(if way.contains("link-#") { 2 } else { 1 })
            {
                let number = numbers.next().unwrap();
                let (way, key) = rig.set_up(way, number, owner);
                let before = (effect == Changes).then(|| rig.state(key.as_deref()));
                let answer = rig.send(user, &way, number);

                let is_allowed = user.role == "admin" || roles.contains(&user.role[..1]);
                let reaches = ["admin", "viewer"].contains(&user.role) || *owner == owners[0];
                let is_shown = answer.text.contains(&target(number));
                let has_worked = match effect {
                    Shows => is_shown,
                    Changes => before != Some(rig.state(key.as_deref())),
                    Answers => answer.is_success,
                };
                let what = format!("{way}, by the {}, for {owner}: {}", user.role, answer.text);
                assert_eq!(has_worked, is_allowed && reaches, "{what}");
                assert!(!is_shown || reaches && user.role != "creator", "{what}");
                // Everyone has the console's first page, with or without a list.
                assert!(
                    is_allowed || answer.is_forbidden || way.starts_with("console GET /admin?"),
                    "{what}"
                );
            }
        }
    }
}

#[test]
fn the_table_has_every_route_and_every_call() {
    let ways = Vec::from_iter(Action::ALL.iter().flat_map(|&action| row(action).2));
    let start_of = |way: &&&str| Vec::from_iter(way.split([' ', '?']).take(3)).join(" ");
    let blanks = [
        ("link-#", "{code}"),
        ("ID", "{id}"),
        ("old-#.example", "{host}"),
        ("bad-#.example", "{host}"),
    ];
    let in_general = |way: String| {
        blanks
            .iter()
            .fold(way, |way, (blank, name)| way.replace(blank, name))
    };
    let tried = BTreeSet::from_iter(ways.iter().map(start_of).map(in_general));

    let document = Server::start(Store::Sqlite)
        .visit("/api/openapi.json")
        .json(200);
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let route = format!("api {} {path}", method.to_uppercase());
            assert!(
                tried.contains(&route) || operation.get("security").is_some(),
                "{route}"
            );
        }
    }
    let definition = include_str!("../../front/proto/hopwire.proto");
    for call in definition
        .split("rpc ")
        .skip(1)
        .filter_map(|rest| rest.split('(').next())
    {
        assert!(
            ways.iter()
                .any(|way| way.split(' ').take(2).eq(["grpc", call])),
            "{call}"
        );
    }
}
