//! From a file's bytes to text, and from the start of that text to its format.

use std::io::{self, Cursor, Read, Take};

use bytesize::ByteSize;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::formats::{Format, nginx, objects, redirects, sql, table, workbook};
use super::{ReadError, ReadOptions, SAMPLE_BYTES};

pub type Input<'a> = Box<dyn Read + Send + 'a>;

pub const NOT_UTF8: &str =
    "is not UTF-8 text; save the file as \"CSV UTF-8\", or convert it with iconv";

const MOST_UNPACKED_BYTES: u64 = 16 << 30;
/// Links pack by a factor of 5 to 50. A file that is made to fill memory packs by 1,000.
const MOST_PACKING: u64 = 200;

/// How files start that cannot be read, and what to do with them.
#[rustfmt::skip]
const UNREADABLE: [(&[u8], &str); 7] = [
    (b"\xd0\xcf\x11\xe0", "an old .xls workbook, or one with a password; save it as .xlsx or CSV"),
    (b"SQLite format 3\0", "a SQLite database; export its table of links as CSV"),
    (b"PGDMP", "a packed Postgres dump; turn it into SQL with pg_restore --file"),
    (b"%PDF-", "a PDF document; export the links as CSV"),
    (b"\x28\xb5\x2f\xfd", "packed with zstd; unpack it first"),
    (b"\xfd7zXZ\0", "packed with xz; unpack it first"),
    (b"BZh91AY", "packed with bzip2; unpack it first"),
];

pub fn open<'a>(
    input: Input<'a>,
    options: &ReadOptions,
) -> Result<Box<dyn Format + 'a>, ReadError> {
    let most = options.most_unpacked_bytes.unwrap_or(MOST_UNPACKED_BYTES);
    let (magic, mut input) = peek(input, 16)?;
    if let Some((_, what)) = UNREADABLE
        .iter()
        .find(|(start, _)| magic.starts_with(start))
    {
        return Err(ReadError::File(format!("it is {what}")));
    } else if magic.starts_with(b"PK\x03\x04") {
        let text = workbook::to_csv(input, options.table.as_deref(), most)?;
        input = Box::new(Cursor::new(text));
    } else if magic.starts_with(b"\x1f\x8b") {
        let decoder = MultiGzDecoder::new(input.take(u64::MAX));
        input = Box::new(Gzip {
            decoder,
            unpacked: 0,
            most,
        });
    }
    let mut decoder = DecodeReaderBytesBuilder::new();
    let text = decoder.utf8_passthru(true).strip_bom(true).build(input);
    let (start, input) = peek(Box::new(text), SAMPLE_BYTES)?;

    // The other tables of a dump may hold any bytes.
    if sql::is_one(&start) {
        return Ok(sql::open(&start, input, options));
    }
    let sample = text_of(&start)?;
    if objects::is_one(sample)? {
        objects::open(sample, input, options)
    } else if nginx::is_one(sample) {
        Ok(nginx::open(input))
    } else if redirects::is_one(sample) {
        Ok(redirects::open(input))
    } else {
        Ok(table::open(sample, input, options))
    }
}

/// The first bytes, and all of the input again.
fn peek(mut input: Input<'_>, most: usize) -> io::Result<(Vec<u8>, Input<'_>)> {
    let mut start = Vec::new();
    (&mut input).take(most as u64).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(input))))
}

fn text_of(start: &[u8]) -> Result<&str, ReadError> {
    let text = start.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    // A full sample may end inside a character.
    let is_cut = start.len() == SAMPLE_BYTES && start.len() - text.len() < 4;
    let bad = (text.len() < start.len() && !is_cut).then_some(text.len());
    match text.find('\0').or(bad) {
        Some(at) => {
            let line = text[..at].matches('\n').count() + 1;
            Err(ReadError::File(format!("line {line} {NOT_UTF8}")))
        }
        None if text.trim().is_empty() => Err(ReadError::File("it is empty".into())),
        None => Ok(text),
    }
}

/// What a file of so many `packed` bytes may unpack to.
pub fn unpacked_limit(packed: u64, most: u64) -> u64 {
    most.min(MOST_PACKING * packed.max(64 << 10))
}

pub fn too_large(most: u64) -> io::Error {
    io::Error::other(format!(
        "it unpacks to over {}, or to over {MOST_PACKING} times its size",
        ByteSize(most)
    ))
}

struct Gzip<'a> {
    decoder: MultiGzDecoder<Take<Input<'a>>>,
    unpacked: u64,
    most: u64,
}

impl Read for Gzip<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let broken = |error| io::Error::other(format!("its gzip is damaged or cut short: {error}"));
        let count = self.decoder.read(buffer).map_err(broken)?;
        self.unpacked += count as u64;
        let packed = u64::MAX - self.decoder.get_ref().limit();
        match self.unpacked > unpacked_limit(packed, self.most) {
            true => Err(too_large(self.most)),
            false => Ok(count),
        }
    }
}
