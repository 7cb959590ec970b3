//! Tells columns by their content.

use ahash::HashSet;
use hopwire_core::hosts;

use super::{Column, Layout, Mapping, dates, values};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Empty,
    Url,
    Date,
    Number,
    /// Single words that do not repeat.
    Code,
    Text,
}

/// With a scheme, or as in `example.com/page`. A lone `v1.2` or `notes.txt` could be a code.
pub(super) fn is_url(text: &str) -> bool {
    if text.contains(['\r', '\n']) {
        return false;
    }
    let host = text.split(['/', '?']).next().unwrap_or_default();
    let ending = host.rsplit_once('.').map_or("", |(_, ending)| ending);
    let is_bare = (host.len() < text.len() || host.starts_with("www."))
        && ending.starts_with(char::is_alphabetic)
        && !host.contains([' ', ',', ';', '\t', '|']);
    is_bare
        || host.strip_suffix(':').is_some_and(|scheme| {
            text[host.len()..].starts_with("//")
                && scheme.bytes().all(|byte| byte.is_ascii_alphabetic())
        })
}

fn cells_at(rows: &[Vec<String>], place: usize) -> Vec<&str> {
    let cells = rows.iter().filter_map(|row| row.get(place));
    cells
        .map(String::as_str)
        .filter(|cell| !cell.is_empty())
        .collect()
}

/// What most of a column's cells are: a few bad rows must not change how the rest are read.
pub(super) fn kind_at(rows: &[Vec<String>], place: usize) -> Kind {
    let cells = cells_at(rows, place);
    let most =
        |is: fn(&str) -> bool| 2 * cells.iter().filter(|cell| is(cell)).count() > cells.len();
    let are_distinct = || 4 * HashSet::from_iter(&cells).len() > 3 * cells.len();
    match () {
        () if cells.is_empty() => Kind::Empty,
        () if most(is_url) => Kind::Url,
        () if most(dates::looks_like_one) => Kind::Date,
        () if most(|cell| values::is_numeric(cell) || values::is_rounded(cell)) => Kind::Number,
        () if most(|cell| !cell.contains([' ', '|', ','])) && are_distinct() => Kind::Code,
        () => Kind::Text,
    }
}

/// For a file with no header.
pub(super) fn layout(
    rows: &[Vec<String>],
    width: usize,
    mappings: &[Mapping],
) -> Result<Layout, String> {
    let names = Vec::from_iter((1..=width).map(|number| format!("column {number}")));
    let (mut layout, is_settled) = Layout::mapped(&names, mappings);
    layout.is_guessed = true;
    let kinds = Vec::from_iter((0..width).map(|place| kind_at(rows, place)));
    let places =
        |kind| Vec::from_iter((0..width).filter(|&at| !is_settled[at] && kinds[at] == kind));
    let unclear = |place: usize, fields: &str| {
        let (number, example) = (place + 1, cells_at(rows, place)[0]);
        Err(format!(
            "it has no header, and column {number} (`{example:.60}`) could be several things; \
             add a header, or use --column {number}=FIELD with {fields} or ignore"
        ))
    };

    // Short URLs are on fewer hosts than their targets, and shorter.
    let mut urls = places(Kind::Url);
    urls.sort_by_key(|&place| {
        let mut cells = cells_at(rows, place);
        cells.retain(|cell| is_url(cell));
        let hosts = HashSet::from_iter(cells.iter().map(|url| hosts::of_target(url.as_bytes())));
        std::cmp::Reverse((
            hosts.len() > 1,
            cells.iter().map(|url| url.len()).sum::<usize>() / cells.len(),
        ))
    });
    let mut take = |place: usize, choices: &[Column]| {
        let has_code = layout.has(Column::Code) || layout.has(Column::ShortUrl);
        let is_free =
            |column: &&Column| !(layout.has(**column) || **column == Column::Code && has_code);
        layout.columns[place].1 = choices.iter().find(is_free).copied();
        layout.columns[place].1.is_some()
    };
    for place in urls {
        if !take(place, &[Column::Url, Column::ShortUrl]) {
            return unclear(place, "url, short_url, custom_links");
        }
    }
    let (words, numbers, dates) = (places(Kind::Code), places(Kind::Number), places(Kind::Date));
    // A number in the first column is a code, unless words elsewhere could as well be.
    let leading = numbers.first().copied().filter(|&place| place == 0);
    if leading.is_some() && !words.is_empty() {
        return unclear(0, "code, clicks");
    }
    let mut has_code = leading.is_some_and(|place| take(place, &[Column::Code]));
    for &place in &words {
        has_code |= take(place, &[Column::Code, Column::Title]);
    }
    for place in places(Kind::Text) {
        take(place, &[Column::Title]);
    }
    let has_code = has_code || layout.has(Column::Code) || layout.has(Column::ShortUrl);
    let counts = &numbers[usize::from(leading.is_some() && layout.columns[0].1.is_some())..];
    for (places, column, is_clear, fields) in [
        (counts, Column::Clicks, has_code, "code, clicks, max_clicks"),
        (&dates, Column::CreatedAt, true, "created_at, expires_at"),
    ] {
        match *places {
            [] => {}
            [place] if is_clear && !layout.has(column) => layout.columns[place].1 = Some(column),
            [place, ..] => return unclear(place, fields),
        }
    }
    Ok(layout)
}
