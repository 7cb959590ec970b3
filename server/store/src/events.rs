//! Events for Kafka, as the outbox holds them: one line each, a key and a tab before the JSON.
//!
//! An event's id and version come from its row's number, which is not known until the commit. They
//! are added when the row is read.

use std::io::Write;

use hopwire_base::json;
use hopwire_core::link::LinkView;
use hopwire_core::registry::Tables;
use hopwire_core::{Link, Version};
use jiff::Timestamp;
use serde::Serialize;

#[derive(Serialize)]
struct Event<'a> {
    r#type: &'static str,
    at: Timestamp,
    link: LinkView<'a>,
}

/// Appends the event that left `link` as it is. `is_new` covers a deleted code taken anew.
pub fn write(out: &mut Vec<u8>, link: &Link, is_new: bool, at: Timestamp, tables: &Tables) {
    let r#type = match link {
        _ if is_new => "link.created",
        Link {
            is_deleted: true, ..
        } => "link.deleted",
        _ => "link.updated",
    };
    let link = LinkView::new(link, tables);
    for part in [&link.domain, "/", link.code, "\t"] {
        out.extend_from_slice(part.as_bytes());
    }
    json::write(out, &Event { r#type, at, link });
    out.push(b'\n');
}

/// Calls `each` with the key and the JSON of each event in a row.
pub fn read<E>(
    row: &[u8],
    installation: &str,
    version: Version,
    mut each: impl FnMut(&str, &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let (text, Version(version), mut json) = (String::from_utf8_lossy(row), version, Vec::new());
    for (index, (key, fields)) in text
        .lines()
        .filter_map(|line| line.split_once("\t{"))
        .enumerate()
    {
        json.clear();
        write!(
            json,
            r#"{{"event_id":"{installation}-{version}-{index}","version":{version},{fields}"#
        )
        .expect("it is a vector");
        each(key, &json)?;
    }
    Ok(())
}
