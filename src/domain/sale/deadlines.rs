//! A sale's holds, sorted by deadline.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    ops::Bound,
};

use crate::domain::{OrderIndex, Timestamp};

/// Under load, consecutive orders share a deadline, so each value is a bitmap of 64 orders.
#[derive(Debug, Default)]
pub(super) struct DeadlineIndex(BTreeMap<(Timestamp, OrderIndex), u64>);

fn get_key_and_bit(deadline: Timestamp, order_index: OrderIndex) -> ((Timestamp, OrderIndex), u64) {
    ((deadline, order_index - order_index % u64::BITS), 1 << (order_index % u64::BITS))
}

impl DeadlineIndex {
    pub fn insert(&mut self, deadline: Timestamp, order_index: OrderIndex) {
        let (key, bit) = get_key_and_bit(deadline, order_index);
        match self.0.last_entry() {
            Some(last) if *last.key() == key => *last.into_mut() |= bit,
            _ => *self.0.entry(key).or_default() |= bit,
        }
    }

    pub fn remove(&mut self, deadline: Timestamp, order_index: OrderIndex) {
        let (key, bit) = get_key_and_bit(deadline, order_index);
        if let Entry::Occupied(mut entry) = self.0.entry(key) {
            *entry.get_mut() &= !bit;
            if *entry.get() == 0 {
                entry.remove();
            }
        }
    }

    /// The hold with the earliest deadline later than `after`.
    pub fn find_earliest(&self, after: Option<Timestamp>) -> Option<(Timestamp, OrderIndex)> {
        let start = after.map_or(Bound::Unbounded, |time| Bound::Excluded((time, OrderIndex::MAX)));
        let (&(deadline, base_index), bits) = self.0.range((start, Bound::Unbounded)).next()?;
        Some((deadline, base_index + bits.trailing_zeros()))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::make_proptest_config(256))]

        #[test]
        fn behaves_like_sorted_set(operations in prop::collection::vec((0..4_u64, 60..132_u32, 0..3), 0..400)) {
            let (mut deadlines, mut model) = (DeadlineIndex::default(), BTreeSet::new());
            for (millis, order_index, operation) in operations {
                let time = Timestamp::saturating_from_millis(millis);
                let hold = if operation == 0 { deadlines.find_earliest(None).unwrap_or((time, order_index)) } else { (time, order_index) };
                if operation == 2 {
                    deadlines.insert(hold.0, hold.1);
                    model.insert(hold);
                } else {
                    deadlines.remove(hold.0, hold.1);
                    model.remove(&hold);
                }
                prop_assert_eq!(deadlines.find_earliest(None), model.first().copied());
                prop_assert_eq!(deadlines.find_earliest(Some(time)), model.iter().copied().find(|hold| hold.0 > time));
            }
        }
    }
}
