//! Managing domains.

use axum::body::Bytes;
use hopwire_core::Action;
use hopwire_service::domains::{DomainFields, DomainView};
use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Answer, By, State};
use crate::Problem;
use crate::api::extract::{Segment, parse_body};
use crate::http::Reply;

#[derive(Serialize, ToSchema)]
struct DomainList {
    domains: Vec<DomainView>,
}

/// List the domains
#[utoipa::path(get, path = "/api/v1/domains", tag = "domains", responses((status = 200, description = "The domains, the default one first", body = DomainList)))]
pub(super) async fn list_domains(service: State, caller: By) -> Answer {
    let domains = service.domains.list(&caller).await?;
    Ok(Reply::ok(&DomainList { domains }))
}

/// Register a domain
#[utoipa::path(post, path = "/api/v1/domains", tag = "domains", request_body = DomainFields, responses((status = 201, description = "The domain", body = DomainView)))]
pub(super) async fn create_domain(service: State, caller: By, body: Bytes) -> Answer {
    let fields = parse_body(&caller, Action::AddDomain, &body)?;
    Ok(Reply::json(
        StatusCode::CREATED,
        &service.domains.add(&caller, fields).await?,
    ))
}

/// Change a domain's fall-backs
#[utoipa::path(
    patch, path = "/api/v1/domains/{host}", tag = "domains", params(("host" = String, Path)), request_body = DomainFields,
    responses((status = 200, description = "The domain as it now is", body = DomainView)),
)]
pub(super) async fn edit_domain(
    service: State,
    caller: By,
    Segment(host): Segment,
    body: Bytes,
) -> Answer {
    let fields = parse_body(&caller, Action::EditDomain, &body)?;
    Ok(Reply::ok(
        &service.domains.edit(&caller, &host, fields, None).await?,
    ))
}

/// Remove a domain that has no links
#[utoipa::path(delete, path = "/api/v1/domains/{host}", tag = "domains", params(("host" = String, Path)), responses((status = 204, description = "It is removed")))]
pub(super) async fn remove_domain(
    service: State,
    caller: By,
    Segment(host): Segment,
) -> Result<StatusCode, Problem> {
    service.domains.remove(&caller, &host, false).await?;
    Ok(StatusCode::NO_CONTENT)
}
