//! A batch of rows, through the path of every other create.
//!
//! It never changes a link that exists, so a batch can be sent any number of times.

use std::collections::hash_map::Entry;
use std::time::Duration;

use ahash::HashMap;
use hopwire_base::{json, priority};
use hopwire_core::link::{MAX_CLICKS, NewLink, Row};
use hopwire_core::pool::Slot;
use hopwire_core::write::{Draft, Imported, Written};
use hopwire_core::{Action, Caller, Code, Domain, Error, Link, Owner, Result, hosts};
use hopwire_engine::passwords;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Status, TransferService, Verdict};
use crate::domains::DomainFields;

pub const MOST_ROWS: usize = 10_000;
/// Codes that a row without one tries. All are taken only if the code space is nearly full.
const MOST_TRIES: u8 = 16;

#[derive(Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ImportOptions {
    /// Says what would happen, and changes nothing.
    pub dry_run: bool,
    /// Registers the rows' domains. Otherwise a row on an unknown one goes to the default domain.
    pub add_domains: bool,
    /// Lets rows take the codes of deleted links.
    pub retake_deleted: bool,
    /// Adds each link's short URL to the answer.
    pub short_urls: bool,
}

/// The links that the earlier batches of a dry run would have made, which the store cannot tell.
/// For a hash of each one's domain and code, it has a hash of its row or else of its target.
#[derive(Default)]
pub struct Rehearsed(HashMap<u64, u64>);

impl TransferService {
    /// Gives each row its verdict, in order. After an error some rows may have been made, and it is safe
    /// to call again.
    pub async fn import(
        &self,
        caller: &Caller,
        rows: &[Row],
        options: ImportOptions,
        rehearsed: &mut Rehearsed,
    ) -> Result<Vec<Verdict>> {
        caller.authorize(Action::ImportLinks)?;
        self.links.feed.catch_up_with_others().await?;
        let mut import = Import {
            service: self,
            by: caller,
            options,
            seed: self.links.store.secret.derive(b"codes for import"),
            latest: Timestamp::now() + Duration::from_secs(24 * 3_600),
            domains: HashMap::default(),
            owners: HashMap::default(),
        };
        let mut verdicts = vec![None::<Verdict>; rows.len()];
        for attempt in 0..MOST_TRIES {
            let open = verdicts.iter().filter(|verdict| verdict.is_none()).count();
            let (mut drafts, mut asked) = (Vec::with_capacity(open), Vec::with_capacity(open));
            for (index, (row, verdict)) in rows.iter().zip(&mut verdicts).enumerate() {
                if verdict.is_some() {
                    continue;
                }
                priority::count_step();
                match import.draft(row, attempt).await {
                    Ok(draft) => {
                        asked.push((index, draft.details.imported_row));
                        drafts.push(draft);
                    }
                    Err(error) if error.kind.is_passing() => return Err(error),
                    Err(error) => *verdict = Some(Verdict::refused(error.to_string())),
                }
            }
            if drafts.is_empty() {
                break;
            }
            let outcomes = match options.dry_run {
                true => self.links.rehearse_new(drafts).await?,
                false => self.links.write_new(Slot::Background, drafts).await?,
            };
            for ((index, hash), outcome) in asked.into_iter().zip(outcomes) {
                verdicts[index] = match outcome {
                    Ok(written) => import.judge(&rows[index], hash, written, rehearsed),
                    Err(error) if error.kind.is_passing() => return Err(error),
                    Err(error) => Some(Verdict::refused(error.to_string())),
                };
            }
        }
        let full = || Verdict::refused("code: no free one was found; raise the pool's `length`");
        Ok(Vec::from_iter(
            verdicts
                .into_iter()
                .map(|verdict| verdict.unwrap_or_else(full)),
        ))
    }
}

struct Import<'a> {
    service: &'a TransferService,
    by: &'a Caller,
    options: ImportOptions,
    seed: u64,
    /// A later date of creation must have been misread.
    latest: Timestamp,
    domains: HashMap<&'a str, Place>,
    owners: HashMap<&'a str, Owner>,
}

