//! What a batch of writes comes to, as a table.

use super::*;
use crate::link::Seen;
use crate::reuse::Window;
use crate::{LinkId, Role};

fn editor(owner: u32) -> Caller {
    Caller {
        key: owner,
        owner: Owner(owner),
        role: Role::Editor,
        rate: None,
    }
}

fn key(code: &str) -> LinkKey {
    LinkKey {
        domain: Domain::DEFAULT,
        code: Code::trusted(code),
    }
}

fn receipt(request: u64) -> Idempotency {
    let key = ReceiptKey {
        owner: Owner(2),
        key: "k".into(),
    };
    Idempotency {
        key,
        item: 0,
        request,
    }
}

/// The store has `live` and `deleted` of owner 2, `theirs` and `was-theirs` of owner 3, and the
/// plain link `plain`. `receipt_for` names the link that request 1 was given.
fn existing(receipt_for: Option<&str>) -> Existing {
    let codes = ["live", "deleted", "theirs", "was-theirs", "plain"];
    let links = Vec::from_iter(codes.into_iter().zip(0..).map(|(code, number)| Link {
        owner: Owner(if code.ends_with("theirs") { 3 } else { 2 }),
        is_deleted: matches!(code, "deleted" | "was-theirs"),
        fingerprint: (code == "plain").then_some(Fingerprint(1)),
        ..Link::example(number, code, "old")
    }));
    let given = links
        .iter()
        .filter(|link| Some(link.code.as_str()) == receipt_for);
    let receipts = given.map(|link| Receipt {
        asked: receipt(1),
        link: link.subject(),
    });
    Existing::new(links.clone(), receipts.collect(), 0)
}

/// A verb, a code and a target, and then words for how it differs from a write by owner 2.
fn write(text: &str) -> Write {
    let words = Vec::from_iter(text.split(' '));
    let (code, target, has) = (words[1], Target::trusted(words[2]), |word| {
        words[3..].contains(&word)
    });
    let by = if has("as-admin") {
        Caller::ADMIN
    } else {
        editor(2)
    };
    let drawn = |redraws| Source::Pool {
        slot: Slot::Background,
        redraws,
    };
    let source = match words[0] {
        "alias" | "import" => Source::Alias,
        "hash" => Source::Hash,
        "drawn" => drawn(if has("often") { 3 } else { 0 }),
        verb => {
            let seen = Seen {
                revision: has("seen-0").then_some(0),
                made_by: None,
            };
            let edit = Edit {
                target: Some(target),
                delete: verb == "delete",
                seen,
                ..Edit::default()
            };
            return Write::Edit {
                key: key(code),
                edit: edit.into(),
                by,
            };
        }
    };
    let draft = Draft {
        by,
        domain: Domain::DEFAULT,
        alias: None,
        target,
        details: Details::default(),
        pool: PoolId(0),
        may_reuse: true,
        idempotency: (has("request-1") || has("request-2"))
            .then(|| receipt(1 + u64::from(has("request-2")))),
        imported: (words[0] == "import").then(|| Imported {
            may_retake: has("retaking"),
            ..Imported::default()
        }),
    };
    Write::create(
        draft,
        Code::trusted(code),
        source,
        has("plain").then_some(Fingerprint(1)),
    )
}

fn plan(writes: &[&str], receipt_for: Option<&str>) -> Plan {
    let writes = Vec::from_iter(writes.iter().copied().map(write));
    let ids = Vec::from_iter((100..110).map(LinkId));
    Plan::new(
        &writes,
        &ids,
        existing(receipt_for),
        Window::Forever,
        Timestamp::UNIX_EPOCH,
        || (),
    )
}

