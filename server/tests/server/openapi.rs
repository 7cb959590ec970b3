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

#[test]
fn the_largest_page_that_is_documented_is_the_largest_that_is_given() {
    let server = Server::start(Store::Sqlite);
    let document = server.visit("/api/openapi.json").json(200);
    for path in ["/api/v1/links", "/api/v1/export"] {
        let parameters = document["paths"][path]["get"]["parameters"].as_array();
        let limit = parameters.unwrap().iter().find(|it| it["name"] == "limit");
        let most = limit.unwrap()["schema"]["maximum"].as_u64().unwrap();
        let status = |limit| {
            let path = format!("{path}?limit={limit}");
            server.api("GET", &path, serde_json::Value::Null).status
        };
        assert_eq!([most, most + 1].map(status), [200, 400], "{path}");
    }
}
