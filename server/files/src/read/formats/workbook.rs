//! An `.xlsx` workbook. Its sheet of links is turned into CSV, and read as any table is.

use std::fmt::Display;
use std::io::{self, Cursor, Read};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};

use super::MOST_COLUMNS;
use crate::read::input::{Input, too_large, unpacked_limit};
use crate::read::{ReadError, guess};

/// Unlike other files, a workbook is held whole.
const MOST_UNPACKED_BYTES: u64 = 1 << 30;
/// As in Excel.
const MOST_ROWS: u32 = 1 << 20;

fn unreadable(error: impl Display) -> ReadError {
    ReadError::File(format!(
        "it is a zip archive, but no sound .xlsx workbook ({error}); save the links as \"CSV UTF-8\""
    ))
}

pub fn to_csv(input: Input<'_>, wanted: Option<&str>, most: u64) -> Result<Vec<u8>, ReadError> {
    let (most, mut file) = (most.min(MOST_UNPACKED_BYTES), Vec::new());
    input.take(most + 1).read_to_end(&mut file)?;
    let limit = unpacked_limit(file.len() as u64, most);
    if file.len() as u64 > most || unpacks_to_over(&file, limit).map_err(unreadable)? {
        return Err(too_large(most).into());
    }

    let mut workbook = Xlsx::new(Cursor::new(&file[..])).map_err(unreadable)?;
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let all = Vec::from_iter(sheets.iter().map(|sheet| sheet.name.as_str())).join(", ");
    let mut found: Option<(String, Vec<u8>)> = None;
    for sheet in sheets {
        if !wanted.map_or(sheet.visible == SheetVisible::Visible, |name| {
            name.eq_ignore_ascii_case(&sheet.name)
        }) {
            continue;
        }
        let Some(text) = sheet_to_csv(&mut workbook, &sheet.name, limit, most)? else {
            continue;
        };
        if let Some((other, _)) = found.replace((sheet.name.clone(), text)) {
            return Err(ReadError::Tables(format!(
                "the sheets `{other}` and `{}` both hold URLs",
                sheet.name
            )));
        }
    }
    let none = || match wanted {
        Some(name) => ReadError::Tables(format!(
            "no sheet `{name}` holds URLs. The sheets are: {all}"
        )),
        None => ReadError::File("no sheet of it holds a URL".into()),
    };
    found.map(|(_, text)| text).ok_or_else(none)
}

/// The sizes that an archive states may be false.
fn unpacks_to_over(file: &[u8], limit: u64) -> zip::result::ZipResult<bool> {
    let (mut archive, mut total) = (zip::ZipArchive::new(Cursor::new(file))?, 0);
    for index in 0..archive.len() {
        let mut part = archive.by_index(index)?.take(limit + 1 - total);
        total += io::copy(&mut part, &mut io::sink())?;
        if total > limit {
            return Ok(true);
        }
    }
    Ok(false)
}

/// None if it holds no URL. Each row is on its own line. Cells may share one long text, so the
/// `limit` holds here too.
fn sheet_to_csv(
    workbook: &mut Xlsx<Cursor<&[u8]>>,
    name: &str,
    limit: u64,
    most: u64,
) -> Result<Option<Vec<u8>>, ReadError> {
    let mut cells = workbook.worksheet_cells_reader(name).map_err(unreadable)?;
    let (mut csv, mut row, mut column, mut has_url) = (String::new(), 0, 0, false);
    while let Some(cell) = cells.next_cell().map_err(unreadable)? {
        let (text, (own_row, own_column)) = (text_of(cell.get_value()), cell.get_position());
        if text.is_empty() {
            continue;
        } else if (own_row, own_column) < (row, column) || own_row >= MOST_ROWS {
            return Err(unreadable("its cells are out of order"));
        } else if own_column as usize >= MOST_COLUMNS {
            return Err(ReadError::File(format!(
                "`{name}` has over {MOST_COLUMNS} columns"
            )));
        } else if own_row > row {
            csv += &"\n".repeat((own_row - row) as usize);
            (row, column) = (own_row, 0);
        }
        csv += &",".repeat((own_column - column) as usize);
        csv += &format!(
            "\"{}\"",
            text.replace('"', "\"\"").replace(['\r', '\n'], " ")
        );
        (column, has_url) = (own_column, has_url || guess::is_url(text.trim()));
        if csv.len() as u64 > limit {
            return Err(too_large(most).into());
        }
    }
    Ok(has_url.then(|| (csv + "\n").into_bytes()))
}

fn text_of(value: &DataRef<'_>) -> String {
    match value {
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.clone()
        }
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
        }
        // No code or target has this character, so such a row is refused.
        DataRef::Error(error) => format!("{}{error}", char::REPLACEMENT_CHARACTER),
        DataRef::Empty => String::new(),
    }
}
