//! Links that lead to other links of this installation. Each such write follows its chain first, and
//! they take turns, so that no two close a loop between them.

use std::time::Duration;

use ahash::HashMap;
use hopwire_core::code::spellings;
use hopwire_core::link::{Details, Edit};
use hopwire_core::memory::decode_path;
use hopwire_core::pool::Slot;
use hopwire_core::write::{Draft, Outcome};
use hopwire_core::{Caller, Code, Domain, Error, ErrorKind, LinkKey, Result, Target};
use tokio::sync::Mutex;

use super::LinkService;

/// Browsers give up after 20 redirects, some of which the last target may need.
const MOST_HOPS: usize = 10;
/// Rules let a chain branch.
const MOST_FOLLOWED: usize = 1_000;
const JOB: &str = "links to links";
const TERM: Duration = Duration::from_secs(30);

/// What a chain needs of a link.
#[derive(Clone)]
struct Hop {
    is_alias: bool,
    forwards_path: bool,
    /// The domain and path of each target that is ours, after its place among all of them.
    next: Vec<(usize, (Domain, String))>,
}

struct Chains {
    service: LinkService,
    /// The aliases of this request, which the store has yet to get.
    new: HashMap<LinkKey, Hop>,
}

fn targets<'a>(target: &'a Target, details: &'a Details) -> impl Iterator<Item = &'a str> {
    std::iter::once(target.as_str()).chain(details.rules.iter().flat_map(|rule| rule.targets()))
}

/// Names the field of the target at this place among [`targets`].
fn at_target(error: Error, details: &Details, place: usize) -> Error {
    let rules = details.rules.iter().enumerate();
    let mut places = rules
        .flat_map(|(rule, own)| (0..own.targets().count()).map(move |variant| (rule, variant)));
    let error = error.in_field("url");
    match place.checked_sub(1).and_then(|place| places.nth(place)) {
        None => error,
        Some((rule, _)) if details.rules[rule].split.is_empty() => error.in_item("rules", rule),
        Some((rule, variant)) => error.in_item("split", variant).in_item("rules", rule),
    }
}

impl LinkService {
    /// Makes the links, but for those that would loop.
    #[inline]
    pub(crate) async fn write_new(&self, slot: Slot, drafts: Vec<Draft>) -> Result<Vec<Outcome>> {
        if !self.lead_here(&drafts) {
            return self.writer.create(slot, drafts).await;
        }
        let service = *self;
        // Boxed, or every create would carry the room for it.
        Box::pin(
            self.tasks
                .run(service.in_turn(async move { service.write_chained(drafts, false).await })),
        )
        .await
    }

    /// What that would answer.
    pub(crate) async fn rehearse_new(&self, drafts: Vec<Draft>) -> Result<Vec<Outcome>> {
        match self.lead_here(&drafts) {
            true => self.write_chained(drafts, true).await,
            false => self.writer.rehearse(drafts).await,
        }
    }

    pub(super) async fn write_edit(&self, by: Caller, key: LinkKey, edit: Edit) -> Outcome {
        let has_own_target = {
            let (tables, rules) = (self.registry.now(), edit.rules.iter().flatten());
            let mut given = edit
                .target
                .iter()
                .map(Target::as_str)
                .chain(rules.flat_map(|rule| rule.targets()));
            given.any(|target| tables.own_path(target).is_some())
        };
        if !has_own_target && edit.forward_path != Some(true) {
            return self.writer.edit(by, [key], edit).await?.remove(0);
        }
        let checked = async {
            // The writer says what else is wrong.
            if let Some(old) = self.store.links_by_key(&[&key]).await?.pop()
                && !old.is_deleted
                && let Ok(new) = by.check_reach(&old).and_then(|()| edit.applied_to(&old))
            {
                let chains = Chains {
                    service: *self,
                    new: HashMap::default(),
                };
                let hop = self.hop(new.is_alias, &new.target, &new.details);
                chains
                    .check(Some(&key), &hop, &new.details, !has_own_target)
                    .await?;
            }
            self.writer.edit(by, [key], edit).await?.remove(0)
        };
        self.in_turn(checked).await
    }

    #[inline]
    fn lead_here(&self, drafts: &[Draft]) -> bool {
        let tables = self.registry.now();
        let mut all = drafts
            .iter()
            .flat_map(|draft| targets(&draft.target, &draft.details));
        all.any(|target| tables.own_path(target).is_some())
    }

    fn hop(&self, is_alias: bool, target: &Target, details: &Details) -> Hop {
        let tables = self.registry.now();
        let next = targets(target, details)
            .enumerate()
            .filter_map(|(place, target)| Some((place, tables.own_path(target)?)));
        Hop {
            is_alias,
            forwards_path: details.forward_path,
            next: next.collect(),
        }
    }

