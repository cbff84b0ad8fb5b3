//! Whether an order may take available units: limits, `max_units`, and the waitlist's priority.

use super::{SaleModel, waitlist::CartDemand};
use crate::{
    audit::invariants::{counters::Counters, violations::Violations},
    domain::{CounterIndex, EntryIndex, Lines, Order, Selection, VariantIndex},
};

impl SaleModel {
    /// Checks the state before `order` takes its units. `served_entry` is the entry that it serves.
    pub(super) fn check_allocation(
        &self,
        order: &Order,
        served_entry: Option<EntryIndex>,
        counters: &Counters,
        violations: &mut Violations,
    ) {
        let selections: Lines<_> = order.lines.iter().map(|line| &line.selection).collect();
        self.buyers.check_limits(&order.buyer, &selections, &self.catalog, violations);
        for &&Selection { counter, variant_index, quantity, .. } in &selections {
            violations.check_rule(
                self.is_within_max_units(variant_index, quantity),
                "a variant exceeds max_units",
            );
            let counter_lines = selections.iter().filter(|line| line.counter == counter);
            let remaining = counters.get_units(counter).get_available()
                - counter_lines.map(|line| i128::from(line.quantity)).sum::<i128>();
            violations.check_rule(remaining >= 0, "the counter is oversold");

            let mut fillable_demand = self.iter_fillable_demand(counter, counters).peekable();
            let head = fillable_demand.peek().map(|demand| demand.first_entry);
            if served_entry.is_some() {
                violations
                    .check_rule(head == served_entry, "the entry was not the next eligible entry");
            } else if head.is_some() {
                violations.check_rule(
                    self.sum_eligible_demand(counter) <= remaining,
                    "the order takes units that are reserved for the waitlist",
                );
                let is_cap_withheld = self.find_max_units(variant_index).is_some()
                    && fillable_demand
                        .any(|demand| demand.cart.iter().any(|line| line.0 == variant_index));
                violations.check_rule(
                    !is_cap_withheld,
                    "the order takes from max_units that are reserved for the waitlist",
                );
            }
        }
    }

    fn find_max_units(&self, variant: VariantIndex) -> Option<u64> {
        self.catalog.find_variant(variant)?.max_units
    }

    fn is_within_max_units(&self, variant: VariantIndex, quantity: u32) -> bool {
        self.find_max_units(variant).is_none_or(|max_units| {
            self.shared_variants.count_held_units(variant) + i128::from(quantity)
                <= max_units.into()
        })
    }

    fn iter_eligible_demand(&self, counter: CounterIndex) -> impl Iterator<Item = CartDemand<'_>> {
        let demand = self.waitlist.iter_demand(counter).take_while(|_| !self.is_waitlist_closed());
        demand.filter(|demand| {
            demand.cart.iter().all(|&(variant, quantity)| {
                self.catalog.is_variant_open(variant, self.now)
                    && self.is_within_max_units(variant, quantity)
            })
        })
    }

    fn sum_eligible_demand(&self, counter: CounterIndex) -> i128 {
        self.iter_eligible_demand(counter)
            .map(|demand| demand.get_quantity() * demand.entry_count as i128)
            .sum()
    }

    /// The eligible entries that available units and expiring holds could fill. The first is the
    /// head of the queue.
    fn iter_fillable_demand(
        &self,
        counter: CounterIndex,
        counters: &Counters,
    ) -> impl Iterator<Item = CartDemand<'_>> {
        let units = counters.get_units(counter);
        let fillable =
            units.get_available() + if self.has_legacy_rules { 0 } else { units.expiring };
        self.iter_eligible_demand(counter).filter(move |demand| demand.get_quantity() <= fillable)
    }
}
