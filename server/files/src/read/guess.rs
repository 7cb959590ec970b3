//! Tells columns by their content.

use std::cmp::Reverse;
use std::net::IpAddr;

use ahash::HashSet;
use hopwire_core::link::trimmed;

use super::formats::Record;
use super::{Column, Layout, ReadError, ReadOptions, Source, dates, values};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Empty,
    Url,
    Date,
    Number,
    Address,
    /// Single words that do not repeat.
    Code,
    Text,
}

/// With a scheme, or as in `example.com/page`. A lone `v1.2` or `notes.txt` could be a code.
pub(super) fn is_url(text: &str) -> bool {
    let text = trimmed(text);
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

/// The cells of one column in the first rows.
pub(super) struct Content<'a> {
    /// One for each row.
    all: Vec<&'a str>,
    filled: Vec<&'a str>,
    /// What most of them are: a few bad rows must not change how the rest are read.
    pub kind: Kind,
}

impl<'a> Content<'a> {
    pub fn of(rows: &[&'a Record], place: usize) -> Self {
        let all = Vec::from_iter(
            rows.iter()
                .map(|row| trimmed(row.cells.get(place).unwrap_or_default())),
        );
        let filled = all
            .iter()
            .copied()
            .filter(|cell| !cell.is_empty() && !values::is_null(cell));
        let mut content = Self {
            filled: filled.collect(),
            all,
            kind: Kind::Empty,
        };
        content.kind = match () {
            () if content.filled.is_empty() => Kind::Empty,
            () if content.most(is_url) => Kind::Url,
            () if content.most(|cell| cell.parse::<IpAddr>().is_ok()) => Kind::Address,
            () if content.most(dates::looks_like_one) => Kind::Date,
            () if content.most(|cell| values::is_numeric(cell) || values::is_rounded(cell)) => {
                Kind::Number
            }
            () if content.most(is_word) && content.are_distinct() => Kind::Code,
            () => Kind::Text,
        };
        content
    }

    fn most(&self, is: impl Fn(&str) -> bool) -> bool {
        2 * self.filled.iter().filter(|cell| is(cell)).count() > self.filled.len()
    }

    fn every(&self, is: impl Fn(&str) -> bool) -> bool {
        !self.filled.is_empty() && self.filled.iter().all(|cell| is(cell))
    }

    pub fn example(&self) -> String {
        format!("{:.60}", self.filled.first().unwrap_or(&""))
    }

    pub fn are_distinct(&self) -> bool {
        4 * HashSet::from_iter(&self.filled).len() > 3 * self.filled.len()
    }

    pub fn has_any_url(&self) -> bool {
        self.filled.iter().any(|cell| is_url(cell))
    }

    pub fn has_statuses(&self) -> bool {
        self.most(values::is_status)
    }

    pub fn has_paths(&self) -> bool {
        self.most(|cell| cell.starts_with('/'))
    }

    pub fn has_phrases(&self) -> bool {
        self.most(|cell| cell.contains(' '))
    }

    pub fn hosts(&self) -> usize {
        let urls = self
            .filled
            .iter()
            .filter_map(|url| values::short_url(url).ok());
        HashSet::from_iter(urls.map(|(host, _)| host)).len()
    }

    pub fn mean_length(&self) -> usize {
        self.filled.iter().map(|cell| cell.len()).sum::<usize>() / self.filled.len().max(1)
    }

    /// On one host, with one word for a path.
    pub fn looks_short(&self) -> bool {
        let is_short = |url: &str| {
            !url.contains(['?', '#'])
                && values::short_url(url).is_ok_and(|(_, path)| !path.contains(['/', '.']))
        };
        self.hosts() == 1 && self.every(is_short)
    }

    /// Whether these URLs end in those codes.
    pub fn ends_with(&self, codes: &Self) -> bool {
        let has_code = |(url, code): &(&&str, &&str)| {
            url.strip_suffix(**code)
                .is_some_and(|rest| rest.ends_with('/'))
        };
        self.hosts() <= 3
            && 4 * self.all.iter().zip(&codes.all).filter(has_code).count() > 3 * self.all.len()
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        self.all
            .iter()
            .zip(&other.all)
            .any(|(own, other)| !own.is_empty() && own != other)
    }
}

fn is_word(cell: &str) -> bool {
    !cell.contains([' ', '|', ',', '[', '{']) && !matches!(cell, "true" | "false")
}

/// The names of the product's table that a file with no header is, if it is one.
pub(super) fn known_table(contents: &[Content<'_>]) -> Option<Vec<String>> {
    let is_it = |names: &Vec<String>| {
        let columns = Layout::by_names(names, &ReadOptions::default()).columns;
        let fits =
            |((name, column), content): (&(String, Option<Column>), &Content<'_>)| match column {
                Some(Column::Url) => content.kind == Kind::Url,
                Some(Column::Code) => content.kind != Kind::Url,
                Some(Column::CreatedAt) => content.kind == Kind::Date,
                Some(Column::Clicks) => content.kind == Kind::Number,
                _ => name != "ip" || matches!(content.kind, Kind::Address | Kind::Empty),
            };
        names.len() == contents.len() && columns.iter().zip(contents).all(fits)
    };
    Source::tables().map(|(_, names)| names).find(is_it)
}

/// For any other file with no header. Each column must be accounted for.
pub(super) fn columns(
    layout: &mut Layout,
    contents: &[Content<'_>],
    rows: &[&Record],
) -> Result<(), ReadError> {
    let given = layout.clone();
    let places = |kind| {
        Vec::from_iter(
            (0..contents.len()).filter(|&at| given.is_free(at) && contents[at].kind == kind),
        )
    };
    let mut urls = places(Kind::Url);
    urls.retain(|&place| !contents[place].has_phrases());
    let is_link = |row: &&&Record| row.fault.is_none() && row.cells.iter().any(is_url);
    if !layout.has(Column::Url)
        && (urls.is_empty() || 2 * rows.iter().filter(is_link).count() <= rows.len())
    {
        let cause =
            "it is in no format that is known, and most of its lines hold no URL of their own";
        return Err(match contents.len() {
            1 => ReadError::File(cause.into()),
            _ => layout.unclear(
                None,
                cause.into(),
                "if it is a table, name its targets with --column NUMBER=url".into(),
            ),
        });
    }

    // Short URLs are on fewer hosts than their targets, and have one word for a path.
    let is_long = |&place: &usize| (contents[place].hosts() > 1, !contents[place].looks_short());
    urls.sort_by_key(|place| Reverse(is_long(place)));
    if matches!(&urls[..], [one, other, ..] if is_long(one) == is_long(other)) {
        urls.clear();
    }
    for place in urls {
        take(layout, place, &[Column::Url, Column::ShortUrl]);
    }
    // These could close a link.
    let is_flag = |&place: &usize| contents[place].every(|cell| values::state(cell).is_ok());

    let is_ahead = |&place: &usize| {
        contents[place]
            .filled
            .iter()
            .any(|cell| dates::is_ahead(cell))
    };

    let (mut words, mut numbers) = (places(Kind::Code), places(Kind::Number));
    words.retain(|place| *place == 0 || !is_flag(place));
    match (&words[..], numbers.first()) {
        // A number in the first column is a code, unless words elsewhere could as well be.
        ([], Some(0)) => take(layout, numbers.remove(0), &[Column::Code]),
        (_, Some(0)) => {}
        ([first, ..], _) if *first == 0 || words.len() == 1 => {
            words
                .iter()
                .for_each(|&place| take(layout, place, &[Column::Code, Column::Title]));
        }
        _ => {}
    }
    for place in places(Kind::Text)
        .into_iter()
        .filter(|place| !is_flag(place))
    {
        take(layout, place, &[Column::Title]);
    }
    if let [place] = numbers[..]
        && layout.has_code()
        && !is_flag(&place)
    {
        let is_status = contents[place].has_statuses();
        take(
            layout,
            place,
            &[if is_status {
                Column::RedirectStatus
            } else {
                Column::Clicks
            }],
        );
    }
    if let [place] = places(Kind::Date)[..]
        && !is_ahead(&place)
    {
        take(layout, place, &[Column::CreatedAt]);
    }

    for place in (0..contents.len()).filter(|&place| layout.is_free(place)) {
        let fields = match contents[place].kind {
            Kind::Empty | Kind::Address => continue,
            _ if is_flag(&place) => "enabled, disabled, clicks",
            Kind::Url => "url, short_url, custom_links",
            Kind::Date => "created_at, expires_at",
            Kind::Number => "code, clicks, max_clicks",
            Kind::Code | Kind::Text => "code, title, tags, has_password",
        };
        let (number, example) = (place + 1, contents[place].example());
        let cause =
            format!("it has no header, and column {number} (`{example}`) could be several things");
        let fix = format!("add a header, or use --column {number}=FIELD with {fields} or ignore");
        return Err(layout.unclear(Some(place), cause, fix));
    }
    Ok(())
}

fn take(layout: &mut Layout, place: usize, choices: &[Column]) {
    let is_taken = |column| layout.has(column) || column == Column::Code && layout.has_code();
    let choice = choices.iter().copied().find(|&column| !is_taken(column));
    layout.columns[place].1 = choice;
}
