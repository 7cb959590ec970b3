use proptest::prelude::*;

use super::*;

#[test]
fn a_message_with_a_bad_line_is_refused_whole() {
    let heading = r#"{"stream":"ab","batch":3,"clicks":1,"names":["unknown"]}"#;
    let read = |line: &str| Batch::from_json_lines(format!("{heading}\n{line}\n").as_bytes());
    assert_eq!(
        read("[1,0,900,5,[0,0,0,0,0]]").unwrap().id,
        BatchId {
            stream: 0xab,
            number: 3
        }
    );
    for line in [
        "",
        "[1,0,900,5,[0,0,0,0,1]]",
        "[1,0,-1,5,[0,0,0,0,0]]",
        "[1,0,900,4000000000,[0,0,0,0,0]]",
        "[18446744073709551615,0,900,5,[0,0,0,0,0]]",
        "[1,0,900,5,[0,0,0,0,0]] x",
    ] {
        assert!(read(line).is_err(), "{line}");
    }
}

fn any_clicks() -> impl Strategy<Value = Clicks> {
    let link = prop_oneof![0..4_u64, 0..1_u64 << 63];
    let visitor = proptest::option::of(0..1_u32 << VISITOR_BITS);
    let click = (
        link,
        prop_oneof![Just(0), any::<u16>()],
        0..Quarter::END.0,
        visitor,
        any::<[u8; 5]>(),
    );
    proptest::collection::vec(click, 0..100).prop_map(|clicks| {
        let mut names = Names::default();
        let list = clicks
            .into_iter()
            .map(|(link, generation, quarter, visitor, texts)| Click {
                link: LinkId(link),
                generation,
                is_bot: visitor.is_none(),
                quarter: Quarter(quarter),
                visitor: visitor.unwrap_or(0),
                names: texts.map(|text| names.place(&format!("é\"\n{text}"))),
            });
        Clicks {
            list: list.collect(),
            names,
        }
    })
}

fn spelled_out(clicks: &Clicks) -> Vec<(Click, [&str; 5])> {
    let spell = |click: &Click| {
        click
            .names
            .map(|name| clicks.names.texts()[name as usize].as_str())
    };
    clicks
        .list
        .iter()
        .map(|click| {
            (
                Click {
                    names: [0; 5],
                    ..*click
                },
                spell(click),
            )
        })
        .collect()
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_batch_survives_the_spool_and_kafka(clicks in any_clicks(), damage: prop::sample::Index) {
        let batch = Batch { id: BatchId { stream: u64::MAX, number: 9 }, clicks };
        let mut bytes = batch.to_bytes();
        for read in [Batch::from_bytes(batch.id, &bytes)?, Batch::from_json_lines(&batch.to_json_lines())?] {
            prop_assert_eq!(read.id, batch.id);
            prop_assert_eq!(spelled_out(&read.clicks), spelled_out(&batch.clicks));
        }
        *damage.get_mut(&mut bytes) ^= 1;
        prop_assert!(Batch::from_bytes(batch.id, &bytes).is_err());
    }

    #[test]
    fn a_number_is_new_once_in_any_order(numbers in proptest::collection::vec(0..40_u64, 0..100)) {
        let (mut seen, mut model) = (Seen::default(), std::collections::HashSet::new());
        for number in numbers {
            prop_assert_eq!(seen.insert(number), model.insert(number));
        }
    }

    #[test]
    fn a_cover_holds_each_quarter_once(start in 0..5_000_u32, length in 0..5_000_u32) {
        let mut quarters = Vec::new();
        for (grain, part) in Grain::cover(Quarter(start)..Quarter(start + length)) {
            prop_assert_eq!(grain.floor(part.start)..grain.floor(part.end), part.clone());
            quarters.extend(part.start.0..part.end.0);
        }
        quarters.sort_unstable();
        prop_assert!(quarters.into_iter().eq(start..start + length));
    }
}
