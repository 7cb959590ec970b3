//! The page of imports and exports, and the export itself, which the script fetches in parts and joins.

use askama::Template;
use axum::Extension;

use bytesize::ByteSize;

use hopwire_core::link::Row;
use hopwire_core::{Error, ErrorKind, Result};
use hopwire_files::{Format, Source, Writer};
use hopwire_service::Service;
use hopwire_service::links::ListQuery;
use http::{HeaderName, HeaderValue, StatusCode};
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use super::form::Form;
use super::user::User;
use super::{Answer, State, assets, download, render};
use crate::Front;

use crate::http::Reply;

/// A part of an export ends once its rows have weighed this much: some 20,000 ordinary links.
const PART_BYTES: usize = 8 << 20;
const NEXT_CURSOR: HeaderName = HeaderName::from_static("next-cursor");

#[derive(Template)]
#[template(path = "transfer.html")]
struct Page<'a> {
    user: &'a User,
    form: Form,
    most_bytes: ByteSize,
    hosts: Vec<String>,
    sources: Vec<String>,
}

pub async fn show(front: Extension<&'static Front>, user: User, form: Form) -> Answer {
    let most_bytes = ByteSize(front.settings.max_body_size as u64);
    let domains = front.service.domains.last_known(&user.caller)?;
    let hosts = domains
        .iter()
        .map(|domain| domain.host.to_string())
        .collect();
    let sources = Source::all()
        .iter()
        .map(|source| source.name.into())
        .collect();
    let page = Page {
        user: &user,
        form,
        most_bytes,
        hosts,
        sources,
    };
    render(page.form.status(), &page)
}

pub async fn export(
    service: State,
    front: Extension<&'static Front>,
    user: User,
    form: Form,
) -> Answer {
    let (format, content_type, name) = match form.get("format") {
        "jsonl" => (Format::Jsonl, "application/jsonl", "links.jsonl"),
        _ => (Format::Csv, "text/csv; charset=utf-8", "links.csv"),
    };
    match part(&service, &user, &form, format).await {
        Ok((file, next)) => {
            let reply = Reply::new(StatusCode::OK, content_type, file);
            match next.map(HeaderValue::try_from) {
                Some(next) => {
                    Ok(reply.with_header(NEXT_CURSOR, next.map_err(|_| Error::internal())?))
                }
                None => download(reply, name),
            }
        }
        Err(problem) => show(front, user, form.refused(problem)).await,
    }
}

/// With the cursor of the next part, if there is one.
async fn part(
    service: &Service,
    user: &User,
    form: &Form,
    format: Format,
) -> Result<(Vec<u8>, Option<String>)> {
    static TURN: Semaphore = Semaphore::const_new(1);
    let _turn = TURN.acquire().await;
    let mut query = ListQuery {
        tag: form.text("tag"),
        domain: form.text("domain"),
        cursor: form.text("cursor"),
        ..ListQuery::default()
    };
    let mut writer = match query.cursor {
        None => Writer::new(Vec::new(), format).expect("it is a vector"),
        Some(_) => Writer::continuing(Vec::new(), format),
    };
    let mut total = 0;
    loop {
        let page = service.transfer.export(&user.caller, &query).await?;
        total += page.links.iter().map(Row::weight).sum::<usize>();
        block_in_place(|| page.links.into_iter().try_for_each(|row| writer.write(row)))
            .expect("it is a vector");
        query.cursor = page.next_cursor;
        match query.cursor {
            Some(_) if total < PART_BYTES => {}
            // A browser that runs no script would take the first part for the whole.
            Some(_) if !form.has("in_parts") => {
                return Err(ErrorKind::Invalid.because(
                    "downloading so many links needs JavaScript; turn it on, or use `hopwire export`",
                ));
            }
            next => return Ok((writer.finish().expect("it is a vector"), next)),
        }
    }
}
