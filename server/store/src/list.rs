//! Pages of links, newest first. A list walks one index, and filters what it meets by the rest.

use std::time::{Duration, Instant};

use hopwire_core::clicks::Subject;
use hopwire_core::hosts::Blocked;
use hopwire_core::{Domain, Link, LinkId, Owner};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Deserialize;
use tokio::sync::SemaphorePermit;
use utoipa::ToSchema;

use super::outlines::{Found, OUTLINE, PAGE_BYTES};
use super::{Dialect, Row, Sql, Store, StoreError, Value, values};

/// Filtering may read every link. It goes a chunk at a time, so that no query meets the database's
/// deadline or keeps others waiting. Chunks double until one takes this long.
const CHUNK_TIME: Duration = Duration::from_millis(100);
const FIRST_CHUNK_LINKS: usize = 2_000;
const TAGGED_AT_ONCE: usize = 50_000;
/// Up to this many, the database passes over the links that name none of the hosts.
const FEW_HOSTS: usize = 8;
const COUNTED_AT_ONCE: usize = 2_000;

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
    /// If there are any, only links that could lead to one of these or to a subdomain of one.
    pub target_hosts: Vec<String>,
}

/// It ends at the listing's limit, or sooner if its links are large or its search is long.
pub struct Page<'a> {
    pub links: Vec<Link>,
    /// None if no link can follow.
    pub next: Option<Cursor>,
    /// Whoever waits for a second page while holding one may wait for ever.
    _turn: SemaphorePermit<'a>,
}

/// How many links a listing found in the time that it had.
#[derive(Clone, Copy, PartialEq)]
pub struct Count {
    pub links: usize,
    pub is_complete: bool,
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
    /// The state of a row of `states`, as a number. `now` is a parameter.
    fn of_row(now: &str) -> String {
        let [disabled, expired, scheduled, active] =
            [Self::Disabled, Self::Expired, Self::Scheduled, Self::Active].map(|state| state as u8);
        format!(
            "CASE WHEN is_disabled = 1 THEN {disabled}
                  WHEN expires_at <= {now} THEN {expired}
                  WHEN max_clicks IS NOT NULL AND max_clicks <= (
                      SELECT clicks FROM spent
                      WHERE spent.link = states.link AND spent.generation = states.generation
                  ) THEN {expired}
                  WHEN starts_at > {now} THEN {scheduled}
                  ELSE {active} END"
        )
    }
}

/// The place of a link in the list. Unlike an offset, it costs the same on every page.
#[derive(Clone, Copy, PartialEq)]
pub struct Cursor {
    created_at: i64,
    id: LinkId,
}

impl Cursor {
    const START: Self = Self {
        created_at: i64::MAX,
        id: LinkId(0),
    };

