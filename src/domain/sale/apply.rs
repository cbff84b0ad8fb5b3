//! How each event changes a sale.

use std::sync::Arc;

use super::{
    catalog::Catalog,
    counter_queue::has_same_restrictions,
    limits::{ReservationSource, check_limits, has_same_limits},
    state::Sale,
};
use crate::domain::{
    BuyerId, Change, CounterIndex, EntryStatus, Event, Events, Lines, OrderCause, RaffleDraw,
    Selection, Timestamp,
};

/// A decision or a timer step adds no event beyond this size, so that it fits one record.
const DECISION_BYTES_MAX: usize = 160 * 1024;

impl Sale {
    pub(super) fn record_change(&mut self, change: Change, timestamp: Timestamp) -> Event {
        let mut event = self.metadata.make_event(change, timestamp);
        event.withholding_changes = self.apply_event(&event);
        event
    }

    /// Records the results of `find_change` until it has none, or `events` is full.
    pub(super) fn record_changes(
        &mut self,
        events: &mut Events,
        events_max: usize,
        timestamp: Timestamp,
        find_change: impl Fn(&Self) -> Option<Change>,
    ) {
        let mut byte_count: usize = events.iter().map(|event| event.change.estimate_bytes()).sum();
        while events.len() < events_max
            && byte_count < DECISION_BYTES_MAX
            && let Some(change) = find_change(self)
        {
            byte_count += change.estimate_bytes();
            events.push(self.record_change(change, timestamp));
        }
    }

    /// Returns the event's `withholding_changes`.
    pub fn apply_event(&mut self, event: &Event) -> Vec<(CounterIndex, bool)> {
        self.metadata.advance_to_event(event);
        if self.changes_sold_out_state(&event.change) {
            self.sold_out_version = event.sequence;
        }
        event.change.apply_to_stock(&mut self.stock);
        match &event.change {
            Change::SaleUpdated { settings, .. } => {
                let settings = self.get_settings().share_unchanged_rows(settings);
                self.catalog = Catalog::new(Arc::clone(self.revisions.push_mut(settings)));
            }
            Change::OrderChanged { cause, order, balances } => {
                balances.apply_to_variants(&mut self.variant_units);
                self.orders.apply_order_change(cause, order, &self.catalog.settings);
                if let Some(payment) = cause.get_payment() {
                    self.payments.upsert_payment(order.order_no.index, payment);
                }
                if self.waitlist.waiting_count == 0 {
                    return Vec::new();
                }
            }
            Change::ClockReset => self.orders.find_misdated_holds(event.timestamp),
            Change::SaleCreated { .. }
            | Change::StockChanged { .. }
            | Change::EntryChanged { .. }
            | Change::RaffleDrawn { .. }
            | Change::DrawCreated { .. }
            | Change::DrawUpdated { .. }
            | Change::CodesAdded { .. }
            | Change::ResultChanged { .. }
            | Change::CodesRevoked { .. }
            | Change::ItemDeleted => {}
        }
        let affected_counters = self.apply_to_waitlist(event);
        self.refresh_queues(&affected_counters, event.timestamp)
    }

    /// Returns the counters whose queues may now have another head.
    fn apply_to_waitlist(&mut self, event: &Event) -> Lines<CounterIndex> {
        let revision = self.get_revision();
        let Self { revisions, catalog, orders, waitlist, .. } = self;
        let is_eligible = |buyer: &BuyerId, lines: &[Selection]| {
            let buyer = orders.find_buyer(buyer);
            check_limits(&catalog.settings, ReservationSource::Waitlist, buyer, lines).is_ok()
        };
        let mut counters: Lines<_> = event.change.list_balances().map(|(index, _)| index).collect();
        match &event.change {
            Change::EntryChanged { entry, key } => {
                match entry.status == EntryStatus::Waiting {
                    true => waitlist.add_entry(entry, key.as_ref(), revision, catalog),
                    false => waitlist.end_entry(entry.index, entry.status, None, catalog),
                }
                counters.push(entry.get_counter());
            }
            Change::OrderChanged { cause: OrderCause::Served { entry, .. }, order, .. } => {
                waitlist.end_entry(
                    *entry,
                    EntryStatus::Served,
                    Some(order.order_no.index),
                    catalog,
                );
            }
            Change::OrderChanged { order, .. } => {
                counters.extend(waitlist.update_eligibility(&order.buyer, catalog, is_eligible));
            }
            Change::RaffleDrawn { seed } => {
                waitlist.raffle_draw = Some(RaffleDraw { seed: *seed, drawn_at: event.timestamp });
                waitlist.rebuild_queues(|entry, _| seed.get_ticket(entry), catalog, is_eligible);
                counters.extend(waitlist.list_counters());
            }
            Change::SaleUpdated { settings, .. } => {
                let previous = &revisions[revisions.len() - 2];
                if !has_same_limits(previous, settings)
                    || !has_same_restrictions(previous, settings)
                {
                    waitlist.rebuild_queues(|_, index| index.into(), catalog, is_eligible);
                }
                counters.extend(waitlist.list_counters());
            }
            Change::ClockReset => counters.extend(waitlist.list_counters()),
            Change::SaleCreated { .. }
            | Change::StockChanged { .. }
            | Change::DrawCreated { .. }
            | Change::DrawUpdated { .. }
            | Change::CodesAdded { .. }
            | Change::ResultChanged { .. }
            | Change::CodesRevoked { .. }
            | Change::ItemDeleted => {}
        }
        counters
    }
}
