//! Numbers and names as people read them. Templates pass their arguments by reference.

use hopwire_base::json;
use hopwire_service::links::Count;
use serde::Serialize;

use crate::Problem;

pub fn count(number: &u64) -> String {
    indicatif::HumanCount(*number).to_string()
}

pub fn count_of(number: usize, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(&(number as u64)),
        if number == 1 { "" } else { "s" }
    )
}

pub fn links_found(count: Count) -> String {
    match count_of(count.links, "link") {
        links if count.is_complete => links,
        links => format!("at least {links} (there was no time to count them all)"),
    }
}

/// What the console calls a link's field of the API.
pub fn field_label(field: &str) -> String {
    match field {
        "url" => "Destination".into(),
        "max_clicks" => "Click limit".into(),
        field => capitalised(&field.trim_end_matches("_at").replace('_', " ")),
    }
}

/// Never 0% for some, nor 100% for nearly all.
pub fn percent(share: &f64) -> String {
    match share * 100.0 {
        some if 0.0 < some && some < 0.1 => "<0.1%".into(),
        most if 99.9 < most && most < 100.0 => ">99.9%".into(),
        percent => format!("{percent:.1}%").replace(".0", ""),
    }
}

pub fn micros(micros: &f64) -> String {
    match *micros {
        ..10.0 => format!("{micros:.1} µs"),
        ..1e3 => format!("{micros:.0} µs"),
        ..1e6 => format!("{:.1} ms", micros / 1e3),
        _ => format!("{:.1} s", micros / 1e6),
    }
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

/// A problem's detail, which may start with a host or some other name that must keep its case.
pub fn sentence(detail: &str) -> String {
    let is_word = detail
        .split(' ')
        .next()
        .is_some_and(|word| word.chars().all(char::is_alphabetic));
    let text = if is_word {
        capitalised(detail)
    } else {
        detail.into()
    };
    format!("{}.", text.replace('`', "").trim_end_matches('.'))
}

impl Problem {
    pub fn sentence(&self) -> String {
        sentence(&self.detail())
    }
}

pub fn without_scheme(url: &str) -> &str {
    url.strip_prefix("https://")
        .or(url.strip_prefix("http://"))
        .unwrap_or(url)
}

/// What the API calls a value of an enum.
pub fn name_of(value: &impl Serialize) -> String {
    json::to_string(value).trim_matches('"').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well() {
        assert_eq!(
            [0, 999, 1_000, 12_345_678].each_ref().map(count),
            ["0", "999", "1,000", "12,345,678"]
        );
        assert_eq!(
            [0.0, 0.0001, 0.125, 0.5, 0.9999, 1.0]
                .each_ref()
                .map(percent),
            ["0%", "<0.1%", "12.5%", "50%", ">99.9%", "100%"]
        );
        assert_eq!(
            [0.42, 250.0, 1_500.0].each_ref().map(micros),
            ["0.4 µs", "250 µs", "1.5 ms"]
        );
    }
}