/// Where the rows that name a domain go.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Registered(Domain),
    Added(Domain),
    Unknown,
}

impl<'a> Import<'a> {
    async fn draft(&mut self, row: &'a Row, attempt: u8) -> Result<Draft> {
        let code = (row.code.as_deref().map(Code::adopt).transpose())
            .map_err(|error| Error::invalid("code", error))?;
        self.check_figures(row)?;
        let mut draft = self
            .service
            .links
            .draft(self.by, new_link(row), None)
            .await?;
        if let Some(hash) = &row.password_hash {
            passwords::check_hash(hash)?;
            draft.details.password_hash = Some(hash.clone());
            draft.details = draft.details.checked(&draft.target)?;
        }
        // Last of all, so that a row that is refused registers nothing.
        if let Some(name) = &row.domain
            && let Place::Registered(domain) | Place::Added(domain) = self.place(name, row).await?
        {
            draft.domain = domain;
        }
        if let Some(name) = &row.owner {
            draft.by.owner = self.owner(name).await?;
        }
        draft.imported = Some(Imported {
            created_at: created_at(row),
            is_alias: row.is_alias.unwrap_or(code.is_some()),
            spent: (row.max_clicks.and(row.clicks_spent.or(row.clicks))).unwrap_or(0),
            may_retake: self.options.retake_deleted,
        });
        draft.alias = code.or_else(|| self.derive_code(&mut draft, attempt));
        draft.details.earlier_clicks = row.clicks.unwrap_or(0);
        Ok(draft)
    }

    fn check_figures(&self, row: &Row) -> Result<()> {
        // Only our own export says `is_alias`. Its date is not misread, even if a wrong clock gave it.
        let is_plausible =
            |at| row.is_alias.is_some() || (Timestamp::UNIX_EPOCH..self.latest).contains(&at);
        if !row.created_at.is_none_or(is_plausible) {
            return Err(Error::invalid(
                "created_at",
                "must be between 1970 and today",
            ));
        }
        if row.clicks.max(row.clicks_spent) > Some(MAX_CLICKS) {
            return Err(Error::invalid(
                "clicks",
                format_args!("must be at most {MAX_CLICKS}"),
            ));
        }
        Ok(())
    }

    /// A code from a pool would be another at each run. This one follows from the row, and from
    /// the installation's secret, so that it cannot be guessed.
    fn derive_code(&self, draft: &mut Draft, attempt: u8) -> Option<Code> {
        let (owner, target) = (draft.by.owner.0, json::to_string(&draft.target.as_str()));
        let row = format!("[{owner},{target},{}]", draft.details.to_stored().json);
        let hash = xxh3_64_with_seed(row.as_bytes(), self.seed);
        draft.details.imported_row = Some(hash);
        let encoder = &self.service.links.pools.at(draft.pool).encoder;
        (0..=u8::MAX)
            .find_map(|turn| encoder.code_of_hash(xxh3_64_with_seed(&[attempt, turn], hash)))
    }

    async fn place(&mut self, name: &'a str, row: &Row) -> Result<Place> {
        if let Some(&place) = self.domains.get(name) {
            return Ok(place);
        }
        let TransferService { links, domains, .. } = self.service;
        let find = || (links.registry.now().domains.find(name)).map(|site| site.domain);
        let place = match find() {
            Some(domain) => Place::Registered(domain),
            None if hosts::parse(name).is_none() => {
                let fix = format!("`{name}` is not a host, such as go.example.com");
                return Err(Error::invalid("domain", fix));
            }
            None if !self.options.add_domains && row.is_alias.is_none() => Place::Unknown,
            // A number from the far end, under which no link will be found.
            None if self.options.dry_run => {
                Place::Added(Domain(i16::MAX as u16 - self.domains.len() as u16))
            }
            None => {
                let host = Some(name.into());
                let added = domains
                    .add(
                        self.by,
                        DomainFields {
                            host,
                            ..Default::default()
                        },
                    )
                    .await;
                // A batch beside this one may have been first.
                links.feed.catch_up().await?;
                Place::Added(find().ok_or_else(|| added.err().unwrap_or_else(Error::internal))?)
            }
        };
        self.domains.insert(name, place);
        Ok(place)
    }

