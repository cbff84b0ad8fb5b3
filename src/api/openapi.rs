//! The OpenAPI document, generated from the endpoint tables, the wire types and the error codes.

use std::collections::BTreeMap;

use hyper::Method;
use schemars::{Schema, SchemaGenerator, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Map, Value, json};
use strum::VariantArray;

use super::{
    credentials::{Access, Role},
    endpoint::{Endpoint, Handler, Operation},
    http::problem::ErrorCode,
};
use crate::wire::SLUG_PATTERN;

pub fn build_document(endpoints: impl Iterator<Item = &'static Endpoint>) -> Value {
    // An absent field keeps its value, so `default: null` would be wrong.
    let remove_default = RecursiveTransform(|schema: &mut Schema| drop(schema.remove("default")));
    let mut settings = SchemaSettings::draft2020_12().with_transform(remove_default);
    settings.definitions_path = "/components/schemas".into();
    let mut generators = [settings.clone().for_deserialize(), settings.for_serialize()]
        .map(SchemaSettings::into_generator);

    let mut paths = BTreeMap::<_, Map<String, Value>>::new();
    for endpoint in endpoints {
        if let Some(operation) = &endpoint.operation {
            let method = endpoint.method.as_str().to_lowercase();
            paths
                .entry(endpoint.path)
                .or_default()
                .insert(method, build_operation(endpoint, operation, &mut generators));
        }
    }
    let mut schemas: Map<_, _> =
        generators.iter_mut().flat_map(|generator| generator.take_definitions(true)).collect();
    schemas.insert("Problem".into(), build_problem_schema());
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "seckill",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Clients must tolerate new fields, statuses and error codes. After a 503 or a lost connection, send the same request again.",
        },
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": Map::from_iter(group_codes_by_status().into_iter().map(|(status, codes)| (status, json!({
                "description": format!("With the `code` {}.", codes.join(", ")),
                "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}},
            })))),
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer", "description": "A key, or a buyer's or a machine's JWT."}},
        },
    })
}

fn build_operation(
    endpoint: &Endpoint,
    operation: &Operation,
    [requests, responses]: &mut [SchemaGenerator; 2],
) -> Value {
    let path_parameters = endpoint.path.split('/').filter(|part| part.starts_with('{'));
    let page_parameters =
        matches!(endpoint.handler, Handler::List(_)).then_some(["limit", "after", "from", "to"]);
    let parameters = path_parameters
        .chain(operation.parameters.iter().copied())
        .chain(page_parameters.into_iter().flatten());

    let error_statuses = group_codes_by_status().into_keys();
    let mut response_objects: Map<_, _> = error_statuses
        .map(|status| (status.clone(), json!({"$ref": format!("#/components/responses/{status}")})))
        .collect();
    let content = (operation.response_schema)
        .map(|make_schema| json!({"application/json": {"schema": make_schema(responses)}}));
    let ok_description =
        if operation.has_created_status { "A repeat; nothing changed." } else { "Done." };
    response_objects.extend([match &content {
        Some(content) => ("200".into(), json!({"description": ok_description, "content": content})),
        None => ("204".into(), json!({"description": ok_description})),
    }]);
    response_objects.extend(operation.has_created_status.then(|| {
        ("201".into(), json!({"description": "Created, and durable.", "content": content}))
    }));

    let mut object = json!({
        "summary": operation.summary,
        "operationId": operation.id,
        "description": describe_access(endpoint.access),
        "parameters": Vec::from_iter(parameters.map(build_parameter)),
        "responses": response_objects,
        "security": match endpoint.access {
            Access::Anyone => json!([]),
            Access::Public => json!([{"bearer": []}, {}]),
            Access::BuyersRead | Access::BuyersAct | Access::Redeem | Access::Dispense | Access::Read | Access::Shop | Access::Manage | Access::Admin => json!([{"bearer": []}]),
        },
    });
    if let Some(body_schema) = operation.body_schema {
        let mut schema = body_schema(requests);
        if endpoint.method == Method::PUT {
            schema.insert("required".into(), operation.required_fields.into());
        }
        object["requestBody"] = json!({"content": {"application/json": {"schema": schema}}});
    }
    object
}

fn describe_access(access: Access) -> String {
    let roles = Role::VARIANTS.iter().filter(|role| access.allows_role(**role));
    format!("For: {}.", Vec::from_iter(roles.map(<&str>::from)).join(", "))
}

fn build_parameter(declaration: &str) -> Value {
    let name = declaration.trim_matches(['{', '}', '!']);
    let location = match declaration.chars().next() {
        Some('{') => "path",
        _ if name.starts_with(char::is_uppercase) => "header",
        _ => "query",
    };
    let schema = match name {
        "sale" | "draw" | "tenant" => json!({"type": "string", "pattern": SLUG_PATTERN}),
        "limit" => json!({"type": "integer", "minimum": 1, "maximum": 1000}),
        "from" | "to" => json!({"type": "string", "format": "date-time"}),
        "settled" | "archived" => json!({"type": "boolean"}),
        // `user` is not read when `Seckill-User` names the buyer.
        "after" | "status" | "outcome" | "user" | "Prefer" => json!({"type": "string"}),
        _ => json!({"type": "string", "minLength": 1, "maxLength": 128}),
    };
    // An empty query parameter is treated as absent.
    let schema =
        if location == "query" { json!({"anyOf": [schema, {"const": ""}]}) } else { schema };
    json!({"name": name, "in": location, "required": declaration != name, "schema": schema})
}

fn group_codes_by_status() -> BTreeMap<String, Vec<&'static str>> {
    let mut by_status = BTreeMap::<_, Vec<_>>::new();
    for code in ErrorCode::VARIANTS {
        by_status.entry(code.get_status().as_str().to_owned()).or_default().push(code.into());
    }
    by_status
}

fn build_problem_schema() -> Value {
    json!({
        "type": "object",
        "required": ["status", "title", "code", "detail"],
        "properties": {
            "status": {"type": "integer"},
            "title": {"type": "string"},
            "code": {"type": "string", "enum": Vec::from_iter(ErrorCode::VARIANTS.iter().map(<&str>::from))},
            "detail": {"type": "string"},
            "may_return": {"type": "boolean", "description": "With `sold_out`."},
            "available": {"type": "integer", "description": "With `insufficient_stock`."},
            "price": {"type": "string", "description": "With `price_changed`."},
            "order_no": {"type": "string", "description": "With `unpaid_order_exists` and `payment_id_used`."},
            "variant": {"type": "string", "description": "The variant at fault, if the cause is not the whole sale's."},
        },
    })
}
