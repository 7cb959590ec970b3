//! Who may call what. It is decided by path, before routing, and a path that is not named here is
//! for admins alone, so a new route cannot be left open by mistake.

use std::net::IpAddr;

use crate::node::Node;
use crate::problem::Problem;
use crate::registry::{Caller, Role, Secret};

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Anyone, and no rate limit applies: a load balancer must always get an answer.
    Probe,
    Open,
    /// It checks a session of its own.
    Console,
    Keyed(Right),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Right {
    AnyKey,
    Create,
    /// Links that the caller can reach: an editor's own, or all.
    Read,
    Change,
    /// Figures that span owners.
    Oversee,
    Administer,
}

impl Access {
    /// None for a short URL.
    #[inline]
    pub fn of(method: &str, path: &str) -> Option<Self> {
        match path {
            "/healthz" | "/readyz" => Some(Self::Probe),
            "/metrics" => Some(Self::Keyed(Right::Oversee)),
            super::openapi::PATH => Some(Self::Open),
            "/admin" => Some(Self::Console),
            _ if path.starts_with("/admin/") => Some(Self::Console),
            _ => path
                .strip_prefix("/api/")
                .map(|route| Self::Keyed(Right::of(method, route))),
        }
    }
}

impl Right {
    fn of(method: &str, route: &str) -> Self {
        let (route, is_read) = (
            route.strip_prefix("v1/").unwrap_or_default(),
            matches!(method, "GET" | "HEAD"),
        );
        let is_links = route == "links" || route.starts_with("links/");
        match route {
            "links" | "links/batch" if method == "POST" => Self::Create,
            "pool/shorturl/acquire" => Self::Create,
            _ if is_links && is_read => Self::Read,
            _ if is_links => Self::Change,
            "me" | "domains" if is_read => Self::AnyKey,
            _ if is_read && (route == "stats" || route.starts_with("pool/")) => Self::Oversee,
            _ => Self::Administer,
        }
    }

    /// The roles that have it beside admins, and what to call them all.
    fn roles(self) -> (&'static [Role], &'static str) {
        match self {
            Self::AnyKey => (&[Role::Editor, Role::Creator, Role::Viewer], "anyone"),
            Self::Create => (
                &[Role::Editor, Role::Creator],
                "an admin, editor or creator",
            ),
            Self::Read => (&[Role::Editor, Role::Viewer], "an admin, editor or viewer"),
            Self::Change => (&[Role::Editor], "an admin or editor"),
            Self::Oversee => (&[Role::Viewer], "an admin or viewer"),
            Self::Administer => (&[], "an admin"),
        }
    }

    pub fn allows(self, caller: &Caller) -> bool {
        caller.role == Role::Admin || self.roles().0.contains(&caller.role)
    }

    pub fn check(self, caller: &Caller) -> Result<(), Problem> {
        let refusal = || Problem::forbidden(format!("this needs the key of {}", self.roles().1));
        self.allows(caller).ok_or_else(refusal)
    }
}

/// Whose key this is, even if another node has only just made it.
pub async fn identify(node: &Node, key: Option<&[u8]>) -> Result<Caller, Problem> {
    let check = || node.registry.now().keys.check(key);
    match check() {
        Err(_) if node.is_shared && key.is_some_and(Secret::could_be_generated) => {
            node.feed.catch_up().await?;
            check()
        }
        checked => checked,
    }
}

/// Checks a request's key and role, and counts the request against that key's limit.
pub async fn admit(node: &Node, key: Option<&[u8]>, right: Right) -> Result<Caller, Problem> {
    let caller = identify(node, key).await?;
    node.limits.admit_key(&caller)?;
    right.check(&caller).map(|()| caller)
}

pub fn admit_anonymous(node: &Node, client: IpAddr) -> Result<Caller, Problem> {
    node.limits
        .admit_anonymous(client)
        .map(|()| Caller::ANONYMOUS)
}
