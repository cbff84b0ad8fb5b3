//! Parses a batch's requests, and groups their commands by sale.

use hyper::header::HeaderName;
use indexmap::IndexMap;
use serde::Deserialize;

use crate::{
    api::{
        commands::CommandResult,
        http::problem::{ErrorCode, Problem},
        request_context::RequestContext,
    },
    cluster::Target,
    domain::{Command, TenantId, ValidationError},
    wire::{
        batch::{REQUESTS_MAX, parse_valid_batch, split_batch},
        body::{BodyError, parse_body},
    },
};

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum BatchKind {
    Orders,
    Payments,
}

pub struct ParsedBatch {
    pub(super) kind: BatchKind,
    pub(super) tenant: TenantId,
    pub(super) body_bytes: usize,
    pub(super) is_minimal: bool,
    /// Each sale's commands, in request order.
    pub(super) commands_by_sale: IndexMap<Target, Vec<Command>>,
    /// For each request: the index of its sale, or why it is invalid.
    pub(super) sale_indexes: Vec<Result<usize, Box<Problem>>>,
}

pub fn parse_batch<'a, Request: Deserialize<'a>>(
    request: &RequestContext<'a>,
    kind: BatchKind,
    build_command: impl Fn(Request) -> CommandResult,
) -> Result<ParsedBatch, Problem> {
    // Ignoring either would silently drop what the caller relies on.
    for header in ["Seckill-User", "Idempotency-Key"] {
        if request.head.headers.contains_key(header) {
            let error = ValidationError::new(
                "does not apply to a batch; its requests have their own fields",
            );
            return Err(error.for_field(header).into());
        }
    }
    let requests = parse_requests::<Request>(request.body)?;
    let request_count = requests.len();
    let mut commands_by_sale = IndexMap::<Target, Vec<Command>>::new();
    let mut last_index = 0;
    let mut add_request = |parsed: Result<Request, BodyError>| {
        let (target, command) = build_command(parsed?)?;
        // Consecutive requests are usually for one sale, so the last index saves a hash lookup.
        if commands_by_sale.get_index(last_index).is_none_or(|(last, _)| *last != target) {
            let capacity = if commands_by_sale.is_empty() { request_count } else { 0 };
            let entry = commands_by_sale.entry(target);
            last_index = entry.index();
            entry.or_insert_with(|| Vec::with_capacity(capacity));
        }
        commands_by_sale[last_index].push(command);
        Ok(last_index)
    };
    let sale_indexes =
        requests.into_iter().map(|parsed| add_request(parsed).map_err(Box::new)).collect();
    Ok(ParsedBatch {
        kind,
        tenant: request.caller.tenant.clone(),
        body_bytes: request.body.len(),
        is_minimal: prefers_minimal_results(request),
        commands_by_sale,
        sale_indexes,
    })
}

/// A valid batch is parsed in one pass. Otherwise each request is parsed again by itself.
fn parse_requests<'a, Request: Deserialize<'a>>(
    body: &'a [u8],
) -> Result<Vec<Result<Request, BodyError>>, Problem> {
    let check_count = |count: usize| {
        let make_error = || {
            Problem::new(
                ErrorCode::TooLarge,
                format!("the batch has {count} requests, and the limit is {REQUESTS_MAX}"),
            )
        };
        (count <= REQUESTS_MAX).ok_or_else(make_error)
    };
    if let Some(requests) = parse_valid_batch(body) {
        check_count(requests.len())?;
        return Ok(requests.into_iter().map(Ok).collect());
    }
    let requests = split_batch(body)?;
    check_count(requests.len())?;
    Ok(requests.into_iter().map(|json| parse_body(json.get().as_bytes())).collect())
}

/// RFC 7240: any number of headers, each a list of preferences with optional parameters.
fn prefers_minimal_results(request: &RequestContext<'_>) -> bool {
    let headers = request.head.headers.get_all(const { HeaderName::from_static("prefer") });
    let mut preferences =
        headers.iter().flat_map(|value| value.to_str()).flat_map(|list| list.split(','));
    preferences.any(|preference| {
        let without_parameters = preference.split(';').next().unwrap_or_default();
        without_parameters.split_once('=').is_some_and(|(name, value)| {
            name.trim().eq_ignore_ascii_case("return")
                && value.trim().trim_matches('"') == "minimal"
        })
    })
}
