//! Every kind of write, with each call that it makes to the store failed in turn, in each way.
//!
//! The answer must be a success or a 503, the write whole or absent, memory the same as the store,
//! and a second try must finish the job.

use std::collections::{BTreeSet, HashSet};

use axum::Router;
use axum::body::{Body, to_bytes};
use hopwire_core::feed::Table;
use tower::ServiceExt;

use self::Sign::*;
use super::*;
use crate::support::Value;

on_both_stores!(every_write_survives_the_failure_of_each_of_its_calls);

/// A method, a path under `/api/v1` and a body, with spaces between. `#` is a new number for each
/// trial. `ID` is that of the key that the set-up made.
type Request = &'static str;

/// What shows that a write is done, and must not hold before.
enum Sign {
    /// A visit to this code gets this target or status.
    Leads(&'static str, Result<&'static str, u16>),
    /// The answer to this path has these words so many times.
    Shows(&'static str, &'static str, usize),
    RefusesKey,
    IsStopped(bool),
}

const LINK: Request =
    r#"POST links {"code": "c-#", "url": "https://old.example/", "tags": ["t-#"]}"#;
const OTHER: Request =
    r#"POST links {"code": "d-#", "url": "https://old.example/", "tags": ["t-#"]}"#;
const A_KEY: Request = r#"POST keys {"name": "k-#"}"#;
const DOMAIN: Request = r#"POST domains {"host": "d-#.example"}"#;
const BLOCK: Request = r#"POST blocked-hosts {"host": "b-#.example"}"#;
const TO_BLOCK: Request = r#"POST links {"code": "c-#", "url": "https://b-#.example/"}"#;
const NEW: Result<&str, u16> = Ok("https://new.example/");
const GONE: [Sign; 2] = [Leads("c-#", Err(410)), Leads("d-#", Err(410))];

