//! Following a short URL: finds the link, makes the checks that `hopwire_core::visit` asks for, and
//! counts the click.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::sync::Arc;

use hopwire_base::Tasks;
use hopwire_core::clicks::{Country, Visit};
use hopwire_core::limit::subscriber;
use hopwire_core::registry::Tables;
use hopwire_core::steering::Visitor;
use hopwire_core::visit::{self, Check, Checked, Found, Outcome, Redirect, Request};
use hopwire_core::{Domain, LinkId, Result};
use hopwire_engine::clicks::{Clicks, Countries, Recorder};
use hopwire_engine::lookup::{Finder, Scratch};
use hopwire_engine::{ClickLimits, RateLimits, TablesView, passwords};
use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64_with_seed;

#[derive(Clone, Copy)]
pub struct VisitService {
    pub(crate) tasks: &'static Tasks,
    pub(crate) finder: Finder,
    pub(crate) clicks: &'static Clicks,
    pub(crate) click_limits: &'static ClickLimits,
    pub(crate) rate_limits: &'static RateLimits,
    /// The same on every node, so that a visitor keeps their variant.
    pub(crate) split_seed: u64,
}

/// Where a visit comes from. Each answer takes work, so it is asked for only when it is needed.
pub trait Client {
    fn address(&self) -> IpAddr;
    /// What a trusted proxy says of the country, if anything.
    fn country_header(&self) -> &[u8];
}

/// The form that stands before a link with a password or a click limit.
#[derive(Default)]
pub struct GateForm {
    /// The body has some of these fields and no other.
    pub is_ours: bool,
    pub password: String,
    /// Drawn for each page, so that a form that is sent twice is known for one visit.
    pub token: Option<u64>,
    /// The site that the visitor came from. The post's own referrer is the form's page.
    pub referrer: Option<String>,
}

impl VisitService {
    pub fn for_worker(self) -> Visits {
        Visits {
            tables: self.finder.registry.view().into(),
            scratch: RefCell::default(),
            recorder: Recorder::new(self.clicks),
            countries: self.clicks.countries.clone().into(),
            service: self,
        }
    }

    /// What the short URLs of the domain that a `Host` header asks for start with.
    pub fn base_url_of(&self, host: &[u8]) -> String {
        let domains = &self.finder.registry.now().domains;
        domains.base_of(domains.of_request(host).domain).into()
    }

    #[inline]
    pub fn hash_of(&self, domain: Domain, code: &[u8]) -> u64 {
        self.finder.memory.hasher.of(domain, code).hash
    }

    /// Starts to bring the links with these hashes into the processor's cache.
    #[inline]
    pub fn prefetch(&self, hashes: &[u64]) {
        self.finder.memory.prefetch(hashes);
    }
}

/// One worker's share: its own buffers, so that a visit takes no lock for them.
pub struct Visits {
    service: VisitService,
    tables: RefCell<TablesView>,
    scratch: RefCell<Scratch>,
    recorder: Option<Recorder>,
    countries: RefCell<Option<Countries>>,
}