    fn of_row(row: &dyn Row) -> Result<Self, StoreError> {
        Ok(Self {
            created_at: row.int(0)? as i64,
            id: LinkId(row.int(1)?),
        })
    }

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
    /// It searches for about `time` at most.
    pub async fn list_links(
        &self,
        listing: &Listing<'_>,
        time: Duration,
    ) -> Result<Page<'_>, StoreError> {
        let turn = self.page_turns.acquire().await;
        let mut page = Page {
            links: Vec::new(),
            next: None,
            _turn: turn.expect("it is never closed"),
        };
        let (asked_at, walk) = (Instant::now(), Walk::new(listing, self.db.dialect()));
        let hosts = Blocked::from_iter(listing.target_hosts.iter().cloned());
        let leads_there = |link: &Link| {
            hosts.is_empty() || link.targets().any(|url| hosts.covers(url.as_bytes()))
        };
        let (mut after, mut page_bytes) = (listing.after.unwrap_or(Cursor::START), 0);
        // One more tells whether there is a next page.
        let (mut chunk, asked) = (FIRST_CHUNK_LINKS.max(2 * listing.limit), listing.limit + 1);
        loop {
            let _turn = self.listing_turns.acquire().await;
            let began = Instant::now();
            let last = match walk.filters.is_empty() {
                true => None,
                false => {
                    let (sql, values) = walk.place(after, chunk);
                    let sql = Sql::new(&sql, values);
                    self.db.rows(sql, Cursor::of_row).await?.pop()
                }
            };
            let (sql, values) = walk.links(after, last, asked);
            let mut outlines = self.outlines(Sql::new(&sql, values)).await?;
            let is_exhausted = outlines.len() < asked;
            while !outlines.is_empty() {
                for Found { place, link, bytes } in outlines.take(self).await? {
                    if place == Cursor::of(&link) && !link.is_deleted && leads_there(&link) {
                        if page.links.len() == listing.limit || page_bytes >= PAGE_BYTES {
                            return Ok(Page {
                                next: Some(after),
                                ..page
                            });
                        }
                        page.links.push(link);
                        page_bytes += bytes;
                    }
                    after = place;
                }
            }
            match last {
                _ if !is_exhausted => {}
                Some(last) => after = last,
                None => return Ok(page),
            }
            if asked_at.elapsed() > time {
                return Ok(Page {
                    next: Some(after),
                    ..page
                });
            }
            if is_exhausted && began.elapsed() < CHUNK_TIME {
                chunk *= 2;
            } else if began.elapsed() > 4 * CHUNK_TIME {
                chunk = chunk.div_ceil(2);
            }
        }
    }

    /// It counts for about `time` at most.
    pub async fn count_links(
        &self,
        mut listing: Listing<'_>,
        time: Duration,
    ) -> Result<Count, StoreError> {
        let (began, mut count) = (Instant::now(), 0);
        listing.limit = COUNTED_AT_ONCE;
        loop {
            let page = self
                .list_links(&listing, time.saturating_sub(began.elapsed()))
                .await?;
            (count, listing.after) = (count + page.links.len(), page.next);
            if page.next.is_none() || began.elapsed() > time {
                return Ok(Count {
                    links: count,
                    is_complete: page.next.is_none(),
                });
            }
        }
    }

    /// Every link that has the tag.
    pub async fn tagged(&self, tag: &str) -> Result<Vec<Subject>, StoreError> {
        let sql = "SELECT created_at, link, generation FROM tags
                   WHERE tag = $1 AND (created_at, link) < ($2, $3)
                   ORDER BY created_at DESC, link DESC LIMIT $4";
        let (mut subjects, mut after) = (Vec::new(), Cursor::START);
        loop {
            let full = subjects.len() + TAGGED_AT_ONCE;
            let page = values![tag, after.created_at, after.id, TAGGED_AT_ONCE];
            let mut each = |row: &dyn Row| {
                after = Cursor::of_row(row)?;
                subjects.push(Subject {
                    link: after.id,
                    generation: row.int(2)? as u16,
                });
                Ok(())
            };
            self.db.read(Sql::new(sql, page), &mut each).await?;
            if subjects.len() < full {
                return Ok(subjects);
            }
        }
    }
}

/// The SQL of a listing. `$1` is what the index is searched for.
struct Walk<'a> {
    table: &'static str,
    /// Picks the index, and the part of it. A partial index serves only a query that spells out
    /// its condition.
    part: &'static str,
    /// Conditions that no index serves.
    filters: Vec<String>,
    values: Vec<Value<'a>>,
}