/// The set-up, the write and its signs.
#[rustfmt::skip]
const WRITES: &[(&[Request], Request, &[Sign])] = &[
    (&[], r#"POST links {"url": "https://new.example/", "tags": ["t-#"]}"#, &[Shows("links?tag=t-#", "new.example", 1)]),
    (&[], r#"POST links {"code": "c-#", "url": "https://new.example/"}"#, &[Leads("c-#", NEW)]),
    (&[LINK, "DELETE links/c-#"], r#"POST links {"code": "c-#", "url": "https://new.example/"}"#, &[Leads("c-#", NEW)]),
    (&[], r#"POST links/batch {"links": [{"code": "c-#", "url": "https://new.example/"}, {"url": "https://new.example/", "tags": ["t-#"]}]}"#,
        &[Leads("c-#", NEW), Shows("links?tag=t-#", "new.example", 1)]),
    (&[LINK], r#"PATCH links/c-# {"url": "https://new.example/", "tags": ["u-#"]}"#,
        &[Leads("c-#", NEW), Shows("links?tag=u-#", "new.example", 1), Shows("links/c-#/history", "new.example", 1)]),
    (&[LINK], "DELETE links/c-#", &[Leads("c-#", Err(410)), Shows("links?tag=t-#", "old.example", 0)]),
    (&[LINK, OTHER], r#"PATCH links?tag=t-# {"enabled": false}"#, &GONE),
    (&[LINK, OTHER], "DELETE links?tag=t-#", &GONE),
    (&[], r#"POST import {"links": [{"code": "c-#", "url": "https://new.example/", "owner": "o-#"}]}"#,
        &[Leads("c-#", NEW), Shows("links/c-#", "\"o-#\"", 1)]),
    (&[], r#"POST import {"links": [{"code": "c-#", "url": "https://new.example/", "clicks": 7}]}"#, &[Shows("links/c-#", "\"clicks\":7", 1)]),
    (&[r#"POST links {"code": "c-#", "url": "https://old.example/", "max_clicks": 1}"#], "CLICK c-#", &[Shows("links/c-#", "\"clicks_left\":0", 1)]),
    (&[], A_KEY, &[Shows("keys", "\"name\":\"k-#\"", 1)]),
    (&[A_KEY], "POST keys/ID/rotate", &[RefusesKey]),
    (&[A_KEY], "DELETE keys/ID", &[RefusesKey, Shows("keys", "\"name\":\"k-#\"", 0)]),
    (&[], DOMAIN, &[Shows("domains", "d-#.example", 1)]),
    (&[DOMAIN], r#"PATCH domains/d-#.example {"home_url": "https://h-#.example/"}"#, &[Shows("domains", "h-#.example", 1)]),
    (&[DOMAIN], "DELETE domains/d-#.example", &[Shows("domains", "d-#.example", 0)]),
    (&[TO_BLOCK], BLOCK, &[Shows("links/c-#", "\"blocked\":true", 1), Shows("blocked-hosts", "b-#.example", 1)]),
    (&[TO_BLOCK, BLOCK], "DELETE blocked-hosts/b-#.example", &[Shows("links/c-#", "\"blocked\":true", 0), Shows("blocked-hosts", "b-#.example", 0)]),
    (&["POST pool/shorturl/start"], "POST pool/shorturl/stop", &[IsStopped(true)]),
    (&["POST pool/shorturl/stop"], "POST pool/shorturl/start", &[IsStopped(false)]),
    // These leave no sign of their own. The codes that come out afterwards must all be new.
    (&[], "POST pool/shorturl/refill?count=100", &[]),
    (&[], "DELETE pool/shorturl/clear", &[]),
    (&[], r#"POST pool/shorturl/offer ["offered-#"]"#, &[]),
];

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Refused,
    LostOnTheWay,
    LostOnTheWayBack,
}

impl Fault {
    pub async fn befall(
        self,
        write: impl Future<Output = Result<(), WriteError>>,
    ) -> Result<(), WriteError> {
        let error = StoreError::new("planted");
        match self {
            Self::Refused => Err(WriteError::NotCommitted(error)),
            Self::LostOnTheWay => Err(WriteError::OutcomeUnknown(error)),
            Self::LostOnTheWayBack => write.await.and(Err(WriteError::OutcomeUnknown(error))),
        }
    }
}

/// Known by its statements, since background tasks make calls too and would upset any count.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Call {
    statements: String,
    is_write: bool,
}

#[derive(Default)]
pub struct Calls {
    seen: Mutex<BTreeSet<Call>>,
    failing: Mutex<Option<(Call, Fault)>>,
}

impl Calls {
    pub fn fault_of(&self, steps: &[Sql<'_>], is_write: bool) -> Option<Fault> {
        let steps = Vec::from_iter(
            steps
                .iter()
                .filter(|sql| !sql.is_empty())
                .map(|sql| sql.text),
        );
        let call = Call {
            statements: (!steps.is_empty()).then(|| steps.join("; "))?,
            is_write,
        };
        self.seen.lock().insert(call.clone());
        let failing = self.failing.lock().clone();
        failing.and_then(|(failing, fault)| (failing == call).then_some(fault))
    }
}

struct Trial<'a> {
    node: &'static Node,
    router: &'a Router,
    number: usize,
    key: Value,
}

impl Trial<'_> {
    fn fill(&self, text: &str) -> String {
        (text.replace('#', &self.number.to_string())).replace("ID", &self.key["id"].to_string())
    }

    async fn send(&self, request: &str) -> (u16, String) {
        let filled = self.fill(request);
        let mut words = filled.splitn(3, ' ');
        let [method, path, body] = [(); 3].map(|()| words.next().unwrap_or_default());
        if method == "CLICK" {
            return (
                self.click(path)
                    .await
                    .map_or_else(|problem| problem.status().as_u16(), |_| 200),
                String::new(),
            );
        }
        let request = http::Request::builder()
            .method(method)
            .uri(format!("/api/v1/{path}"))
            .header(
                "Idempotency-Key",
                xxhash_rust::xxh3::xxh3_64(filled.as_bytes()) ^ self.number as u64,
            )
            .extension(Caller::ADMIN);
        let request = request.body(Body::from(body.to_owned())).unwrap();
        let Ok(response) = self.router.clone().oneshot(request).await;
        let status = response.status().as_u16();
        let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
        (status, String::from_utf8(body.into()).unwrap())
    }

    async fn click(&self, code: &str) -> Result<bool, Problem> {
        let mut scratch = Scratch::default();
        self.node
            .parts
            .finder
            .in_full(b"", code, &mut scratch)
            .await?;
        let spending = self
            .node
            .parts
            .click_limits
            .spend(scratch.record().subject(), 1, None);
        Ok(spending.await? == hopwire_core::visit::Spending::Spent)
    }

    async fn signs(&self, signs: &[Sign]) -> Vec<bool> {
        let mut holding = Vec::new();
        for sign in signs {
            holding.push(match *sign {
                Leads(code, target) => {
                    follow(self.node, &self.fill(code)).await == target.map(String::from)
                }
                Shows(path, words, times) => {
                    let (_, answer) = self.send(&format!("GET {path}")).await;
                    answer.matches(&self.fill(words)).count() == times
                }
                RefusesKey => {
                    let secret = self.key["key"].as_str().map(str::as_bytes);
                    self.node
                        .parts
                        .finder
                        .registry
                        .now()
                        .keys
                        .check(secret, jiff::Timestamp::now)
                        .is_err()
                }
                IsStopped(is_stopped) => {
                    let sql = Sql::new("SELECT is_stopped FROM pools", []);
                    self.node
                        .parts
                        .store
                        .db
                        .row(sql, |row| row.flag(0))
                        .await
                        .unwrap()
                        == is_stopped
                }
            });
        }
        holding
    }

    /// Returns the status under the fault, and the calls that were made meanwhile.
    async fn run(
        mut self,
        calls: &Calls,
        &(set_up, write, signs): &(&[Request], Request, &[Sign]),
        failing: Option<(Call, Fault)>,
    ) -> (u16, BTreeSet<Call>) {
        let (node, what) = (self.node, format!("{write}, with {failing:?}"));
        for &request in set_up {
            let (status, answer) = self.send(request).await;
            assert!(status < 300, "{request}: {answer}");
            if request == A_KEY {
                self.key = serde_json::from_str(&answer).unwrap();
            }
        }
        assert!(
            !self.signs(signs).await.contains(&true),
            "done before: {what}"
        );

        calls.seen.lock().clear();
        *calls.failing.lock() = failing;
        let (status, answer) = self.send(write).await;
        *calls.failing.lock() = None;
        let seen = calls.seen.lock().clone();
        assert!(status < 300 || status == 503, "{answer}: {what}");

        if status == 503 {
            // A poll that began during the fault may still fail.
            until(async || node.parts.finder.feed.catch_up().await.is_ok()).await;
            let in_memory = self.signs(signs).await;
            node.parts.finder.memory.cache.clear();
            node.parts
                .finder
                .registry
                .reload(&Table::ALL)
                .await
                .unwrap();
            assert_eq!(
                in_memory,
                self.signs(signs).await,
                "memory is wrong: {what}"
            );
            let (is_begun, is_done) = (in_memory.contains(&true), !in_memory.contains(&false));
            assert!(is_done || !is_begun, "half done, {in_memory:?}: {what}");

            let (again, answer) = self.send(write).await;
            assert!(
                again < 300 || is_begun && matches!(again, 404 | 409),
                "{answer}: {what}"
            );
        }
        assert!(
            !self.signs(signs).await.contains(&false),
            "not done: {what}"
        );
        (status, seen)
    }
}

fn every_write_survives_the_failure_of_each_of_its_calls(store: Store) {
    with_node(store, async |node, faults| {
        let (router, mut numbers, mut codes) = (
            &hopwire_front::api::router(node.front),
            1_000..,
            HashSet::new(),
        );
        let mut trial = || Trial {
            node,
            router,
            number: numbers.next().unwrap(),
            key: Value::Null,
        };
        for write in WRITES {
            let (status, calls) = trial().run(&faults.calls, write, None).await;
            assert!(status < 300, "{}", write.1);
            let mut refusals = 0;
            for call in calls {
                let ways = [Fault::Refused, Fault::LostOnTheWay, Fault::LostOnTheWayBack];
                for fault in ways.into_iter().take(if call.is_write { 3 } else { 1 }) {
                    let failing = Some((call.clone(), fault));
                    let (status, _) = trial().run(&faults.calls, write, failing).await;
                    refusals += usize::from(status == 503);

                    let (_, answer) = trial().send("POST pool/shorturl/acquire?count=40").await;
                    let answer: Value = serde_json::from_str(&answer).unwrap();
                    for code in answer["codes"].as_array().unwrap() {
                        // An offer that is repeated may rightly come out twice.
                        let code = code.as_str().unwrap();
                        assert!(
                            code.starts_with("offered") || codes.insert(code.to_owned()),
                            "{code} again"
                        );
                    }
                }
            }
            assert!(refusals >= 3, "no fault reached {}", write.1);
        }
    });
}
