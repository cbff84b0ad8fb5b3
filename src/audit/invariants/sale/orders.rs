//! The life cycle of an order.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use super::{SaleModel, payments::check_revenue};
use crate::{
    audit::invariants::{counters::Counters, violations::Violations},
    domain::{Balances, Lines, Money, Order, OrderCause, OrderState, OrderStatus},
};

pub(super) struct OrderModel {
    /// Every event repeats the order's immutable fields, so a hash of them is enough.
    terms_hash: u64,
    state: OrderState,
}

impl SaleModel {
    pub(super) fn apply_order(
        &mut self,
        cause: &OrderCause,
        order: &Order,
        balances: &Balances,
        counters: &mut Counters,
        violations: &mut Violations,
    ) {
        let buyer_index = self.buyers.get_or_insert_index(&order.buyer);
        let before = match cause {
            OrderCause::Reserved { key } => {
                self.check_allocation(order, None, counters, violations);
                match key {
                    Some(key) => violations.check_rule(
                        self.buyers.order_keys.insert((buyer_index, key.clone())),
                        "the idempotency key already has an order",
                    ),
                    None => violations.check_rule(
                        self.buyers.by_id[buyer_index].unpaid_count == 0,
                        "the order has no idempotency key, and its buyer had an unpaid order",
                    ),
                }
                self.add_order(order, &[], self.catalog.settings.hold_seconds, violations);
                None
            }
            &OrderCause::Served { entry, entered_at } => {
                self.check_allocation(order, Some(entry), counters, violations);
                let entry_prices = self.serve_entry(order, entry, entered_at, violations);
                let price_caps = if self.has_legacy_rules { &[][..] } else { &entry_prices };
                self.add_order(order, price_caps, self.catalog.settings.offer_seconds, violations);
                None
            }
            OrderCause::Extended
            | OrderCause::Cancelled
            | OrderCause::Expired
            | OrderCause::Paid(_)
            | OrderCause::PaidLate(_)
            | OrderCause::PaymentRecorded(_)
            | OrderCause::Refunded(_)
            | OrderCause::Forgiven => {
                let Some(before) = self.apply_transition(cause, order, violations) else {
                    return violations.add_message("the order was never placed");
                };
                self.apply_payment(cause, order, before.status, counters, violations);
                Some(before)
            }
        };
        let refunded_minor_before = self.refunds.apply_order(cause, order, violations);
        check_revenue(cause, order, before.map(|state| (state, refunded_minor_before)), violations);

        let compute_delta = |is_counted: fn(OrderState) -> bool| {
            i64::from(is_counted(order.state)) - i64::from(before.is_some_and(is_counted))
        };
        let buyer = &mut self.buyers.by_id[buyer_index];
        buyer.abandoned_count += compute_delta(|state| state.is_abandoned);
        buyer.unpaid_count += compute_delta(|state| state.status == OrderStatus::Reserved);
        self.move_order_units((cause, order, balances), before, buyer_index, counters, violations);
    }

    /// Each line costs the current price, or its element of `price_caps` if that is lower.
    fn add_order(
        &mut self,
        order: &Order,
        price_caps: &[Money],
        hold_seconds: Option<u32>,
        violations: &mut Violations,
    ) {
        let Self { catalog, now, .. } = self;
        violations.check_rule(
            catalog.is_sale_open(*now),
            "the order was placed while the sale was not open",
        );
        violations.check_rule(
            self.waitlist.is_drawn || catalog.settings.draws_at.is_none(),
            "the order was placed before the raffle",
        );
        let selections: Lines<_> = order.lines.iter().map(|line| &line.selection).collect();
        catalog.check_selections(&selections, *now, violations);
        self.buyers.check_abandoned_count(&order.buyer, catalog, violations);
        for (line_index, line) in order.lines.iter().enumerate() {
            let price = catalog.get_price(line.selection.variant_index);
            let cap = price_caps.get(line_index).filter(|cap| cap.minor < price.minor);
            violations.check_rule(
                line.unit_price == *cap.unwrap_or(&price),
                "unit_price differs from the price that applies",
            );
        }
        let expected_state = OrderState {
            revision: catalog.revision,
            status: OrderStatus::Reserved,
            is_abandoned: false,
            created_at: *now,
            expires_at: hold_seconds
                .map(|seconds| now.saturating_add(Duration::from_secs(seconds.into()))),
            paid_at: None,
            refunded_at: None,
        };
        violations.check_rule(
            order.state == expected_state,
            "the initial status, revision or deadline does not match the settings",
        );
        violations.check_rule(
            order.order_no.item_number == self.number,
            "the order's number is another sale's",
        );
        violations.check_rule(
            order.order_no.index as usize == self.orders.len(),
            "the number does not have the next index",
        );
        self.orders.push(OrderModel { terms_hash: hash_terms(order), state: order.state });
    }

    /// Returns the order's previous state, or `None` if there is no such order.
    fn apply_transition(
        &mut self,
        cause: &OrderCause,
        order: &Order,
        violations: &mut Violations,
    ) -> Option<OrderState> {
        use OrderStatus::{Cancelled, Expired, Paid, Refunded, Reserved};
        let model = self.orders.get_mut(order.order_no.index as usize)?;
        violations.check_rule(
            model.terms_hash == hash_terms(order),
            "an immutable field of the order has changed",
        );
        let before = std::mem::replace(&mut model.state, order.state);
        let OrderState { expires_at, is_abandoned, .. } = order.state;
        let now = Some(self.now);
        let paid_state = OrderState { status: Paid, is_abandoned: false, paid_at: now, ..before };
        let is_reserved = before.status == Reserved;
        let expected_state = match cause {
            OrderCause::Extended => is_reserved.then_some(OrderState { expires_at, ..before }),
            OrderCause::Cancelled => {
                is_reserved.then_some(OrderState { status: Cancelled, is_abandoned, ..before })
            }
            OrderCause::Expired => (is_reserved
                && before.expires_at.is_some_and(|deadline| deadline <= self.now))
            .then_some(OrderState { status: Expired, is_abandoned: true, ..before }),
            OrderCause::Forgiven => {
                before.is_abandoned.then_some(OrderState { is_abandoned: false, ..before })
            }
            OrderCause::Paid(_) => is_reserved.then_some(paid_state),
            OrderCause::PaidLate(_) => (before.status == Expired).then_some(paid_state),
            OrderCause::PaymentRecorded(_) => Some(before),
            OrderCause::Refunded(_) => {
                let has_units =
                    order.lines.iter().any(|line| line.refunded_quantity < line.selection.quantity);
                match before.status {
                    Paid if !has_units => {
                        Some(OrderState { status: Refunded, refunded_at: now, ..before })
                    }
                    Paid | Refunded => Some(before),
                    Reserved | Cancelled | Expired => None,
                }
            }
            OrderCause::Reserved { .. } | OrderCause::Served { .. } => None,
        };
        violations.check_rule(
            expected_state == Some(order.state),
            "the order's status transition is not allowed",
        );
        Some(before)
    }
}

fn hash_terms(order: &Order) -> u64 {
    let mut hasher = DefaultHasher::new();
    let metadata = order.metadata.as_ref().map(|metadata| metadata.as_json());
    (order.order_no.item_number, order.order_no.salt, &order.buyer, metadata).hash(&mut hasher);
    for line in &order.lines {
        let (selection, price) = (&line.selection, line.unit_price);
        (&selection.variant, selection.variant_index, selection.counter).hash(&mut hasher);
        (selection.quantity, price.minor, price.currency.to_parts()).hash(&mut hasher);
    }
    hasher.finish()
}
