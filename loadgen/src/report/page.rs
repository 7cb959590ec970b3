//! A report under construction. It is written once, as Markdown, and the HTML is made from that.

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
    for character in text.chars() {
        if "\\`*_[]<>|&#!".contains(character) {
            escaped.push('\\');
        }
        escaped.push(if character.is_control() {
            ' '
        } else {
            character
        });
    }
    escaped
}

impl Page {
    pub fn block(&mut self, markdown: &str) {
        self.markdown = format!("{}{markdown}\n\n", self.markdown);
    }

    /// The cells are Markdown. Columns that hold nothing are left out.
    pub fn table(
        &mut self,
        header: &[&str],
        numeric: std::ops::Range<usize>,
        rows: &[Vec<String>],
    ) {
        let used = |column: &usize| rows.iter().any(|row| !row[*column].is_empty());
        let columns: Vec<_> = (0..header.len()).filter(used).collect();
        let line = |cell: &dyn Fn(usize) -> String| {
            let cells: Vec<_> = columns.iter().map(|&column| cell(column)).collect();
            format!("| {} |", cells.join(" | "))
        };
        let mut lines = vec![
            line(&|column| header[column].into()),
            line(&|column| {
                if numeric.contains(&column) {
                    "--:"
                } else {
                    "---"
                }
                .into()
            }),
        ];
        lines.extend(rows.iter().map(|row| line(&|column| row[column].clone())));
        self.block(&lines.join("\n"));
    }

    pub fn plot(&mut self, title: &str, svg: String) {
        let words = title.split(|character: char| !character.is_ascii_alphanumeric());
        let words: Vec<_> = words.filter(|word| !word.is_empty()).take(12).collect();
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
        let mut in_plot = false;
        let events =
            Parser::new_ext(&self.markdown, Options::ENABLE_TABLES).filter_map(
                |event| match event {
                    Event::Start(Tag::Image { .. }) => {
                        in_plot = true;
                        plots
                            .next()
                            .map(|(_, svg)| Event::Html(svg.as_str().into()))
                    }
                    Event::End(TagEnd::Image) => {
                        in_plot = false;
                        None
                    }
                    event => (!in_plot).then_some(event),
                },
            );
        let mut body = String::new();
        pulldown_cmark::html::push_html(&mut body, events);
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width\">\n\
             <title>Hopwire benchmark report</title>\n<style>\n{STYLE}</style>\n{body}</html>\n"
        )
    }
}
