//! The operator's recovery from a step of the system clock.

use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::{Method, StatusCode};

use crate::{
    api::{
        credentials::Access,
        endpoint::{Endpoint, Handler, HandlerResult, Operation},
        http::response::build_json_response,
        request_context::RequestContext,
        state::ApiState,
    },
    clock,
    cluster::{CallError, PriorityClass, Target},
    domain::Command,
    wire::{Text, body::EmptyBody, clock::ClockReset},
};

/// Well below the permits of the priority class, which payments also use.
const CONCURRENT_RESETS_MAX: usize = 256;

pub static ENDPOINTS: &[Endpoint] = &[Endpoint {
    method: Method::POST,
    path: "/v1/clock/reset",
    access: Access::Admin,
    handler: Handler::Async(|state, request| Box::pin(reset_clock(state, request))),
    operation: Some(Operation::new::<ClockReset>("reset_clock", "Reset the clock")),
}];

/// Accepts this node's system time, and resets each item led by this node whose time is later.
async fn reset_clock(state: &ApiState, request: &RequestContext<'_>) -> HandlerResult {
    request.parse_json::<EmptyBody>()?;
    let step_seconds = clock::accept_system_time();
    let authority = state.cluster.get_authority();
    let items = authority.list_items_ahead();
    let reset_count = items.len();
    tracing::warn!(step_seconds, reset_count, "the operator has accepted the system clock");
    let reset_item = |item| {
        authority.call_item(
            Target::Item(item),
            Command::ResetClock,
            PriorityClass::Merchant,
            request.deadline,
        )
    };
    let replies = stream::iter(items).map(reset_item).buffer_unordered(CONCURRENT_RESETS_MAX);
    // Other items may already have been reset, so every failure is reported as an unknown outcome.
    replies.try_for_each(async |_| Ok(())).await.map_err(|_| CallError::OutcomeUnknown)?;
    let server_time = Text(authority.get_time());
    Ok(build_json_response(StatusCode::OK, &ClockReset { server_time, step_seconds, reset_count }))
}
