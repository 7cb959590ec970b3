//! Copies of SQLite files, which a server may be writing to.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rusqlite::{Connection, OpenFlags};

/// One read transaction, which holds up no writer and meets any damage in a table.
pub fn copy(original: &Path, copy: &Path) -> anyhow::Result<()> {
    read_only(original)?.execute(
        "VACUUM INTO CAST(?1 AS TEXT)",
        [copy.as_os_str().as_bytes()],
    )?;
    Ok(())
}

/// Deleted ones too.
pub fn count_links(path: &Path) -> anyhow::Result<u64> {
    let count = |row: &rusqlite::Row<'_>| row.get::<_, i64>(0);
    Ok(read_only(path)?.query_row("SELECT links FROM feed", [], count)? as u64)
}

pub(crate) fn read_only(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
}
