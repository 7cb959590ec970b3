//! The import. The script sends a file for each preview and then for good, so the server keeps
//! nothing in between.

use askama::Template;
use axum::body::Bytes;
use clap::ValueEnum;
use hopwire_core::link::Row;
use hopwire_core::{Error, Result};
use hopwire_files::{
    Column, DateOrder, Entry, Layout, ReadError, ReadOptions, Reader, Source, Warnings,
};
use hopwire_service::transfer::{ImportOptions, MOST_ROWS, Rehearsed, Summary, Verdict};
use http::StatusCode;
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use super::form::Form;
use super::user::User;
use super::{Answer, State, render, text};

pub const PATH: &str = "/admin/import";
const ROWS_SHOWN: usize = 5;
/// The server itself holds a workbook, and a preview's codes.
const MOST_UNPACKED_BYTES: usize = 128 << 20;

#[derive(Default, Template)]
#[template(path = "import_result.html")]
struct Outcome {
    is_preview: bool,
    /// Why the file was not read to its end.
    stop: Option<String>,
    /// The column that the user must speak for.
    doubt: Option<usize>,
    summary: Summary,
    warnings: Warnings,
    layout: Layout,
    first_rows: Vec<Row>,
}

impl Outcome {
    fn links_made(&self) -> String {
        text::count_of(self.summary.made as usize, "link")
    }

    fn has_figures(&self) -> bool {
        self.stop.is_none() || !self.is_preview && self.summary.made > 0
    }

    fn is_taken_for(&self, place: &usize, field: &str) -> bool {
        self.doubt != Some(*place) && self.layout.columns[*place].1.map(Column::name) == Some(field)
    }

    fn is_in_doubt(&self, place: &usize) -> bool {
        self.doubt == Some(*place)
    }

    fn key(&self, place: &usize) -> String {
        self.layout.key(*place)
    }

    fn stopped(self, error: ReadError) -> Self {
        let (stop, layout, doubt) = match error {
            ReadError::Columns(unclear) => (
                format!("{}. Say below what each column is", unclear.cause),
                unclear.layout,
                unclear.place,
            ),
            ReadError::Tables(cause) => (
                format!("{cause}. Name one above, under “Sheet, table or list”"),
                self.layout,
                None,
            ),
            error => (
                format!("this file cannot be read: {error}"),
                self.layout,
                None,
            ),
        };
        Self {
            stop: Some(text::sentence(&stop)),
            layout,
            doubt,
            ..self
        }
    }
}

fn read_options(form: &Form, user: &User) -> Result<ReadOptions> {
    let columns = form
        .all("column")
        .map(str::parse)
        .collect::<Result<_, String>>();
    let source = form
        .text("source")
        .map(|name| Source::named(&name))
        .transpose();
    Ok(ReadOptions {
        columns: columns.map_err(|cause| Error::invalid("column", cause))?,
        source: source.map_err(|cause| Error::invalid("source", cause))?,
        table: form.text("table"),
        domain: form.text("default_domain"),
        folder: form.text("folder"),
        timezone: form.has("local_times").then(|| user.zone.clone()),
        date_order: DateOrder::from_str(form.get("date_order"), false).ok(),
        most_unpacked_bytes: Some(hopwire_base::memory::scaled(MOST_UNPACKED_BYTES) as u64),
    })
}

pub async fn send(service: State, user: User, file: Bytes) -> Answer {
    static TURNS: Semaphore = Semaphore::const_new(2);
    let form = Form::parse(user.uri.query().unwrap_or_default().as_bytes())?;
    let read_options = read_options(&form, &user)?;
    let options = ImportOptions {
        dry_run: !form.has("for_good"),
        add_domains: form.has("add_domains"),
        retake_deleted: form.has("retake_deleted"),
        ..ImportOptions::default()
    };
    let _turn = TURNS.acquire().await;
    let mut outcome = Outcome {
        is_preview: options.dry_run,
        ..Outcome::default()
    };
    let mut reader = match block_in_place(|| Reader::new(&file[..], &read_options)) {
        Ok(reader) => reader,
        Err(error) => return render(StatusCode::BAD_REQUEST, &outcome.stopped(error)),
    };
    let (mut rehearsed, mut fault) = (Rehearsed::default(), None);
    loop {
        let (mut rows, mut lines) = (Vec::new(), Vec::new());
        block_in_place(|| {
            for entry in reader.by_ref().take(MOST_ROWS) {
                match entry {
                    Ok(Entry { line, row }) => {
                        lines.push((line, row.map(|row| rows.push(row)).err()))
                    }
                    Err(error) => fault = Some(error),
                }
            }
        });
        if lines.is_empty() {
            break;
        }
        let verdicts = service
            .transfer
            .import(&user.caller, &rows, options, &mut rehearsed);
        let mut verdicts = verdicts.await?.into_iter();
        for (line, cause) in lines {
            let verdict = cause.map(Verdict::refused).or_else(|| verdicts.next());
            outcome
                .summary
                .count(line, verdict.ok_or_else(Error::internal)?);
        }
        let wanted = ROWS_SHOWN - outcome.first_rows.len();
        outcome.first_rows.extend(rows.into_iter().take(wanted));
    }
    (outcome.layout, outcome.warnings) = (reader.layout, reader.warnings);
    match fault {
        Some(error) => render(StatusCode::BAD_REQUEST, &outcome.stopped(error)),
        None => render(StatusCode::OK, &outcome),
    }
}
