//! A time for each counter, sorted, so that finding the next task does not scan the counters.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::{CounterIndex, Timestamp};

#[derive(Debug, Default)]
pub(super) struct Schedule {
    by_time: BTreeSet<(Timestamp, CounterIndex)>,
    by_counter: BTreeMap<CounterIndex, Timestamp>,
}

impl Schedule {
    pub fn set_time(&mut self, counter: CounterIndex, time: Option<Timestamp>) {
        if let Some(previous_time) = self.by_counter.remove(&counter) {
            self.by_time.remove(&(previous_time, counter));
        }
        if let Some(time) = time {
            self.by_counter.insert(counter, time);
            self.by_time.insert((time, counter));
        }
    }

    pub fn get_earliest_time(&self) -> Option<Timestamp> {
        self.by_time.first().map(|&(time, _)| time)
    }

    pub fn list_due_counters(&self, now: Timestamp) -> impl Iterator<Item = CounterIndex> {
        self.by_time.range(..=(now, CounterIndex::MAX)).map(|&(_, counter)| counter)
    }
}
