//! The units that an order's event moves, and the balances that it records.

use std::collections::HashMap;

use super::SaleModel;
use crate::{
    audit::invariants::{
        counters::{Counters, Discrepancy, Units},
        violations::Violations,
    },
    domain::{
        Balances, CounterIndex, Lines, Order, OrderCause, OrderState, OrderStatus, VariantIndex,
        VariantUnits,
    },
};

/// The units of each variant that shares its group's counter.
#[derive(Default)]
pub(super) struct SharedVariants(HashMap<VariantIndex, (Units, Discrepancy<2>)>);

impl SharedVariants {
    pub fn count_held_units(&self, variant: VariantIndex) -> i128 {
        self.0.get(&variant).map_or(0, |(units, _)| units.reserved + units.sold)
    }

    fn move_units(
        &mut self,
        variant: VariantIndex,
        delta: Units,
        recorded: Option<VariantUnits>,
        violations: &mut Violations,
    ) {
        let (units, discrepancy) = self.0.entry(variant).or_default();
        *units += delta;
        let Some(recorded) = recorded else {
            return violations.add_message(&format!("variant {variant} has no balance"));
        };
        let computed = [units.reserved, units.sold];
        let recorded = [recorded.reserved, recorded.sold];
        if discrepancy.is_new(computed, recorded) {
            violations.add_message(&format!(
                "variant {variant} has {recorded:?} reserved and sold, but its orders make \
                 {computed:?}"
            ));
        }
    }
}

impl SaleModel {
    /// `before` is `None` for a new order.
    pub(super) fn move_order_units(
        &mut self,
        (cause, order, balances): (&OrderCause, &Order, &Balances),
        before: Option<OrderState>,
        buyer_index: usize,
        counters: &mut Counters,
        violations: &mut Violations,
    ) {
        let mut counter_deltas = Lines::<(CounterIndex, Units)>::new();
        let mut shared_count = 0;
        for (line_index, line) in order.lines.iter().enumerate() {
            let (counter, variant) = (line.selection.counter, line.selection.variant_index);
            let delta = compute_line_delta(cause, order, before, line_index);
            match counter_deltas.iter_mut().find(|(other, _)| *other == counter) {
                Some((_, counter_delta)) => *counter_delta += delta,
                None => counter_deltas.push((counter, delta)),
            }
            self.buyers.by_id[buyer_index].add_units(variant, (delta.reserved + delta.sold) as i64);
            if self.catalog.find_shared_counter(variant).is_some() {
                shared_count += 1;
                let recorded = find_balance(&balances.variants, variant);
                self.shared_variants.move_units(variant, delta, recorded, violations);
            }
        }
        violations.check_rule(
            balances.counters.len() <= counter_deltas.len()
                && balances.variants.len() <= shared_count,
            "a balance does not belong to the order",
        );
        for (counter, delta) in counter_deltas {
            let recorded = find_balance(&balances.counters, counter);
            counters.move_units(counter, delta, recorded, violations);
        }
    }
}

fn find_balance<T: Copy>(balances: &[(u16, T)], index: u16) -> Option<T> {
    balances.iter().find(|(other, _)| *other == index).map(|&(_, balance)| balance)
}

fn compute_line_delta(
    cause: &OrderCause,
    order: &Order,
    before: Option<OrderState>,
    line_index: usize,
) -> Units {
    if let OrderCause::Refunded(refund) = cause {
        let sold = -i128::from(refund.quantities.get(line_index).copied().unwrap_or(0));
        return Units { total: if refund.restock { 0 } else { sold }, sold, ..Units::default() };
    }
    let compute_delta = |is_counted: fn(OrderState) -> bool| {
        let direction =
            i128::from(is_counted(order.state)) - i128::from(before.is_some_and(is_counted));
        direction * i128::from(order.lines[line_index].selection.quantity)
    };
    Units {
        total: 0,
        reserved: compute_delta(|state| state.status == OrderStatus::Reserved),
        expiring: compute_delta(|state| {
            state.status == OrderStatus::Reserved && state.expires_at.is_some()
        }),
        sold: compute_delta(|state| state.status == OrderStatus::Paid),
    }
}
