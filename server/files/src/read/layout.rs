//! What each column of a file is: as the user says, else by its product, else by name and content.

use std::str::FromStr;

use serde::Serialize;

use super::columns::folded;
use super::formats::{Header, Record};
use super::guess::{self, Content};
use super::{Column, ReadError, ReadOptions, Source, guards};

/// Of a file whose rows each have other names.
const MOST_SHOWN: usize = 200;

/// `Ziel=url`, `3=code` or `notes=ignore`: what a user says a column is.
#[derive(Clone, Debug)]
pub struct Mapping {
    /// Its name, or its number from 1.
    from: String,
    to: Option<Column>,
}

impl FromStr for Mapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fix = || {
            format!(
                "expected NAME=FIELD, where FIELD is ignore, {}",
                Column::NAMES.join(", ")
            )
        };
        let (from, to) = text.rsplit_once('=').ok_or_else(fix)?;
        match Column::named(to) {
            None if folded(to) != "ignore" => Err(fix()),
            to => Ok(Self {
                from: from.trim().into(),
                to,
            }),
        }
    }
}

impl Mapping {
    /// Whether it puts the target inside the object under this key.
    pub(super) fn has_target_under(&self, key: &str) -> bool {
        self.to == Some(Column::Url)
            && self
                .from
                .split_once('.')
                .is_some_and(|(outer, _)| outer == key)
    }
    fn place_in(&self, columns: &[(String, Option<Column>)]) -> Option<usize> {
        let wanted = folded(&self.from);
        let exact = columns.iter().position(|(name, _)| *name == self.from);
        let alike = || {
            columns
                .iter()
                .position(|(name, _)| !wanted.is_empty() && folded(name) == wanted)
        };
        let by_number = || self.from.parse::<usize>().ok()?.checked_sub(1);
        exact
            .or_else(alike)
            .or_else(by_number)
            .filter(|&place| place < columns.len())
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Layout {
    /// Each of the file's names, and what it is taken for.
    pub columns: Vec<(String, Option<Column>)>,
    /// The file has no header, and the columns were told by their content.
    pub is_guessed: bool,
    pub source: Option<&'static Source>,
    /// A value of each column.
    #[serde(skip)]
    pub examples: Vec<String>,
    /// The columns that the user or the product's table has spoken for.
    #[serde(skip)]
    pub(super) is_given: Vec<bool>,
    /// Unread columns that look as if they closed or guarded a link.
    #[serde(skip)]
    pub(super) guards: Vec<guards::Guard>,
}

/// A doubt about the columns, which a [`Mapping`] settles.
#[derive(Debug)]
pub struct Unclear {
    pub cause: String,
    /// In the words of the command line.
    pub fix: String,
    pub layout: Layout,
    /// The column in doubt, if it is one.
    pub place: Option<usize>,
}

impl Layout {
    pub(super) fn by_names(names: &[String], options: &ReadOptions) -> Self {
        let mut layout = Self::given(names, None, options);
        layout.take(&Column::known_names, &|_, _, _| true);
        layout
    }

    pub(super) fn settle(
        header: &Header,
        rows: &[&Record],
        options: &ReadOptions,
    ) -> Result<Self, ReadError> {
        let contents =
            Vec::from_iter((0..header.names.len()).map(|place| Content::of(rows, place)));
        let known = header
            .is_made_up
            .then(|| guess::known_table(&contents))
            .flatten();
        let mut layout = Self::given(
            known.as_ref().unwrap_or(&header.names),
            header.source,
            options,
        );
        layout.is_guessed = header.is_made_up;
        layout.examples = contents.iter().map(Content::example).collect();
        if header.is_made_up && known.is_none() {
            guess::columns(&mut layout, &contents, rows)?;
        } else if header.source.is_some() || header.names.iter().any(|name| name == "is_alias") {
            layout.take(&Column::known_names, &|_, _, _| true);
        } else if !header.names.is_empty() {
            layout.judge(&contents);
            layout.check(&contents)?;
        }
        layout.guards = guards::among(&layout);
        Ok(layout)
    }

    /// What the user and the product's table say, and no more.
    fn given(names: &[String], source: Option<&'static Source>, options: &ReadOptions) -> Self {
        let mut layout = Self {
            columns: names.iter().map(|name| (name.clone(), None)).collect(),
            is_given: vec![false; names.len()],
            ..Self::default()
        };
        for mapping in &options.columns {
            if let Some(place) = mapping.place_in(&layout.columns) {
                // Of two for one field, the last holds.
                for (_, to) in &mut layout.columns {
                    to.take_if(|to| Some(*to) == mapping.to && !to.may_repeat());
                }
                (layout.columns[place].1, layout.is_given[place]) = (mapping.to, true);
            }
        }
        let names = layout.bare_names();
        layout.source = options
            .source
            .or(source)
            .or_else(|| Source::with_columns(&names));
        let Some(source) = layout.source else {
            return layout;
        };
        for (place, name) in names.iter().enumerate() {
            let field = source.fields.iter().find(|(own, _)| own == name);
            if let Some(&(_, column)) = field.filter(|(_, column)| layout.has_room_for(*column))
                && !layout.is_given[place]
            {
                layout.columns[place].1 = Some(column);
            }
            layout.is_given[place] |=
                field.is_some() || source.harmless.split(' ').any(|own| own == name);
        }
        layout
    }

    /// A remark in brackets, as in `Created (UTC)`, is no part of a name.
    pub(super) fn bare_names(&self) -> Vec<String> {
        let bare = |name: &str| folded(name.split('(').next().unwrap_or_default());
        self.columns.iter().map(|(name, _)| bare(name)).collect()
    }

    /// Gives each field the first free column that has one of its names and `fits`.
    pub(super) fn take(
        &mut self,
        names_of: &dyn Fn(Column) -> std::str::SplitWhitespace<'static>,
        fits: &dyn Fn(&Self, Column, usize) -> bool,
    ) {
        let names = self.bare_names();
        for &column in Column::ALL {
            for wanted in names_of(column) {
                for place in (0..names.len()).filter(|&place| names[place] == wanted) {
                    if self.is_free(place) && self.has_room_for(column) && fits(self, column, place)
                    {
                        self.columns[place].1 = Some(column);
                    }
                }
            }
        }
    }

    pub(super) fn check_mappings(&self, mappings: &[Mapping]) -> Result<(), ReadError> {
        let lost = mappings
            .iter()
            .find(|mapping| mapping.place_in(&self.columns).is_none());
        lost.map_or(Ok(()), |Mapping { from, .. }| {
            let names = Vec::from_iter(self.columns.iter().map(|(name, _)| name.as_str()));
            Err(ReadError::File(format!(
                "it has no column `{from}`, only: {}",
                names.join(", ")
            )))
        })
    }

    pub(super) fn unclear(&self, place: Option<usize>, cause: String, fix: String) -> ReadError {
        ReadError::Columns(Box::new(Unclear {
            cause,
            fix,
            layout: self.clone(),
            place,
        }))
    }

    /// What a [`Mapping`] calls the column.
    pub fn key(&self, place: usize) -> String {
        let name = &self.columns[place].0;
        let is_first = self.columns.iter().position(|(other, _)| other == name) == Some(place);
        match name.is_empty() || self.is_guessed || !is_first {
            true => (place + 1).to_string(),
            false => name.clone(),
        }
    }

    /// The same, as one word of a shell.
    pub(super) fn handle(&self, place: usize) -> String {
        let mut key = self.key(place);
        key.retain(|c| c.is_alphanumeric() || "._".contains(c));
        if key.is_empty() {
            (place + 1).to_string()
        } else {
            key
        }
    }

    /// Takes in the columns of another set of names.
    pub(super) fn add(&mut self, other: &Self) {
        if self.columns.is_empty() {
            return self.clone_from(other);
        }
        self.source = self.source.or(other.source);
        for (column, example) in other.columns.iter().zip(&other.examples) {
            if self.columns.len() < MOST_SHOWN && !self.columns.contains(column) {
                self.columns.push(column.clone());
                self.examples.push(example.clone());
            }
        }
    }

    pub(super) fn place_of(&self, column: Column) -> Option<usize> {
        self.columns.iter().position(|(_, to)| *to == Some(column))
    }

    pub(super) fn has(&self, column: Column) -> bool {
        self.place_of(column).is_some()
    }

    pub(super) fn has_code(&self) -> bool {
        self.has(Column::Code) || self.has(Column::ShortUrl)
    }

    fn has_room_for(&self, column: Column) -> bool {
        column.may_repeat() || !self.has(column)
    }

    pub(super) fn is_free(&self, place: usize) -> bool {
        self.columns[place].1.is_none() && !self.is_given[place]
    }

    pub(super) fn known(&self) -> usize {
        self.columns.iter().filter(|(_, to)| to.is_some()).count()
    }

    pub fn source_note(&self) -> Option<String> {
        self.source.and_then(Source::note)
    }

    /// What a user should check, a sentence each.
    pub fn notes(&self) -> Vec<String> {
        let list = |is_known: bool| {
            let columns = self.columns.iter();
            let columns = columns.filter(|(name, to)| to.is_some() == is_known && !name.is_empty());
            let names = columns.map(|(name, to)| match to {
                Some(to) => format!("{name} is {}", to.name()),
                None => name.clone(),
            });
            Vec::from_iter(names).join(", ")
        };
        let (known, unknown) = (list(true), list(false));
        let guessed = (self.is_guessed && self.columns.len() > 1)
            .then(|| format!("With no header, columns were told by their content: {known}."));
        let unread =
            (!unknown.is_empty()).then(|| format!("Columns that were not read: {unknown}."));
        [self.source_note(), guessed, unread]
            .into_iter()
            .flatten()
            .collect()
    }
}
