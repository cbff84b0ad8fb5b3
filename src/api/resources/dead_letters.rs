//! Dead letters of two kinds in one list: rows that SQL rejected, and events that a webhook rejected.

use hyper::{Method, StatusCode};
use tokio::time::timeout_at;

use crate::{
    api::{
        credentials::Access,
        endpoint::{Endpoint, Handler, HandlerResult, Operation},
        http::{
            problem::{ErrorCode, Problem},
            response::build_json_response,
        },
        lists::parse_page_request,
        request_context::RequestContext,
        state::ApiState,
    },
    domain::{Rejection, ResourceKind, TenantId},
    outbox::{self, DeadLetterRetrier, RetryResult},
    projection::{Cursor, RowRetryResult},
    wire::{
        Text,
        body::EmptyBody,
        common::List,
        dead_letter::{DeadLetter, DeadLetterKind, Retried},
    },
};

pub static ENDPOINTS: &[Endpoint] = &[
    Endpoint {
        method: Method::GET,
        path: "/v1/dead-letters",
        access: Access::Read,
        handler: Handler::List(|state, request| Box::pin(list_dead_letters(state, request))),
        operation: Some(Operation::new::<List<DeadLetter<serde_json::Value>>>(
            "list_dead_letters",
            "List dead letters",
        )),
    },
    Endpoint {
        method: Method::POST,
        path: "/v1/dead-letters/{id}/retry",
        access: Access::Manage,
        handler: Handler::Async(|state, request| Box::pin(retry_dead_letter(state, request))),
        operation: Some(Operation::new::<Retried>("retry_dead_letter", "Retry a dead letter")),
    },
];

async fn list_dead_letters(state: &ApiState, request: &RequestContext<'_>) -> HandlerResult {
    let page = parse_page_request(request)?;
    let rows = state.database.list_dead_letters(&page).await?;
    let events = get_retrier(state)?.outbox.list_dead_letters(&page.tenant).await?;
    let row_letters = rows.items.iter().map(|letter| DeadLetter {
        id: &letter.id,
        kind: DeadLetterKind::Row { table: letter.table.to_string(), row: &letter.row },
        error: &letter.error,
        partition: letter.partition,
        offset: letter.offset,
        created_at: Text(letter.created_at),
    });
    let events_in_page =
        events.iter().filter(|letter| page.contains_row(letter.created_at, &letter.id));
    let event_letters = events_in_page.map(|letter| DeadLetter {
        id: &letter.id,
        kind: DeadLetterKind::Event {
            destination: &letter.destination,
            event: &letter.event,
            response_body: letter.response_body.as_deref(),
        },
        error: &letter.error,
        partition: letter.partition,
        offset: letter.offset,
        created_at: Text(letter.created_at),
    });
    let mut data: Vec<_> = row_letters.chain(event_letters).collect();
    data.sort_by_key(|letter| (letter.created_at.0, letter.id));
    let has_more = rows.next.is_some() || data.len() > page.limit;
    data.truncate(page.limit);
    let last = data.last().filter(|_| has_more);
    let next = last.map(|last| Cursor::from_last_row(last.created_at.0, last.id).to_string());
    Ok(build_json_response(StatusCode::OK, &List { data, next }))
}

async fn retry_dead_letter(state: &ApiState, request: &RequestContext<'_>) -> HandlerResult {
    request.parse_json::<EmptyBody>()?;
    let tenant = &request.caller.tenant;
    let id: String = request.parse_param(0, ResourceKind::DeadLetter)?;
    let retry = async {
        if id.starts_with(outbox::ID_PREFIX) {
            retry_event(state, tenant, &id).await.map(|()| "delivered")
        } else {
            retry_row(state, tenant, &id).await.map(|()| "written")
        }
    };
    let make_timeout_error =
        |_| Problem::new(ErrorCode::OutcomeUnknown, "the retry was not confirmed in time");
    let status = timeout_at(request.deadline, retry).await.map_err(make_timeout_error)??;
    Ok(build_json_response(StatusCode::OK, &Retried { id: &id, status }))
}

async fn retry_event(state: &ApiState, tenant: &TenantId, id: &str) -> Result<(), Problem> {
    match get_retrier(state)?.retry_dead_letter(tenant, id).await? {
        RetryResult::Delivered => Ok(()),
        RetryResult::Failed(error) => Err(Problem::new(ErrorCode::RejectedAgain, error)),
        RetryResult::InFlight => {
            Err(Problem::new(ErrorCode::OutcomeUnknown, "a retry is in flight"))
        }
        RetryResult::NotFound => Err(Rejection::NotFound(ResourceKind::DeadLetter).into()),
    }
}

async fn retry_row(state: &ApiState, tenant: &TenantId, id: &str) -> Result<(), Problem> {
    match state.database.retry_dead_letter(tenant, id).await? {
        RowRetryResult::Written => Ok(()),
        RowRetryResult::RejectedAgain(error) => Err(Problem::new(ErrorCode::RejectedAgain, error)),
        RowRetryResult::NotFound => Err(Rejection::NotFound(ResourceKind::DeadLetter).into()),
    }
}

fn get_retrier(state: &ApiState) -> Result<&DeadLetterRetrier, Problem> {
    let make_starting_error =
        || Problem::new(ErrorCode::Unavailable, "the server is opening the log");
    state.dead_letter_retrier.get().ok_or_else(make_starting_error)
}
