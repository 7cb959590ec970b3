//! What a visit to a short URL comes to: rules, blocks, passwords, click limits, bots and fall-backs.
//!
//! [`answer`] decides from what is in memory. Where that is not enough it names a [`Check`], and is
//! asked again with the result.

#[cfg(test)]
mod tests;

use jiff::Timestamp;

use crate::LinkId;
use crate::clicks::{Subject, is_bot};
use crate::memory::Record;
use crate::registry::Tables;
use crate::steering::{Choice, Steering, USUAL_STATUS, Visitor, forward};

/// Any other status could make a browser post the password on to the target.
const SEE_OTHER: u16 = 303;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Get,
    Head,
    Post,
    /// PUT, PATCH or DELETE.
    Other,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub method: Method,
    /// The `Host` header.
    pub host: &'a [u8],
    /// With its first slash, and still percent-encoded.
    pub path: &'a str,
    pub query: &'a str,
    pub user_agent: &'a [u8],
    pub accept_language: &'a [u8],
    pub referrer: &'a [u8],
    /// It comes from a browser.
    pub wants_html: bool,
    /// The browser is fetching ahead of a click that may never come.
    pub is_prefetch: bool,
}

/// What a path leads to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Found<'a> {
    /// `rest` is the part of the path that the link forwards.
    Live {
        rest: &'a str,
    },
    Gone,
    NotFound,
}

/// What must be found out before a visit can be answered.
#[derive(Debug, PartialEq)]
pub enum Check<'a> {
    /// Whether a post is of our own form, whose password must never go on to a target.
    Form,
    /// Whether the link has a click left, which is not to be spent.
    ClicksLeft {
        subject: Subject,
        limit: u64,
    },
    Password {
        link: LinkId,
        hash: &'a str,
    },
    Spend {
        subject: Subject,
        limit: u64,
    },
}

/// The results of the checks so far.
#[derive(Clone, Copy, Default)]
pub struct Checked {
    pub is_our_form: Option<bool>,
    pub has_clicks_left: Option<bool>,
    pub is_password_right: Option<bool>,
    pub spending: Option<Spending>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spending {
    Spent,
    /// The same form has spent a click already, and was counted then.
    Repeated,
    UsedUp,
}

#[derive(Debug, PartialEq)]
pub enum Outcome<'a> {
    Redirect(Redirect<'a>),
    NotFound,
    Gone,
    /// A request with a body, which the link would not pass on.
    WrongMethod,
    /// These two get a page that tells nothing of the target, and whose button posts back.
    AskPassword {
        was_wrong: bool,
    },
    AskToOpen,
}

#[derive(Debug, PartialEq)]
pub struct Redirect<'a> {
    pub status: u16,
    target: &'a [u8],
    /// What it forwards of the visit's path and query.
    rest: &'a str,
    query: &'a str,
    /// None if it does not count.
    pub click: Option<Click>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Click {
    pub subject: Subject,
    pub variant: u16,
}

impl Redirect<'_> {
    #[inline]
    pub fn write_location(&self, out: &mut Vec<u8>) {
        forward::write(self.target, self.rest, self.query, out);
    }
}

/// `record` is asked only if a live link was found, and `visitor` is then given its id.
#[inline]
pub fn answer<'a, V: Visitor>(
    request: &Request<'a>,
    found: Found<'a>,
    record: impl FnOnce() -> Record<'a>,
    tables: &'a Tables,
    checked: Checked,
    visitor: impl FnOnce(LinkId) -> V,
    now: impl Fn() -> Timestamp,
) -> Result<Outcome<'a>, Check<'a>> {
    let Found::Live { rest } = found else {
        return Ok(refusal(request, found, tables));
    };
    let record = record();
    let (steering, subject, target) = (record.steering(), record.subject(), record.target());
    if record
        .site_file_creator()
        .is_some_and(|key| !tables.keys.is_admin(key))
    {
        return Ok(refusal(request, Found::NotFound, tables));
    }
    // The whole link stops, or a rule could show checkers one target and victims another.
    let is_blocked = |target| tables.blocked.covers(target);
    if !tables.blocked.is_empty() && steering.rule_targets().chain([target]).any(is_blocked) {
        return Ok(refusal(request, Found::Gone, tables));
    }
    let status = match request.method {
        Method::Get | Method::Head => steering.status(),
        _ if let Some(status) = status_for_body(request, &steering, checked)? => status,
        _ => return Ok(Outcome::WrongMethod),
    };
    if steering.is_gated()
        && let Some(stop) = gate(request, &steering, subject, tables, checked)?
    {
        return Ok(stop);
    }
    let chosen = steering.choose(&visitor(subject.link), now);
    let Choice { target, variant } = chosen.unwrap_or(Choice { target, variant: 0 });
    let counts = !request.is_only_a_look() && checked.spending != Some(Spending::Repeated);
    Ok(Outcome::Redirect(Redirect {
        status,
        target,
        rest: if steering.forward_path { rest } else { "" },
        query: if steering.forward_query {
            request.query
        } else {
            ""
        },
        click: counts.then_some(Click { subject, variant }),
    }))
}

