//! Why a request failed, as data: its kind, the field at fault, and the fix.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::time::Duration;

pub type Result<T, E = Error> = std::result::Result<T, E>;

type Text = Cow<'static, str>;

#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub kind: ErrorKind,
    /// The way to the field at fault, from the outside in. Empty if no one field is.
    pub path: Vec<Field>,
    /// What is wrong, and how to fix it.
    pub message: Text,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    Invalid,
    TooLarge,
    /// There is no key or session, or none that holds.
    Unidentified,
    Forbidden,
    NotFound,
    /// It was there, and has been deleted.
    Gone,
    Conflict,
    /// Someone else changed it after the caller looked.
    Stale,
    /// An idempotency key came with another request before.
    MisusedKey,
    RateLimited {
        wait: Duration,
    },
    /// The server is overloaded, or something that it needs is down. A write may have been stored.
    Unavailable,
    CodesSpent,
    Internal,
}

/// One step of a path such as `rules[2].url`.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: Text,
    pub index: Option<usize>,
}

impl ErrorKind {
    pub fn because(self, message: impl Into<Text>) -> Error {
        Error {
            kind: self,
            path: Vec::new(),
            message: message.into(),
        }
    }

    /// Whether the same request may succeed later.
    pub fn is_passing(self) -> bool {
        matches!(
            self,
            Self::RateLimited { .. } | Self::Unavailable | Self::CodesSpent | Self::Internal
        )
    }
}

impl Error {
    pub fn invalid(field: impl Into<Text>, cause: impl Display) -> Self {
        ErrorKind::Invalid
            .because(cause.to_string())
            .in_field(field)
    }

    pub fn no_such_link() -> Self {
        ErrorKind::NotFound.because("there is no link with this code")
    }

    pub fn overloaded() -> Self {
        ErrorKind::Unavailable
            .because("the server has more work than it can take; try again shortly")
    }

    pub fn internal() -> Self {
        ErrorKind::Internal.because("the server failed; its log has the cause")
    }

    /// Puts a field at the start of its path.
    pub fn in_field(mut self, name: impl Into<Text>) -> Self {
        self.path.insert(
            0,
            Field {
                name: name.into(),
                index: None,
            },
        );
        self
    }

    /// Puts an item of a list at the start of its path.
    pub fn in_item(self, list: impl Into<Text>, index: usize) -> Self {
        let mut error = self.in_field(list);
        error.path[0].index = Some(index);
        error
    }

    /// The outermost field at fault.
    pub fn field(&self) -> Option<&str> {
        self.path.first().map(|field| &*field.name)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, Field { name, index }) in self.path.iter().enumerate() {
            write!(
                f,
                "{}{name}",
                if depth == 0 || name.is_empty() {
                    ""
                } else {
                    "."
                }
            )?;
            index.map_or(Ok(()), |index| write!(f, "[{index}]"))?;
        }
        write!(
            f,
            "{}{}",
            if self.path.is_empty() { "" } else { ": " },
            self.message
        )
    }
}

impl std::error::Error for Error {}
