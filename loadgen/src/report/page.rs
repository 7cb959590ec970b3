//! A report under construction. It is written once, as Markdown, and the HTML is made from that.

use std::ops::Range;

use itertools::Itertools;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

const STYLE: &str = include_str!("style.css");

#[derive(Default)]
pub struct Page {
    pub markdown: String,
    /// The name of each plot's file, and its SVG.
    pub plots: Vec<(String, String)>,
}

/// Text from a result, made safe to stand in Markdown.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.replace(char::is_control, " ").chars() {
        if "\\`*_[]<>|&#!".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

impl Page {
    pub fn block(&mut self, markdown: &str) {
        self.markdown = format!("{}{markdown}\n\n", self.markdown);
    }

    /// The cells are Markdown. Columns that hold nothing are left out.
    pub fn table(&mut self, header: &[&str], numeric: Range<usize>, rows: &[Vec<String>]) {
        let used = |column: &usize| rows.iter().any(|row| !row[*column].is_empty());
        let columns: Vec<_> = (0..header.len()).filter(used).collect();
        let header = header.iter().map(|name| name.to_string()).collect_vec();
        let rule = (0..header.len()).map(|n| if numeric.contains(&n) { "--:" } else { "---" });
        let head = [header, rule.map_into().collect()];
        let line = |row: &Vec<_>| format!("| {} |", columns.iter().map(|&n| &row[n]).join(" | "));
        self.block(&head.iter().chain(rows).map(line).join("\n"));
    }

    pub fn plot(&mut self, title: &str, svg: String) {
        let words = title.split(|character: char| !character.is_ascii_alphanumeric());
        let mut words = words.filter(|word| !word.is_empty()).take(12);
        let mut file = words.join("-").to_lowercase() + ".svg";
        if self.plots.iter().any(|(taken, _)| *taken == file) {
            file = format!("{}-{file}", self.plots.len());
        }
        self.block(&format!("![{}]({file})", escape(title)));
        self.plots.push((file, svg));
    }

    /// One page that needs no other file.
    pub fn html(&self) -> String {
        let mut plots = self.plots.iter();
        let parser = Parser::new_ext(&self.markdown, Options::ENABLE_TABLES);
        let events = parser.batching(|events| match events.next()? {
            // The plot itself takes the place of the image and its text.
            Event::Start(Tag::Image { .. }) => {
                events.find(|event| *event == Event::End(TagEnd::Image));
                Some(Event::Html(plots.next().map_or("", |(_, svg)| svg).into()))
            }
            event => Some(event),
        });
        let mut body = String::new();
        pulldown_cmark::html::push_html(&mut body, events);
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width\">\n\
             <title>Hopwire benchmark report</title>\n<style>\n{STYLE}</style>\n{body}</html>\n"
        )
    }
}
