//! HTTP/1.1 as RFC 9112 has it, on plain bytes. The workers do the I/O.

mod chunked;
pub(crate) mod gate_form;
mod head;
pub mod pages;
mod reply;

pub use chunked::Chunked;
pub use head::{Framing, Head, bearer, to_request};
pub use reply::{Reply, ReplyStyle};
