//! The page of domains.

use askama::Template;
use hopwire_core::ErrorKind;
use hopwire_service::Service;
use hopwire_service::domains::{DomainFields, DomainView};

use super::confirm::Confirmation;
use super::form::Form;
use super::user::User;
use super::{Answer, State, assets, done, render};

const PATH: &str = "/admin/domains";
/// Each fall-back's field, and the hidden one that holds what the page first showed in it.
const FIELDS: [(&str, &str); 3] = [
    ("home_url", "shown_home_url"),
    ("not_found_url", "shown_not_found_url"),
    ("expired_url", "shown_expired_url"),
];

#[derive(Template)]
#[template(path = "domains.html")]
struct Page<'a> {
    user: &'a User,
    domains: Vec<(DomainView, Form)>,
    new: Form,
}

/// For each fall-back, what the user made of it, unless they left it alone.
fn changes_in(form: &Form) -> [Option<Option<String>>; 3] {
    FIELDS.map(|(name, shown)| Some(form.text(name)).filter(|url| *url != form.text(shown)))
}

/// The domain as it is now, under whatever the user changed in `sent`.
fn form_of(domain: &DomainView, sent: &Form) -> Form {
    let urls = domain.fallbacks.urls();
    let mut form = Form::default();
    for (((name, shown), url), change) in FIELDS.into_iter().zip(urls).zip(changes_in(sent)) {
        form.push(
            name,
            change.unwrap_or(url.map(String::from)).unwrap_or_default(),
        );
        form.push(shown, url.unwrap_or_default());
    }
    form.problem = sent.problem.clone();
    form
}

fn page(domains: Vec<DomainView>, user: &User, sent: Form) -> Answer {
    let blank = Form::default();
    let with_form = |domain: DomainView| {
        let is_sent = sent.get("domain") == &*domain.host;
        let form = form_of(&domain, if is_sent { &sent } else { &blank });
        (domain, form)
    };
    let domains = Vec::from_iter(domains.into_iter().map(with_form));
    let is_placed = domains.iter().any(|(_, form)| form.problem.is_some());
    render(
        sent.status(),
        &Page {
            user,
            domains,
            new: if is_placed { blank } else { sent },
        },
    )
}

pub async fn show(service: State, user: User) -> Answer {
    page(
        service.domains.list(&user.caller).await?,
        &user,
        Form::default(),
    )
}

pub async fn change(service: State, user: User, form: Form) -> Answer {
    let [home_url, not_found_url, expired_url] = changes_in(&form);
    let fields = DomainFields {
        host: form.text("host"),
        home_url,
        not_found_url,
        expired_url,
    };
    let answer = match (form.get("domain"), form.get("action")) {
        ("", _) => add(&service, &user, fields).await,
        (host, "remove") => remove(&service, &user, host, &form).await,
        (host, _) => save(&service, &user, host, fields, &form).await,
    };
    answer.or_else(|problem| {
        page(
            service.domains.last_known(&user.caller)?,
            &user,
            form.refused(problem),
        )
    })
}

async fn add(service: &Service, user: &User, fields: DomainFields) -> Answer {
    let host = match service.domains.add(&user.caller, fields.clone()).await {
        // The form may have been sent twice.
        Err(error) if error.kind == ErrorKind::Conflict => {
            service
                .domains
                .find_same(&user.caller, fields)
                .await?
                .ok_or(error)?
                .host
        }
        added => added?.host,
    };
    let notice = format!("{host} is registered. Point its DNS at this server.");
    done(PATH, &notice)
}

async fn save(
    service: &Service,
    user: &User,
    host: &str,
    fields: DomainFields,
    form: &Form,
) -> Answer {
    let shown = FIELDS.map(|(_, shown)| form.get(shown));
    match service
        .domains
        .edit(&user.caller, host, fields, Some(shown))
        .await
    {
        Err(error) if error.kind == ErrorKind::Stale => Err(error
            .kind
            .because(format!(
                "{error}. Nothing was saved; save again to replace that"
            ))
            .into()),
        saved => done(PATH, saved.map(|_| "Saved.")?),
    }
}

async fn remove(service: &Service, user: &User, host: &str, form: &Form) -> Answer {
    let is_confirmed = Confirmation::is_given(form);
    match service
        .domains
        .remove(&user.caller, host, !is_confirmed)
        .await
    {
        Err(error) if error.kind == ErrorKind::NotFound => {
            return done(PATH, "That domain was removed already.");
        }
        removed => removed?,
    }
    if is_confirmed {
        return done(PATH, &format!("Removed {host}."));
    }
    Confirmation {
        user,
        form,
        question: format!("Remove {host}?"),
        effects: vec![
            "It has 0 links.".into(),
            "Its fall-backs stop, and it answers “gone” for every path.".into(),
        ],
        button: "Remove",
    }
    .ask()
}
