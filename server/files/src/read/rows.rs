//! From the text of a row to the links that it stands for.

use hopwire_core::link::{
    FieldMut, MAX_CLICKS, MOST_TAG_CHARS, MOST_TAGS, MOST_TITLE_CHARS, Row, trimmed,
};
use jiff::{SignedDuration, Timestamp};

use super::dates::{self, Dates};
use super::formats::Record;
use super::{Column, Layout, ReadOptions, Source, guess, targeting, values};

/// One row's text, under the columns that matter.
pub struct Cells([String; Column::ALL.len()]);

impl Default for Cells {
    fn default() -> Self {
        Self(std::array::from_fn(|_| String::new()))
    }
}

impl Cells {
    /// Where several columns are one field, each gets a line.
    pub fn fill(&mut self, layout: &Layout, record: &Record) {
        self.0.iter_mut().for_each(String::clear);
        for ((_, column), cell) in layout.columns.iter().zip(&record.cells) {
            if let Some(text) = column.map(|column| &mut self.0[column as usize]) {
                text.extend((!text.is_empty()).then_some('\n'));
                text.push_str(cell);
            }
        }
    }

    pub fn get(&self, column: Column) -> &str {
        &self.0[column as usize]
    }
}

/// A domain, if there is one, and a code.
type Address = (Option<String>, String);

pub struct Fields<'a> {
    cells: &'a Cells,
    source: Option<&'a Source>,
    options: &'a ReadOptions,
    dates: &'a Dates,
    /// From one of our exports, whose text is exact and needs no tidying.
    is_ours: bool,
    is_guessed: bool,
}

impl<'a> Fields<'a> {
    pub fn new(
        cells: &'a Cells,
        layout: &Layout,
        options: &'a ReadOptions,
        dates: &'a Dates,
    ) -> Self {
        let is_ours = !cells.get(Column::IsAlias).is_empty();
        Self {
            cells,
            source: layout.source.filter(|_| !is_ours),
            options,
            dates,
            is_ours,
            is_guessed: layout.is_guessed,
        }
    }

    /// `warn` is told of each minor field that is lost, unless the whole row is.
    pub fn rows(
        &self,
        warn: &mut dyn FnMut(String),
    ) -> Result<impl Iterator<Item = Row> + use<>, String> {
        let mut flaws = Vec::new();
        let (mut row, mut customs) = (self.row(&mut flaws)?, self.custom_links()?);
        flaws.into_iter().for_each(warn);
        if row.code.is_none() && !customs.is_empty() {
            let (domain, code) = customs.remove(0);
            (row.domain, row.code) = (domain.or(row.domain), Some(code));
        }
        row.domain = row.domain.or_else(|| self.options.domain.clone());
        customs.retain(|(domain, code)| {
            row.code.as_ref() != Some(code) || domain.is_some() && *domain != row.domain
        });
        // The clicks stay with the first, so that the sum of all links is kept.
        let customs = Vec::from_iter(customs.into_iter().map(|(domain, code)| Row {
            domain: domain.or_else(|| row.domain.clone()),
            code: Some(code),
            clicks: None,
            clicks_spent: row.max_clicks.and(row.clicks_spent.or(row.clicks)),
            ..row.clone()
        }));
        Ok(std::iter::once(row).chain(customs))
    }

    fn row(&self, flaws: &mut Vec<String>) -> Result<Row, String> {
        let (domain, code) = self.address()?;
        let mut row = Row {
            code,
            domain,
            url: self.target()?,
            owner: self.text(Column::Owner).map(String::from),
            enabled: self.is_enabled()?,
            clicks_spent: self.typed(Column::ClicksSpent, count)?,
            password_hash: self.text(Column::PasswordHash).map(String::from),
            has_password: self
                .lines(Column::HasPassword)
                .any(|text| values::flag(text) != Ok(false)),
            is_alias: self.typed(Column::IsAlias, values::flag)?,
            ..Row::default()
        };
        for ((_, field), &column) in row.fields_mut().zip(Column::of_declared_fields()) {
            match field {
                FieldMut::Text(text) => *text = self.one_line(column),
                FieldMut::List(items) => {
                    *items = self.text(column).map(values::list).unwrap_or_default()
                }
                FieldMut::Time(time) => *time = self.time(column)?,
                FieldMut::Count(number) => *number = self.typed(column, count)?,
                FieldMut::Flag(is_on) => {
                    *is_on = self
                        .typed(column, values::flag)?
                        .unwrap_or(self.is_usual(column))
                }
                // Each of these is made from several columns, or bears on other fields.
                FieldMut::Status(_) | FieldMut::Rules(_) => {}
            }
        }
        self.take_status(&mut row, flaws)?;
        targeting::add_rules(self, &mut row, flaws)?;
        self.take_minor_fields(&mut row, flaws)?;
        Ok(row)
    }

