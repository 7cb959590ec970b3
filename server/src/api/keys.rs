//! Who a key belongs to.

use hopwire_core::Owner;
use http::StatusCode;
use subtle::ConstantTimeEq;

use crate::problem::Problem;

#[derive(Clone, Copy)]
pub struct Caller {
    /// The number of the key, which rate limits go by.
    pub key: u32,
    pub owner: Owner,
}

pub struct Keys {
    admin_key: String,
}

impl Keys {
    pub fn new(admin_key: String) -> Self {
        Self { admin_key }
    }

    pub fn check(&self, key: Option<&[u8]>) -> Result<Caller, Problem> {
        let detail = match key {
            Some(key) if key.ct_eq(self.admin_key.as_bytes()).into() => {
                return Ok(Caller {
                    key: 0,
                    owner: Owner::ADMIN,
                });
            }
            Some(_) => "this key is not known",
            None => {
                "send a key in `Authorization: Bearer KEY` or `X-Api-Key`; the first is in admin.key, in the data folder"
            }
        };
        Err(Problem::new(StatusCode::UNAUTHORIZED, detail))
    }
}
