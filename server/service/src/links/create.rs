//! Making links, one or a batch at a time.

use hopwire_base::priority;
use hopwire_core::link::{Details, NewLink};
use hopwire_core::pool::Slot;
use hopwire_core::write::{Draft, Idempotency, Written};
use hopwire_core::{Action, Caller, Code, Error, ErrorKind, Result, Role};
use hopwire_engine::passwords;

use super::{LinkService, Repeatable, ShownLink};

pub const MOST_LINKS: usize = 10_000;
/// Each takes some 20 ms to hash.
pub const MOST_PASSWORDS: usize = 100;

impl LinkService {
    /// Answers once the link is on disk and works on every node.
    pub async fn create(
        &self,
        caller: &Caller,
        slot: Slot,
        link: NewLink<'_>,
        repeatable: Option<Repeatable<'_>>,
    ) -> Result<ShownLink> {
        caller.authorize(Action::CreateLink)?;
        // No stranger may have the server hash a password.
        let has_password = link.has_password() && !caller.is_anonymous();
        let idempotency = match repeatable {
            Some(request) => Some(self.idempotency(caller, request, has_password).await?),
            None => None,
        };
        let draft = self.draft(caller, link, idempotency).await?;
        let made = self.made(self.write_new(slot, vec![draft]).await?.remove(0)?);
        Ok(match !made.is_new && caller.may(Action::ReadLink) {
            // Boxed, or every create would carry the room for it.
            true => Box::pin(self.counted(made)).await,
            false => made,
        })
    }

    /// Makes the links that pass their checks, and gives each of the others its error. A link that
    /// could not be read comes in as one.
    pub async fn create_all(
        &self,
        caller: &Caller,
        links: Vec<Result<NewLink<'_>>>,
        repeatable: Option<Repeatable<'_>>,
    ) -> Result<Vec<Result<ShownLink>>> {
        caller.authorize(Action::CreateLink)?;
        if links.len() > MOST_LINKS {
            return Err(Error::invalid(
                "links",
                format_args!("takes at most {MOST_LINKS} items"),
            ));
        }
        // A link that could not be read may have one too.
        let may_have_password =
            |link: &Result<NewLink<'_>>| link.as_ref().map_or(true, NewLink::has_password);
        let idempotency = match repeatable {
            Some(request) => Some(
                self.idempotency(caller, request, links.iter().any(may_have_password))
                    .await?,
            ),
            None => None,
        };
        let (mut drafts, mut faults, mut passwords) =
            (Vec::with_capacity(links.len()), Vec::new(), 0);
        for (link, item) in links.into_iter().zip(0..) {
            priority::count_step();
            let has_password = link.as_ref().is_ok_and(NewLink::has_password);
            passwords += usize::from(has_password);
            let own = idempotency
                .clone()
                .map(|first| Idempotency { item, ..first });
            let draft = match link {
                Ok(_) if has_password && passwords > MOST_PASSWORDS => {
                    let fix = format!("a batch takes at most {MOST_PASSWORDS} links with one");
                    Err(Error::invalid("password", fix))
                }
                Ok(link) => self.draft(caller, link, own).await,
                Err(error) => Err(error),
            };
            faults.push(draft.map(|draft| drafts.push(draft)).err());
        }
        let outcomes = self.write_new(Slot::Background, drafts).await?;
        let mut errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        if let Some(error) = errors.find(|error| error.kind == ErrorKind::MisusedKey) {
            return Err(error.clone());
        }
        let mut made = outcomes
            .into_iter()
            .map(|outcome| outcome.map(|written| self.made(written)));
        let mut results = Vec::from_iter(
            faults
                .into_iter()
                .filter_map(|fault| fault.map(Err).or_else(|| made.next())),
        );
        if caller.may(Action::ReadLink) {
            self.count_clicks(
                results
                    .iter_mut()
                    .flatten()
                    .filter(|link| !link.is_new)
                    .collect(),
            )
            .await;
        }
        Ok(results)
    }

    /// The checks of a create. It makes nothing.
    pub async fn draft(
        &self,
        by: &Caller,
        mut link: NewLink<'_>,
        idempotency: Option<Idempotency>,
    ) -> Result<Draft> {
        let tables = self.registry.now();
        let target = tables.check_url(&link.url)?;
        let alias = link.code.as_deref().map(Code::parse).transpose();
        let alias = alias.map_err(|error| Error::invalid("code", error))?;
        if alias.as_ref().is_some_and(Code::is_site_file) && by.role != Role::Admin {
            let fix = "browsers and crawlers take this name for the whole domain's, so only an admin may use it";
            return Err(ErrorKind::Forbidden.because(fix).in_field("code"));
        }
        let mut details = link
            .take_edit(&tables)?
            .applied_to_details(Details::default(), &target)?;
        drop(tables);
        let password = link.password.take().flatten();
        let names_more = alias.is_some() || link.domain.is_some() || link.pool.is_some();
        if by.is_anonymous()
            && (names_more || !details.is_empty() || password.is_some() || idempotency.is_some())
        {
            return Err(ErrorKind::Forbidden.because("without a key, a link takes only a `url`"));
        }
        if let Some(password) = password {
            details.password_hash = Some(passwords::hash(self.tasks, password).await?);
            details = details.checked(&target)?;
        }
        Ok(Draft {
            by: *by,
            domain: self.domain_named(link.domain.as_deref()).await?,
            pool: self.pools.get(link.pool.as_deref())?.id,
            may_reuse: link.reuse != Some(false),
            alias,
            target,
            details,
            idempotency,
            imported: None,
        })
    }

    /// A new link's figures need no reading.
    fn made(&self, Written { link, is_new }: Written) -> ShownLink {
        let clicks = is_new.then_some(0);
        let clicks_left = link.details.max_clicks.filter(|_| is_new);
        ShownLink {
            is_new,
            clicks,
            clicks_left,
            ..self.shown(link)
        }
    }
}
