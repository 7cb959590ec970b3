//! The API reference, read from the OpenAPI document.

use askama::Template;
use serde_json::Value;
use utoipa::openapi::OpenApi;

use super::user::User;
use super::{Answer, State, assets, render, text};

/// These come first, and any other group after them.
const FIRST_GROUPS: [&str; 5] = ["links", "statistics", "visits", "domains", "keys"];

struct Reference {
    groups: Vec<(String, Vec<Operation>)>,
    schemas: Vec<(Item, Vec<Item>)>,
}

struct Operation {
    method: String,
    path: String,
    summary: String,
    description: Prose,
    /// Headings and their rows.
    tables: Vec<(&'static str, Vec<Item>)>,
}

/// A parameter, a field, an answer or a schema.
struct Item {
    name: String,
    kind: String,
    /// The schema that `kind` names.
    schema: Option<String>,
    is_required: bool,
    description: Prose,
}

/// Text with `code` in it.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for part in self.0.split('`') %}{% if loop.index % 2 == 0 %}<code>{{ part }}</code>{% else %}{{ part }}{% endif %}{% endfor %}"
)]
struct Prose(String);

impl askama::filters::HtmlSafe for Prose {}

fn words(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn schema_named_in(schema: &Value) -> Option<String> {
    let own = schema["$ref"]
        .as_str()
        .and_then(|path| path.rsplit('/').next());
    let mut inner = schema
        .get("items")
        .into_iter()
        .chain(items(&schema["oneOf"]));
    own.map(String::from)
        .or_else(|| inner.find_map(schema_named_in))
}

fn kind_of(schema: &Value) -> String {
    let any_of = |kinds: Vec<String>| {
        Vec::from_iter(kinds.into_iter().filter(|kind| kind != "null")).join(" | ")
    };
    match schema {
        _ if schema["$ref"].is_string() => schema_named_in(schema).unwrap_or_default(),
        _ if schema["oneOf"].is_array() => any_of(items(&schema["oneOf"]).map(kind_of).collect()),
        _ if schema["enum"].is_array() => {
            any_of(items(&schema["enum"]).map(Value::to_string).collect())
        }
        _ if schema["items"].is_object() => format!("list of {}", kind_of(&schema["items"])),
        _ if schema["format"] == "date-time" => "time".into(),
        _ if schema["type"].is_array() => any_of(items(&schema["type"]).map(words).collect()),
        _ => words(&schema["type"]),
    }
}

impl Item {
    fn new(name: &str, schema: &Value, described: &Value, is_required: bool) -> Self {
        let mut description = std::iter::once(described)
            .chain(items(&described["oneOf"]))
            .filter_map(|part| part["description"].as_str());
        Self {
            name: name.into(),
            kind: kind_of(schema),
            schema: schema_named_in(schema),
            is_required,
            description: Prose(description.next().unwrap_or_default().into()),
        }
    }
}

fn fields_of(schema: &Value, document: &Value) -> Vec<Item> {
    if let Some(named) = schema["$ref"]
        .as_str()
        .and_then(|path| document.pointer(path.trim_start_matches('#')))
    {
        return fields_of(named, document);
    }
    let own = entries(&schema["properties"]).map(|(name, field)| {
        Item::new(
            name,
            field,
            field,
            items(&schema["required"]).any(|required| required == name),
        )
    });
    let mut fields = Vec::from_iter(
        own.chain(items(&schema["allOf"]).flat_map(|part| fields_of(part, document))),
    );
    fields.sort_by_key(|field| !field.is_required);
    fields
}

fn body_of(message: &Value) -> &Value {
    let content = &message["content"];
    &content
        .get("application/json")
        .or(entries(content).map(|(_, body)| body).next())
        .unwrap_or(&Value::Null)["schema"]
}

impl Operation {
    fn new(method: &str, path: &str, operation: &Value, document: &Value) -> Self {
        let parameters = items(&operation["parameters"]).map(|parameter| {
            Item::new(
                &words(&parameter["name"]),
                &parameter["schema"],
                parameter,
                parameter["required"] == true,
            )
        });
        let answers = entries(&operation["responses"]).map(|(status, answer)| {
            Item::new(
                if status == "default" { "other" } else { status },
                body_of(answer),
                answer,
                false,
            )
        });
        let body = body_of(&operation["requestBody"]);
        let mut fields = fields_of(body, document);
        if fields.is_empty() && !body.is_null() {
            fields.push(Item::new(
                "(the whole body)",
                body,
                &operation["requestBody"],
                true,
            ));
        }
        let mut tables = vec![
            ("Parameters", parameters.collect()),
            ("Body", fields),
            ("Answers", answers.collect()),
        ];
        tables.retain(|(_, rows)| !rows.is_empty());
        Self {
            method: method.to_uppercase(),
            path: path.into(),
            summary: words(&operation["summary"]),
            description: Prose(words(&operation["description"])),
            tables,
        }
    }
}

impl Reference {
    fn of(document: &OpenApi) -> Self {
        let document = serde_json::json!(document);
        let mut groups = Vec::from(FIRST_GROUPS.map(|name| (name.to_owned(), Vec::new())));
        for (path, methods) in entries(&document["paths"]) {
            for method in ["post", "get", "put", "patch", "delete"]
                .into_iter()
                .filter(|method| methods[method].is_object())
            {
                let group = words(&methods[method]["tags"][0]);
                let operation = Operation::new(method, path, &methods[method], &document);
                match groups.iter_mut().find(|(name, _)| *name == group) {
                    Some((_, operations)) => operations.push(operation),
                    None => groups.push((group, vec![operation])),
                }
            }
        }
        // Making a link is what a reader comes for.
        for (_, operations) in &mut groups {
            operations
                .sort_by_key(|operation| !operation.path.starts_with(crate::api::create::PATH));
        }
        let schemas = entries(&document["components"]["schemas"]).map(|(name, schema)| {
            (
                Item::new(name, schema, schema, false),
                fields_of(schema, &document),
            )
        });
        Self {
            groups,
            schemas: schemas.collect(),
        }
    }
}

#[derive(Template)]
#[template(path = "reference.html")]
struct Page<'a> {
    user: &'a User,
    reference: Reference,
    base_url: String,
}

pub async fn show(service: State, user: User, document: &OpenApi) -> Answer {
    let base_url = service.domains.base_url().to_string();
    render(
        http::StatusCode::OK,
        &Page {
            user: &user,
            reference: Reference::of(document),
            base_url,
        },
    )
}
