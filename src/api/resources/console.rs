//! The operator's console: static files that call the API like any other client.

use hyper::{
    Method, StatusCode,
    header::{
        CACHE_CONTROL, CONTENT_SECURITY_POLICY, HeaderValue, REFERRER_POLICY,
        X_CONTENT_TYPE_OPTIONS,
    },
};

use crate::api::{
    credentials::Access,
    endpoint::{Endpoint, Handler, HandlerResult},
    http::{
        problem::{ErrorCode, Problem},
        response::{add_headers, build_response},
    },
    request_context::RequestContext,
    state::ApiState,
};

const SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

macro_rules! embed_files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../console/", $name)))),*] };
}

#[rustfmt::skip]
const FILES: &[(&str, &str)] = &embed_files![
    "index.html", "console.css", "icon.svg", "main.js", "api.js", "dom.js", "dialog.js", "list.js",
    "live.js", "items.js", "sales.js", "draws.js", "orders.js", "health.js"
];

pub static ENDPOINTS: &[Endpoint] = &[
    Endpoint {
        method: Method::GET,
        path: "/",
        access: Access::Anyone,
        handler: Handler::Sync(serve_file),
        operation: None,
    },
    Endpoint {
        method: Method::GET,
        path: "/console/{file}",
        access: Access::Anyone,
        handler: Handler::Sync(serve_file),
        operation: None,
    },
];

/// Without a `file` parameter, serves `index.html`.
fn serve_file(_: &ApiState, request: &RequestContext<'_>) -> HandlerResult {
    let make_not_found_error = || Problem::new(ErrorCode::NotFound, "the console has no such file");
    let requested_name = request.params.decode_param(0).ok_or_else(make_not_found_error)?;
    let file = FILES.iter().find(|(name, _)| *name == requested_name || requested_name.is_empty());
    let (name, content) = file.ok_or_else(make_not_found_error)?;
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let response = build_response(StatusCode::OK, HeaderValue::from_static(content_type), *content);
    let headers = [
        (CONTENT_SECURITY_POLICY, SECURITY_POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-cache"),
    ];
    Ok(add_headers(response, headers))
}
