//! Orders: placement, lookup, cancellation and hold extension.

use hyper::Method;
use serde::Deserialize;
use strum::VariantNames;

use super::sales::route_to_sale;
use crate::{
    api::{
        commands::CommandResult,
        credentials::Access,
        endpoint::{Endpoint, Handler, HandlerResult, Operation},
        http::problem::{ErrorCode, Problem},
        lists::{
            PAGE_SIZE_MAX, make_choice_error, parse_list_query, render_page, validate_page_size,
        },
        request_context::RequestContext,
        state::ApiState,
    },
    cluster::Target,
    domain::{self, Command, OrderAction, OrderNo, OrderStatus, ResourceKind},
    projection::OrderFilter,
    wire::{
        Text,
        common::List,
        order::{Order, OrderDetail},
        order_request::{CancelRequest, ExtendRequest, OrderRequest},
    },
};

const LIST_FILTERS: &[&str] = &["sale", "user", "status"];

pub static ENDPOINTS: &[Endpoint] =
    &[
        Endpoint {
            method: Method::POST,
            path: "/v1/sales/{sale}/orders",
            access: Access::BuyersAct,
            handler: Handler::Command(place_order),
            operation: Some(
                Operation::new::<Order>("place_order", "Place an order")
                    .with_body::<OrderRequest>()
                    .with_parameters(&["Seckill-User", "Idempotency-Key"])
                    .with_created_status(),
            ),
        },
        Endpoint {
            method: Method::GET,
            path: "/v1/sales/{sale}/orders/mine",
            access: Access::BuyersRead,
            handler: Handler::Command(list_buyer_orders),
            operation: Some(
                Operation::new::<List<Order>>("list_my_orders", "List my orders")
                    .with_parameters(&["Seckill-User", "limit", "after"]),
            ),
        },
        Endpoint {
            method: Method::GET,
            path: "/v1/orders",
            access: Access::Read,
            handler: Handler::List(|state, request| Box::pin(list_orders(state, request))),
            operation: Some(
                Operation::new::<List<Order>>("list_orders", "List orders")
                    .with_parameters(LIST_FILTERS),
            ),
        },
        Endpoint {
            method: Method::GET,
            path: "/v1/orders/{order_no}",
            access: Access::BuyersRead,
            handler: Handler::Command(get_order),
            operation: Some(
                Operation::new::<OrderDetail>("get_order", "Get an order")
                    .with_parameters(&["Seckill-User"]),
            ),
        },
        Endpoint {
            method: Method::POST,
            path: "/v1/orders/{order_no}/cancel",
            access: Access::BuyersAct,
            handler: Handler::Command(cancel_order),
            operation: Some(
                Operation::new::<OrderDetail>("cancel_order", "Cancel an order")
                    .with_body::<CancelRequest>()
                    .with_parameters(&["Seckill-User"]),
            ),
        },
        Endpoint {
            method: Method::POST,
            path: "/v1/orders/{order_no}/extend",
            access: Access::Shop,
            handler: Handler::Command(extend_hold),
            operation: Some(
                Operation::new::<OrderDetail>("extend_hold", "Extend a hold")
                    .with_body::<ExtendRequest>(),
            ),
        },
    ];

fn place_order(request: &RequestContext<'_>) -> CommandResult {
    route_order_request(request, Command::PlaceOrder)
}

/// Builds the command for an order or a waitlist entry.
pub(super) fn route_order_request(
    request: &RequestContext<'_>,
    make_command: impl FnOnce(domain::OrderRequest) -> Command,
) -> CommandResult {
    let body: OrderRequest = request.parse_json()?;
    let buyer = request.require_buyer()?;
    let key = request.parse_idempotency_key()?;
    let sale = request.parse_sale_key()?;
    let passes_gate =
        request.caller.role.is_key() || request.caller.sale.as_ref() == Some(&sale.id);
    Ok((Target::Item(sale), make_command(body.into_request(buyer, key, passes_gate)?)))
}

fn list_buyer_orders(request: &RequestContext<'_>) -> CommandResult {
    /// Allows unknown parameters, since web pages add some to bypass caches.
    #[derive(Deserialize)]
    struct Query {
        limit: Option<usize>,
        after: Option<Text<OrderNo>>,
    }
    let Query { limit, after } = request.parse_query()?;
    let after = after.map(|Text(order_no)| order_no);
    let buyer = request.require_buyer()?;
    let limit = validate_page_size(limit.unwrap_or(PAGE_SIZE_MAX))?;
    route_to_sale(request, Command::ListBuyerOrders { buyer, after, limit })
}

async fn list_orders(state: &ApiState, request: &RequestContext<'_>) -> HandlerResult {
    let (page, filters) = parse_list_query(request, LIST_FILTERS)?;
    let status = filters.status.map(|status| status.parse()).transpose();
    let status = status.map_err(|_| make_choice_error("status", OrderStatus::VARIANTS))?;
    let filter = OrderFilter { sale: filters.sale, buyer: filters.buyer, status };
    let orders = state.database.list_orders(&page, &filter).await?;
    Ok(render_page(&orders, |(sale, order)| Order::new(sale, order)))
}

fn get_order(request: &RequestContext<'_>) -> CommandResult {
    route_to_order(request, OrderAction::Get)
}

fn cancel_order(request: &RequestContext<'_>) -> CommandResult {
    let CancelRequest { forgive } = request.parse_json()?;
    if forgive && !request.caller.role.is_key() {
        return Err(Problem::new(ErrorCode::Forbidden, "only a key may set `forgive`"));
    }
    route_to_order(request, OrderAction::Cancel { forgive })
}

fn extend_hold(request: &RequestContext<'_>) -> CommandResult {
    let ExtendRequest { expires_at: Text(expires_at) } = request.parse_json()?;
    route_to_order(request, OrderAction::Extend { expires_at })
}

pub(super) fn route_to_order(request: &RequestContext<'_>, action: OrderAction) -> CommandResult {
    let order_no: OrderNo = request.parse_param(0, ResourceKind::Order)?;
    let command = Command::ActOnOrder { order_no, buyer: request.caller.buyer.clone(), action };
    Ok((Target::ByNumber(request.caller.tenant.clone(), order_no.item_number), command))
}
