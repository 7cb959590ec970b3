//! The backup file: a tar archive of a label, the data folder's files, and last their checksums,
//! as `sha256sum` writes them. So standard tools can open and check it too.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use hopwire_store::data_dir::{CLICKS_FILE, KEY_FILE, LINKS_FILE, SPOOL_FOLDER};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const FORMAT: u32 = 1;
const LABEL: &str = "hopwire-backup.json";
const CHECKSUMS: &str = "SHA256SUMS";
const MOST_LABEL_BYTES: u64 = 4_096;
const CHUNK_BYTES: usize = 1 << 20;

#[derive(Deserialize, Serialize)]
struct Label {
    format: u32,
    /// The version that wrote it.
    hopwire: String,
    made_at: Timestamp,
}

pub struct Writer<W: Write> {
    tar: tar::Builder<io::BufWriter<W>>,
    made_at: Timestamp,
    checksums: String,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, made_at: Timestamp) -> io::Result<Self> {
        let mut writer = Self {
            tar: tar::Builder::new(io::BufWriter::with_capacity(CHUNK_BYTES, out)),
            made_at,
            checksums: String::new(),
        };
        let label = Label {
            format: FORMAT,
            hopwire: env!("CARGO_PKG_VERSION").into(),
            made_at,
        };
        writer.add_bytes(LABEL, &serde_json::to_vec(&label)?)?;
        Ok(writer)
    }

    pub fn add_bytes(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.add(name, bytes.len() as u64, bytes)
    }

    pub fn add(&mut self, name: &str, size: u64, contents: impl Read) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(self.made_at.as_second() as u64);
        let mut contents = Hashing::new(contents);
        self.tar.append_data(&mut header, name, &mut contents)?;
        self.checksums += &contents.line(name);
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        let checksums = std::mem::take(&mut self.checksums);
        self.add_bytes(CHECKSUMS, checksums.as_bytes())?;
        self.tar.into_inner()?.flush()
    }
}

/// Whether the file begins as a backup does.
pub fn is_backup(path: &Path) -> bool {
    let start = File::open(path).and_then(|mut file| start_of(&mut file));
    start.is_ok_and(|start| start == LABEL.as_bytes())
}

/// Checks a whole backup while it writes the files into an empty folder. Returns when it was made.
pub fn unpack(mut input: impl Read, folder: &Path) -> anyhow::Result<Timestamp> {
    let start = start_of(&mut input)?;
    ensure!(start == LABEL.as_bytes(), what_else(&start));
    let input = io::BufReader::with_capacity(CHUNK_BYTES, start.chain(input));
    let (mut tar, mut checksums, mut made_at) = (tar::Archive::new(input), String::new(), None);
    fs::create_dir(folder.join(SPOOL_FOLDER))?;
    for entry in tar.entries()?.raw(true) {
        let entry = entry.map_err(|_| damaged("a file's header is not whole"))?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let (size, mut contents) = (entry.size(), Hashing::new(entry));
        if name == CHECKSUMS {
            let stated = read_up_to(contents, checksums.len() as u64 + 1)?;
            ensure!(
                stated == checksums.as_bytes(),
                damaged("a checksum differs")
            );
            ensure!(folder.join(LINKS_FILE).exists(), damaged("it has no links"));
            return made_at.ok_or_else(|| damaged("it has no label"));
        } else if name == LABEL {
            made_at = Some(read_label(&read_up_to(&mut contents, MOST_LABEL_BYTES)?)?);
        } else {
            ensure!(is_ours(&name), damaged(&format!("it holds {name:?}")));
            let copied = write_private(&folder.join(&name), &mut contents)
                .with_context(|| format!("cannot unpack {name}"))?;
            ensure!(copied == size, damaged(&format!("it ends inside {name}")));
        }
        checksums += &contents.line(&name);
    }
    Err(damaged("it ends before its checksums"))
}

/// A tar archive starts with the name of its first file.
fn start_of(input: &mut impl Read) -> io::Result<Vec<u8>> {
    read_up_to(input, LABEL.len() as u64)
}

