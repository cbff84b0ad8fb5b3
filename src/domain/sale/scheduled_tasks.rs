//! Timer-driven transitions: raffle draw, waitlist allocation and closing, and hold expiry. Each
//! task derives from the state alone, so the next step resumes whatever a step leaves.

use super::state::Sale;
use crate::domain::{Change, Events, RandomSource, Seed, TaskBudget, Timestamp};

impl Sale {
    /// When the next task is due, ignoring holds with a deadline at or before `grace_cutoff`.
    pub fn get_next_deadline(&self, grace_cutoff: Option<Timestamp>) -> Option<Timestamp> {
        let item_time = self.metadata.last_event_at;
        if !self.orders.misdated_holds.is_empty() {
            return Some(item_time);
        }
        let hold_deadline =
            self.orders.deadlines.find_earliest(grace_cutoff).map(|(deadline, _)| deadline);
        let waitlist_times = [&self.waitlist.serve_times, &self.waitlist.close_times]
            .map(|schedule| schedule.get_earliest_time().map(|time| time.max(item_time)));
        [hold_deadline, self.get_pending_raffle_time()]
            .into_iter()
            .chain(waitlist_times)
            .flatten()
            .min()
    }

    /// Due holds expire first, so that the waitlist is served from all the units that they release.
    pub fn run_scheduled_tasks(
        &mut self,
        budget: TaskBudget,
        random_source: RandomSource<'_>,
    ) -> Events {
        let now = self.metadata.get_item_time(budget.wall_clock);
        // `budget.cutoff` may have been read before the clock was set back.
        let budget = TaskBudget { cutoff: budget.cutoff.min(now), ..budget };
        self.refresh_due_serve_times(now);
        let mut events = Events::new();
        self.record_changes(&mut events, budget.events_max, now, |sale| {
            (sale.draw_raffle(now, random_source))
                .or_else(|| sale.close_entry(now))
                .or_else(|| sale.correct_misdated_hold())
                .or_else(|| sale.expire_earliest_hold(budget))
                .or_else(|| sale.serve_entry(now, random_source))
        });
        events
    }

    pub(super) fn draw_raffle(
        &self,
        now: Timestamp,
        random_source: RandomSource<'_>,
    ) -> Option<Change> {
        (self.get_pending_raffle_time()? <= now)
            .then(|| Change::RaffleDrawn { seed: Seed::generate_from(random_source) })
    }
}
