//! Entries of a sale's waitlist or raffle.

use hyper::Method;
use serde::Deserialize;
use strum::VariantNames;

use super::{orders::route_order_request, sales::route_to_sale};
use crate::{
    api::{
        commands::CommandResult,
        credentials::Access,
        endpoint::{Endpoint, Handler, HandlerResult, Operation},
        lists::{check_item_exists, parse_list_query, render_page},
        request_context::RequestContext,
        state::ApiState,
    },
    domain::{BuyerId, Command, EntryStatus, ValidationError},
    wire::{Text, common::List, entry::Entry, order_request::OrderRequest},
};

const LIST_FILTERS: &[&str] = &["user", "status"];

pub static ENDPOINTS: &[Endpoint] = &[
    Endpoint {
        method: Method::GET,
        path: "/v1/sales/{sale}/entries",
        access: Access::Read,
        handler: Handler::List(|state, request| Box::pin(list_entries(state, request))),
        operation: Some(
            Operation::new::<List<Entry>>("list_entries", "List entries")
                .with_parameters(LIST_FILTERS),
        ),
    },
    Endpoint {
        method: Method::POST,
        path: "/v1/sales/{sale}/entries",
        access: Access::BuyersAct,
        handler: Handler::Command(enter_waitlist),
        operation: Some(
            Operation::new::<Entry>("enter_waiting_list", "Enter a waiting list")
                .with_body::<OrderRequest>()
                .with_parameters(&["Seckill-User", "Idempotency-Key"])
                .with_created_status(),
        ),
    },
    Endpoint {
        method: Method::GET,
        path: "/v1/sales/{sale}/entries/mine",
        access: Access::BuyersRead,
        handler: Handler::Command(get_buyer_entry),
        operation: Some(
            Operation::new::<Entry>("get_my_entry", "Get my entry")
                .with_parameters(&["Seckill-User", "user"]),
        ),
    },
    Endpoint {
        method: Method::DELETE,
        path: "/v1/sales/{sale}/entries/mine",
        access: Access::BuyersAct,
        handler: Handler::Command(leave_waitlist),
        operation: Some(
            Operation::new::<Entry>("leave_waiting_list", "Leave a waiting list")
                .with_parameters(&["Seckill-User", "user"]),
        ),
    },
];

async fn list_entries(state: &ApiState, request: &RequestContext<'_>) -> HandlerResult {
    let (page, filters) = parse_list_query(request, LIST_FILTERS)?;
    let sale = request.parse_sale_key()?;
    let filter = filters.into_item_row_filter(&sale, EntryStatus::VARIANTS)?;
    let entries = state.database.list_entries(&page, &filter).await?;
    check_item_exists(state, request, &sale, &entries).await?;
    Ok(render_page(&entries, |entry| Entry::new(&sale.id, entry, None)))
}

fn enter_waitlist(request: &RequestContext<'_>) -> CommandResult {
    route_order_request(request, Command::EnterWaitlist)
}

fn get_buyer_entry(request: &RequestContext<'_>) -> CommandResult {
    let buyer = parse_entry_buyer(request)?;
    route_to_sale(request, Command::ActOnEntry { buyer, should_leave: false })
}

fn leave_waitlist(request: &RequestContext<'_>) -> CommandResult {
    let buyer = parse_entry_buyer(request)?;
    route_to_sale(request, Command::ActOnEntry { buyer, should_leave: true })
}

/// With a key, `?user=` names a stored buyer whose id is not valid in the `Seckill-User` header.
fn parse_entry_buyer(request: &RequestContext<'_>) -> Result<BuyerId, ValidationError> {
    #[derive(Deserialize)]
    struct Query {
        user: Option<Text<BuyerId>>,
    }
    if request.caller.buyer.is_none()
        && let Query { user: Some(Text(buyer)) } = request.parse_query()?
    {
        return Ok(buyer);
    }
    request.require_buyer()
}
