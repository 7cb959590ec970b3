//! The account of a whole import.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Status, Verdict};

/// So that a file of nothing but faults takes no more memory than any other.
const MOST_LISTED: usize = 100;

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub made: u64,
    pub existing: u64,
    /// Imported before and deleted since, and left so.
    pub deleted: u64,
    pub refused: u64,
    /// The first hundred.
    pub refusals: Vec<Refusal>,
    /// Links that were made from rows without a code.
    pub new_codes: u64,
    /// Links that were made disabled, because the file does not give their password.
    pub lacking_password: u64,
    /// How many rows went from each of these to the default domain.
    pub unknown_domains: BTreeMap<String, u64>,
    pub added_domains: BTreeSet<String>,
}

#[derive(Debug, Serialize)]
pub struct Refusal {
    pub line: u64,
    pub cause: String,
}

impl Summary {
    /// Lines may come in any order. One that could not be read is a [`Verdict::refused`].
    pub fn count(&mut self, line: u64, verdict: Verdict) {
        *match verdict.status {
            Status::Made => &mut self.made,
            Status::Existing => &mut self.existing,
            Status::Deleted => &mut self.deleted,
            Status::Refused => &mut self.refused,
        } += 1;
        self.new_codes += u64::from(verdict.is_new_code);
        self.lacking_password += u64::from(verdict.lacks_password);
        self.added_domains.extend(verdict.added_domain);
        if let Some(cause) = verdict.cause {
            let place = self.refusals.partition_point(|other| other.line <= line);
            self.refusals.insert(place, Refusal { line, cause });
            self.refusals.truncate(MOST_LISTED);
        }
        if let Some(mut host) = verdict.unknown_domain {
            let domains = &mut self.unknown_domains;
            if domains.len() >= MOST_LISTED && !domains.contains_key(&host) {
                host = "another domain".into();
            }
            *domains.entry(host).or_default() += 1;
        }
    }

    /// What the counts alone do not tell, a sentence each.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::from_iter(self.unknown_domains.iter().map(|(host, rows)| {
            format!("Rows sent to the default domain, because {host} is not registered: {rows}.")
        }));
        let added = self.added_domains.iter();
        notes.extend(added.map(|host| format!("New domain: {host}.")));
        let counts = [
            (self.new_codes, "Rows with no code, which were given one"),
            (
                self.deleted,
                "Links that were deleted here, and stay deleted",
            ),
            (
                self.lacking_password,
                "Links that arrive disabled, because they had a password that the file does not give",
            ),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        notes.extend(counts.map(|(count, what)| format!("{what}: {count}.")));
        notes
    }
}
