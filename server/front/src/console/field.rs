//! One control of a form.

use askama::Template;

/// A control with its label, and its hint or error.
#[derive(Default, Template)]
#[template(path = "field.html")]
pub struct Field<'a> {
    name: &'a str,
    label: &'a str,
    value: &'a str,
    error: Option<String>,
    kind: &'a str,
    /// What a time's `value` stands for.
    exact_time: &'a str,
    hint: &'a str,
    example: &'a str,
    /// Values and their labels.
    options: Vec<(&'a str, &'a str)>,
    is_required: bool,
    is_first: bool,
}

impl askama::filters::HtmlSafe for Field<'_> {}

impl<'a> Field<'a> {
    pub fn new(name: &'a str, label: &'a str, value: &'a str, error: Option<String>) -> Self {
        Self {
            name,
            label,
            value,
            error,
            kind: "text",
            ..Self::default()
        }
    }

    /// An input's type, or `textarea`. A `password` is never written back into the page.
    pub fn kind(self, kind: &'a str) -> Self {
        Self { kind, ..self }
    }

    pub fn time(self, exact_time: &'a str) -> Self {
        Self {
            kind: "datetime-local",
            exact_time,
            ..self
        }
    }

    pub fn hint(self, hint: &'a str) -> Self {
        Self { hint, ..self }
    }

    pub fn example(self, example: &'a str) -> Self {
        Self { example, ..self }
    }

    pub fn option(mut self, value: &'a str, label: &'a str) -> Self {
        self.options.push((value, label));
        self
    }

    pub fn options(self, values: &'a [String]) -> Self {
        values
            .iter()
            .fold(self, |field, value| field.option(value, value))
    }

    pub fn required(self) -> Self {
        Self {
            is_required: true,
            ..self
        }
    }

    /// It has the focus when the page opens.
    pub fn first(self, is_first: bool) -> Self {
        Self { is_first, ..self }
    }
}
