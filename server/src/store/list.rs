//! Pages of links, newest first.

use std::fmt::Write;

use hopwire_core::{Domain, Link, LinkId, Owner};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Deserialize;
use utoipa::ToSchema;

use super::links::{LINK, link_of};
use super::{Sql, Store, StoreError, Value};

/// The condition of the index `links_with_state`, which serves only a query that spells it the same.
const MAY_HAVE_STATE: &str = r#"details IS NOT NULL
    AND (details LIKE '%"disabled":%' OR details LIKE '%_at":%' OR details LIKE '%"max_clicks":%')"#;
/// A search that does not fill its page from so many of the newest links is taken for a rare one.
const NEWEST_LINKS: usize = 10_000;

#[derive(Default)]
pub struct Listing<'a> {
    pub after: Option<Cursor>,
    pub limit: usize,
    /// Part of a code, URL, title or tag, in any case.
    pub search: Option<&'a str>,
    pub tag: Option<&'a str>,
    /// Part of the title, in any case.
    pub title: Option<&'a str>,
    pub owner: Option<Owner>,
    pub domain: Option<Domain>,
    pub state: Option<LinkState>,
}

/// A link is in the first of these that fits it.
#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum LinkState {
    Disabled,
    Expired,
    Scheduled,
    Active,
}

impl LinkState {
    /// A condition on a row of `links`. `now` is a parameter that holds the time in UTC, to the second.
    fn condition(self, now: &str) -> String {
        // Postgres refuses JSON with a NUL anywhere in it, and a rule may hold one.
        let field = |name| format!(r"(json(replace(details, '\u0000', '\u0001')) ->> '{name}')");
        let [disabled, end, start, limit, generation] = [
            "disabled",
            "expires_at",
            "starts_at",
            "max_clicks",
            "generation",
        ]
        .map(field);
        let state = format!(
            "CASE WHEN {disabled} IS NOT NULL THEN 0
                  WHEN substr({end}, 1, 19) <= {now} THEN 1
                  WHEN {limit} IS NOT NULL AND CAST({limit} AS BIGINT) <= (
                      SELECT clicks FROM spent
                      WHERE spent.link = links.id AND generation = CAST(coalesce({generation}, '0') AS BIGINT)
                  ) THEN 1
                  WHEN substr({start}, 1, 19) > {now} THEN 2
                  ELSE 3 END = {}",
            self as u8
        );
        match self {
            Self::Active => format!("(NOT ({MAY_HAVE_STATE}) OR {state})"),
            _ => format!("{MAY_HAVE_STATE} AND {state}"),
        }
    }
}

/// The place of a link in the list. Unlike an offset, it costs the same on every page.
#[derive(Clone, Copy)]
pub struct Cursor {
    created_at: i64,
    id: LinkId,
}

impl Cursor {
    pub fn of(link: &Link) -> Self {
        Self {
            created_at: link.created_at.as_microsecond(),
            id: link.id,
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let bits = u128::from_str_radix(text, 16)
            .ok()
            .filter(|_| text.len() == 32)?;
        Some(Self {
            created_at: (bits >> 64) as i64,
            id: LinkId(bits as u64),
        })
    }
}

impl std::fmt::Display for Cursor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:016x}{:016x}", self.created_at, self.id.0)
    }
}

