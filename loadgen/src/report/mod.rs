//! `report`: Markdown and HTML from one result, or from the change between two.

mod change;
mod page;
mod plot;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::Value;

use self::change::{Change, Verdict};
use self::page::{Page, escape};
use self::plot::Axis;
use crate::figure::{COLUMNS, Figure};
use crate::files;
use crate::options;
use crate::results::{Curve, Results};

#[derive(clap::Args)]
pub struct Report {
    /// A result, or a folder of them. With two, the first is the earlier
    #[arg(required = true, num_args = 1..=2, value_name = "RESULT")]
    results: Vec<PathBuf>,
    /// Write report.md, report.html and the plots to this folder
    #[arg(long, default_value = "report", value_name = "DIR")]
    out: PathBuf,
    /// A smaller change than this is noise, however steady the rounds were
    #[arg(long, default_value = "5%", value_name = "PERCENT", value_parser = options::percent)]
    least_noise: f64,
}

/// What the line at the top of the report counts.
#[derive(Default)]
struct Score {
    compared: usize,
    regressions: Vec<String>,
    targets: usize,
    missed: usize,
}

impl Report {
    pub fn run(&self) -> Result<ExitCode> {
        let mut sets: Vec<_> = self.results.iter().map(|path| load(path)).try_collect()?;
        let (latest, earlier) = (sets.pop().unwrap_or_default(), sets.pop());
        let (mut page, mut score) = (Page::default(), Score::default());
        for after in &latest {
            let before = earlier.iter().flatten().find(|it| it.title == after.title);
            self.section(&mut page, &mut score, before, after)?;
        }
        ensure!(
            earlier.is_none() || score.compared > 0,
            "the two results have no figure in common: they are of different commands or scenarios"
        );
        for gone in earlier.iter().flatten() {
            if latest.iter().all(|after| after.title != gone.title) {
                let title = escape(&gone.title);
                page.block(&format!("## {title}\n\nNot in the later result."));
            }
        }
        let (headline, body) = (score.describe(), page.markdown.trim_end());
        page.markdown = format!("# Hopwire benchmark report\n\n{headline}\n\n{body}\n");
        files::write(&self.out.join("report.md"), &page.markdown)?;
        files::write(&self.out.join("report.html"), &page.html())?;
        for (file, svg) in &page.plots {
            files::write(&self.out.join(file), svg)?;
        }
        files::print(page.markdown.trim_end())?;
        eprintln!("wrote {}", self.out.join("report.html").display());
        Ok(u8::from(!score.regressions.is_empty()).into())
    }

    fn section(
        &self,
        page: &mut Page,
        score: &mut Score,
        before: Option<&Results>,
        after: &Results,
    ) -> Result<()> {
        page.block(&format!("## {}", escape(&after.title)));
        for met in after.figures.iter().filter_map(Figure::met) {
            score.targets += 1;
            score.missed += usize::from(!met);
        }
        let setting = |(name, value)| format!("{name} {value}");
        let settings = escape(&settings(after).into_iter().map(setting).join(", "));
        if let Some(before) = before {
            let (from, to) = (origin(before), origin(after));
            page.block(&format!(
                "- Before: {from}\n- After: {to}\n- Settings: {settings}"
            ));
            let differences = escape(&differences(before, after));
            if !differences.is_empty() {
                page.block(&format!("**The two runs differ in {differences}.**"));
            }
            self.changes(page, score, before, after);
        } else {
            page.block(&format!("- {}\n- Settings: {settings}", origin(after)));
            let rows = after.figures.iter().map(cells).collect_vec();
            page.table(&COLUMNS, 1..4, &rows);
        }
        let percentiles = before.map_or_default(|before| &before.percentiles[..]);
        plots(page, Axis::Percentile, &after.percentiles, percentiles)?;
        let rates = before.map_or_default(|before| &before.rates[..]);
        plots(page, Axis::Rate, &after.rates, rates)
    }

