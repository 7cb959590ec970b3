//! The same links, packed or encoded in other ways.

use std::io::{Cursor, Write};

use super::*;

const CSV: &str = "code\turl\ttitle\tcreated\tclicks\n地图\thttps://example.com/?a=1,2\tÜ \"x\" 🎉\t2024-01-02 12:00:00\t25\n7\texample.com/b\t\t\t0\n";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Each sheet has a name and the XML of its rows. Style 1 is a date.
fn workbook(sheets: &[(&str, &str)]) -> Vec<u8> {
    const KINDS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, xml: String| {
        zip.start_file(name, zip::write::SimpleFileOptions::default())
            .unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    };
    let (mut names, mut paths) = (String::new(), String::new());
    for (n, (name, rows)) in sheets.iter().enumerate() {
        names += &format!(r#"<sheet name="{name}" sheetId="{n}" r:id="s{n}"/>"#);
        paths += &format!(
            r#"<Relationship Id="s{n}" Type="{KINDS}/worksheet" Target="worksheets/{n}.xml"/>"#
        );
        add(
            &format!("xl/worksheets/{n}.xml"),
            format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        );
    }
    add(
        "_rels/.rels",
        format!(
            r#"<Relationships><Relationship Id="w" Type="{KINDS}/officeDocument" Target="xl/workbook.xml"/></Relationships>"#
        ),
    );
    add(
        "xl/workbook.xml",
        format!(r#"<workbook xmlns:r="{KINDS}"><sheets>{names}</sheets></workbook>"#),
    );
    add(
        "xl/_rels/workbook.xml.rels",
        format!("<Relationships>{paths}</Relationships>"),
    );
    add(
        "xl/styles.xml",
        r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>"#
            .into(),
    );
    zip.finish().unwrap().into_inner()
}

/// The rows of [`CSV`], from B3 on.
fn sheet() -> String {
    let row = |(line, row): (&str, usize)| {
        let cells = line
            .split('\t')
            .zip('B'..)
            .map(|(text, column)| match text {
                "" => String::new(),
                "2024-01-02 12:00:00" => {
                    format!(r#"<c r="{column}{row}" s="1"><v>45293.5</v></c>"#)
                }
                _ if text.parse::<u8>().is_ok() => {
                    format!(r#"<c r="{column}{row}"><v>{text}</v></c>"#)
                }
                _ => format!(r#"<c r="{column}{row}" t="inlineStr"><is><t>{text}</t></is></c>"#),
            });
        format!(r#"<row r="{row}">{}</row>"#, String::from_iter(cells))
    };
    CSV.lines().zip(3..).map(row).collect()
}

#[test]
fn each_wrapping_reads_like_plain_text() {
    let rows = read(CSV);
    assert_eq!(rows[0]["title"], "Ü \"x\" 🎉");
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        Vec::from_iter(format!("\u{feff}{CSV}").encode_utf16().flat_map(order))
    };
    let (start, end) = CSV.as_bytes().split_at(30);
    for file in [
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        gzip(&utf16(u16::to_le_bytes)),
        [gzip(start), gzip(end)].concat(),
        workbook(&[("Notes", ""), ("Links", &sheet())]),
    ] {
        assert_eq!(read(&file), rows);
    }
    let entries = entries(workbook(&[("Links", &sheet())]), &ReadOptions::default()).unwrap();
    assert_eq!([entries[0].line, entries[1].line], [4, 5]);
}

#[test]
fn of_two_sheets_with_links_the_user_names_one() {
    let file = workbook(&[("Old", &sheet().replace("地图", "old")), ("New", &sheet())]);
    assert_says(&read(&file), "--table");
    let options = ReadOptions {
        table: Some("new".into()),
        ..ReadOptions::default()
    };
    assert_eq!(read_with(&file, &options), read(CSV));
}

#[test]
fn a_file_that_unpacks_past_the_limit_is_refused() {
    let options = ReadOptions {
        most_unpacked_bytes: Some(100_000),
        ..ReadOptions::default()
    };
    let padding = " ".repeat(200_000);
    for file in [
        gzip(format!("{CSV}{padding}").as_bytes()),
        workbook(&[("Links", &(sheet() + &padding))]),
    ] {
        assert_says(&read_with(&file, &options), "unpacks to over");
    }
    let packed = gzip(CSV.as_bytes());
    assert_says(&read(&packed[..packed.len() - 9]), "cut short");
}