/// Each outcome, and then how many rows the batch writes.
fn describe(plan: &Plan) -> String {
    let outcomes = plan
        .outcomes
        .iter()
        .enumerate()
        .map(|(place, outcome)| match outcome {
            _ if plan.need_codes.contains(&place) => "needs a code".into(),
            Ok(Written { link, is_new }) => {
                let new = if *is_new { "new " } else { "" };
                let state = if link.is_deleted {
                    "deleted"
                } else {
                    link.target.as_str()
                };
                let spare = if plan.spare_codes.contains(&place) {
                    ", code spared"
                } else {
                    ""
                };
                format!(
                    "{new}{} {state} r{} g{}{spare}",
                    link.code, link.revision, link.details.generation
                )
            }
            Err(error) => format!("{:?}", error.kind),
        });
    format!(
        "{} => {}",
        Vec::from_iter(outcomes).join("; "),
        plan.batch.links.len()
    )
}

#[test]
fn each_batch_gets_its_outcomes() {
    #[rustfmt::skip]
    let cases: &[(&[&str], &str)] = &[
        (&["alias free x"], "new free x r0 g0 => 1"),
        (&["alias live x"], "Conflict => 0"),
        (&["alias free x", "alias free y"], "new free x r0 g0; Conflict => 1"),
        (&["alias deleted x"], "new deleted x r1 g1 => 1"),
        (&["alias was-theirs x"], "Conflict => 0"),
        (&["alias was-theirs x as-admin"], "new was-theirs x r1 g1 => 1"),

        (&["drawn live x"], "needs a code => 0"),
        (&["drawn deleted x"], "needs a code => 0"),
        (&["drawn live x often"], "Unavailable => 0"),
        (&["hash live x"], "needs a code => 0"),

        (&["drawn free old plain"], "plain old r0 g0, code spared => 0"),
        // The same fingerprint by chance, or another owner.
        (&["drawn free x plain"], "new free x r0 g0 => 1"),
        (&["drawn free old plain as-admin"], "new free old r0 g0 => 1"),
        (&["edit plain x", "drawn free x plain"], "plain x r1 g0; new free x r0 g0 => 2"),
        (&["drawn a x plain", "drawn b x plain"], "new a x r0 g0; a x r0 g0, code spared => 1"),

        (&["import live x"], "live old r0 g0 => 0"),
        (&["import deleted x"], "deleted deleted r0 g0 => 0"),
        (&["import deleted x retaking"], "new deleted x r1 g1 => 1"),

        (&["edit live x"], "live x r1 g0 => 1"),
        (&["edit live old"], "live old r0 g0 => 0"),
        (&["edit free x", "edit deleted x"], "NotFound; NotFound => 0"),
        (&["edit theirs x", "delete theirs x"], "Forbidden; Forbidden => 0"),
        (&["edit live x seen-0", "edit live y seen-0"], "live x r1 g0; Stale => 1"),
        (&["delete live -", "alias live x"], "live deleted r1 g0; new live x r2 g1 => 2"),

        (&["drawn a x request-1", "drawn b x request-1"], "new a x r0 g0; a x r0 g0, code spared => 1"),
        (&["drawn a x request-1", "drawn b y request-2"], "new a x r0 g0; MisusedKey => 1"),
        (&["alias a x request-1", "delete a -", "alias a y", "alias a x request-1"],
            "new a x r0 g0; a deleted r1 g0; new a y r2 g1; Gone => 3"),
    ];
    for (writes, expected) in cases {
        assert_eq!(describe(&plan(writes, None)), *expected, "{writes:?}");
    }
}

#[test]
fn a_stored_receipt_gives_its_link_while_that_lasts() {
    let repeated = |given| describe(&plan(&["drawn a x request-1"], Some(given)));
    assert_eq!(repeated("live"), "live old r0 g0, code spared => 0");
    assert_eq!(repeated("deleted"), "Gone => 0");
}

#[test]
fn a_link_edited_twice_replaces_its_row_once_and_shows_only_its_last_state() {
    let plan = plan(&["edit live x", "edit live y"], None);
    let Batch {
        links,
        replaced,
        history,
        ..
    } = &plan.batch;
    assert!(replaced.iter().map(|link| link.target.as_str()).eq(["old"]));
    assert!(
        links
            .iter()
            .map(|link| plan.is_last_of(link))
            .eq([false, true])
    );
    assert_eq!(history[1].changes, r#"{"url":{"from":"x","to":"y"}}"#);
}