impl Visits {
    /// Answers from memory, with no allocation. False, with nothing written, if the visit needs
    /// [`Self::in_full`]. It leaves the visit's domain in `domain`.
    #[inline]
    pub fn at_once(
        &self,
        request: &Request<'_>,
        client: &impl Client,
        domain: &Cell<Domain>,
        write: impl FnOnce(&Outcome<'_>),
    ) -> bool {
        let view = &mut *self.tables.borrow_mut();
        let scratch = &mut *self.scratch.borrow_mut();
        let tables = view.load();
        domain.set(tables.domains.of_request(request.host).domain);
        let Some(found) = self
            .service
            .finder
            .at_once(domain.get(), &request.path[1..], scratch)
        else {
            return false;
        };
        let outcome = self.answer(request, client, found, scratch, tables, Checked::default());
        outcome
            .map(|outcome| self.finish(request, client, &outcome, write))
            .is_ok()
    }

    pub async fn in_full(
        &self,
        request: &Request<'_>,
        client: &impl Client,
        mut form: GateForm,
        write: impl FnOnce(&Outcome<'_>),
    ) -> Result<()> {
        let VisitService {
            tasks,
            finder,
            click_limits,
            rate_limits,
            ..
        } = self.service;
        let (scratch, mut checked, mut request) =
            (&mut Scratch::default(), Checked::default(), *request);
        let found = finder
            .in_full(request.host, &request.path[1..], scratch)
            .await?;
        loop {
            // A host may be blocked during a check.
            let tables = Arc::clone(&finder.registry.now());
            match self.answer(&request, client, found, scratch, &tables, checked) {
                Ok(outcome) => {
                    self.finish(&request, client, &outcome, write);
                    return Ok(());
                }
                Err(Check::Form) => checked.is_our_form = Some(form.is_ours),
                Err(Check::ClicksLeft { subject, limit }) => {
                    checked.has_clicks_left = Some(click_limits.has_left(subject, limit).await?);
                }
                Err(Check::Password { link, hash }) => {
                    let guess = rate_limits.guess(link, client.address());
                    let password = std::mem::take(&mut form.password);
                    checked.is_password_right =
                        Some(passwords::is_right(tasks, guess, password, hash).await?);
                }
                Err(Check::Spend { subject, limit }) => {
                    checked.spending = Some(click_limits.spend(subject, limit, form.token).await?);
                }
            }
            request.referrer = form
                .referrer
                .as_ref()
                .filter(|_| form.is_ours)
                .map_or(request.referrer, String::as_bytes);
        }
    }

    /// Call it several times a second.
    pub fn tick(&self) {
        self.recorder.iter().for_each(Recorder::tick);
    }

    /// Hands on the last clicks.
    pub fn stop(&self) {
        self.recorder.iter().for_each(Recorder::hand_over);
    }

    #[inline]
    fn answer<'a>(
        &self,
        request: &Request<'a>,
        client: &impl Client,
        found: Found<'a>,
        scratch: &'a Scratch,
        tables: &'a Tables,
        checked: Checked,
    ) -> Result<Outcome<'a>, Check<'a>> {
        let guest = |link| Guest {
            visits: self,
            request,
            client,
            link,
        };
        visit::answer(
            request,
            found,
            || scratch.record(),
            tables,
            checked,
            guest,
            Timestamp::now,
        )
    }

    #[inline]
    fn finish(
        &self,
        request: &Request<'_>,
        client: &impl Client,
        outcome: &Outcome<'_>,
        write: impl FnOnce(&Outcome<'_>),
    ) {
        write(outcome);
        if let Outcome::Redirect(Redirect {
            click: Some(click), ..
        }) = outcome
            && let Some(recorder) = &self.recorder
        {
            recorder.record(&Visit {
                subject: click.subject,
                variant: click.variant,
                unix_second: recorder.unix_second(),
                address: client.address(),
                user_agent: request.user_agent,
                referrer: request.referrer,
                accept_language: request.accept_language,
                country: client.country_header(),
            });
        }
    }
}

/// A visitor, as a link's rules see them.
struct Guest<'a, C> {
    visits: &'a Visits,
    request: &'a Request<'a>,
    client: &'a C,
    link: LinkId,
}

impl<C: Client> Visitor for Guest<'_, C> {
    fn user_agent(&self) -> &[u8] {
        self.request.user_agent
    }

    fn accept_language(&self) -> &[u8] {
        self.request.accept_language
    }

    fn query(&self) -> &str {
        self.request.query
    }

    fn country(&self) -> Option<Country> {
        let in_file = || {
            self.visits
                .countries
                .borrow_mut()
                .as_mut()?
                .locate(self.client.address())
        };
        Country::parse(self.client.country_header()).or_else(in_file)
    }

    fn identity(&self) -> u64 {
        let seed = self.visits.service.split_seed ^ self.link.0;
        let network = subscriber(self.client.address());
        xxh3_64_with_seed(
            self.user_agent(),
            xxh3_64_with_seed(&network.to_le_bytes(), seed),
        )
    }
}
