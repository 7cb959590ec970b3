//! What the OpenAPI document says of parameters.

use crate::support::{Server, Store};

#[test]
fn no_operation_documents_a_parameter_that_it_always_refuses() {
    let server = Server::start(Store::Sqlite);
    let document = server.visit("/api/openapi.json").json(200);
    for (method, path, taken, refused) in [
        ("patch", "/api/v1/links", "tag", "limit"),
        ("delete", "/api/v1/links", "tag", "cursor"),
        ("get", "/api/v1/links/{code}/stats", "domain", "tag"),
        ("get", "/api/v1/stats", "tag", "domain"),
    ] {
        let parameters = document["paths"][path][method]["parameters"].as_array();
        let has = |name| parameters.unwrap().iter().any(|it| it["name"] == name);
        assert!(has(taken) && !has(refused), "{method} {path}");
    }
}
