//! Makes the calls of the table, checks their answers, and keeps their times.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::grpc;
use crate::api::Api;
use crate::bench::{Bench, DATA};
use crate::figure::{Better, Figure};
use crate::interrupt;

const TABLE: &str = include_str!("table.txt");

pub struct Caller {
    pub bench: Bench,
    pub grpc: SocketAddr,
    pub variables: Vec<(&'static str, String)>,
    /// The console's cookie.
    pub session: String,
    pub tsv: String,
}

impl Caller {
    /// Times each line of a section of the table. `label` goes before their names.
    pub fn time(&mut self, api: &Api, section: &str, rounds: usize, label: &str) -> Result<()> {
        let rest = TABLE.split_once(&format!("\n[{section}]\n"));
        let lines = rest.expect("the table has the section").1.lines();
        let lines = lines.take_while(|line| !line.starts_with('['));
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let mut cells = line.split('|').map(str::trim);
            let [name, cells @ ..] = [(); 5].map(|()| cells.next().unwrap_or_default());
            let (name, mut times, mut peak) = (format!("{label}{name}"), Vec::new(), None);
            for round in 1..=rounds {
                interrupt::check()?;
                let made = self.make(api, cells.map(|cell| self.expand(cell, round)));
                let (millis, mib) = made.with_context(|| format!("`{name}` failed"))?;
                times.push(millis);
                peak = peak.max(mib);
            }
            let figure = Figure::new(&name, "ms", times);
            let figure = figure.note(peak.map_or_default(|mib| format!("peak {mib} MiB")));
            let (first, median) = (figure.samples[0], figure.value);
            let peak = peak.map_or_default(|mib| mib.to_string());
            self.record(figure, &format!("{first:.1}\t{median:.1}\t{peak}"));
        }
        Ok(())
    }

    /// Shows it at once too, since the whole takes minutes.
    pub fn record(&mut self, figure: Figure, cells: &str) {
        let line = format!("{}\t{cells}\n", figure.name);
        eprint!("{line}");
        self.tsv += &line;
        self.bench
            .results
            .figures
            .push(figure.better(Better::Lower));
    }

    fn expand(&self, cell: &str, round: usize) -> String {
        let cell = cell.replace("$key", &self.bench.key);
        let variables = self.variables.iter();
        let cell = variables.fold(cell, |cell, (name, value)| cell.replace(name, value));
        cell.replace("$round", &round.to_string())
    }

    /// The milliseconds until the last byte of a right answer, and a command's peak in MiB.
    fn make(&mut self, api: &Api, cells: [String; 4]) -> Result<(f64, Option<u64>)> {
        let [right, call, body, header] = cells;
        let (verb, rest) = call.split_once(' ').context("the table has no call")?;
        if verb == "hopwire" {
            fs::write(self.bench.path("input"), &body)?;
        }
        let began = Instant::now();
        let (status, answer) = match verb {
            "hopwire" => self.command(api, rest)?,
            "gRPC" => grpc::call(api, self.grpc, rest, &body)?,
            _ => self.request(api, verb, rest, body, &header)?,
        };
        let millis = began.elapsed().as_secs_f64() * 1e3;
        check(&right, status, &String::from_utf8_lossy(&answer))?;
        if verb != "hopwire" {
            return Ok((millis, None));
        }
        let kib: u64 = fs::read_to_string(self.bench.path("peak"))?
            .trim()
            .parse()?;
        Ok((millis, Some(kib / 1024)))
    }

    fn command(&self, api: &Api, arguments: &str) -> Result<(i32, Vec<u8>)> {
        // The kernel would count our own memory in the peak of a child of ours.
        let mut command = self.bench.command("time");
        command.args(["--format=%M", "--output=peak"]);
        command.arg(&self.bench.binary).args(arguments.split(' '));
        command.env("HOPWIRE_URL", format!("{api:?}"));
        command.env("HOPWIRE_DATA_DIR", self.bench.path(DATA));
        command.current_dir(self.bench.path("."));
        let output = command
            .stdin(File::open(self.bench.path("input"))?)
            .output();
        let output = output.context("cannot start GNU time: run scripts/install-services")?;
        let status = output.status.code().context("a signal ended it")?;
        Ok((status, [output.stderr, output.stdout].concat()))
    }

    fn request(
        &mut self,
        api: &Api,
        method: &str,
        path: &str,
        body: String,
        header: &str,
    ) -> Result<(i32, Vec<u8>)> {
        let kind = match body.starts_with(['{', '[']) {
            true => "application/json",
            false => "application/x-www-form-urlencoded",
        };
        let mut headers = vec![
            ("Connection", "close"),
            ("Content-Type", kind),
            ("Cookie", &self.session),
            ("Sec-Fetch-Site", "same-origin"),
        ];
        headers.extend(header.split_once(": "));
        let (head, body) = api.send(method, path, &headers, body)?;
        let cookies = head.headers.get_all("set-cookie").iter();
        let mut cookies = cookies.filter_map(|cookie| cookie.to_str().ok()?.split(';').next());
        if let Some(session) = cookies.find(|cookie| cookie.starts_with("hopwire_session=")) {
            self.session = session.into();
        }
        Ok((head.status.as_u16().into(), body))
    }
}

/// `right` is the table's ANSWER.
fn check(right: &str, status: i32, answer: &str) -> Result<()> {
    let (right, part) = right.split_once(' ').unwrap_or((right, ""));
    ensure!(
        status == right.parse::<i32>()?,
        "it answered {status}, not {right}: {answer:.500}"
    );
    if let Some((count, text)) = part.split_once(' ') {
        let found = answer.matches(text).count();
        ensure!(
            found == count.parse::<usize>()?,
            "its answer has {found} of {text}, not {count}: {answer:.500}"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_fails_in_part_is_not_right() {
        assert!(check("200 2 made", 200, "made, made").is_ok());
        assert!(check("200 2 made", 200, "made, refused").is_err());
        assert!(check("200 2 made", 503, "made, made").is_err());
    }
}
