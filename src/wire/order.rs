//! Orders, and the responses that contain an order.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    common::{Time, get_variant_field},
    payment::Payment,
    refund::Refund,
    values::{Text, to_raw_json},
};
use crate::domain::{self, ItemId, Lines, Money, OrderNo, OrderSnapshot};

#[derive(Serialize, JsonSchema)]
pub struct Order<'a> {
    order_no: Text<OrderNo>,
    sale: &'a ItemId,
    /// Null, like `unit_price`, with several lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<Option<&'a ItemId>>,
    user: &'a str,
    quantity: u32,
    unit_price: Option<Text<Money>>,
    amount: Text<Money>,
    currency: &'a str,
    status: &'static str,
    created_at: Time,
    expires_at: Option<Time>,
    paid_at: Option<Time>,
    refunded_at: Option<Time>,
    refunded_quantity: u32,
    refunded_amount: Text<Money>,
    #[schemars(with = "Vec<OrderLine<'a>>")]
    lines: Lines<OrderLine<'a>>,
    metadata: Option<&'a RawValue>,
}

#[derive(Serialize, JsonSchema)]
struct OrderLine<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<&'a ItemId>,
    quantity: u32,
    unit_price: Text<Money>,
    amount: Text<Money>,
    refunded_quantity: u32,
}

impl<'a> From<&'a domain::OrderLine> for OrderLine<'a> {
    fn from(line: &'a domain::OrderLine) -> Self {
        Self {
            variant: line.selection.variant.as_ref(),
            quantity: line.selection.quantity,
            unit_price: Text(line.unit_price),
            amount: Text(line.get_amount()),
            refunded_quantity: line.refunded_quantity,
        }
    }
}

impl<'a> Order<'a> {
    pub fn new(sale: &'a ItemId, order: &'a domain::Order) -> Self {
        let only_line = order.get_only_line();
        Self {
            order_no: Text(order.order_no),
            sale,
            variant: get_variant_field(only_line.map(|line| &line.selection)),
            user: order.buyer.as_str(),
            quantity: order.get_quantity(),
            unit_price: only_line.map(|line| Text(line.unit_price)),
            amount: Text(order.get_amount()),
            currency: order.lines[0].unit_price.currency.get_code(),
            status: order.state.status.into(),
            created_at: Text(order.state.created_at),
            expires_at: order.state.expires_at.map(Text),
            paid_at: order.state.paid_at.map(Text),
            refunded_at: order.state.refunded_at.map(Text),
            refunded_quantity: order.get_refunded_quantity(),
            refunded_amount: Text(order.get_refunded_amount()),
            lines: order.lines.iter().map(OrderLine::from).collect(),
            metadata: to_raw_json(&order.metadata),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct OrderWithSnapshot<'a> {
    #[serde(flatten)]
    order: Order<'a>,
    snapshot: Snapshot<'a>,
}

#[derive(Serialize, JsonSchema)]
struct Snapshot<'a> {
    name: &'a str,
    price: Text<Money>,
    product: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    variants: Vec<VariantSnapshot<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct VariantSnapshot<'a> {
    id: &'a ItemId,
    name: Option<&'a str>,
    product: Option<&'a RawValue>,
    group: Option<&'a ItemId>,
}

impl<'a> OrderWithSnapshot<'a> {
    pub fn new(sale: &'a ItemId, order: &'a domain::Order, snapshot: &'a OrderSnapshot) -> Self {
        let variants = snapshot.variants.iter().map(|(variant, group)| VariantSnapshot {
            id: &variant.id,
            name: variant.listing.name.as_deref(),
            product: to_raw_json(&variant.listing.product),
            group: group.as_ref(),
        });
        let snapshot = Snapshot {
            name: &snapshot.name,
            price: Text(snapshot.price),
            product: to_raw_json(&snapshot.product),
            variants: variants.collect(),
        };
        Self { order: Order::new(sale, order), snapshot }
    }
}

/// The `data` of an order's event.
#[derive(Serialize)]
pub struct OrderEventData<'a> {
    #[serde(flatten)]
    pub order: OrderWithSnapshot<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refund: Option<Refund<'a>>,
}

#[derive(Serialize, JsonSchema)]
pub struct OrderDetail<'a> {
    #[serde(flatten)]
    order: OrderWithSnapshot<'a>,
    payments: Vec<Payment<'a>>,
    refunds: Vec<Refund<'a>>,
}

impl<'a> OrderDetail<'a> {
    pub fn new(sale: &'a ItemId, detail: &'a domain::OrderDetail) -> Self {
        Self {
            order: OrderWithSnapshot::new(sale, &detail.order, &detail.snapshot),
            payments: detail.payments.iter().map(Payment::from).collect(),
            refunds: detail
                .refunds
                .iter()
                .map(|refund| Refund::for_order(refund, &detail.order))
                .collect(),
        }
    }
}

/// The response to a payment or to its settlement.
#[derive(Serialize, JsonSchema)]
pub struct PaymentResult<'a> {
    #[serde(flatten)]
    payment: Payment<'a>,
    repeat: bool,
    order: OrderDetail<'a>,
}

impl<'a> PaymentResult<'a> {
    pub fn new(
        reply: &'a domain::Reply,
        payment: &'a domain::Payment,
        detail: &'a domain::OrderDetail,
    ) -> Self {
        Self {
            payment: payment.into(),
            repeat: !reply.has_changed,
            order: OrderDetail::new(&reply.item, detail),
        }
    }
}
