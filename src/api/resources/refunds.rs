//! Refunds of paid orders.

use hyper::Method;

use super::orders::route_to_order;
use crate::{
    api::{
        commands::CommandResult,
        credentials::Access,
        endpoint::{Endpoint, Handler, HandlerResult, Operation},
        lists::{parse_list_query, render_page},
        request_context::RequestContext,
        state::ApiState,
    },
    domain::OrderAction,
    wire::{
        Text,
        common::List,
        order::OrderDetail,
        refund::{ListedRefund, Refund, RefundRequest},
    },
};

const LIST_FILTERS: &[&str] = &["sale"];

pub static ENDPOINTS: &[Endpoint] = &[
    Endpoint {
        method: Method::POST,
        path: "/v1/orders/{order_no}/refund",
        access: Access::Shop,
        handler: Handler::Command(refund_order),
        operation: Some(
            Operation::new::<OrderDetail>("refund_order", "Refund an order")
                .with_body::<RefundRequest>(),
        ),
    },
    Endpoint {
        method: Method::GET,
        path: "/v1/refunds",
        access: Access::Read,
        handler: Handler::List(|state, request| Box::pin(list_refunds(state, request))),
        operation: Some(
            Operation::new::<List<ListedRefund>>("list_refunds", "List refunds")
                .with_parameters(LIST_FILTERS),
        ),
    },
];

fn refund_order(request: &RequestContext<'_>) -> CommandResult {
    let refund = request.parse_json::<RefundRequest>()?.into_request()?;
    route_to_order(request, OrderAction::Refund(Box::new(refund)))
}

async fn list_refunds(state: &ApiState, request: &RequestContext<'_>) -> HandlerResult {
    let (page, filters) = parse_list_query(request, LIST_FILTERS)?;
    let refunds = state.database.list_refunds(&page, filters.sale.as_ref()).await?;
    Ok(render_page(&refunds, |row| ListedRefund {
        order_no: Text(row.order_no),
        sale: &row.sale,
        user: row.buyer.as_str(),
        refund: Refund::new(&row.refund, row.variants.iter()),
    }))
}
