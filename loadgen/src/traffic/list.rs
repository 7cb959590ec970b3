//! Lists of links in files: what `hopwire export` writes, or a code or short URL on each line.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Link, Links};
use crate::api::Seeded;
use crate::files;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'+')
    .remove(b'/');

/// A code as it stands in a request's path.
pub fn escape(code: &str) -> String {
    utf8_percent_encode(code, ESCAPED).to_string()
}

pub fn read(path: &Path) -> Result<Links> {
    let links = parse(&files::read_text(path)?).with_context(|| path.display().to_string())?;
    Ok(Links::from_iter(links))
}

pub fn write(path: &Path, links: &[Seeded]) -> Result<()> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(["code", "url"])?;
    for link in links {
        csv.write_record([&link.code, &link.url])?;
    }
    files::write(path, &String::from_utf8(csv.into_inner()?)?)
}

fn parse(text: &str) -> Result<Vec<Link>> {
    // No code holds one of these, so the first in the file is what parts its columns.
    let delimiter = text.trim().bytes().find(|byte| b",;\t ".contains(byte));
    let mut csv = csv::ReaderBuilder::new()
        .delimiter(delimiter.unwrap_or(b','))
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let blank = |row: &csv::StringRecord| row.iter().all(str::is_empty);
    let rows = csv.records().filter(|row| !row.as_ref().is_ok_and(blank));
    let (mut links, mut header) = (Vec::new(), None);
    for (index, row) in rows.enumerate() {
        let row = row?;
        let column = |name| row.iter().position(|cell| cell.eq_ignore_ascii_case(name));
        if index == 0
            && let Some(code) = column("code").or(column("short_url"))
        {
            header = Some((code, column("url"), column("code").is_some()));
            continue;
        }
        let line = row.position().map_or(0, csv::Position::line);
        ensure!(
            header.is_some() || row.iter().skip(2).all(str::is_empty),
            "line {line} has more than a code and a target; name the columns `code` and `url`"
        );
        let (code, url, is_bare) = header.unwrap_or((0, Some(1), false));
        let code = row.get(code).map(|cell| code_in(cell, is_bare));
        let code = code.filter(|code| !code.is_empty());
        let code = code.with_context(|| format!("line {line} has no code"))?;
        let code = percent_decode_str(code).decode_utf8_lossy();
        let url = url.and_then(|at| row.get(at)).filter(|url| !url.is_empty());
        links.push(Link::new(&escape(&code), url));
    }
    ensure!(!links.is_empty(), "there are no links in it");
    Ok(links)
}

/// An imported code may hold slashes, so of a short URL only the origin is cut off.
fn code_in(cell: &str, is_bare: bool) -> &str {
    let without_scheme = cell.split_once("://").map_or(cell, |(_, rest)| rest);
    match (cell.strip_prefix('\''), without_scheme.split_once('/')) {
        // An export marks what a spreadsheet would take for a formula.
        (Some(marked), _) if marked.starts_with(['=', '+', '-', '@']) => marked,
        (_, Some((_, code))) if !is_bare || cell.contains("://") => code,
        _ => cell,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_form_of_list_gives_the_same_link() {
        let target = Some("https://example.com/a,b");
        for (text, target) in [
            ("café\n", None),
            ("\r\n café \r\n\r\n", None),
            ("https://sho.rt/caf%C3%A9", None),
            ("café https://example.com/a,b\n", target),
            ("café\thttps://example.com/a,b\n", target),
            ("Code;URL\r\ncafé;https://example.com/a,b\r\n;\r\n", target),
            (
                "title,url,code\nhi,\"https://example.com/a,b\",café\n",
                target,
            ),
        ] {
            assert_eq!(
                parse(text).unwrap(),
                [Link::new("caf%C3%A9", target)],
                "{text:?}"
            );
        }
    }

    #[test]
    fn an_imported_code_keeps_its_slashes_and_its_first_sign() {
        for (text, code) in [
            ("code\ndocs/start", "docs/start"),
            ("code\ndocs/", "docs/"),
            ("code\n'-sale", "-sale"),
            ("https://sho.rt/docs/start", "docs/start"),
            ("short_url\nsho.rt/docs/start", "docs/start"),
            ("/start", "start"),
        ] {
            assert_eq!(parse(text).unwrap(), [Link::new(code, None)], "{text:?}");
        }
    }

    #[test]
    fn a_code_cannot_break_out_of_the_request_line() {
        let links = parse("code,url\n\"a b\r\nX: y\",\n").unwrap();
        assert_eq!(links[0].code, "a%20b%0D%0AX%3A%20y");
    }

    #[test]
    fn a_bad_list_names_its_line() {
        for (text, message) in [
            ("code,url\n", "no links"),
            ("a,b\n,c\n", "line 2 has no code"),
            ("a,b\nc,d,e\n", "line 2 has more"),
        ] {
            assert!(parse(text).unwrap_err().to_string().contains(message));
        }
    }
}