    fn target(&self) -> Result<String, String> {
        let mark = self.source.and_then(|source| source.template_mark);
        // A path that answered with an error needs a closed link, or one that forwards could take it.
        let status = self
            .text(Column::RedirectStatus)
            .and_then(|text| text.parse::<u16>().ok());
        if status >= Some(400) && !self.text(Column::Url).is_some_and(guess::is_url) {
            return Ok(NO_TARGET.into());
        }
        let check = |url: &str| match url {
            _ if self.is_guessed && url.contains(char::is_whitespace) => {
                Err("has a space; write %20, or put a note in a column of its own")
            }
            _ if url.contains(char::REPLACEMENT_CHARACTER) => Err(DAMAGED),
            _ if mark.is_some_and(|mark| url.contains(mark)) => {
                Err("is a template, which no link can have")
            }
            _ => Ok(url.to_owned()),
        };
        Ok(self
            .parsed(Column::Url, check)?
            .ok_or("url: there is none")?)
    }

    fn is_usual(&self, column: Column) -> bool {
        self.source.is_some_and(|source| match column {
            Column::ForwardQuery => source.forwards_query,
            Column::ForwardPath => source.forwards_path,
            _ => false,
        })
    }

    fn is_enabled(&self) -> Result<Option<bool>, String> {
        if self.lines(Column::Disabled).any(values::is_set) {
            return Ok(Some(false));
        }
        let all = |text: &str| {
            let mut states = text
                .lines()
                .map(str::trim)
                .filter(|state| !state.is_empty());
            states.try_fold(true, |all, state| Ok(all & values::state(state)?))
        };
        self.typed(Column::Enabled, all)
    }

    fn take_status(&self, row: &mut Row, flaws: &mut Vec<String>) -> Result<(), String> {
        match self.typed(Column::RedirectStatus, values::count)? {
            None => {}
            Some(status @ (301 | 302 | 307 | 308)) => row.redirect_status = Some(status as u16),
            Some(303) => flaws.push("redirect_status: 303 becomes 302".into()),
            Some(status @ 400..600) => {
                row.enabled = Some(false);
                flaws.push(format!(
                    "redirect_status: it answered {status}, so it arrives disabled"
                ));
            }
            Some(status) => return Err(format!("redirect_status: `{status}` is no redirect")),
        }
        Ok(())
    }

    /// A flaw in one of these costs that field alone.
    fn take_minor_fields(&self, row: &mut Row, flaws: &mut Vec<String>) -> Result<(), String> {
        let mut lose = |cause| flaws.push(format!("{cause}, so it is left out"));
        // Our own dates are never misread, even if a wrong clock gave them.
        let created = self.typed(Column::CreatedAt, |text| match self.dates.parse(text) {
            _ if dates::is_zero(text) => Err("is no date"),
            Ok(time) if !self.is_ours && !is_past(time) => Err("is not between 1970 and today"),
            parsed => parsed,
        });
        match created {
            Ok(time) => row.created_at = time,
            Err(cause) if cause.ends_with(dates::UNORDERED) => return Err(cause),
            Err(cause) => lose(cause),
        }
        match self.typed(Column::Clicks, count) {
            Ok(clicks) => row.clicks = clicks,
            // Without it, a link that was used up would open again.
            Err(cause) if row.max_clicks.is_some() && row.clicks_spent.is_none() => {
                return Err(cause);
            }
            Err(cause) => lose(cause),
        }
        let is_unfit =
            |text: &str, most| text.chars().count() > most || text.contains(char::is_control);
        if let Some(owner) = row.owner.take_if(|owner| is_unfit(owner, 200)) {
            lose(format!(
                "owner: `{owner:.60}` is too long or has a control character"
            ));
        }
        for tag in row.tags.extract_if(.., |tag| {
            is_unfit(tag, MOST_TAG_CHARS) || tag.trim().is_empty()
        }) {
            lose(format!(
                "tags: `{tag:.60}` is empty, too long or has a control character"
            ));
        }
        if row.tags.len() > MOST_TAGS {
            row.tags.truncate(MOST_TAGS);
            flaws.push(format!("tags: only the first {MOST_TAGS} are kept"));
        }
        if let Some(title) = &mut row.title
            && let Some((end, _)) = title.char_indices().nth(MOST_TITLE_CHARS)
        {
            title.truncate(end);
            flaws.push(format!("title: it is cut to {MOST_TITLE_CHARS} characters"));
        }
        Ok(())
    }

