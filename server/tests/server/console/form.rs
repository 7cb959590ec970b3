//! A form's inputs, read from a page.

use crate::support::Response;

#[derive(Clone)]
pub struct Form(Vec<(String, String)>);

pub fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

impl Form {
    /// What a browser would send of the inputs from `start` to the end of that form.
    #[track_caller]
    pub fn on(page: &Response, start: &str) -> Self {
        let html =
            between(page.text(), start, "</form>").unwrap_or_else(|| panic!("{}", page.text()));
        let html = html.split("<template").next().unwrap();
        let field = |input: &str| {
            let tag = input.split_once('>')?.0;
            let is_unticked = tag.contains("checkbox") && !tag.contains(" checked");
            let name = between(tag, " name=\"", "\"").filter(|_| !is_unticked)?;
            let value = between(tag, " value=\"", "\"").unwrap_or_default();
            Some((
                name.into(),
                value.replace("&#34;", "\"").replace("&#38;", "&"),
            ))
        };
        let mut form = Self(html.split("<input").skip(1).filter_map(field).collect());
        if html.contains("redirect_status") {
            form = form.with("redirect_status", "302");
        }
        form
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some(field) => field.1 = value.into(),
            None => self.0.push((name.into(), value.into())),
        }
        self
    }

    pub fn encoded(&self) -> String {
        serde_urlencoded::to_string(&self.0).unwrap()
    }
}
