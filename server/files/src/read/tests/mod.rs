use proptest::prelude::*;
use serde_json::{Value, json};

use super::{
    DateOrder, Entry, MOST_ROW_BYTES, ReadOptions, Reader, Row, SAMPLE_BYTES, Source, TimeZone,
};
use crate::{Format, Writer};

mod doubts;
mod products;
mod wrappings;

fn entries(file: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Vec<Entry>, String> {
    let entries = Reader::new(file.as_ref(), options).and_then(Iterator::collect);
    entries.map_err(|error| error.to_string())
}

/// Each row, or its line and cause; or else the fault of the file.
fn read_with(file: impl AsRef<[u8]>, options: &ReadOptions) -> Value {
    let value = |Entry { line, row }| {
        row.map_or_else(|cause| json!(format!("{line}: {cause}")), |row| json!(row))
    };
    entries(file, options).map_or_else(Value::from, |entries| {
        entries.into_iter().map(value).collect()
    })
}

fn read(file: impl AsRef<[u8]>) -> Value {
    read_with(file, &ReadOptions::default())
}

fn mapped(mappings: &[&str]) -> ReadOptions {
    ReadOptions {
        columns: mappings
            .iter()
            .map(|mapping| mapping.parse().unwrap())
            .collect(),
        ..ReadOptions::default()
    }
}

/// The first row, and what was lost of the file's rows.
fn read_warned(file: &str, options: &ReadOptions) -> (Value, Value) {
    let mut reader = Reader::new(file.as_bytes(), options).unwrap();
    let rows = Vec::from_iter(reader.by_ref().map(|entry| entry.unwrap().row));
    let causes = Vec::from_iter(
        reader
            .warnings
            .first
            .into_iter()
            .map(|warning| warning.cause),
    );
    (
        rows[0]
            .as_ref()
            .map_or_else(|cause| json!(cause), |row| json!(row)),
        causes.join("; ").into(),
    )
}

#[track_caller]
fn assert_says(value: &Value, words: &str) {
    assert!(
        value.as_str().is_some_and(|text| text.contains(words)),
        "{value}"
    );
}

#[test]
fn reads_the_exports_of_other_shorteners() {
    let link = |more: Value| {
        let mut link = json!({"code": "café", "url": "https://example.com/", "created_at": "2023-06-07T08:09:10Z", "clicks": 42});
        link.as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        json!([link])
    };
    for (file, more) in [
        (
            "Link,Custom Link,Date created,Title,Destination URL,Engagements,Status\n\
             b.example/café,,2023-06-07 08:09:10 +0000 UTC,Tea,https://example.com/,42,Active\n",
            json!({"domain": "b.example", "title": "Tea", "enabled": true}),
        ),
        (
            "createdAt,domain,shortCode,shortUrl,longUrl,title,tags,visits\n\
             2023-06-07T10:09:10+02:00,DEFAULT,caf%C3%A9,https://l.example/in/café,https://example.com/,,x|y z,42\n",
            json!({"code": "in/café", "tags": ["x", "y z"], "forward_query": true}),
        ),
        (
            "keyword,url,title,timestamp,ip,clicks\n\
             café,https://example.com/,\"Two\r\n lines\",2023-06-07 08:09:10,192.0.2.9,42\n",
            json!({"title": "Two lines"}),
        ),
        (
            "Short link,Destination URL,Clicks,Created at,Tags,Archived\n\
             https://d.example/café,https://example.com/,42,2023-06-07T08:09:10.000Z,\"x, y\",Yes\n",
            json!({"domain": "d.example", "tags": ["x", "y"], "forward_query": true}),
        ),
        (
            r#"{"total":1,"data":[{"address":"café","target":"https://example.com/","domain":null,"description":"]}\"",
                "visit_count":42,"password":true,"banned":false,"created_at":"2023-06-07T08:09:10.000Z"}]}"#,
            json!({"title": "]}\"", "has_password": true}),
        ),
    ] {
        assert_eq!(read(file), link(more), "{file}");
    }
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = "code,url,clicks\nab,https://example.com/a,1204\n007,https://example.com/b,0\n";
    let rows = read(clean);
    assert_eq!(
        rows[1],
        json!({"code": "007", "url": "https://example.com/b", "clicks": 0})
    );
    let (header, body) = clean.split_once('\n').unwrap();
    for file in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        "\r\n".repeat(300) + &clean.replace('\n', "\r\n"),
        clean.replace(',', ";").replace("1204", "1.204"),
        clean.replace(',', "\t").replace("1204", "1,204"),
        clean.replace(',', " , "),
        (clean.replace("1204", "1.204E+03")).replace(",0\n", ",0.00E+00\n"),
        clean.replace('\n', ",,\n,,\n\n"),
        clean.trim_end().into(),
        format!("Our links, March\nLinks\n\n{clean}"),
        format!("sep=;\n{}", clean.replace(',', ";")),
        format!(" Short Code ,LONG_URL,Clicks (total)\n{body}"),
        clean.replace("\n007", &format!("\n{header}\n007")),
        body.into(),
        format!("Our links\n{body}"),
        body.replace(',', ";"),
        format!("{}\r\n\r\n{}", rows[0], rows[1]),
        format!("{:#}{:#}", rows[0], rows[1]),
        format!("{rows:#}"),
        format!(
            "{}\n{}",
            json!({"links": [rows[0]]}),
            json!({"links": [rows[1]]})
        ),
    ] {
        assert_eq!(read(&file), rows, "{file:?}");
    }
}

