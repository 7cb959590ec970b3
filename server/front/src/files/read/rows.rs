//! From the text of a row to the links that it stands for.

use std::collections::VecDeque;

use hopwire_base::json;
use hopwire_core::link::{FieldMut, Row};

use super::dates::Dates;
use super::{Cells, Column, Entry, values};

pub(super) fn of(cells: &Cells, dates: &Dates, out: &mut VecDeque<Entry>) {
    let fields = Fields {
        cells,
        is_ours: !cells.get(Column::IsAlias).is_empty(),
    };
    let entry = |row| Entry {
        line: cells.line,
        row,
    };
    let read = || Ok((fields.row(dates)?, fields.custom_links()?));
    let (mut row, mut customs) = match cells.fault.clone().map_or_else(read, Err) {
        Ok(read) => read,
        Err(cause) => return out.push_back(entry(Err(cause))),
    };
    if row.code.is_none() && !customs.is_empty() {
        let (domain, code) = customs.remove(0);
        (row.domain, row.code) = (domain.or(row.domain), Some(code));
    }
    // The clicks stay with the first, so that the sum of all links is kept.
    let customs = Vec::from_iter(customs.into_iter().map(|(domain, code)| Row {
        domain: domain.or_else(|| row.domain.clone()),
        code: Some(code),
        clicks: None,
        clicks_spent: row.max_clicks.and(row.clicks_spent.or(row.clicks)),
        ..row.clone()
    }));
    out.extend(std::iter::once(row).chain(customs).map(Ok).map(entry));
}

struct Fields<'a> {
    cells: &'a Cells,
    /// From one of our exports, whose text is exact and needs no tidying.
    is_ours: bool,
}

impl Fields<'_> {
    fn row(&self, dates: &Dates) -> Result<Row, String> {
        let date = |column| self.typed(column, |text| dates.parse(text));
        let count = |column| self.typed(column, values::count);
        let flag = |column| self.typed(column, values::flag);

        let (domain, code) = self.address()?;
        let enabled = match flag(Column::Disabled)? {
            Some(true) => Some(false),
            _ => self.typed(Column::Enabled, values::state)?,
        };
        let mut row = Row {
            code,
            domain,

            url: self.text(Column::Url).ok_or("url: there is none")?.into(),

            created_at: date(Column::CreatedAt)?,
            clicks: count(Column::Clicks)?,
            owner: self.text(Column::Owner).map(String::from),
            enabled,

            clicks_spent: count(Column::ClicksSpent)?,
            password_hash: self.text(Column::PasswordHash).map(String::from),
            has_password: (self.text(Column::HasPassword))
                .is_some_and(|text| values::flag(text) != Ok(false)),
            is_alias: flag(Column::IsAlias)?,
            ..Row::default()
        };
        let status =
            |text: &str| u16::try_from(values::count(text)?).map_err(|_| "is not a status");
        for ((name, field), &column) in row.fields_mut().zip(Column::of_declared_fields()) {
            match field {
                FieldMut::Text(text) => *text = self.one_line(column),
                FieldMut::List(items) => {
                    *items = self.text(column).map(values::list).unwrap_or_default()
                }
                FieldMut::Time(time) => *time = date(column)?,
                FieldMut::Count(number) => *number = count(column)?,
                FieldMut::Status(number) => *number = self.typed(column, status)?,
                FieldMut::Flag(is_on) => *is_on = flag(column)? == Some(true),
                FieldMut::Rules(rules) => {
                    let read = self
                        .text(column)
                        .map(|text| json::parse(text.as_bytes()))
                        .transpose();
                    *rules = read
                        .map_err(|error| format!("{name}: {error}"))?
                        .unwrap_or_default();
                }
            }
        }
        Ok(row)
    }

    /// The domain and the code.
    fn address(&self) -> Result<(Option<String>, Option<String>), String> {
        let code = self.parsed(Column::Code, values::code)?;
        let (host, path) = self.parsed(Column::ShortUrl, values::short_url)?.unzip();
        // A spreadsheet makes `7` of `007`. A shortener in a folder has more in its path than the code.
        if let (Some(code), Some(path)) = (&code, &path)
            && !(path.strip_suffix(code))
                .is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
        {
            return Err(format!(
                "code: `{code}` is not the `{path}` of the short URL; mend one, or ignore its column with --column"
            ));
        }
        if let Some(code) = code
            .as_deref()
            .filter(|code| !self.is_ours && values::is_rounded(code))
        {
            return Err(format!(
                "code: `{code}` was turned into a number by a spreadsheet; export the file again"
            ));
        }
        let domain = match self.text(Column::Domain) {
            // Shlink's word for it.
            Some("DEFAULT") => None,
            Some(domain) => Some(values::host(domain)),
            None => host.flatten().filter(|_| !self.is_ours),
        };
        Ok((domain, code.or(path)))
    }

    fn custom_links(&self) -> Result<Vec<(Option<String>, String)>, String> {
        let all = |text: &str| {
            let items = values::list(text);
            let urls = items.iter().flat_map(|item| item.split_whitespace());
            urls.map(values::short_url).collect()
        };
        Ok(self.parsed(Column::CustomUrls, all)?.unwrap_or_default())
    }

    /// Titles that were taken from pages often have line breaks, which ours cannot.
    fn one_line(&self, column: Column) -> Option<String> {
        if self.is_ours {
            return Some(self.cells.get(column).to_owned()).filter(|title| !title.is_empty());
        }
        let lines = self.text(column)?.split(char::is_control).map(str::trim);
        Some(Vec::from_iter(lines.filter(|line| !line.is_empty())).join(" "))
    }

    fn text(&self, column: Column) -> Option<&str> {
        let text = self.cells.get(column).trim();
        let is_null = matches!(text, "NULL" | "\\N") && !self.is_ours && column != Column::Code;
        (!text.is_empty() && !is_null).then_some(text)
    }

    fn parsed<T>(
        &self,
        column: Column,
        parse: impl Fn(&str) -> Result<T, &'static str>,
    ) -> Result<Option<T>, String> {
        let name = column.name();
        let parse = |text| parse(text).map_err(|cause| format!("{name}: `{text:.100}` {cause}"));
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
