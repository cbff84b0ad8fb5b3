//! Liveness and readiness probes, and the caller's tenant.

use hyper::{Method, StatusCode};

use crate::{
    api::{
        credentials::Access,
        endpoint::{Endpoint, Handler, HandlerResult, Operation},
        http::{
            problem::{ErrorCode, Problem},
            response::build_json_response,
        },
        request_context::RequestContext,
        state::ApiState,
    },
    wire::status::{Caller, Status},
};

pub static ENDPOINTS: &[Endpoint] = &[
    Endpoint {
        method: Method::GET,
        path: "/v1/tenant",
        access: Access::Read,
        handler: Handler::Sync(get_tenant),
        operation: Some(Operation::new::<Caller>("get_the_tenant", "Get the tenant")),
    },
    Endpoint {
        method: Method::GET,
        path: "/healthz",
        access: Access::Anyone,
        handler: Handler::Sync(check_health),
        operation: Some(Operation::new::<Status>("check_health", "Check health")),
    },
    Endpoint {
        method: Method::GET,
        path: "/readyz",
        access: Access::Anyone,
        handler: Handler::Sync(check_readiness),
        operation: Some(Operation::new::<Status>("check_readiness", "Check readiness")),
    },
];

fn get_tenant(state: &ApiState, request: &RequestContext<'_>) -> HandlerResult {
    let tenant = &request.caller.tenant;
    let caller = Caller {
        tenant,
        role: request.caller.role.into(),
        rehearsal: state.rehearsal_tenants.contains(tenant),
    };
    Ok(build_json_response(StatusCode::OK, &caller))
}

fn check_health(_: &ApiState, _: &RequestContext<'_>) -> HandlerResult {
    Ok(build_json_response(StatusCode::OK, &Status { status: "alive" }))
}

fn check_readiness(state: &ApiState, _: &RequestContext<'_>) -> HandlerResult {
    state.check_ready().map_err(|reason| Problem::new(ErrorCode::Unavailable, reason))?;
    Ok(build_json_response(StatusCode::OK, &Status { status: "ready" }))
}
