//! Payments of an order, and the settlement of refunds that are due.

use hyper::Method;

use super::orders::route_to_order;
use crate::{
    api::{
        commands::CommandResult,
        credentials::Access,
        endpoint::{Endpoint, Handler, HandlerResult, Operation},
        lists::{parse_choice, parse_list_query, render_page},
        request_context::RequestContext,
        state::ApiState,
    },
    domain::{OrderAction, Payment, PaymentId, ResourceKind},
    projection::PaymentFilter,
    wire::{
        Text,
        body::EmptyBody,
        common::List,
        order::PaymentResult,
        payment::{ListedPayment, PaymentRequest},
    },
};

const LIST_FILTERS: &[&str] = &["outcome", "settled"];
const OUTCOMES: &[&str] = &[Payment::CONFIRMED, Payment::REFUND_DUE];

pub static ENDPOINTS: &[Endpoint] = &[
    Endpoint {
        method: Method::POST,
        path: "/v1/orders/{order_no}/payments",
        access: Access::Shop,
        handler: Handler::Command(record_payment),
        operation: Some(
            Operation::new::<PaymentResult>("record_payment", "Record a payment")
                .with_body::<PaymentRequest>(),
        ),
    },
    Endpoint {
        method: Method::POST,
        path: "/v1/orders/{order_no}/payments/{payment_id}/settle",
        access: Access::Shop,
        handler: Handler::Command(settle_refund),
        operation: Some(Operation::new::<PaymentResult>("settle_refund", "Settle a refund")),
    },
    Endpoint {
        method: Method::POST,
        path: "/v1/orders/{order_no}/payments/settle",
        access: Access::Shop,
        handler: Handler::Command(settle_dot_payment),
        operation: None,
    },
    Endpoint {
        method: Method::POST,
        path: "/v1/orders/{order_no}/settle",
        access: Access::Shop,
        handler: Handler::Command(settle_dot_dot_payment),
        operation: None,
    },
    Endpoint {
        method: Method::GET,
        path: "/v1/payments",
        access: Access::Read,
        handler: Handler::List(|state, request| Box::pin(list_payments(state, request))),
        operation: Some(
            Operation::new::<List<ListedPayment>>("list_payments", "List payments")
                .with_parameters(LIST_FILTERS),
        ),
    },
];

fn record_payment(request: &RequestContext<'_>) -> CommandResult {
    let payment = request.parse_json::<PaymentRequest>()?.into_request()?;
    route_to_order(request, OrderAction::Pay(Box::new(payment)))
}

fn settle_refund(request: &RequestContext<'_>) -> CommandResult {
    settle_payment(request, request.parse_param(1, ResourceKind::Payment)?)
}

/// HTTP clients normalize `…/payments/./settle` to `…/payments/settle`, even if the dot is encoded.
fn settle_dot_payment(request: &RequestContext<'_>) -> CommandResult {
    settle_payment(request, ".".parse()?)
}

/// HTTP clients normalize `…/payments/../settle` to `…/settle`.
fn settle_dot_dot_payment(request: &RequestContext<'_>) -> CommandResult {
    settle_payment(request, "..".parse()?)
}

fn settle_payment(request: &RequestContext<'_>, payment_id: PaymentId) -> CommandResult {
    request.parse_json::<EmptyBody>()?;
    route_to_order(request, OrderAction::Settle(payment_id))
}

async fn list_payments(state: &ApiState, request: &RequestContext<'_>) -> HandlerResult {
    let (page, filters) = parse_list_query(request, LIST_FILTERS)?;
    let outcome = parse_choice("outcome", filters.outcome, OUTCOMES)?;
    let filter = PaymentFilter { outcome, settled: filters.settled };
    let payments = state.database.list_payments(&page, &filter).await?;
    Ok(render_page(&payments, |row| ListedPayment {
        order_no: Text(row.order_no),
        sale: &row.sale,
        payment: (&row.payment).into(),
    }))
}
