//! Reading and writing, with errors that name the file.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

/// Prints a line. A reader that stops early, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn read<T: DeserializeOwned>(path: &Path, what: &str) -> Result<T> {
    let name = path.display();
    serde_json::from_str(&read_text(path)?).with_context(|| format!("{name} is not {what}"))
}

/// Reads a file as editors save it, with or without a byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let name = path.display();
    let bytes = fs::read(path).with_context(|| format!("cannot read {name}"))?;
    let text = str::from_utf8(&bytes).ok().filter(|_| !bytes.contains(&0));
    let text = text.with_context(|| format!("{name} is not UTF-8 text; save it as that"))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// The files in a folder, at any depth.
pub fn under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let entries = fs::read_dir(folder);
    for entry in entries.with_context(|| format!("cannot read {}", folder.display()))? {
        match entry?.path() {
            path if path.is_dir() => files.extend(under(&path)?),
            path => files.push(path),
        }
    }
    Ok(files)
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}