    fn changes(&self, page: &mut Page, score: &mut Score, before: &Results, after: &Results) {
        let is_gone = |figure: &&Figure| after.figure(&figure.name).is_none();
        let gone = before.figures.iter().filter(is_gone);
        let (title, mut rows) = (&after.title, Vec::new());
        for Figure { name, .. } in after.figures.iter().chain(gone) {
            let (before, after) = (before.figure(name), after.figure(name));
            let value = |figure: Option<_>| figure.map_or("–".into(), |it| cells(it).remove(1));
            let mut row = vec![escape(name), value(before), value(after)];
            if let (Some(before), Some(after)) = (before, after) {
                let change = Change::between(before, after, self.least_noise);
                score.compared += 1;
                if change.verdict == Verdict::Regression {
                    score.regressions.push(escape(&format!("{name} ({title})")));
                }
                row.extend(match before.value == 0.0 && after.value != 0.0 {
                    true => ["from zero".into(), String::new()],
                    false => [
                        format!("{:+.1}%", change.percent),
                        format!("±{:.1}%", change.noise),
                    ],
                });
                row.push(String::from(match change.verdict {
                    Verdict::Regression => "**regression**",
                    Verdict::Improvement => "*improvement*",
                    Verdict::WithinNoise => "within noise",
                    Verdict::Unjudged => "",
                }));
                row.push(cells(after)[3..5].join(" ").trim().into());
            }
            row.resize(7, String::new());
            rows.push(row);
        }
        let header = [
            "Figure", "Before", "After", "Change", "Noise", "Verdict", "Target",
        ];
        page.table(&header, 1..5, &rows);
    }
}

impl Score {
    fn describe(&self) -> String {
        let (compared, targets, missed) = (self.compared, self.targets, self.missed);
        let regressions = self.regressions.join("; ");
        let changes = match self.regressions.len() {
            _ if compared == 0 => String::new(),
            0 => format!("*No regression* among {compared} figures. "),
            count => format!("**{count} of {compared} figures regressed:** {regressions}. "),
        };
        let targets = match missed {
            _ if targets == 0 => String::new(),
            0 => format!("*All {targets} targets are met.*"),
            _ => format!("**{missed} of {targets} targets are missed.**"),
        };
        (changes + &targets).trim().into()
    }
}

fn load(path: &Path) -> Result<Vec<Results>> {
    let read = |file: &Path| files::read(file, "a result of hopwire-loadgen");
    if !path.is_dir() {
        return Ok(vec![read(path)?]);
    }
    let mut files: Vec<_> = fs::read_dir(path)?.map_ok(|it| it.path()).try_collect()?;
    files.retain(|file| file.extension() == Some("json".as_ref()));
    let name = path.display();
    ensure!(!files.is_empty(), "{name} holds no .json result");
    files.iter().sorted().map(|file| read(file)).collect()
}

fn cells(figure: &Figure) -> Vec<String> {
    let mut cells: Vec<_> = figure.cells().iter().map(|cell| escape(cell)).collect();
    if let Some(met) = figure.met() {
        cells[4] = if met { "*met*" } else { "**missed**" }.into();
    }
    cells
}

fn origin(results: &Results) -> String {
    let (date, hardware, driver) = (&results.date, &results.hardware, &results.driver);
    let commit = results.commit.as_ref();
    let commit = commit.map_or_default(|commit| format!(", commit {commit}"));
    escape(&format!(
        "{date}{commit}, on {} ({} cores, {} GiB), {}, {driver}",
        hardware.cpu, hardware.cores, hardware.memory_gib, hardware.kernel
    ))
}

/// Those that were set, without the ones that differ from run to run and change nothing.
fn settings(results: &Results) -> Vec<(&str, String)> {
    let unset = [Value::Null, Value::Bool(false), Value::Array(Vec::new())];
    let all = results.settings.as_object().into_iter().flatten();
    all.filter(|(name, value)| {
        !unset.contains(value) && !["seed", "url", "api_url"].contains(&name.as_str())
    })
    .map(|(name, value)| (name.as_str(), value.to_string().replace('"', "")))
    .collect()
}

/// The names of what is not the same in both, in one list.
fn differences(before: &Results, after: &Results) -> String {
    let [a, b] = [before, after].map(|results| BTreeSet::from_iter(settings(results)));
    let mut names: BTreeSet<_> = a.symmetric_difference(&b).map(|it| it.0).collect();
    names.extend((before.hardware != after.hardware).then_some("hardware"));
    names.extend((before.driver != after.driver).then_some("driver"));
    names.iter().join(", ")
}

fn plots(page: &mut Page, axis: Axis, curves: &[Curve], earlier: &[Curve]) -> Result<()> {
    for together in curves.chunk_by(|a, b| a.plot == b.plot) {
        let name = &together[0].plot;
        let earlier: Vec<_> = earlier.iter().filter(|curve| curve.plot == *name).collect();
        let title = format!("{name}: {}", axis.title());
        page.plot(&title, plot::draw(&title, axis, together, &earlier)?);
    }
    Ok(())
}