impl Store {
    pub async fn list_links(&self, listing: &Listing<'_>) -> Result<Vec<Link>, StoreError> {
        let mut values: Vec<Value<'_>> = Vec::new();
        let mut bind = |value| {
            values.push(value);
            format!("${}", values.len())
        };
        let (from, time, id) = match listing.tag {
            None => ("links WHERE true".into(), "links.created_at", "links.id"),
            Some(tag) => {
                let from = format!(
                    "tags JOIN links ON links.id = tags.link WHERE tag = {}",
                    bind(tag.into())
                );
                (from, "tags.created_at", "tags.link")
            }
        };
        // Until it has analysed a table, as just after an import, Postgres expects `= 0` to match
        // next to nothing, and would sort every link for each page.
        let mut rows = format!("{from} AND is_deleted <> 1");
        let mut append =
            |clause: std::fmt::Arguments<'_>| rows.write_fmt(clause).expect("it is a string");
        if let Some(after) = listing.after {
            let (at, link) = (bind(after.created_at.into()), bind(after.id.into()));
            append(format_args!(" AND ({time}, {id}) < ({at}, {link})"));
        }
        if let Some(owner) = listing.owner {
            // Spelled out, so that the planner sees that the partial index serves.
            let is_indexed = if owner == Owner::ADMIN {
                ""
            } else {
                " AND owner <> 0"
            };
            append(format_args!(
                " AND owner = {}{is_indexed}",
                bind(owner.into())
            ));
        }
        if let Some(ids) = listing.domain.map(LinkId::all_of) {
            // The default domain has most links, so the sum keeps the planner to the index by age.
            let id = if listing.domain == Some(Domain::DEFAULT) {
                "links.id + 0"
            } else {
                "links.id"
            };
            append(format_args!(
                " AND {id} BETWEEN {} AND {}",
                bind((*ids.start()).into()),
                bind((*ids.end()).into())
            ));
        }
        if let Some(state) = listing.state {
            let now = bind(Timestamp::now().strftime("%FT%T").to_string().into());
            append(format_args!(" AND {}", state.condition(&now)));
        }
        if let Some(title) = listing.title {
            append(format_args!(
                r" AND title LIKE {} ESCAPE '\'",
                bind(containing(&title.to_lowercase()).into())
            ));
        }
        let matches = listing.search.map_or("true".into(), |search| {
            const IN_URLS: &AsciiSet = &CONTROLS.add(b' ');
            let like = self.db.dialect().like;
            let text = bind(containing(&search.to_lowercase()).into());
            let encoded =
                bind(containing(&utf8_percent_encode(search, IN_URLS).to_string()).into());
            format!(
                r"(url {like} {encoded} ESCAPE '\' OR code {like} {text} ESCAPE '\'
                   OR title IS NOT NULL AND title LIKE {text} ESCAPE '\'
                   OR words IS NOT NULL AND words LIKE {text} ESCAPE '\')"
            )
        });
        let limit = bind(listing.limit.into());
        let page = async |rows: &str, time: &str| {
            let sql = format!(
                "SELECT {LINK} FROM {rows} AND {matches} ORDER BY {time} DESC, {id} DESC LIMIT {limit}"
            );
            self.db.rows(Sql::new(&sql, values.clone()), link_of).await
        };

        let _turn = self.listing_turns.acquire().await;
        if listing.search.is_none() || listing.tag.is_some() || listing.after.is_some() {
            return page(&rows, time).await;
        }
        let newest = format!(
            "(SELECT * FROM {rows} ORDER BY {time} DESC, {id} DESC LIMIT {NEWEST_LINKS}) AS links WHERE true"
        );
        match page(&newest, time).await? {
            links if links.len() == listing.limit => Ok(links),
            // Every link must be read. The sum keeps the planner off the index by age, which
            // would take twice as long.
            _ => page(&rows, "links.created_at + 0").await,
        }
    }
}

/// A `LIKE` pattern in which a user's `%` and `_` are plain text.
fn containing(text: &str) -> String {
    format!(
        "%{}%",
        text.replace('\\', r"\\")
            .replace('%', r"\%")
            .replace('_', r"\_")
    )
}

/// What a search should find beside the code, URL and title. Neither database folds the case of
/// other scripts reliably, so it is lower-cased here.
pub(super) fn words_of(link: &Link) -> Option<String> {
    let code = Some(link.code.as_str()).filter(|code| !code.is_ascii());
    let details = link.details.tags.iter().map(String::as_str);
    let words = Vec::from_iter(code.into_iter().chain(details));
    (!words.is_empty()).then(|| words.join("\n").to_lowercase())
}
