//! Whatever a file holds: no panic, each entry on a line that the file has, and the same links
//! from a copy that was saved on Windows.

use hopwire_files::{DateOrder, Entry, ReadOptions, Reader};

/// Returns how many links were read.
pub fn check(file: &[u8]) -> usize {
    let entries = read(file, &ReadOptions::default());
    let lines = file.split(|byte| b"\r\n".contains(byte)).count() as u64;
    assert!(entries.is_sorted_by_key(|entry| entry.line));
    for Entry { line, row } in &entries {
        assert!((1..=lines).contains(line), "line {line} of {lines}");
        assert!(row.as_ref().is_ok_and(|row| !row.url.is_empty()) || row.is_err());
    }

    // One more reading, chosen by the length, so that a seed can be a plain file.
    if let Ok(text) = str::from_utf8(file)
        && !text.contains(['\r', '\u{feff}'])
        && !file.len().is_multiple_of(4)
    {
        let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let again = read(saved.as_bytes(), &ReadOptions::default());
        assert_eq!(links(&again), links(&entries));
    } else {
        let mappings = ["2=url", "1=ignore", "3=code", "title=created_at"].iter();
        let mappings = mappings.skip(file.len() / 4 % 4).take(2);
        let options = ReadOptions {
            columns: mappings.map(|text| text.parse().unwrap()).collect(),
            date_order: Some(DateOrder::Mdy),
            ..ReadOptions::default()
        };
        read(file, &options);
    }
    links(&entries).len()
}

/// The entries up to any fault of the whole file.
fn read(file: &[u8], options: &ReadOptions) -> Vec<Entry> {
    let Ok(mut reader) = Reader::new(file, options) else {
        return Vec::new();
    };
    let entries = reader.by_ref().map_while(Result::ok).collect();
    reader.layout.notes();
    entries
}

/// A line break inside a cell is part of its text, and so may differ.
fn links(entries: &[Entry]) -> Vec<(u64, Option<String>, String)> {
    let plain = |text: &str| text.replace('\r', "");
    let link = |entry: &Entry| {
        let row = entry.row.as_ref().ok()?;
        Some((entry.line, row.code.as_deref().map(plain), plain(&row.url)))
    };
    entries.iter().filter_map(link).collect()
}
