//! An item's stock counters, recomputed from its orders or draw results.

use std::{collections::HashSet, ops::AddAssign};

use super::violations::Violations;
use crate::domain::{Change, CounterIndex, IdempotencyKey, Stock};

#[derive(Default)]
pub(super) struct Counters {
    counters: Vec<(Units, Discrepancy<3>)>,
    stock_keys: HashSet<IdempotencyKey>,
}

/// `i128`, so that an invalid log causes a violation instead of an overflow.
#[derive(Clone, Copy, Default)]
pub(super) struct Units {
    pub total: i128,
    pub reserved: i128,
    /// The part of `reserved` that is in holds with a deadline.
    pub expiring: i128,
    pub sold: i128,
}

impl Units {
    pub fn get_available(self) -> i128 {
        self.total - self.reserved - self.sold
    }
}

impl AddAssign for Units {
    fn add_assign(&mut self, delta: Self) {
        self.total += delta.total;
        self.reserved += delta.reserved;
        self.expiring += delta.expiring;
        self.sold += delta.sold;
    }
}

/// The last difference between a recorded and a computed balance. It is reported when it changes,
/// and not for every later event that carries it.
#[derive(Default)]
pub(super) struct Discrepancy<const N: usize>(Option<Box<[i128; N]>>);

impl<const N: usize> Discrepancy<N> {
    pub fn is_new(&mut self, computed: [i128; N], recorded: [u64; N]) -> bool {
        let difference = std::array::from_fn(|index| i128::from(recorded[index]) - computed[index]);
        let current = (difference != [0; N]).then(|| Box::new(difference));
        let previous = std::mem::replace(&mut self.0, current);
        self.0.is_some() && self.0 != previous
    }
}

impl Counters {
    /// Applies new counters and stock adjustments.
    pub fn apply_change(&mut self, change: &Change, violations: &mut Violations) {
        let with_total = |total| Units { total, ..Units::default() };
        let new_totals = change.get_new_counters().iter();
        self.counters
            .extend(new_totals.map(|&total| (with_total(total.into()), Default::default())));
        if let Change::StockChanged { change, balance } = change {
            violations
                .check_rule(self.stock_keys.insert(change.key.clone()), "its key was used before");
            let delta = with_total(change.delta.into());
            self.move_units(change.counter, delta, Some(*balance), violations);
        }
    }

    pub fn count_counters(&self) -> usize {
        self.counters.len()
    }

    pub fn get_units(&self, counter: CounterIndex) -> Units {
        self.counters.get(usize::from(counter)).map_or(Units::default(), |(units, _)| *units)
    }

    pub fn move_units(
        &mut self,
        counter: CounterIndex,
        delta: Units,
        recorded: Option<Stock>,
        violations: &mut Violations,
    ) {
        let Some((units, discrepancy)) = self.counters.get_mut(usize::from(counter)) else {
            return violations.add_message("its counter does not exist");
        };
        *units += delta;
        violations.check_rule(units.get_available() >= 0, "the counter is oversold");
        let Some(recorded) = recorded else {
            return violations.add_message(&format!("counter {counter} has no balance"));
        };
        let computed = [units.get_available(), units.reserved, units.sold];
        let recorded = [recorded.available, recorded.reserved, recorded.sold];
        if discrepancy.is_new(computed, recorded) {
            let labels = "available, reserved and sold";
            violations.add_message(&format!(
                "counter {counter} has {recorded:?} {labels}, but its orders make {computed:?}"
            ));
        }
    }
}
