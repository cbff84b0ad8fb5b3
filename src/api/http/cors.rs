//! CORS. A preflight request names no tenant, so any tenant's origin passes it.

use hyper::{Method, Request, StatusCode, header::*, http::request::Parts};

use super::{
    problem::{ErrorCode, Problem},
    response::{Response, add_headers},
};
use crate::domain::TenantId;

pub struct Cors {
    /// Each tenant with each of its `cors_origins`.
    allowed_origins: Vec<(TenantId, String)>,
}

impl Cors {
    pub fn new(allowed_origins: Vec<(TenantId, String)>) -> Self {
        Self { allowed_origins }
    }

    pub fn get_origin<B>(&self, request: &Request<B>) -> Option<HeaderValue> {
        if self.allowed_origins.is_empty() { None } else { request.headers().get(ORIGIN).cloned() }
    }

    /// `tenant` is `None` if the caller is not authenticated.
    fn is_origin_allowed(&self, origin: &HeaderValue, tenant: Option<&TenantId>) -> bool {
        let mut candidates = self
            .allowed_origins
            .iter()
            .filter(|(origin_tenant, _)| tenant.is_none_or(|tenant| tenant == origin_tenant));
        candidates.any(|(_, allowed)| allowed == "*" || allowed == origin)
    }

    /// Returns `None` if the request is not a preflight.
    pub fn handle_preflight(&self, head: &Parts) -> Option<Result<Response, Problem>> {
        let is_preflight = head.method == Method::OPTIONS
            && head.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD);
        let origin = is_preflight.then(|| head.headers.get(ORIGIN))??;
        if !self.is_origin_allowed(origin, None) {
            return Some(Err(Problem::new(
                ErrorCode::Forbidden,
                "this origin is in no tenant's cors_origins",
            )));
        }
        let mut response = Response::default();
        *response.status_mut() = StatusCode::NO_CONTENT;
        let headers = [
            (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, PUT, PATCH, DELETE"),
            (
                ACCESS_CONTROL_ALLOW_HEADERS,
                "Authorization, Content-Type, Idempotency-Key, Seckill-User",
            ),
            (ACCESS_CONTROL_MAX_AGE, "7200"),
        ];
        Some(Ok(add_headers(response, headers)))
    }

    pub fn add_cors_headers(
        &self,
        response: &mut Response,
        origin: HeaderValue,
        tenant: Option<&TenantId>,
    ) {
        let headers = response.headers_mut();
        headers.insert(VARY, HeaderValue::from_static("Origin"));
        if self.is_origin_allowed(&origin, tenant) {
            headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("Retry-After"));
        }
    }
}
