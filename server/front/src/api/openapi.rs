//! The OpenAPI document. Routes and types describe themselves; this adds what they share.

use axum::routing::{MethodRouter, get};
use hopwire_base::json;
use hopwire_service::Service;
use hopwire_service::transfer::LARGEST_EXPORT_PAGE;
use http::StatusCode;
use utoipa::OpenApi;
use utoipa::openapi::path::Operation;
use utoipa::openapi::security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, RefOr, ResponseBuilder, Schema};

use crate::http::Reply;
use crate::problem::ProblemBody;

pub const PATH: &str = "/api/openapi.json";

#[derive(OpenApi)]
#[openapi(
    info(title = "Hopwire", description = "A self-hosted URL shortener. Times are RFC 3339, and errors are RFC 9457 problems."),
    paths(visit),
    components(schemas(ProblemBody)),
    security(("bearer" = []), ("header" = [])),
)]
struct Outline;

/// Follow a short URL
#[utoipa::path(
    get, path = "/{code}", tag = "visits", security(), params(("code" = String, Path)),
    responses(
        (status = 302, description = "To the target", headers(("Location" = String))),
        (status = 404, description = "Unknown, or not yet started. A browser gets a page"),
        (status = 410, description = "Deleted, disabled or expired. A browser gets a page"),
    ),
)]
#[expect(
    dead_code,
    reason = "the workers answer this route; it is here to be described"
)]
fn visit() {}

pub fn outline() -> openapi::OpenApi {
    let mut document = Outline::openapi();
    let components = document.components.get_or_insert_default();
    components.add_security_scheme(
        "bearer",
        SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)),
    );
    components.add_security_scheme(
        "header",
        SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::new("X-Api-Key"))),
    );
    document
}

/// Routes that share a type of query each refuse the parameters that are the other's, or have
/// limits of their own.
pub fn with_own_parameters(mut document: openapi::OpenApi) -> openapi::OpenApi {
    fn remove(operation: &mut Option<Operation>, names: &[&str]) {
        if let Some(parameters) = operation.as_mut().and_then(|it| it.parameters.as_mut()) {
            parameters.retain(|it| !matches!(it, RefOr::T(it) if names.contains(&&*it.name)));
        }
    }
    for (path, item) in &mut document.paths.paths {
        match path.as_str() {
            "/api/v1/links" => {
                remove(&mut item.patch, &["limit", "cursor"]);
                remove(&mut item.delete, &["limit", "cursor"]);
            }
            "/api/v1/links/{code}/stats" => remove(&mut item.get, &["tag"]),
            "/api/v1/stats" => remove(&mut item.get, &["domain"]),
            "/api/v1/export" => {
                let parameters = item.get.iter_mut().flat_map(|it| &mut it.parameters);
                for parameter in parameters.flatten() {
                    if let RefOr::T(limit) = parameter
                        && limit.name == "limit"
                        && let Some(RefOr::T(Schema::Object(number))) = &mut limit.schema
                    {
                        number.maximum = Some(LARGEST_EXPORT_PAGE.into());
                        number.default = Some(LARGEST_EXPORT_PAGE.into());
                    }
                }
            }
            _ => {}
        }
    }
    document
}

pub fn route(mut document: openapi::OpenApi) -> MethodRouter<&'static Service> {
    let problem = ResponseBuilder::new()
        .description("A problem, whose `detail` names the cause")
        .content(
            "application/problem+json",
            Content::new(Some(Ref::from_schema_name("Problem"))),
        )
        .build();
    for path in document.paths.paths.values_mut() {
        for operation in [
            &mut path.get,
            &mut path.post,
            &mut path.patch,
            &mut path.delete,
        ]
        .into_iter()
        .flatten()
        {
            operation
                .responses
                .responses
                .insert("default".into(), problem.clone().into());
        }
    }
    let json: &'static [u8] = json::to_string(&document).into_bytes().leak();
    get(async move || Reply::new(StatusCode::OK, "application/json", json))
}
