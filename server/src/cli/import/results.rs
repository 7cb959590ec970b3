//! What became of each row: counted, shown as progress, and listed in a file if one is asked for.

use std::fs::File;
use std::path::Path;

use anyhow::Context;
use hopwire_base::json;
use hopwire_files::as_text;
use hopwire_service::transfer::{Status, Summary, Verdict};
use hopwire_store::sorter::{Line, Sorter};
use indicatif::ProgressBar;

/// The status, short URL, target and cause of refusal.
type Cells = (Status, Option<String>, String, Option<String>);

pub struct Results {
    summary: Summary,
    /// Rows are answered out of order, so the file is written at the end.
    list: Option<(csv::Writer<File>, Sorter)>,
    progress: ProgressBar,
}

impl Results {
    pub fn new(path: Option<&Path>, progress: ProgressBar) -> anyhow::Result<Self> {
        let list = path.map(|path| {
            let file = csv::Writer::from_path(path)
                .with_context(|| format!("cannot write {}", path.display()))?;
            anyhow::Ok((file, Sorter::new()?))
        });
        Ok(Self {
            summary: Summary::default(),
            list: list.transpose()?,
            progress,
        })
    }

    /// `verdicts` are those of the lines that were sent.
    pub fn settle(&mut self, lines: Vec<Line>, verdicts: Vec<Verdict>) -> anyhow::Result<()> {
        let (mut verdicts, mut listed) = (verdicts.into_iter(), Vec::new());
        for mut line in lines {
            let verdict = match line.is_fault {
                true => Verdict::refused(std::mem::take(&mut line.text)),
                false => verdicts.next().context("the server left rows unanswered")?,
            };
            let number = line.number as u64;
            if self.list.is_some() {
                let cells = (
                    verdict.status,
                    &verdict.short_url,
                    &line.text,
                    &verdict.cause,
                );
                line.text = json::to_string(&cells);
                listed.push(line);
            }
            self.summary.count(number, verdict);
        }
        if let Some((_, results)) = &mut self.list {
            results.extend(listed)?;
        }
        let Summary { made, refused, .. } = self.summary;
        self.progress
            .set_message(format!("{made} made, {refused} refused"));
        Ok(())
    }

    /// With whether the file could be written.
    pub fn close(self) -> (Summary, anyhow::Result<()>) {
        let written = self.list.map_or(Ok(()), |(mut file, results)| {
            file.write_record(["line", "status", "short_url", "url", "cause"])?;
            results.drain(|line| {
                let (status, short_url, url, cause): Cells = serde_json::from_str(&line.text)?;
                let cause = cause.as_deref().map(as_text);
                Ok(file.serialize((line.number, status, short_url, as_text(&url), cause))?)
            })?;
            Ok(file.flush()?)
        });
        self.progress.finish_and_clear();
        (self.summary, written)
    }
}
