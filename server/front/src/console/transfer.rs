//! Import and export. The script sends a file twice, for the preview and then for good, so the
//! server keeps nothing in between. It fetches an export in parts, and joins them.

use askama::Template;
use axum::Extension;
use axum::body::Bytes;
use bytesize::ByteSize;
use clap::ValueEnum;
use hopwire_core::link::Row;
use hopwire_core::{Error, ErrorKind, Result};
use hopwire_service::Service;
use hopwire_service::links::ListQuery;
use hopwire_service::transfer::{ImportOptions, MOST_ROWS, Verdict};
use http::{HeaderName, HeaderValue, StatusCode};
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use super::form::Form;
use super::user::User;
use super::{Answer, State, assets, download, render, text};
use crate::Front;
use crate::files::{
    Column, DateOrder, Entry, Format, Layout, ReadOptions, Reader, Summary, Writer,
};
use crate::http::Reply;

pub const IMPORT: &str = "/admin/import";
const ROWS_SHOWN: usize = 5;
/// A part of an export ends once its rows have weighed this much: some 20,000 ordinary links.
const PART_BYTES: usize = 8 << 20;
const NEXT_CURSOR: HeaderName = HeaderName::from_static("next-cursor");

#[derive(Template)]
#[template(path = "transfer.html")]
struct Page<'a> {
    user: &'a User,
    form: Form,
    most_bytes: ByteSize,
}

pub async fn show(front: Extension<&'static Front>, user: User, form: Form) -> Answer {
    let most_bytes = ByteSize(front.settings.max_body_size as u64);
    render(
        form.status(),
        &Page {
            user: &user,
            form,
            most_bytes,
        },
    )
}

#[derive(Template)]
#[template(path = "import_result.html")]
struct Outcome {
    is_preview: bool,
    summary: Summary,
    layout: Layout,
    first_rows: Vec<Row>,
}

impl Outcome {
    fn links_made(&self) -> String {
        text::count_of(self.summary.made as usize, "link")
    }

    /// What a `Mapping` calls the column.
    fn handle(&self, place: &usize) -> String {
        match &self.layout.columns[*place].0 {
            name if name.is_empty() || self.layout.is_guessed => (place + 1).to_string(),
            name => name.clone(),
        }
    }

    fn is_taken_for(&self, place: &usize, field: &str) -> bool {
        self.layout.columns[*place].1.map(Column::name) == Some(field)
    }
}

pub async fn import(service: State, user: User, file: Bytes) -> Answer {
    let form = Form::parse(user.uri.query().unwrap_or_default().as_bytes())?;
    let columns = form
        .all("column")
        .map(str::parse)
        .collect::<Result<_, String>>();
    let read_options = ReadOptions {
        columns: columns.map_err(|cause| Error::invalid("column", cause))?,
        timezone: form.has("local_times").then(|| user.zone.clone()),
        date_order: DateOrder::from_str(form.get("date_order"), false).ok(),
    };
    let options = ImportOptions {
        dry_run: !form.has("for_good"),
        add_domains: form.has("add_domains"),
        retake_deleted: form.has("retake_deleted"),
        ..ImportOptions::default()
    };
    let unreadable =
        |cause| ErrorKind::Invalid.because(format!("this file cannot be read: {cause}"));
    let mut reader =
        block_in_place(|| Reader::new(&file[..], &read_options)).map_err(unreadable)?;
    let (mut summary, mut first_rows) = (Summary::default(), Vec::new());
    loop {
        let entries: Vec<_> =
            block_in_place(|| reader.by_ref().take(MOST_ROWS).collect::<Result<_, _>>())
                .map_err(unreadable)?;
        if entries.is_empty() {
            break;
        }
        let mut rows = Vec::new();
        let faults = Vec::from_iter(
            entries
                .into_iter()
                .map(|Entry { line, row }| (line, row.map(|row| rows.push(row)).err())),
        );
        let mut verdicts = service
            .transfer
            .import(&user.caller, &rows, options)
            .await?
            .into_iter();
        for (line, fault) in faults {
            summary.count(
                line,
                fault
                    .map(Verdict::refused)
                    .or_else(|| verdicts.next())
                    .ok_or_else(Error::internal)?,
            );
        }
        first_rows.extend(rows.into_iter().take(ROWS_SHOWN - first_rows.len()));
    }
    render(
        StatusCode::OK,
        &Outcome {
            is_preview: options.dry_run,
            summary,
            layout: reader.layout().clone(),
            first_rows,
        },
    )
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
