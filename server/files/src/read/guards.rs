//! Columns that are not read, and look as if they closed, guarded or steered a link. Dropping one
//! would open what was closed, so a value in it stops the import.

use super::columns::folded;
use super::formats::Record;
use super::{Layout, ReadError, values};

/// Parts of a name, in English, German, French and Spanish.
const CLOSING_STEMS: &str = "expir disabl deactiv inactiv suspend paused banned blocked delet removed trash \
    revok passw passc passphr secret protect locked limit quota remaining valid deadline sunset unpublish \
    retired takedown abuse phish malware quarantin restrict schedul onetime singleuse allowlist whitelist targeting ablauf gültig gesperrt kennwort motdepasse \
    désactiv caduc vencim contraseña";
/// These are parts of harmless words too, so they count only whole.
const CLOSING_WORDS: &str = "until till ttl end ends start starts lifetime pin pwd pass max maximum once ban \
    spam private unsafe closed allowed geo ios android";
/// Under these, it is a value other than yes that closes a link.
const OPENING_WORDS: &str = "active activated activation enabled enable live published public status state \
    approved visibility access aktiv actif activo";

#[derive(Clone, Debug)]
pub struct Guard {
    place: usize,
    opens: bool,
}

pub fn among(layout: &Layout) -> Vec<Guard> {
    let guard = |place: usize| {
        let name = &layout.columns[place].0;
        let (whole, words) = (folded(name), words_of(name));
        let has_any = |known: &str| {
            known
                .split(' ')
                .any(|known| words.iter().any(|word| word == known))
        };
        let closes =
            has_any(CLOSING_WORDS) || CLOSING_STEMS.split(' ').any(|stem| whole.contains(stem));
        let opens = has_any(OPENING_WORDS) || matches!(&*whole, "valid" | "isvalid" | "inuse");
        (closes || opens).then_some(Guard { place, opens })
    };
    (0..layout.columns.len())
        .filter(|&place| layout.is_free(place))
        .filter_map(guard)
        .collect()
}

/// With `by_name`, such a column stops the import whatever this record has in it.
pub fn check(layout: &Layout, record: &Record, by_name: bool) -> Result<(), ReadError> {
    for &Guard { place, opens } in &layout.guards {
        let text = record.cells.get(place).unwrap_or_default().trim();
        let is_harmless = match opens {
            true => text.is_empty() || values::state(text) == Ok(true),
            false => !values::is_set(text),
        };
        if by_name || !is_harmless {
            let name = &layout.columns[place].0;
            let value = (!is_harmless).then(|| format!(" (`{text:.60}` on line {})", record.line));
            let cause = format!(
                "`{name}`{} is not read, and looks as if it closes, guards or steers a link",
                value.unwrap_or_default()
            );
            let fix = format!(
                "use --column {}=FIELD with a field such as expires_at, max_clicks, disabled, enabled or has_password, or with ignore",
                layout.handle(place)
            );
            return Err(layout.unclear(Some(place), cause, fix));
        }
    }
    Ok(())
}

/// `validUntil`, `valid_until` and `Valid until` have the same.
fn words_of(name: &str) -> Vec<String> {
    let (mut spaced, mut before) = (String::new(), ' ');
    for c in name.replace("iOS", "ios").chars() {
        spaced.extend((c.is_uppercase() && before.is_lowercase()).then_some(' '));
        spaced.extend(c.to_lowercase());
        before = c;
    }
    spaced
        .split(|c: char| !c.is_alphabetic())
        .map(String::from)
        .collect()
}