#[test]
fn a_list_keeps_the_commas_in_its_urls() {
    let rows = json!([{"url": "https://example.com/@1.5,2.5;z"}, {"url": "example.com/b"}]);
    for above in ["", "URL\r\n", "# to shorten\n"] {
        assert_eq!(
            read(format!(
                "{above}https://example.com/@1.5,2.5;z\nexample.com/b"
            )),
            rows
        );
    }
    assert_says(&read("https://example.com/@1.5,2.5\n"), "--column 2=");
}

#[test]
fn columns_without_a_header_are_told_by_content() {
    let file = "https://example.com/a/long/way,https://o.example/ab,2024-01-31,Two words,7\n";
    let row = json!({
        "code": "ab", "domain": "o.example", "url": "https://example.com/a/long/way",
        "title": "Two words", "created_at": "2024-01-31T00:00:00Z", "clicks": 7,
    });
    assert_eq!(read(file), json!([row]));
    let file = "https://example.com/,17\n";
    assert_says(&read(file), "--column 2=");
    assert_eq!(read_with(file, &mapped(&["2=code"]))[0]["code"], "17");
}

#[test]
fn an_unknown_header_asks_for_the_flag() {
    let file = "Kürzel;Ziel\nab;https://example.com/\n";
    assert_says(&read(file), "--column NAME=url");
    assert_says(
        &read_with(file, &mapped(&["ziel=url"])),
        "--column Kürzel=code",
    );
    assert_says(
        &read_with(file, &mapped(&["ziel=url", "1=code", "Titel=title"])),
        "no column `Titel`",
    );
    assert_eq!(
        read_with(file, &mapped(&["ziel=url", "Kürzel=code"]))[0]["code"],
        "ab"
    );
    assert_eq!(
        read_with(file, &mapped(&["ziel=url", "1=ignore"])),
        json!([{"url": "https://example.com/"}])
    );
}

