//! The one table of the names that files give their columns.

use std::str::FromStr;
use std::sync::LazyLock;

use hopwire_core::link::Row;
use serde::Serialize;

macro_rules! columns {
    ($($column:ident = $own:literal: $($name:literal)+,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Column { $($column),* }

        const OWN_NAMES: &[&str] = &[$($own),*];

        /// Each column takes the first of its names that the file has, and that no column above
        /// has taken. So `link` is the target in a file that has no other, and else the short URL.
        const NAMES: &[(Column, &[&str])] = &[$((Column::$column, &[$($name),+])),*];
    };
}

// Our own name, then those that are looked for. Case, spaces and punctuation do not count.
columns! {
    Url = "url": "longurl" "destinationurl" "destination" "originalurl" "targeturl" "target"
        "longlink" "originallink" "destinationlink" "redirecturl" "fullurl" "url" "href" "link" "urls" "links",
    ShortUrl = "short_url": "shorturl" "shortlink" "bitlink" "shortenedurl" "shortenedlink" "link" "url",
    CustomUrls = "custom_links": "customlinks" "customlink" "custombitlinks" "customurl",
    Code = "code": "code" "shortcode" "keyword" "slug" "alias" "customslug" "customalias" "backhalf" "slashtag"
        "key" "address" "path" "short",
    Domain = "domain": "domain" "shortdomain" "host" "hostname",
    Title = "title": "title" "linktitle" "name" "description",
    Tags = "tags": "tags" "tag" "labels",
    CreatedAt = "created_at": "createdat" "datecreated" "created" "creationdate" "createddate" "createdon"
        "timestamp" "date",
    Clicks = "clicks": "clicks" "totalclicks" "clickcount" "visits" "visitcount" "visitscount" "engagements"
        "totalengagements" "hits",
    Owner = "owner": "owner",
    Enabled = "enabled": "enabled" "isenabled" "active" "isactive" "status",
    Disabled = "disabled": "disabled" "isdisabled" "banned",
    StartsAt = "starts_at": "startsat" "validsince" "validfrom" "startdate",
    ExpiresAt = "expires_at": "expiresat" "expires" "expirein" "expiry" "expirydate" "expiration" "expirationdate"
        "validuntil",
    MaxClicks = "max_clicks": "maxclicks" "maxvisits" "clicklimit",
    ClicksSpent = "clicks_spent": "clicksspent",
    PasswordHash = "password_hash": "passwordhash",
    HasPassword = "has_password": "haspassword" "password",
    RedirectStatus = "redirect_status": "redirectstatus",
    ForwardQuery = "forward_query": "forwardquery",
    ForwardPath = "forward_path": "forwardpath",
    Rules = "rules": "rules",
    IsAlias = "is_alias": "isalias",
}

impl Column {
    pub(super) const COUNT: usize = NAMES.len();

    pub const NAMES: &[&str] = OWN_NAMES;

    /// The column of each of a link's declared fields, in their order.
    pub(super) fn of_declared_fields() -> &'static [Self] {
        static COLUMNS: LazyLock<Vec<Column>> = LazyLock::new(|| {
            let column = |(name, _)| {
                NAMES
                    .iter()
                    .map(|&(column, _)| column)
                    .find(|column| column.name() == name)
            };
            Option::from_iter(Row::default().fields().map(column))
                .expect("each has a row in the table above")
        });
        &COLUMNS
    }

    pub fn name(self) -> &'static str {
        OWN_NAMES[self as usize]
    }
}

impl Serialize for Column {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

fn folded(name: &str) -> String {
    let mut name = name.to_lowercase();
    name.retain(char::is_alphanumeric);
    name
}

/// `Ziel=url`, `3=code` or `notes=ignore`: what a user says a column is.
#[derive(Clone, Debug)]
pub struct Mapping {
    /// Its name, or its number from 1.
    pub(super) from: String,
    pub(super) to: Option<Column>,
}

impl FromStr for Mapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fix = || {
            format!(
                "expected NAME=FIELD, where FIELD is ignore, {}",
                OWN_NAMES.join(", ")
            )
        };
        let (from, to) = text.rsplit_once('=').ok_or_else(fix)?;
        let column = NAMES
            .iter()
            .find(|(column, _)| folded(column.name()) == folded(to));
        if column.is_none() && folded(to) != "ignore" {
            return Err(fix());
        }
        Ok(Self {
            from: from.trim().into(),
            to: column.map(|(column, _)| *column),
        })
    }
}

impl Mapping {
    pub(super) fn place_in(&self, names: &[String]) -> Option<usize> {
        let by_name = (names.iter()).position(|name| folded(name) == folded(&self.from));
        let by_number = || self.from.parse::<usize>().ok()?.checked_sub(1);
        by_name
            .or_else(by_number)
            .filter(|&place| place < names.len())
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Layout {
    /// Each of the file's names, and what it is taken for.
    pub columns: Vec<(String, Option<Column>)>,
    /// The file has no header, and the columns were told by their content.
    pub is_guessed: bool,
}

impl Layout {
    /// What the user has said, and no more. A place is settled if they named it.
    pub(super) fn mapped(names: &[String], mappings: &[Mapping]) -> (Self, Vec<bool>) {
        let mut columns = Vec::from_iter(names.iter().map(|name| (name.clone(), None)));
        let mut is_settled = vec![false; names.len()];
        for mapping in mappings {
            if let Some(place) = mapping.place_in(names) {
                // Of two for one field, the last holds.
                for (_, to) in &mut columns {
                    to.take_if(|to| Some(*to) == mapping.to);
                }
                (columns[place].1, is_settled[place]) = (mapping.to, true);
            }
        }
        let is_guessed = false;
        (
            Self {
                columns,
                is_guessed,
            },
            is_settled,
        )
    }

    pub(super) fn named(names: &[String], mappings: &[Mapping]) -> Self {
        let (mut layout, mut is_settled) = Self::mapped(names, mappings);
        // A remark in brackets, as in `Created (UTC)`, is no part of the name.
        let bare = |name: &String| folded(name.split('(').next().unwrap_or_default());
        let names = Vec::from_iter(names.iter().map(bare));
        for &(column, known) in NAMES {
            if layout.has(column) {
                continue;
            }
            let place_of = |wanted: &&str| {
                (0..names.len()).find(|&place| !is_settled[place] && names[place] == *wanted)
            };
            if let Some(place) = known.iter().find_map(place_of) {
                (layout.columns[place].1, is_settled[place]) = (Some(column), true);
            }
        }
        layout
    }

    pub(super) fn has(&self, column: Column) -> bool {
        self.columns.iter().any(|(_, to)| *to == Some(column))
    }

    pub(super) fn known(&self) -> usize {
        self.columns.iter().filter(|(_, to)| to.is_some()).count()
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
        guessed.into_iter().chain(unread).collect()
    }
}
