//! The stored types that format 2 adds. `golden-v2.txt` pins their bytes.

use super::{
    stored_form::{NonEmptyList, StoredForm, stored_as, stored_enum, stored_struct},
    v1::{EntryStatus, Money, OrderNo, OrderStatus, Stock, Timestamp},
};
use crate::domain;

stored_as! {
    domain::RefundId => &'a str: domain::RefundId::as_str, domain::RefundId::new_unchecked;
    domain::Metadata => &'a str: domain::Metadata::as_json, domain::Metadata::new_unchecked;
}

stored_struct!(Listing<'a> for Listing {
    name: Option<&'a str>,
    product: Option<&'a str>,
    starts_at: Option<Timestamp>,
    ends_at: Option<Timestamp>,
    paused: bool,
    limit_per_user: Option<u32>,
});
stored_struct!(Group<'a> for Group { id: &'a str, counter: Option<u16>, listing: Listing<'a> });
stored_struct!(Variant<'a> for Variant {
    id: &'a str,
    price: Option<Money>,
    group: Option<u16>,
    counter: u16,
    max_units: Option<u64>,
    listing: Listing<'a>,
});

stored_struct!(Selection<'a> for Selection {
    variant: Option<&'a str>,
    variant_index: u16,
    counter: u16,
    quantity: u32,
});
stored_struct!(OrderLine<'a> for OrderLine {
    selection: Selection<'a>,
    unit_price: Money,
    refunded_quantity: u32,
});
stored_struct!(Order<'a> for Order {
    order_no: OrderNo,
    buyer: &'a str,
    lines: NonEmptyList<OrderLine<'a>>,
    metadata: Option<&'a str>,
    refunded_minor: u64,
    state: OrderState,
});
stored_struct!(OrderState for OrderState {
    revision: u32,
    status: OrderStatus,
    is_abandoned: bool,
    created_at: Timestamp,
    expires_at: Option<Timestamp>,
    paid_at: Option<Timestamp>,
    refunded_at: Option<Timestamp>,
});
stored_enum!(OrderCause<'a> for OrderCause {
    Reserved { key as idempotency_key: Option<&'a str> },
    Extended,
    Cancelled,
    Expired,
    Paid { 0 as payment: Box<Payment<'a>> },
    PaidLate { 0 as payment: Box<Payment<'a>> },
    PaymentRecorded { 0 as payment: Box<Payment<'a>> },
    Refunded { 0 as refund: Box<Refund<'a>> },
    Served { entry as entry_index: u32, entered_at as entry_created_at: Timestamp },
    Forgiven,
});
stored_struct!(Payment<'a> for Payment {
    id: &'a str,
    amount: Money,
    extra_minor: u64,
    is_split: bool,
    refund_due: Option<RefundReason>,
    received_at: Timestamp,
    settled_at: Option<Timestamp>,
});
stored_enum!(RefundReason for RefundReason {
    AlreadyPaid,
    Cancelled,
    AmountMismatch,
    Expired,
    CurrencyMismatch,
});
stored_struct!(Refund<'a> for Refund {
    index: u32,
    id: Option<&'a str>,
    request_hash: u64,
    quantities: Vec<u32>,
    amount: Money,
    restock: bool,
    created_at: Timestamp,
});
stored_struct!(VariantUnits for VariantUnits { reserved: u64, sold: u64 });
stored_struct!(Balances for Balances {
    counters: NonEmptyList<(u16, Stock)>,
    variants: Vec<(u16, VariantUnits)>,
});

stored_struct!(Entry<'a> for Entry {
    index: u32,
    buyer: &'a str,
    lines: NonEmptyList<Selection<'a>>,
    metadata: Option<&'a str>,
    status: EntryStatus,
    order_no: Option<OrderNo>,
    created_at: Timestamp,
});
