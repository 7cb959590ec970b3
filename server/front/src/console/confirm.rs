//! A page that says what a change would touch, before it is made.

use askama::Template;
use http::StatusCode;

use super::form::Form;
use super::user::User;
use super::{Answer, assets, render};

#[derive(Template)]
#[template(path = "confirm.html")]
pub struct Confirmation<'a> {
    pub user: &'a User,
    /// It is sent again, with the field `confirmed`.
    pub form: &'a Form,
    pub question: String,
    pub effects: Vec<String>,
    pub button: &'static str,
}

impl Confirmation<'_> {
    pub fn is_given(form: &Form) -> bool {
        form.has("confirmed")
    }

    pub fn ask(&self) -> Answer {
        render(StatusCode::OK, self)
    }
}