fn read_up_to(input: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn what_else(start: &[u8]) -> &'static str {
    match start {
        [] => "it is empty",
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', ..] => {
            "it is compressed; unpack it first, as in `gunzip <FILE | hopwire restore -`"
        }
        _ if start.starts_with(b"PGDMP") || start.starts_with(b"--\n-- PostgreSQL") => {
            "it is from pg_dump; load it into Postgres, then run `hopwire restore --in-place`"
        }
        _ if start.starts_with(b"SQLite format 3") => {
            "it is an SQLite database; put it in the data folder, then run `hopwire restore --in-place`"
        }
        _ => "it is not a file from `hopwire backup`; for an export, use `hopwire import`",
    }
}

fn damaged(how: &str) -> anyhow::Error {
    anyhow!("it is cut short or damaged: {how}")
}

fn read_label(bytes: &[u8]) -> anyhow::Result<Timestamp> {
    // The format comes first, since another may have other fields.
    let label: serde_json::Value = serde_json::from_slice(bytes).unwrap_or_default();
    if label["format"].as_u64() > Some(FORMAT.into()) {
        let version = label["hopwire"].as_str().unwrap_or("unknown");
        bail!("it was written by a newer Hopwire ({version}); restore it with that version");
    }
    let label = Label::deserialize(label).map_err(|_| damaged("its label is not whole"))?;
    Ok(label.made_at)
}

/// No other name is written, so an archive cannot reach outside the folder.
fn is_ours(name: &str) -> bool {
    match name.split_once('/') {
        Some((folder, batch)) => folder == SPOOL_FOLDER && is_batch_name(batch),
        None => [LINKS_FILE, CLICKS_FILE, KEY_FILE].contains(&name),
    }
}

pub fn is_batch_name(name: &str) -> bool {
    let is_fit = |byte: u8| byte.is_ascii_hexdigit() || byte == b'-';
    !name.is_empty() && name.bytes().all(is_fit)
}

pub fn create_private(path: &Path) -> io::Result<File> {
    (File::options().write(true).create_new(true).mode(0o600)).open(path)
}

fn write_private(path: &Path, contents: &mut impl Read) -> io::Result<u64> {
    let mut file = io::BufWriter::with_capacity(CHUNK_BYTES, create_private(path)?);
    let copied = io::copy(contents, &mut file)?;
    file.into_inner()?.sync_all()?;
    Ok(copied)
}

struct Hashing<R> {
    reader: R,
    hash: Sha256,
}

impl<R> Hashing<R> {
    fn new(reader: R) -> Self {
        let hash = Sha256::new();
        Self { reader, hash }
    }

    fn line(self, name: &str) -> String {
        format!("{}  {name}\n", hex::encode(self.hash.finalize()))
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.hash.update(&buffer[..count]);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive_of(names: &[&str]) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes, Timestamp::UNIX_EPOCH).unwrap();
        for name in names {
            writer.add_bytes(name, &[b'#'; 700]).unwrap();
        }
        writer.finish().unwrap();
        bytes
    }

    fn fault_of(bytes: &[u8]) -> Option<String> {
        let unpacked = unpack(bytes, tempfile::tempdir().unwrap().path());
        unpacked.err().map(|error| format!("{error:#}"))
    }

    #[test]
    fn a_cut_or_a_changed_byte_is_noticed() {
        let whole = archive_of(&[LINKS_FILE, "spool/0f-1"]);
        assert_eq!(fault_of(&whole), None);
        let end = whole.iter().rposition(|&byte| byte != 0).unwrap();
        for place in (LABEL.len()..end).step_by(61).chain([end]) {
            let mut changed = whole.clone();
            changed[place] ^= 0x40;
            // A zero may be padding, which means nothing.
            let changed = (whole[place] != 0).then_some(&changed[..]);
            for bytes in changed.into_iter().chain([&whole[..place]]) {
                let fault = fault_of(bytes).unwrap_or_default();
                assert!(fault.contains("cut short or damaged"), "{place}: {fault}");
            }
        }
    }

    #[test]
    fn only_a_data_folders_own_files_are_unpacked() {
        assert!(!is_ours("spool/../../x") && !is_ours("/links.db") && !is_ours("spool/"));
        let fault = fault_of(&archive_of(&[LINKS_FILE, "lock"])).unwrap();
        assert!(fault.contains(r#"it holds "lock""#), "{fault}");
    }

    #[test]
    fn a_later_format_is_named_as_such() {
        let fault = read_label(br#"{"format": 2, "hopwire": "3.1.0"}"#).unwrap_err();
        assert!(fault.to_string().contains("a newer Hopwire (3.1.0)"));
    }
}
