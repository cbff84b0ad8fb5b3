//! The waitlist of one counter.
//!
//! Whether an entry for a variant with a window, a pause or a cap is eligible changes with time and
//! with each order. Such entries are also kept in a subqueue for each set of restrictions, which is
//! included or skipped as a whole, so that no such change visits the entries.

use std::{cmp::Reverse, collections::BTreeMap};

use super::waitlist_queue::{DemandSummary, QueueIndex, WaitlistQueue};
use crate::domain::{
    EntryIndex, Lines, SaleSettings, SaleWindow, Selection, Timestamp, ValidationError, Variant,
    VariantIndex,
};

/// Far above real use. Bounds the search for a queue's head, which visits each subqueue.
const SUBQUEUES_MAX: usize = 4096;

/// What an entry's variants and their groups require of it. Ordered by end first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Restrictions {
    /// `Reverse`, so that the earliest end is last and no end is first.
    ends_at: Option<Reverse<Timestamp>>,
    /// Only a start that an edit has moved past the entry's creation.
    starts_at: Option<Timestamp>,
    paused: bool,
    /// The quantity of each variant that has `max_units`, sorted.
    pub capped_lines: Lines<(VariantIndex, u32)>,
}

impl Restrictions {
    pub fn new(settings: &SaleSettings, lines: &[Selection], entered_at: Timestamp) -> Self {
        let mut window = SaleWindow::default();
        let mut capped_lines = Lines::new();
        for line in lines {
            let Some(variant) = settings.get_variant(line.variant_index) else { break };
            window = window.intersect(settings.get_variant_window(variant));
            capped_lines.extend(variant.max_units.map(|_| (line.variant_index, line.quantity)));
        }
        capped_lines.sort_unstable();
        Self {
            ends_at: window.ends_at.map(Reverse),
            starts_at: window.starts_at.filter(|&start| start > entered_at),
            paused: window.paused,
            capped_lines,
        }
    }

    pub fn get_window(&self) -> SaleWindow {
        let ends_at = self.ends_at.map(|Reverse(end)| end);
        SaleWindow { starts_at: self.starts_at, ends_at, paused: self.paused }
    }
}

/// Whether `Restrictions::new` gives the same results under both, for the variants of `previous`.
pub(super) fn has_same_restrictions(previous: &SaleSettings, current: &SaleSettings) -> bool {
    let get_inputs = |settings: &SaleSettings, variant: &Variant| {
        (settings.get_variant_window(variant), variant.max_units.is_some())
    };
    (previous.variants.iter().zip(&current.variants))
        .all(|(old, new)| get_inputs(previous, old) == get_inputs(current, new))
}

#[derive(Clone, Copy, Debug)]
pub(super) struct QueueIndexes {
    pub in_queue: QueueIndex,
    pub in_subqueue: QueueIndex,
}

#[derive(Debug, Default)]
pub(super) struct CounterQueue {
    /// Every entry, for positions. It has the demand of the unrestricted entries only.
    pub all_entries: WaitlistQueue,
    /// Always the default, for `all_entries`.
    no_restrictions: Restrictions,
    /// None is empty.
    subqueues: BTreeMap<Restrictions, WaitlistQueue>,
}

impl CounterQueue {
    /// The caller passes each restricted entry to `push_to_subqueue`, in order.
    pub fn new(all_entries: WaitlistQueue) -> Self {
        Self { all_entries, ..Self::default() }
    }

    pub fn push_to_subqueue(
        &mut self,
        entry: EntryIndex,
        restrictions: Restrictions,
        demand: DemandSummary,
    ) -> QueueIndex {
        self.subqueues.entry(restrictions).or_default().push_entry(entry, demand)
    }

    pub fn push_entry(
        &mut self,
        entry: EntryIndex,
        restrictions: Restrictions,
        demand: DemandSummary,
    ) -> QueueIndexes {
        if restrictions == self.no_restrictions {
            return QueueIndexes {
                in_queue: self.all_entries.push_entry(entry, demand),
                in_subqueue: 0,
            };
        }
        QueueIndexes {
            in_queue: self.all_entries.push_entry(entry, DemandSummary::INELIGIBLE),
            in_subqueue: self.push_to_subqueue(entry, restrictions, demand),
        }
    }

    /// `DemandSummary::NONE` removes the entry.
    pub fn set_demand(
        &mut self,
        indexes: QueueIndexes,
        restrictions: &Restrictions,
        demand: DemandSummary,
    ) {
        if *restrictions == self.no_restrictions || demand == DemandSummary::NONE {
            self.all_entries.set_demand(indexes.in_queue, demand);
        }
        if let Some(subqueue) = self.subqueues.get_mut(restrictions) {
            subqueue.set_demand(indexes.in_subqueue, demand);
            if subqueue.is_empty() {
                self.subqueues.remove(restrictions);
            }
        }
    }

    pub fn check_capacity(&self, restrictions: &Restrictions) -> Result<(), ValidationError> {
        let adds_subqueue =
            *restrictions != self.no_restrictions && !self.subqueues.contains_key(restrictions);
        if adds_subqueue && self.subqueues.len() >= SUBQUEUES_MAX {
            return Err(ValidationError::new(format!(
                "this waitlist has reached {SUBQUEUES_MAX} different combinations of capped variants, their quantities and `ends_at`"
            )));
        }
        Ok(())
    }

    /// `all_entries`, which has no restrictions, and then each subqueue.
    pub fn list_queues(&self) -> impl Iterator<Item = (&Restrictions, &WaitlistQueue)> {
        [(&self.no_restrictions, &self.all_entries)].into_iter().chain(&self.subqueues)
    }

    /// The subqueue whose variants end first, and that time.
    pub fn find_earliest_end(&self) -> Option<(Timestamp, &WaitlistQueue)> {
        let (restrictions, queue) = self.subqueues.last_key_value()?;
        Some((restrictions.get_window().ends_at?, queue))
    }
}