    async fn owner(&mut self, name: &'a str) -> Result<Owner> {
        if let Some(&owner) = self.owners.get(name) {
            return Ok(owner);
        }
        let owner = self
            .service
            .keys
            .ensure_owner(name, self.options.dry_run)
            .await?;
        self.owners.insert(name, owner);
        Ok(owner)
    }

    /// None if the row has no code, and the one that it tried is another link's.
    fn judge(
        &self,
        row: &Row,
        hash: Option<u64>,
        written: Written,
        rehearsed: &mut Rehearsed,
    ) -> Option<Verdict> {
        let Written { link, mut is_new } = written;
        let place = (row.domain.as_deref()).and_then(|name| self.domains.get(name));
        if is_new && self.options.dry_run {
            // A domain that is only to be added has no number yet.
            let domain = match (place, &row.domain) {
                (Some(Place::Added(_)), Some(name)) => xxh3_64(name.as_bytes()),
                _ => link.id.domain().0.into(),
            };
            let own = hash.unwrap_or_else(|| xxh3_64(link.target.as_str().as_bytes()));
            match rehearsed
                .0
                .entry(xxh3_64_with_seed(link.code.as_str().as_bytes(), domain))
            {
                Entry::Vacant(entry) => drop(entry.insert(own)),
                Entry::Occupied(earlier) if *earlier.get() == own => is_new = false,
                Entry::Occupied(_) if hash.is_some() => return None,
                Entry::Occupied(_) => {
                    let cause = format!(
                        "code: `{}` is taken by an earlier row, with another target",
                        link.code
                    );
                    return Some(Verdict::refused(cause));
                }
            }
        }
        let is_same = || {
            // An edit may have given it another target since an earlier run.
            let is_edited = link.revision > 0 && created_at(row) == Some(link.created_at);
            let target = || self.service.links.registry.now().check_url(&row.url);
            is_edited || target().is_ok_and(|target| target == link.target)
        };
        let status = match link.is_deleted {
            _ if is_new => Status::Made,
            _ if hash.is_some() && hash != link.details.imported_row => return None,
            _ if hash.is_none() && !is_same() => return Some(self.taken(row, &link)),
            true => Status::Deleted,
            false => Status::Existing,
        };
        let short_url = || self.service.links.registry.now().domains.short_url(&link);
        Some(Verdict {
            status,
            short_url: self.options.short_urls.then(short_url),
            cause: None,
            unknown_domain: (place == Some(&Place::Unknown))
                .then(|| row.domain.clone())
                .flatten(),
            added_domain: matches!(place, Some(Place::Added(_)))
                .then(|| row.domain.clone())
                .flatten(),
            is_new_code: is_new && hash.is_some(),
            lacks_password: is_new && row.lacks_password(),
        })
    }

    fn taken(&self, row: &Row, link: &Link) -> Verdict {
        let (code, target) = (&link.code, link.target.as_str());
        let fix = match row.domain.as_deref() {
            _ if link.is_deleted => ", which is deleted; --retake-deleted takes it anew".into(),
            Some(name) if self.domains.get(name) == Some(&Place::Unknown) => {
                format!("; register {name} to keep the two apart")
            }
            _ => String::new(),
        };
        Verdict::refused(format!(
            "code: `{code}` is taken by a link to {target:.200}{fix}"
        ))
    }
}

/// As the store keeps it: to the microsecond.
fn created_at(row: &Row) -> Option<Timestamp> {
    Timestamp::from_microsecond(row.created_at?.as_microsecond()).ok()
}

/// The part of a row that anyone may ask for.
fn new_link(row: &Row) -> NewLink<'_> {
    let link = NewLink {
        url: row.url.as_str().into(),
        enabled: Some(Some(row.is_open())),
        ..NewLink::default()
    };
    link.with(row.details(), |_| true)
}