impl Request<'_> {
    #[inline]
    fn is_only_a_look(&self) -> bool {
        self.method == Method::Head || self.is_prefetch
    }
}

#[cold]
fn status_for_body<'a>(
    request: &Request<'_>,
    steering: &Steering<'_>,
    checked: Checked,
) -> Result<Option<u16>, Check<'a>> {
    let is_post = request.method == Method::Post;
    let is_our_form = || checked.is_our_form.ok_or(Check::Form);
    if steering.keeps_method() && steering.password_hash.is_none() && !(is_post && is_our_form()?) {
        return Ok(Some(steering.status()));
    }
    // A browser's form may outlast the link's password or limit.
    Ok((is_post && (steering.is_gated() || request.wants_html)).then_some(SEE_OTHER))
}

/// For a link with a password or a click limit. None if the visit may go on.
#[cold]
fn gate<'a>(
    request: &Request<'_>,
    steering: &Steering<'a>,
    subject: Subject,
    tables: &'a Tables,
    checked: Checked,
) -> Result<Option<Outcome<'a>>, Check<'a>> {
    let (password, limit) = (steering.password_hash, steering.max_clicks);
    let used_up = || Ok(Some(refusal(request, Found::Gone, tables)));
    // No preview or scanner may spend a click.
    let may_be_machine = || request.is_only_a_look() || is_bot(request.user_agent);
    if matches!(request.method, Method::Get | Method::Head)
        && (password.is_some() || may_be_machine())
    {
        return match (limit, checked.has_clicks_left) {
            (Some(limit), None) => Err(Check::ClicksLeft { subject, limit }),
            (Some(_), Some(false)) => used_up(),
            _ if password.is_some() => Ok(Some(Outcome::AskPassword { was_wrong: false })),
            _ => Ok(Some(Outcome::AskToOpen)),
        };
    }
    match (password, checked.is_password_right) {
        (Some(hash), None) => {
            return Err(Check::Password {
                link: subject.link,
                hash,
            });
        }
        (Some(_), Some(false)) => return Ok(Some(Outcome::AskPassword { was_wrong: true })),
        _ => {}
    }
    match (limit, checked.spending) {
        (Some(limit), None) => Err(Check::Spend { subject, limit }),
        (Some(_), Some(Spending::UsedUp)) => used_up(),
        _ => Ok(None),
    }
}

/// There is no link to follow: the domain's fall-back, or else why not.
fn refusal<'a>(request: &Request<'_>, found: Found<'_>, tables: &'a Tables) -> Outcome<'a> {
    let site = tables.domains.of_request(request.host);
    let (fallback, outcome) = match found {
        _ if site.is_removed => return Outcome::Gone,
        Found::Gone => (&site.fallbacks.expired_url, Outcome::Gone),
        _ => (&site.fallbacks.not_found_url, Outcome::NotFound),
    };
    let home = site
        .fallbacks
        .home_url
        .as_ref()
        .filter(|_| request.path == "/");
    match home
        .or(fallback.as_ref().filter(|_| request.wants_html))
        .map(String::as_bytes)
    {
        Some(target) if !tables.blocked.covers(target) => Outcome::Redirect(Redirect {
            status: USUAL_STATUS,
            target,
            rest: "",
            query: "",
            click: None,
        }),
        _ => outcome,
    }
}
