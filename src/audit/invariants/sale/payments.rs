//! Payments: their ids, their outcomes, and the revenue that they make.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use xxhash_rust::xxh3::xxh3_128;

use super::{SaleModel, refunds::sum_order_minor};
use crate::{
    audit::invariants::{counters::Counters, violations::Violations},
    domain::{Order, OrderCause, OrderIndex, OrderState, OrderStatus, Payment, RefundReason},
};

type PaymentIdHash = [u8; 16];

/// Ordered by id, so that the orders with one id are adjacent.
#[derive(Default)]
pub(super) struct Payments(BTreeMap<(PaymentIdHash, OrderIndex), PaymentModel>);

#[derive(Clone, Copy, PartialEq)]
struct PaymentModel {
    /// Of the amounts and the time of receipt.
    terms_hash: u64,
    refund_due: Option<RefundReason>,
    is_split: bool,
    is_settled: bool,
}

impl PaymentModel {
    fn from_payment(payment: &Payment) -> Self {
        let Payment { amount, extra_minor, is_split, refund_due, received_at, .. } = *payment;
        let mut hasher = DefaultHasher::new();
        (amount.minor, amount.currency.to_parts(), extra_minor, received_at.as_millis())
            .hash(&mut hasher);
        let is_settled = payment.settled_at.is_some();
        Self { terms_hash: hasher.finish(), refund_due, is_split, is_settled }
    }
}

impl Payments {
    /// Returns whether `payment` is new or corrected, so that its outcome has just been decided.
    fn add_payment(
        &mut self,
        order_index: OrderIndex,
        payment: &Payment,
        allows_duplicate_id: bool,
        violations: &mut Violations,
    ) -> bool {
        let id_hash = xxh3_128(payment.id.as_str().as_bytes()).to_le_bytes();
        let model = PaymentModel::from_payment(payment);
        let previous = self.0.insert((id_hash, order_index), model);
        if model.is_settled {
            violations.check_rule(
                model.refund_due.is_some()
                    && previous == Some(PaymentModel { is_settled: false, ..model }),
                "no such refund was due",
            );
            return false;
        }
        let is_mismatch = |model: PaymentModel| {
            model.refund_due == Some(RefundReason::AmountMismatch) && !model.is_settled
        };
        violations.check_rule(
            previous.is_none_or(|previous| is_mismatch(previous) && !is_mismatch(model)),
            "the payment was already recorded",
        );
        // Either all payments with one id are split or none is, so one of them represents the rest.
        let mut same_id = self.0.range((id_hash, 0)..=(id_hash, OrderIndex::MAX));
        let other = same_id.find(|((_, index), _)| *index != order_index);
        violations.check_rule(
            allows_duplicate_id || other.is_none_or(|(_, other)| other.is_split && model.is_split),
            "another order has the same payment_id",
        );
        true
    }
}

impl SaleModel {
    /// Does nothing unless `cause` has a payment. The caller has not moved the order's units yet.
    pub(super) fn apply_payment(
        &mut self,
        cause: &OrderCause,
        order: &Order,
        previous_status: OrderStatus,
        counters: &Counters,
        violations: &mut Violations,
    ) {
        let Some(payment) = cause.get_payment() else { return };
        violations.check_rule(
            payment.refund_due.is_some() == matches!(cause, OrderCause::PaymentRecorded(_)),
            "the payment's outcome does not match the event",
        );
        if !self.payments.add_payment(
            order.order_no.index,
            payment,
            self.has_legacy_rules,
            violations,
        ) {
            return;
        }
        violations.check_rule(
            payment.extra_minor <= payment.amount.minor,
            "extra_amount exceeds the payment's amount",
        );
        let expected_reason = find_mandatory_reason(order, previous_status, payment);
        let is_late = expected_reason.is_none() && previous_status == OrderStatus::Expired;
        if is_late && payment.refund_due.is_none() {
            self.check_allocation(order, None, counters, violations);
        } else if is_late && payment.refund_due == Some(RefundReason::Expired) {
            let could_allocate = Violations::is_satisfied(|violations| {
                self.check_allocation(order, None, counters, violations)
            });
            violations.check_rule(!could_allocate, "the late payment could have taken its units");
        } else if payment.refund_due != expected_reason {
            let format_outcome =
                |reason: Option<RefundReason>| reason.map_or("confirmed", <&str>::from);
            violations.add_message(&format!(
                "the payment's outcome is {}, and should be {}",
                format_outcome(payment.refund_due),
                format_outcome(expected_reason)
            ));
        }
    }
}

/// The reason for a refund that applies whatever the stock is.
fn find_mandatory_reason(
    order: &Order,
    status: OrderStatus,
    payment: &Payment,
) -> Option<RefundReason> {
    let currency_code = payment.amount.currency.get_code();
    match status {
        OrderStatus::Paid | OrderStatus::Refunded => Some(RefundReason::AlreadyPaid),
        OrderStatus::Cancelled => Some(RefundReason::Cancelled),
        OrderStatus::Reserved | OrderStatus::Expired => {
            if order.lines.iter().any(|line| line.unit_price.currency.get_code() != currency_code) {
                Some(RefundReason::CurrencyMismatch)
            } else {
                (compute_net_minor(payment) != sum_order_minor(order))
                    .then_some(RefundReason::AmountMismatch)
            }
        }
    }
}

fn compute_net_minor(payment: &Payment) -> i128 {
    i128::from(payment.amount.minor) - i128::from(payment.extra_minor)
}

/// Confirmed payments, less extras and refunds, must equal revenue, so each event must change both
/// sums alike. `before` has the order's previous state and refunded amount.
pub(super) fn check_revenue(
    cause: &OrderCause,
    order: &Order,
    before: Option<(OrderState, u64)>,
    violations: &mut Violations,
) {
    let compute_revenue = |(state, refunded_minor): (OrderState, u64)| match state.status {
        OrderStatus::Paid | OrderStatus::Refunded => {
            sum_order_minor(order) - i128::from(refunded_minor)
        }
        OrderStatus::Reserved | OrderStatus::Cancelled | OrderStatus::Expired => 0,
    };
    let revenue_delta =
        compute_revenue((order.state, order.refunded_minor)) - before.map_or(0, compute_revenue);
    let received_delta = if let OrderCause::Refunded(refund) = cause {
        -i128::from(refund.amount.minor)
    } else {
        let confirmed = cause.get_payment().filter(|payment| payment.refund_due.is_none());
        confirmed.map_or(0, compute_net_minor)
    };
    if received_delta != revenue_delta {
        violations.add_message(&format!(
            "confirmed payments less extras and refunds change by {received_delta} minor units, \
             but revenue by {revenue_delta}"
        ));
    }
}
