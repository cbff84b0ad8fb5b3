//! The order and entry events of format 1, which have one line each. They are frozen, and are only
//! read.

use bincode::BorrowDecode;

use super::{
    stored_form::StoredForm,
    v1::{EntryStatus, Money, OrderNo, OrderStatus, Stock, Timestamp},
};
use crate::domain::{self, Change};

#[derive(BorrowDecode)]
pub(super) struct OrderChanged<'a> {
    cause: OrderCause<'a>,
    order_no: OrderNo,
    buyer: &'a str,
    variant: Option<&'a str>,
    unit_price: Money,
    counter: u16,
    quantity: u32,
    revision: u32,
    status: OrderStatus,
    is_abandoned: bool,
    created_at: Timestamp,
    expires_at: Option<Timestamp>,
    paid_at: Option<Timestamp>,
    refunded_at: Option<Timestamp>,
    balance: Stock,
}

#[derive(BorrowDecode)]
enum OrderCause<'a> {
    Reserved { key: Option<&'a str> },
    Extended,
    Cancelled,
    Expired,
    Paid(Box<Payment<'a>>),
    PaidLate(Box<Payment<'a>>),
    PaymentRecorded(Box<Payment<'a>>),
    Refunded { restock: bool },
    Served { entry: u32, entered_at: Timestamp },
}

#[derive(BorrowDecode)]
struct Payment<'a> {
    id: &'a str,
    amount: Money,
    refund_due: Option<RefundReason>,
    received_at: Timestamp,
    settled_at: Option<Timestamp>,
}

#[derive(BorrowDecode)]
enum RefundReason {
    AlreadyPaid,
    Cancelled,
    AmountMismatch,
    Expired,
}

#[derive(BorrowDecode)]
pub(super) struct EntryChanged<'a> {
    index: u32,
    buyer: &'a str,
    variant: Option<&'a str>,
    counter: u16,
    quantity: u32,
    status: EntryStatus,
    order_no: Option<OrderNo>,
    created_at: Timestamp,
    key: Option<&'a str>,
}

/// Each variant has its own counter, at its own index.
fn make_selection(variant: Option<&str>, counter: u16, quantity: u32) -> domain::Selection {
    domain::Selection { variant: variant.into_domain(), variant_index: counter, counter, quantity }
}

impl OrderChanged<'_> {
    /// A refund is always of the whole order.
    #[inline]
    pub fn into_change(self) -> Change {
        let is_refunded = matches!(self.status, OrderStatus::Refunded);
        let line = domain::OrderLine {
            selection: make_selection(self.variant, self.counter, self.quantity),
            unit_price: self.unit_price.into_domain(),
            refunded_quantity: if is_refunded { self.quantity } else { 0 },
        };
        let order = domain::Order {
            order_no: self.order_no.into_domain(),
            buyer: self.buyer.into_domain(),
            refunded_minor: if is_refunded { line.get_amount().minor } else { 0 },
            lines: [line].into(),
            metadata: None,
            state: domain::OrderState {
                revision: self.revision,
                status: self.status.into_domain(),
                is_abandoned: self.is_abandoned,
                created_at: self.created_at.into_domain(),
                expires_at: self.expires_at.into_domain(),
                paid_at: self.paid_at.into_domain(),
                refunded_at: self.refunded_at.into_domain(),
            },
        };
        let counters = [(self.counter, self.balance.into_domain())].into();
        let balances = domain::Balances { counters, variants: Vec::new() };
        Change::OrderChanged { cause: self.cause.into_cause(&order), order, balances }
    }
}

impl OrderCause<'_> {
    fn into_cause(self, order: &domain::Order) -> domain::OrderCause {
        use domain::OrderCause as Cause;
        match self {
            Self::Reserved { key } => Cause::Reserved { key: key.into_domain() },
            Self::Extended => Cause::Extended,
            Self::Cancelled => Cause::Cancelled,
            Self::Expired => Cause::Expired,
            Self::Paid(payment) => Cause::Paid(payment.into_payment()),
            Self::PaidLate(payment) => Cause::PaidLate(payment.into_payment()),
            Self::PaymentRecorded(payment) => Cause::PaymentRecorded(payment.into_payment()),
            Self::Refunded { restock } => Cause::Refunded(Box::new(domain::Refund {
                index: 0,
                id: None,
                request_hash: 0,
                quantities: vec![order.get_quantity()],
                amount: order.get_amount(),
                restock,
                created_at: order.state.refunded_at.unwrap_or(order.state.created_at),
            })),
            Self::Served { entry, entered_at } => {
                Cause::Served { entry, entered_at: entered_at.into_domain() }
            }
        }
    }
}

impl Payment<'_> {
    fn into_payment(self) -> Box<domain::Payment> {
        let to_reason = |reason| match reason {
            RefundReason::AlreadyPaid => domain::RefundReason::AlreadyPaid,
            RefundReason::Cancelled => domain::RefundReason::Cancelled,
            RefundReason::AmountMismatch => domain::RefundReason::AmountMismatch,
            RefundReason::Expired => domain::RefundReason::Expired,
        };
        Box::new(domain::Payment {
            id: self.id.into_domain(),
            amount: self.amount.into_domain(),
            extra_minor: 0,
            is_split: false,
            refund_due: self.refund_due.map(to_reason),
            received_at: self.received_at.into_domain(),
            settled_at: self.settled_at.into_domain(),
        })
    }
}

impl EntryChanged<'_> {
    pub fn into_change(self) -> Change {
        let entry = domain::Entry {
            index: self.index,
            buyer: self.buyer.into_domain(),
            lines: [make_selection(self.variant, self.counter, self.quantity)].into(),
            metadata: None,
            status: self.status.into_domain(),
            order_no: self.order_no.into_domain(),
            created_at: self.created_at.into_domain(),
        };
        Change::EntryChanged { entry, key: self.key.into_domain() }
    }
}
