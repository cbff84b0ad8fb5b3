//! Counts what a run has exercised.

use seckill::{authority::CallError, domain::*};

use crate::{
    history::{Call, RunResult},
    reference_model,
};

/// Returns one coverage counter name for each counted event, call, batch and fenced record of `run`.
pub fn list_counter_names(run: &RunResult) -> Vec<&'static str> {
    let (events, fenced_count) = reference_model::decode_accepted_events(&run.records);
    let event_names = events.iter().filter_map(|(_, event)| get_event_counter(&event.change));
    let call_names = run.history.iter().map(|call| match &call.result {
        Ok(Reply { has_changed: false, view: ReplyView::Placed(_), .. }) => "duplicate order",
        Ok(_) => "other reply",
        Err(CallError::Rejected(rejection)) => get_rejection_counter(rejection),
        Err(CallError::OutcomeUnknown) => "outcome unknown",
        Err(CallError::Overloaded) => "overloaded",
        Err(CallError::Unavailable) => "unavailable",
    });
    let batches = run.history.chunk_by(|call, next_call| call.sent_at == next_call.sent_at);
    event_names
        .chain(call_names)
        .chain(batches.filter_map(get_batch_counter))
        .chain(std::iter::repeat_n("fenced record", fenced_count))
        .collect()
}

fn get_batch_counter(calls: &[Call]) -> Option<&'static str> {
    let [first_call, _, ..] = calls else { return None };
    let has_changed = |call: &&Call| call.result.as_ref().is_ok_and(|reply| reply.has_changed);
    if first_call.result == Err(CallError::OutcomeUnknown) {
        Some("batch outcome unknown")
    } else if calls.iter().filter(has_changed).count() < 2 {
        None
    } else if matches!(first_call.command, Command::PlaceOrder(_)) {
        Some("batch placed several orders")
    } else {
        Some("batch recorded several payments")
    }
}

fn get_rejection_counter(rejection: &Rejection) -> &'static str {
    match (rejection.get_cause(), matches!(rejection, Rejection::ForVariant { .. })) {
        (Rejection::SoldOut { .. }, _) => "sold out",
        (Rejection::LimitReached, true) => "group or variant limit reached",
        (Rejection::OrderTooLarge, _) => "max_per_order reached",
        (Rejection::PaymentIdUsed { .. }, _) => "payment id used",
        (Rejection::RefundMismatch, _) => "refund id reused",
        (Rejection::RefundExceedsOrder(_), _) => "refund exceeds order",
        _ => "other reply",
    }
}

fn get_event_counter(change: &Change) -> Option<&'static str> {
    match change {
        Change::OrderChanged { cause, order, .. } => get_order_counter(cause, order),
        Change::EntryChanged { entry, .. } => {
            (entry.status == EntryStatus::Closed).then_some("entry closed")
        }
        Change::RaffleDrawn { .. } => Some("raffle drawn"),
        Change::ResultChanged { cause, .. } => {
            matches!(cause, ResultCause::Won { .. }).then_some("prize won")
        }
        Change::SaleUpdated { .. } => Some("sale updated"),
        Change::SaleCreated { .. }
        | Change::StockChanged { .. }
        | Change::DrawCreated { .. }
        | Change::DrawUpdated { .. }
        | Change::CodesAdded { .. }
        | Change::CodesRevoked { .. }
        | Change::ClockReset
        | Change::ItemDeleted => None,
    }
}

fn get_order_counter(cause: &OrderCause, order: &Order) -> Option<&'static str> {
    let is_cart = order.lines.len() > 1;
    Some(match cause {
        OrderCause::Reserved { .. } if is_cart => "cart placed",
        OrderCause::Reserved { .. } => "order placed",
        OrderCause::Expired => "hold expired",
        OrderCause::Served { .. } if is_cart => "cart served",
        OrderCause::Served { .. } => "entry served",
        OrderCause::Paid(payment) if payment.is_split => "split payment",
        OrderCause::Paid(payment) if payment.extra_minor > 0 => "payment with extra",
        OrderCause::PaidLate(_) if is_cart => "cart paid late",
        OrderCause::PaidLate(_) => "paid late",
        OrderCause::PaymentRecorded(payment) => match payment.refund_due? {
            RefundReason::Expired if is_cart => "cart paid too late",
            RefundReason::CurrencyMismatch => "currency mismatch",
            RefundReason::AlreadyPaid
            | RefundReason::Cancelled
            | RefundReason::AmountMismatch
            | RefundReason::Expired => "refund due",
        },
        OrderCause::Refunded(_) if order.state.status == OrderStatus::Paid => "partial refund",
        OrderCause::Refunded(_) => "last unit refunded",
        OrderCause::Forgiven => "order forgiven",
        OrderCause::Extended | OrderCause::Cancelled | OrderCause::Paid(_) => return None,
    })
}