    async fn write_chained(self, drafts: Vec<Draft>, is_rehearsal: bool) -> Result<Vec<Outcome>> {
        let key_of = |draft: &Draft| {
            Some(LinkKey {
                domain: draft.domain,
                code: draft.alias.clone()?,
            })
        };
        let hop_of = |draft: &Draft| self.hop(true, &draft.target, &draft.details);
        // Of two with one code, the first wins.
        let new = drafts
            .iter()
            .rev()
            .filter_map(|draft| Some((key_of(draft)?, hop_of(draft))));
        let mut chains = Chains {
            service: self,
            new: new.collect(),
        };
        let (mut sound, mut faults) = (Vec::new(), Vec::new());
        for draft in drafts {
            let key = key_of(&draft);
            // A file may list a link before the one that it leads to.
            match chains
                .check(
                    key.as_ref(),
                    &hop_of(&draft),
                    &draft.details,
                    draft.imported.is_some(),
                )
                .await
            {
                Err(error) if error.kind.is_passing() => return Err(error),
                Err(error) => {
                    key.map(|key| chains.new.remove(&key));
                    faults.push(Some(error));
                }
                Ok(()) => {
                    sound.push(draft);
                    faults.push(None);
                }
            }
        }
        let mut outcomes = match () {
            () if sound.is_empty() => Vec::new(),
            () if is_rehearsal => self.writer.rehearse(sound).await?,
            () => self.writer.create(Slot::Background, sound).await?,
        }
        .into_iter();
        Ok(faults
            .into_iter()
            .filter_map(|fault| fault.map(Err).or_else(|| outcomes.next()))
            .collect())
    }

    async fn in_turn<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        static TURN: Mutex<()> = Mutex::const_new(());
        let waiting = async {
            let turn = TURN.lock().await;
            while self.store.is_shared() && !self.store.hold_lease(JOB, TERM).await? {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            Result::<_>::Ok(turn)
        };
        let _turn = tokio::time::timeout(Duration::from_secs(5), waiting)
            .await
            .map_err(|_| Error::overloaded())??;
        let result = work.await;
        if self.store.is_shared() {
            // Otherwise it runs out.
            let _ = self.store.release_lease(JOB).await;
        }
        result
    }
}

impl Chains {
    /// Follows each target of `start`, the link that is to have `key`.
    async fn check(
        &self,
        key: Option<&LinkKey>,
        start: &Hop,
        details: &Details,
        may_lead_nowhere: bool,
    ) -> Result<()> {
        let mut open = Vec::from_iter(start.next.iter().cloned().map(|(first, to)| (first, to, 1)));
        let mut followed = 0;
        while let Some((first, (domain, path), hops)) = open.pop() {
            let refusal =
                |cause: String| Err(at_target(ErrorKind::Invalid.because(cause), details, first));
            followed += 1;
            match self.resolve(domain, &path, key.zip(Some(start))).await? {
                Some((found, ..)) if Some(&found) == key => {
                    return refusal("leads back to this link, so it would loop".into());
                }
                Some(_) if hops > MOST_HOPS || followed > MOST_FOLLOWED => {
                    return refusal(format!(
                        "leads through over {MOST_HOPS} links of this shortener, as a loop does"
                    ));
                }
                Some((_, hop, rest)) => {
                    let joined = |path: String| path.trim_end_matches('/').to_owned() + rest;
                    open.extend(
                        hop.next
                            .into_iter()
                            .map(|(_, (domain, path))| (first, (domain, joined(path)), hops + 1)),
                    );
                }
                None if hops > 1 || may_lead_nowhere => {}
                None => {
                    return refusal(format!(
                        "points at this shortener, where /{path:.100} is no link and could become a loop"
                    ));
                }
            }
        }
        Ok(())
    }

    /// The link that a visit to `path` would get, and the rest of the path if that forwards it.
    async fn resolve<'p>(
        &self,
        domain: Domain,
        path: &'p str,
        own: Option<(&LinkKey, &Hop)>,
    ) -> Result<Option<(LinkKey, Hop, &'p str)>> {
        let mut scratch = Vec::new();
        let code = decode_path(path, &mut scratch);
        let key_of = |code: &str| LinkKey {
            domain,
            code: Code::trusted(code),
        };
        let mut candidates = Vec::from_iter(code.map(|code| (key_of(code), None)));
        spellings::find_map(path, code, |spelling| {
            candidates.push((key_of(&spelling.code), Some(spelling)));
            None::<()>
        });
        let keys = Vec::from_iter(candidates.iter().map(|(key, _)| key));
        let stored = self.service.store.links_by_key(&keys).await?;
        for (key, spelling) in candidates {
            let link = stored.iter().find(|link| link.code == key.code);
            let hop = match (own, link, self.new.get(&key)) {
                (Some((own, hop)), ..) if *own == key => hop.clone(),
                (_, Some(link), new) if !link.is_deleted || new.is_none() => {
                    self.service.hop(link.is_alias, &link.target, &link.details)
                }
                (_, _, Some(hop)) => hop.clone(),
                _ => continue,
            };
            if spelling
                .as_ref()
                .is_none_or(|spelling| spelling.fits(hop.is_alias, hop.forwards_path))
            {
                let is_gone =
                    link.is_some_and(|link| link.is_deleted) && !self.new.contains_key(&key);
                let rest = spelling
                    .and_then(|spelling| spelling.rest)
                    .map_or("", |at| &path[at..]);
                return Ok((!is_gone).then_some((key, hop, rest)));
            }
        }
        Ok(None)
    }
}
