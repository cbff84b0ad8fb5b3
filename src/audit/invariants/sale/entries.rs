//! The life cycle of an entry: created, and then served, left or closed.

use super::{SaleModel, buyers::Buyers, catalog::Catalog};
use crate::{
    audit::invariants::violations::Violations,
    domain::{BuyerId, Entry, EntryIndex, EntryStatus, Lines, Money, Order, Timestamp},
};

impl SaleModel {
    pub(super) fn is_raffle_due(&self) -> bool {
        !self.waitlist.is_drawn
            && self.catalog.settings.draws_at.is_some_and(|draws_at| draws_at <= self.now)
    }

    pub(super) fn is_waitlist_closed(&self) -> bool {
        let settings = &self.catalog.settings;
        !settings.waitlist || settings.ends_at.is_some_and(|end| end <= self.now)
    }

    /// Re-evaluates the limits for the entry of `buyer`, or for all entries if it is `None`.
    pub(super) fn update_eligibility(&mut self, buyer: Option<&BuyerId>) {
        self.waitlist.update_limits(buyer, |entry| {
            Violations::is_satisfied(|violations| {
                check_entry_limits(entry, &self.buyers, &self.catalog, violations)
            })
        });
    }

    pub(super) fn apply_entry(&mut self, entry: &Entry, violations: &mut Violations) {
        let has_ended_variant = || {
            (entry.lines.iter())
                .any(|line| self.catalog.has_variant_ended(line.variant_index, self.now))
        };
        let is_allowed = match entry.status {
            EntryStatus::Waiting => return self.apply_new_entry(entry, violations),
            EntryStatus::Left => true,
            EntryStatus::Closed => self.is_waitlist_closed() || has_ended_variant(),
            EntryStatus::Served => false,
        };
        violations.check_rule(is_allowed, "the entry's status transition is not allowed");
        let expected = Entry { status: EntryStatus::Waiting, ..entry.clone() };
        let waiting = self.waitlist.remove_entry(&entry.buyer);
        violations.check_rule(
            waiting.is_some_and(|waiting| waiting.entry == expected),
            "no such entry was waiting",
        );
    }

    fn apply_new_entry(&mut self, entry: &Entry, violations: &mut Violations) {
        violations.check_rule(
            self.catalog.settings.waitlist && self.catalog.is_sale_open(self.now),
            "the entry was created while the waitlist was not open",
        );
        violations.check_rule(!self.is_raffle_due(), "the entry joined the raffle after draws_at");
        self.catalog.check_selections(&Lines::from_iter(&entry.lines), self.now, violations);
        violations.check_rule(
            entry.lines.iter().all(|line| line.counter == entry.lines[0].counter),
            "the entry's lines use several counters",
        );
        check_entry_limits(entry, &self.buyers, &self.catalog, violations);
        let prices = entry.lines.iter().map(|line| self.catalog.get_price(line.variant_index));
        self.waitlist.add_entry(entry, prices.collect(), violations);
    }

    /// Removes the entry that `order` serves, and returns the prices at its creation.
    pub(super) fn serve_entry(
        &mut self,
        order: &Order,
        index: EntryIndex,
        created_at: Timestamp,
        violations: &mut Violations,
    ) -> Lines<Money> {
        let waiting = (self.waitlist.remove_entry(&order.buyer)).filter(|waiting| {
            (waiting.entry.index, waiting.entry.created_at) == (index, created_at)
        });
        let Some(waiting) = waiting else {
            violations.add_message("no such entry was waiting");
            return Lines::new();
        };
        violations.check_rule(
            waiting.entry.lines.iter().eq(order.lines.iter().map(|line| &line.selection))
                && waiting.entry.metadata == order.metadata,
            "the order's lines or metadata differ from its entry's",
        );
        waiting.prices
    }
}

fn check_entry_limits(
    entry: &Entry,
    buyers: &Buyers,
    catalog: &Catalog,
    violations: &mut Violations,
) {
    buyers.check_limits(&entry.buyer, &Lines::from_iter(&entry.lines), catalog, violations);
    buyers.check_abandoned_count(&entry.buyer, catalog, violations);
}
