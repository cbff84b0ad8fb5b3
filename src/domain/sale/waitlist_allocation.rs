//! Which entry gets a counter's units, and when.
//!
//! A queue's head is its first eligible entry that the available units plus the expiring holds could
//! fill. Nobody else gets a unit while there is one, so single units cannot starve a pair.

use super::{
    counter_queue::Restrictions, place_order::NewOrder, state::Sale, waitlist_queue::WaitlistQueue,
};
use crate::domain::{
    Change, CounterIndex, EntryIndex, EntryStatus, OrderCause, OrderLine, Phase, RandomSource,
    Selection, Timestamp, VariantIndex,
};

impl Sale {
    pub(super) fn is_waitlist_closed(&self, now: Timestamp) -> bool {
        !self.get_settings().waitlist
            || self.get_settings().get_window().get_phase(now) == Phase::Ended
    }

    fn list_queues(
        &self,
        counter: CounterIndex,
    ) -> impl Iterator<Item = (&Restrictions, &WaitlistQueue)> {
        let queue = self.waitlist.queues.get(usize::from(counter));
        queue
            .into_iter()
            .flat_map(|queue| queue.list_queues())
            .filter(|(_, queue)| !queue.is_empty())
    }

    /// The queues of `counter` whose variants are open and have enough units below their caps.
    fn list_eligible_queues(
        &self,
        counter: CounterIndex,
        now: Timestamp,
    ) -> impl Iterator<Item = (&Restrictions, &WaitlistQueue)> {
        let is_closed = self.is_waitlist_closed(now);
        let is_within_cap = |&(index, quantity): &(VariantIndex, u32)| {
            self.count_units_below_cap(index).is_none_or(|units| units >= quantity.into())
        };
        self.list_queues(counter).filter(move |(restrictions, _)| {
            !is_closed
                && restrictions.capped_lines.iter().all(is_within_cap)
                && restrictions.get_window().get_phase(now) == Phase::Open
        })
    }

    /// The first entry of each eligible queue that could be filled. The earliest is the head.
    fn list_head_candidates(
        &self,
        counter: CounterIndex,
        now: Timestamp,
    ) -> impl Iterator<Item = (&Restrictions, EntryIndex)> {
        let fillable_units =
            self.stock.get_counter(counter).available + self.orders.get_expiring_units(counter);
        self.list_eligible_queues(counter, now).filter_map(move |(restrictions, queue)| {
            Some((restrictions, queue.find_first_eligible_entry(fillable_units)?))
        })
    }

    /// How many of the counter's available units no new order or late payment may take.
    pub(super) fn count_withheld_units(&self, counter: CounterIndex, now: Timestamp) -> u64 {
        let available = self.stock.get_counter(counter).available;
        let has_head = || self.list_head_candidates(counter, now).next().is_some();
        if self.waitlist.waiting_count == 0 || available == 0 || !has_head() {
            return 0;
        }
        let queues = self.list_eligible_queues(counter, now);
        available.min(queues.map(|(_, queue)| queue.count_requested_units()).sum())
    }

    /// Whether an entry has priority for the rest of the `max_units` of the line's variant.
    pub(super) fn is_cap_withheld(&self, line: &Selection, now: Timestamp) -> bool {
        self.list_head_candidates(line.counter, now).any(|(restrictions, _)| {
            restrictions.capped_lines.iter().any(|&(index, _)| index == line.variant_index)
        })
    }

    /// The queue's head, if the sale is serving and the available units fill it.
    fn find_servable_entry(&self, counter: CounterIndex, now: Timestamp) -> Option<EntryIndex> {
        let available = self.stock.get_counter(counter).available;
        let is_serving = available > 0
            && self.get_settings().get_window().get_phase(now) == Phase::Open
            && self.get_pending_raffle_time().is_none();
        let get_row = |entry: EntryIndex| self.waitlist.get_row(entry).0;
        let candidates = is_serving.then(|| self.list_head_candidates(counter, now))?;
        candidates
            .map(|(_, entry)| entry)
            .min_by_key(|&entry| get_row(entry).queue_indexes.in_queue)
            .filter(|&entry| u64::from(get_row(entry).quantity) <= available)
    }