    fn address(&self) -> Result<(Option<String>, Option<String>), String> {
        if self.text(Column::IsPattern).is_some_and(values::is_set) {
            return Err("code: it is a pattern, which no link can have".into());
        }
        let plain = |text: &str| match !self.is_ours && guess::is_url(text) && text.contains('/') {
            true => Err("is a short URL among codes; leave only its code"),
            false => values::code(text),
        };
        let code = self
            .parsed(Column::Code, plain)?
            .map(|code| self.without_slash(code));
        let (host, path) = self.parsed(Column::ShortUrl, values::short_url)?.unzip();
        let path = path.map(|path| self.without_slash(path));
        // A spreadsheet makes `7` of `007`.
        if let (Some(code), Some(path)) = (&code, &path)
            && !path
                .strip_suffix(code)
                .is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
        {
            return Err(format!(
                "code: `{code}` is not the `{path}` of the short URL; mend one, or ignore its column with --column"
            ));
        }
        let host = host.flatten().filter(|_| !self.is_ours);
        // The short URL is what is in print, with the folder that the shortener ran in.
        let code = path
            .or(code)
            .map(|code| self.finished(host.is_some(), code))
            .transpose()?;
        let domain = match self.text(Column::Domain) {
            // Shlink's word for it.
            Some("DEFAULT") => None,
            Some(domain) => Some(values::host(domain)),
            None => host,
        };
        Ok((domain, code))
    }

    /// A visit finds the link with that slash too.
    fn without_slash(&self, mut code: String) -> String {
        if !self.is_ours && code.ends_with('/') {
            code.pop();
        }
        code
    }

    fn finished(&self, is_whole_path: bool, mut code: String) -> Result<String, String> {
        if !self.is_ours && values::is_rounded(&code) {
            return Err(format!(
                "code: `{code}` was turned into a number by a spreadsheet; export the file again"
            ));
        } else if !self.is_ours && code.contains(char::REPLACEMENT_CHARACTER) {
            return Err(format!("code: `{code:.100}` {DAMAGED}"));
        }
        if let Some(folder) = self.options.folder.as_deref().filter(|_| !is_whole_path) {
            code = format!("{}/{code}", folder.trim_matches('/'));
        }
        // An alias in lower case opens in any.
        let ignores_case = self.source.is_some_and(|source| source.opens_in_any_case);
        Ok(if ignores_case {
            code.to_lowercase()
        } else {
            code
        })
    }

    fn custom_links(&self) -> Result<Vec<Address>, String> {
        let all = |text: &str| {
            let items = Vec::from_iter(text.lines().flat_map(values::list));
            let urls = items.iter().flat_map(|item| item.split_whitespace());
            urls.map(values::short_url).collect::<Result<Vec<_>, _>>()
        };
        let finish = |(host, code): Address| {
            self.finished(host.is_some(), self.without_slash(code))
                .map(|code| (host, code))
        };
        self.parsed(Column::CustomUrls, all)?
            .into_iter()
            .flatten()
            .map(finish)
            .collect()
    }

    /// Titles that were taken from pages often have line breaks, which ours cannot.
    fn one_line(&self, column: Column) -> Option<String> {
        if self.is_ours {
            return Some(self.cells.get(column).to_owned()).filter(|title| !title.is_empty());
        }
        let lines = self.text(column)?.split(char::is_control).map(str::trim);
        Some(Vec::from_iter(lines.filter(|line| !line.is_empty())).join(" "))
    }

    pub fn time(&self, column: Column) -> Result<Option<Timestamp>, String> {
        let parse = |text: &str| {
            (!dates::is_zero(text))
                .then(|| self.dates.parse(text))
                .transpose()
        };
        Ok(self.typed(column, parse)?.flatten())
    }

    pub fn text(&self, column: Column) -> Option<&str> {
        let text = match self.cells.get(column) {
            "" => return None,
            text if self.is_ours => text.trim(),
            text => trimmed(text),
        };
        let is_null = values::is_null(text) && !self.is_ours && column != Column::Code;
        (!text.is_empty() && !is_null).then_some(text)
    }

    /// The values of a field that several columns may be.
    fn lines(&self, column: Column) -> impl Iterator<Item = &str> {
        let lines = self.text(column).unwrap_or_default().lines().map(str::trim);
        lines.filter(|line| !line.is_empty() && !values::is_null(line))
    }

    fn parsed<T>(
        &self,
        column: Column,
        parse: impl Fn(&str) -> Result<T, &'static str>,
    ) -> Result<Option<T>, String> {
        let parse =
            |text| parse(text).map_err(|cause| format!("{}: `{text:.100}` {cause}", column.name()));
        self.text(column).map(parse).transpose()
    }

    /// For a field in which words like `n/a` can only mean that there is no value.
    fn typed<T>(
        &self,
        column: Column,
        parse: impl Fn(&str) -> Result<T, &'static str>,
    ) -> Result<Option<T>, String> {
        let parse = |text: &str| (!values::is_nothing(text)).then(|| parse(text)).transpose();
        Ok(self.parsed(column, parse)?.flatten())
    }
}

const NO_TARGET: &str = "https://no-target.invalid/";
const DAMAGED: &str = "has a damaged character; export the file again, as UTF-8";

fn count(text: &str) -> Result<u64, &'static str> {
    values::count(text)
        .and_then(|count| (count <= MAX_CLICKS).then_some(count).ok_or("is too large"))
}

fn is_past(time: Timestamp) -> bool {
    (Timestamp::UNIX_EPOCH..Timestamp::now() + SignedDuration::from_hours(23)).contains(&time)
}
