//! Batches of orders and of payments, for a shop's back end.

use hyper::Method;

use crate::{
    api::{
        batch::{BatchKind, ParsedBatch, parse_batch},
        credentials::Access,
        endpoint::{Endpoint, Handler, Operation},
        http::problem::Problem,
        request_context::RequestContext,
    },
    cluster::Target,
    domain::{Command, ItemKey, OrderAction, OrderNo, Rejection, ResourceKind},
    wire::{
        Id,
        batch::{Batch, BatchResults},
        order::{Order, PaymentResult},
        order_request::BatchedOrderRequest,
        payment::BatchedPaymentRequest,
    },
};

pub static ENDPOINTS: &[Endpoint] = &[
    Endpoint {
        method: Method::POST,
        path: "/v1/batch/orders",
        access: Access::Shop,
        handler: Handler::Batch(place_orders),
        operation: Some(
            Operation::new::<BatchResults<Order>>("place_orders", "Place a batch of orders")
                .with_body::<Batch<BatchedOrderRequest>>()
                .with_parameters(&["Prefer"]),
        ),
    },
    Endpoint {
        method: Method::POST,
        path: "/v1/batch/payments",
        access: Access::Shop,
        handler: Handler::Batch(record_payments),
        operation: Some(
            Operation::new::<BatchResults<PaymentResult>>(
                "record_payments",
                "Record a batch of payments",
            )
            .with_body::<Batch<BatchedPaymentRequest>>()
            .with_parameters(&["Prefer"]),
        ),
    },
];

fn place_orders(request: &RequestContext<'_>) -> Result<ParsedBatch, Problem> {
    parse_batch(request, BatchKind::Orders, |order: BatchedOrderRequest| {
        let (Id(sale), Id(buyer), key, body) = order.into_parts();
        buyer.check_header_safe().map_err(|error| error.for_field("user"))?;
        let sale = sale.parse().map_err(|_| Rejection::NotFound(ResourceKind::Sale))?;
        let order = body.into_request(buyer, key.map(|Id(key)| key), true)?;
        let target = Target::Item(ItemKey::for_sale(request.caller.tenant.clone(), sale));
        Ok((target, Command::PlaceOrder(order)))
    })
}

fn record_payments(request: &RequestContext<'_>) -> Result<ParsedBatch, Problem> {
    parse_batch(request, BatchKind::Payments, |payment: BatchedPaymentRequest| {
        let (Id(order_no), body) = payment.into_parts();
        let action = OrderAction::Pay(Box::new(body.into_request()?));
        let order_no: OrderNo =
            order_no.parse().map_err(|_| Rejection::NotFound(ResourceKind::Order))?;
        let target = Target::ByNumber(request.caller.tenant.clone(), order_no.item_number);
        Ok((target, Command::ActOnOrder { order_no, buyer: None, action }))
    })
}
