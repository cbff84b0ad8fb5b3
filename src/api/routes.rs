//! The endpoints of all resources, and the endpoint that serves their OpenAPI document.

use std::sync::LazyLock;

use bytes::Bytes;
use hyper::{Method, StatusCode, header::HeaderValue};

use super::{
    credentials::Access,
    endpoint::{Endpoint, Handler, HandlerResult},
    http::response::build_response,
    openapi,
    request_context::RequestContext,
    resources,
    state::ApiState,
};

static OPENAPI_ENDPOINT: Endpoint = Endpoint {
    method: Method::GET,
    path: "/openapi.json",
    access: Access::Anyone,
    handler: Handler::Sync(get_openapi_document),
    operation: None,
};

/// The order is fixed: the router and the HTTP metrics identify an endpoint by its index.
pub fn list_endpoints() -> impl Iterator<Item = &'static Endpoint> {
    resources::ENDPOINT_TABLES.iter().copied().flatten().chain([&OPENAPI_ENDPOINT])
}

/// Returns the method and path of every endpoint.
pub fn list_routes() -> impl Iterator<Item = (&'static str, &'static str)> {
    list_endpoints().map(|endpoint| (endpoint.method.as_str(), endpoint.path))
}

fn get_openapi_document(_: &ApiState, _: &RequestContext<'_>) -> HandlerResult {
    static DOCUMENT: LazyLock<Bytes> =
        LazyLock::new(|| openapi::build_document(list_endpoints()).to_string().into());
    let content_type = HeaderValue::from_static("application/json");
    Ok(build_response(StatusCode::OK, content_type, DOCUMENT.clone()))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn operation_ids_are_unique() {
        let mut ids = HashSet::new();
        for operation in list_endpoints().filter_map(|endpoint| endpoint.operation) {
            assert!(ids.insert(operation.id), "duplicate operationId {}", operation.id);
        }
    }
}