impl<'a> Walk<'a> {
    fn new(listing: &Listing<'a>, dialect: &Dialect) -> Self {
        let (mut owner, mut domain) = (listing.owner, listing.domain);
        let is_rare = |state| state != LinkState::Active;
        // Until it has analysed a table, as just after an import, Postgres expects `is_deleted = 0`
        // to match next to nothing, and would sort every link for each page.
        let (table, part, value) = if let Some(tag) = listing.tag {
            ("tags", "tag = $1", tag.into())
        } else if listing.state.is_some_and(is_rare) {
            ("states", "$1 = ''", "".into())
        } else if let Some(owner) = owner.take_if(|owner| *owner != Owner::ADMIN) {
            let part = "owner = $1 AND owner <> 0 AND is_deleted <> 1";
            ("links", part, owner.into())
        } else if let Some(domain) = domain.take_if(|domain| *domain != Domain::DEFAULT) {
            let part = "id >> 48 = $1 AND id >> 48 <> 0 AND is_deleted <> 1";
            ("links", part, domain.into())
        } else {
            ("links", "$1 = '' AND is_deleted <> 1", "".into())
        };
        let (mut filters, mut values) = (Vec::new(), vec![value]);
        // The sums keep the planner to the index that was picked.
        filters.extend(owner.map(|owner| format!("owner + 0 = {}", bind(&mut values, owner))));
        filters.extend(domain.map(|of| format!("(id >> 48) + 0 = {}", bind(&mut values, of))));
        if let Some(state) = listing.state {
            let of_row = LinkState::of_row(&bind(&mut values, Timestamp::now()));
            let found = match table {
                "states" => of_row,
                // By the index's own columns, so that a link is read only if it passes.
                _ => {
                    let [time, id] = order_of(table);
                    format!(
                        "coalesce((SELECT {of_row} FROM states
                                   WHERE states.created_at = {time} AND states.link = {id}), {})",
                        LinkState::Active as u8
                    )
                }
            };
            filters.push(format!("{found} = {}", state as u8));
        }
        if let Some(title) = listing.title {
            let text = bind(&mut values, containing(&title.to_lowercase()));
            filters.push(format!(r"title LIKE {text} ESCAPE '\'"));
        }
        if (1..=FEW_HOSTS).contains(&listing.target_hosts.len()) {
            let names_host = |host: &String| {
                let (like, host) = (dialect.like, bind(&mut values, containing(host)));
                format!(r"url {like} {host} ESCAPE '\' OR details {like} {host} ESCAPE '\'")
            };
            let any = Vec::from_iter(listing.target_hosts.iter().map(names_host)).join(" OR ");
            filters.push(format!("({any})"));
        }
        if let Some(search) = listing.search {
            const IN_URLS: &AsciiSet = &CONTROLS.add(b' ');
            let (like, encoded) = (dialect.like, utf8_percent_encode(search, IN_URLS));
            let text = bind(&mut values, containing(&search.to_lowercase()));
            let encoded = bind(&mut values, containing(&encoded.to_string()));
            filters.push(format!(
                r"(url {like} {encoded} ESCAPE '\' OR code {like} {text} ESCAPE '\'
                   OR title IS NOT NULL AND title LIKE {text} ESCAPE '\'
                   OR words IS NOT NULL AND words LIKE {text} ESCAPE '\')"
            ));
        }
        Self {
            table,
            part,
            filters,
            values,
        }
    }

    /// The place that lies `distance` links past `after`, from the index alone.
    fn place(&self, after: Cursor, distance: usize) -> (String, Vec<Value<'a>>) {
        let (Self { table, part, .. }, [time, id]) = (self, order_of(self.table));
        let sql = format!(
            "SELECT {time}, {id} FROM {table} WHERE {part} AND ({time}, {id}) < ($2, $3)
             ORDER BY {time} DESC, {id} DESC LIMIT 1 OFFSET $4"
        );
        let rest = values![after.created_at, after.id, distance];
        (sql, [&self.values[..1], &rest].concat())
    }

    /// The first links that pass the filters, past `after` and as far as `last`.
    fn links(&self, after: Cursor, last: Option<Cursor>, limit: usize) -> (String, Vec<Value<'a>>) {
        let (Self { table, part, .. }, [time, id]) = (self, order_of(self.table));
        let (mut conditions, mut values) = (self.filters.clone(), self.values.clone());
        for (relation, end) in [("<", after)]
            .into_iter()
            .chain(last.map(|end| (">=", end)))
        {
            let (at, link) = (bind(&mut values, end.created_at), bind(&mut values, end.id));
            conditions.push(format!("({time}, {id}) {relation} ({at}, {link})"));
        }
        let join = match *table {
            "links" => String::new(),
            _ => format!("JOIN links ON links.id = {id}"),
        };
        let sql = format!(
            "SELECT {} FROM {table} {join} WHERE {part} AND {}
             ORDER BY {time} DESC, {id} DESC LIMIT {}",
            *OUTLINE,
            conditions.join(" AND "),
            bind(&mut values, limit)
        );
        (sql, values)
    }
}

fn order_of(table: &str) -> [String; 2] {
    let id = if table == "links" { "id" } else { "link" };
    ["created_at", id].map(|column| format!("{table}.{column}"))
}

/// Adds a parameter, and gives its name.
fn bind<'a>(values: &mut Vec<Value<'a>>, value: impl Into<Value<'a>>) -> String {
    values.push(value.into());
    format!("${}", values.len())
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
