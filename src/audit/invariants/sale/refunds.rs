//! Refunds: the units and money that each order has returned.

use std::collections::{HashMap, HashSet};

use crate::{
    audit::invariants::violations::Violations,
    domain::{Lines, Order, OrderCause, OrderIndex, Refund, RefundId},
};

#[derive(Default)]
pub(super) struct Refunds {
    /// Only orders that have a refund.
    by_order: HashMap<OrderIndex, RefundTotals>,
    ids: HashSet<(OrderIndex, RefundId)>,
}

#[derive(Default)]
struct RefundTotals {
    refund_count: u32,
    minor: u64,
    /// By line.
    quantities: Lines<u32>,
}

impl Refunds {
    /// Returns the order's refunded amount before this event.
    pub fn apply_order(
        &mut self,
        cause: &OrderCause,
        order: &Order,
        violations: &mut Violations,
    ) -> u64 {
        let order_index = order.order_no.index;
        let refund = if let OrderCause::Refunded(refund) = cause { Some(&**refund) } else { None };
        let no_refunds = RefundTotals::default();
        let before = self.by_order.get(&order_index).unwrap_or(&no_refunds);
        let (minor_before, refund_count) = (before.minor, before.refund_count);

        let get_quantity = |quantities: &[u32], index| {
            quantities.get(index).map_or(0, |&quantity: &u32| u64::from(quantity))
        };
        let returned_quantities = refund.map_or(&[][..], |refund| &refund.quantities);
        let has_summed_units = order.lines.iter().enumerate().all(|(index, line)| {
            get_quantity(&before.quantities, index) + get_quantity(returned_quantities, index)
                == u64::from(line.refunded_quantity)
        });
        let returned_minor = refund.map_or(0, |refund| refund.amount.minor);
        violations.check_rule(
            has_summed_units
                && minor_before.checked_add(returned_minor) == Some(order.refunded_minor),
            "refunded_quantity or refunded_amount is not the sum of the order's refunds",
        );

        if let Some(refund) = refund {
            violations.check_rule(
                refund.index == refund_count,
                "the refund does not have the next index",
            );
            violations.check_rule(
                refund.id.as_ref().is_none_or(|id| self.ids.insert((order_index, id.clone()))),
                "the refund_id already has a refund",
            );
            check_refund(refund, order, violations);
            let totals = RefundTotals {
                refund_count: refund_count + 1,
                minor: order.refunded_minor,
                quantities: order.lines.iter().map(|line| line.refunded_quantity).collect(),
            };
            self.by_order.insert(order_index, totals);
        }
        minor_before
    }
}

/// `order` has its totals after `refund`.
fn check_refund(refund: &Refund, order: &Order, violations: &mut Violations) {
    let iter_remaining_units = || {
        (order.lines.iter())
            .map(|line| i64::from(line.selection.quantity) - i64::from(line.refunded_quantity))
    };
    let remaining_minor = sum_order_minor(order) - i128::from(order.refunded_minor);
    violations.check_rule(
        refund.quantities.len() == order.lines.len()
            && order.lines.iter().all(|line| line.unit_price.currency == refund.amount.currency),
        "the refund's lines or currency differ from the order's",
    );
    violations.check_rule(
        iter_remaining_units().all(|units| units >= 0),
        "the refund exceeds the order's remaining units",
    );
    violations.check_rule(remaining_minor >= 0, "the refund exceeds the order's remaining amount");
    violations.check_rule(
        refund.id.is_some()
            || remaining_minor <= 0 && iter_remaining_units().all(|units| units <= 0),
        "a partial refund has no refund_id",
    );
    if refund.quantities.iter().all(|&quantity| quantity == 0) {
        violations.check_rule(refund.amount.minor > 0, "the refund returns no units and no money");
        violations.check_rule(!refund.restock, "the refund restocks no units");
    }
}

pub(super) fn sum_order_minor(order: &Order) -> i128 {
    (order.lines.iter())
        .map(|line| i128::from(line.unit_price.minor) * i128::from(line.selection.quantity))
        .sum()
}
