//! Tags in one field. As in CSV, commas separate them, and a tag that has one goes in quotes.

use hopwire_core::{Error, Result};

pub fn join(tags: &[String]) -> String {
    let spell = |tag: &String| match tag.contains(',') || tag.starts_with('"') {
        true => format!("\"{}\"", tag.replace('"', "\"\"")),
        false => tag.clone(),
    };
    Vec::from_iter(tags.iter().map(spell)).join(", ")
}

pub fn parse(text: &str) -> Result<Vec<String>> {
    let fix = r#"a tag that starts with a quote must end with one, as in "Paris, France""#;
    let (mut tags, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() {
        let (tag, after) = first_of(rest).ok_or_else(|| Error::invalid("tags", fix))?;
        tags.extend(Some(tag).filter(|tag| !tag.is_empty()));
        rest = after.trim_start();
    }
    Ok(tags)
}

/// The first tag, and what follows its comma.
fn first_of(text: &str) -> Option<(String, &str)> {
    let Some(mut rest) = text.strip_prefix('"') else {
        let (tag, rest) = text.split_once(',').unwrap_or((text, ""));
        return Some((tag.trim().into(), rest));
    };
    let mut pieces = Vec::new();
    loop {
        let (piece, after) = rest.split_once('"')?;
        pieces.push(piece);
        match after.strip_prefix('"') {
            Some(after) => rest = after,
            None if after.is_empty() => return Some((pieces.join("\""), after)),
            None => return Some((pieces.join("\""), after.trim_start().strip_prefix(',')?)),
        }
    }
}