#[test]
fn a_doubtful_row_is_refused_with_its_line() {
    for (row, words) in [
        ("x,https://example.com/a,b,t,1", "4: it has more cells"),
        ("x,,t,1", "4: url:"),
        ("#N/A,https://example.com/,t,1", "4: code:"),
        ("o.example/x,https://example.com/,t,1", "4: code:"),
        ("/x?a=1,https://example.com/,t,1", "4: code:"),
        ("x,https://example.com/caf\u{fffd},t,1", "4: url:"),
        ("1.2E+11,https://example.com/,t,1", "4: code:"),
        (
            "x,https://example.com/,\"t,1\ny,https://example.com/,t\",1",
            "4: a quote is not closed",
        ),
    ] {
        for end in ["\n", "\r\n"] {
            let rows = read(
                format!("code,url,title,clicks\na,example.com/a,,\n\n{row}\nz,example.com/z\n")
                    .replace('\n', end),
            );
            assert_says(&rows[1], words);
            assert_eq!([&rows[0]["code"], &rows[2]["code"]], ["a", "z"]);
        }
    }
    assert_says(
        &read("code,url,clicks\na,https://example.com/pa")[0],
        "2: it has 2 of 3 cells",
    );
    assert_says(
        &read("code,short url,url\n7,s.example/007,example.com/a\n")[0],
        "`7` is not the `007`",
    );
    assert_says(
        &read("{\"url\":\"a\"}\n{\"url\n{\"url\":\"b\"}")[1],
        "2: it is not a JSON object",
    );
    let rows = read("{\"url\":\"a\",\"tags\":[],\"clicks\":NaN}\n{\"url\":\"b\"}");
    assert_says(&rows[0], "1: it is not a JSON object");
    assert_eq!(rows[1], json!({"url": "b"}));
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let utf16 = Vec::from_iter("url\n".encode_utf16().flat_map(u16::to_le_bytes));
    let endless = format!("code,url\na,\"{}", "x".repeat(2 * MOST_ROW_BYTES));
    for (file, words) in [
        (
            &b"url,title\nexample.com/a,Caf\xe9\n"[..],
            "line 2 is not UTF-8",
        ),
        (&utf16, "CSV UTF-8"),
        (b"PK\x03\x04", "workbook"),
        (b"SQLite format 3\0", "SQLite"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\x03K", "gzip"),
        (b"code,url\n", "no link"),
        (b"[]", "no list"),
        (b" \n", "empty"),
        (br#"{"error": "no"}"#, "no list"),
        (b"// exported\n{\"url\": \"example.com/a\"}", "no comments"),
        (b"```json\n[\n{\"url\": \"example.com/a\"}]\n```", "fences"),
        (endless.as_bytes(), "line 2: the row is longer"),
    ] {
        assert_says(&read(file), words);
    }
}

#[test]
fn dates_are_read_or_refused_and_never_guessed() {
    let dates = |cells: &[&str], options: &ReadOptions| {
        let rows = String::from_iter(cells.iter().map(|cell| format!("example.com/a\t{cell}\n")));
        let mut row = read_with(format!("url\texpires\n{rows}"), options)[0].take();
        row.get("expires_at").cloned().unwrap_or(row.take())
    };
    let usual = ReadOptions::default();
    for cell in [
        "2024-04-23 15:05",
        "2024/04/23 15:05:00",
        "23.04.2024 15:05",
        "4/23/24 3:05 PM",
        "23-Apr-2024 15:05",
        "April 23rd, 2024 at 3:05pm",
        "Tue, 23 Apr 2024 17:05:00 +0200",
        "2024-04-23 08:05:00 -0700 PDT",
        "1713884700",
        "1713884700000",
    ] {
        assert_eq!(dates(&[cell], &usual), "2024-04-23T15:05:00Z", "{cell}");
    }
    for cell in [
        "2024-04-23 15:05 EST",
        "45405.63",
        "2024-02-30",
        "24-04-23",
        "soon",
    ] {
        assert_says(&dates(&[cell], &usual), "2: expires_at:");
    }
    assert_says(&dates(&["03/04/2024"], &usual), "--date-order");
    assert_says(
        &dates(&["03/04/2024", "13/04/2024", "04/13/2024"], &usual),
        "--date-order",
    );
    assert_eq!(
        dates(&["03/04/2024", "13/04/2024"], &usual),
        "2024-04-03T00:00:00Z"
    );
    let told = ReadOptions {
        timezone: TimeZone::get("America/New_York").ok(),
        date_order: Some(DateOrder::Mdy),
        ..usual
    };
    assert_eq!(dates(&["03/04/2024"], &told), "2024-03-04T05:00:00Z");
    assert_eq!(
        dates(&["2024-03-04 00:00:00 UTC"], &told),
        "2024-03-04T00:00:00Z"
    );
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn what_is_written_reads_back_the_same(
        code in "[-=+@'\",;#&%/Eé1 ]{1,6}|NULL",
        title in "[-=+@'\",;|\\\\aé ]{1,8}|NULL",
        tags in prop::collection::vec("[-='\",;|\\[\\]a1]{1,4}", 0..3),
    ) {
        prop_assume!(hopwire_core::Code::adopt(&code).is_ok());
        let (url, is_alias) = ("https://example.com/?a=1,2".into(), Some(true));
        let row = Row { code: Some(code), url, title: Some(title), tags, is_alias, ..Row::default() };
        for format in [Format::Csv, Format::Jsonl] {
            let mut writer = Writer::new(Vec::new(), format).unwrap();
            writer.write(row.clone()).unwrap();
            let read = entries(writer.finish().unwrap(), &ReadOptions::default()).unwrap();
            prop_assert_eq!(&read[0].row, &Ok(row.clone()));
        }
    }

    #[test]
    fn no_text_makes_it_panic(pieces in prop::collection::vec(
        "url|code|date|https://e.example/é|[,;\t\"\n\r{}\\[\\]:/ -]|[0-9]{1,4}|é|pm", 0..24,
    )) {
        let lines = pieces.concat().matches(['\n', '\r']).count() as u64 + 1;
        for entry in entries(pieces.concat(), &ReadOptions::default()).unwrap_or_default() {
            prop_assert!((1..=lines).contains(&entry.line));
        }
    }
}