    /// Each line costs the lower of its price at entry and its price now.
    pub(super) fn serve_entry(
        &self,
        now: Timestamp,
        random_source: RandomSource<'_>,
    ) -> Option<Change> {
        let mut due_counters = self.waitlist.serve_times.list_due_counters(now);
        let entry_index =
            due_counters.find_map(|counter| self.find_servable_entry(counter, now))?;
        let settings = self.get_settings();
        let entry_settings =
            &self.revisions[self.waitlist.get_row(entry_index).0.revision as usize];
        let to_line = |selection: Selection| {
            let [entry_price, price] = [entry_settings, settings]
                .map(|settings| settings.get_price(selection.variant_index));
            let unit_price = if entry_price.minor < price.minor { entry_price } else { price };
            OrderLine { selection, unit_price, refunded_quantity: 0 }
        };
        let entry = self.get_entry(entry_index);
        let new_order = NewOrder {
            buyer: entry.buyer,
            lines: entry.lines.into_iter().map(to_line).collect(),
            metadata: entry.metadata,
            hold_seconds: settings.offer_seconds,
        };
        let cause = OrderCause::Served { entry: entry_index, entered_at: entry.created_at };
        Some(self.make_order_change(cause, self.make_order(new_order, now, random_source)))
    }

    /// When the queue of `counter` next closes entries, and the queue that holds those.
    fn find_next_closing(&self, counter: CounterIndex) -> Option<(Timestamp, &WaitlistQueue)> {
        let settings = self.get_settings();
        let queue = self.waitlist.queues.get(usize::from(counter))?;
        let sale_time = if settings.waitlist { settings.ends_at } else { Some(Timestamp::MIN) };
        let sale_closing = sale_time
            .filter(|_| !queue.all_entries.is_empty())
            .map(|time| (time, &queue.all_entries));
        sale_closing.into_iter().chain(queue.find_earliest_end()).min_by_key(|&(time, _)| time)
    }

    /// Closes the last entry first, so that a sale reopened meanwhile keeps the front of its queue.
    pub(super) fn close_entry(&self, now: Timestamp) -> Option<Change> {
        let counter = self.waitlist.close_times.list_due_counters(now).next()?;
        let (_, queue) = self.find_next_closing(counter)?;
        Some(self.make_entry_change(queue.find_last_entry()?, EntryStatus::Closed))
    }

    /// Without an event, only a start can make an entry servable.
    fn find_serve_time(&self, counter: CounterIndex, now: Timestamp) -> Option<Timestamp> {
        if self.stock.get_counter(counter).available == 0 {
            return None;
        } else if self.find_servable_entry(counter, now).is_some() {
            return Some(Timestamp::MIN);
        }
        let window = self.get_settings().get_window();
        let mut start_times: Vec<_> = (self.list_queues(counter))
            .filter_map(|(restrictions, _)| window.intersect(restrictions.get_window()).starts_at)
            .filter(|&time| time > now)
            .collect();
        start_times.sort_unstable();
        start_times.dedup();
        start_times.into_iter().find(|&time| self.find_servable_entry(counter, time).is_some())
    }

    /// A window that opened since the last event can have given a due queue another head.
    pub(super) fn refresh_due_serve_times(&mut self, now: Timestamp) {
        for counter in Vec::from_iter(self.waitlist.serve_times.list_due_counters(now)) {
            let serve_time = self.find_serve_time(counter, now);
            self.waitlist.serve_times.set_time(counter, serve_time);
        }
    }

    /// Reschedules the queues of `counters`, and returns the changes in their withholding.
    pub(super) fn refresh_queues(
        &mut self,
        counters: &[CounterIndex],
        now: Timestamp,
    ) -> Vec<(CounterIndex, bool)> {
        let mut withholding_changes = Vec::new();
        for &counter in counters {
            let close_time = self.find_next_closing(counter).map(|(time, _)| time);
            let serve_time = self.find_serve_time(counter, now);
            let is_withheld = self.get_pending_raffle_time().is_none()
                && self.count_withheld_units(counter, now) > 0;
            let waitlist = &mut self.waitlist;
            waitlist.close_times.set_time(counter, close_time);
            waitlist.serve_times.set_time(counter, serve_time);
            let has_changed = match is_withheld {
                true => waitlist.withheld_counters.insert(counter),
                false => waitlist.withheld_counters.remove(&counter),
            };
            withholding_changes.extend(has_changed.then_some((counter, is_withheld)));
        }
        withholding_changes
    }
}
