//! A queue of entries. A segment tree over the queue indexes gives an entry's
//! position, and the first entry that can be filled, in O(log n).

use crate::domain::EntryIndex;

pub(super) type QueueIndex = u32;

#[derive(Debug, Default)]
pub(super) struct WaitlistQueue {
    entries: Vec<EntryIndex>,
    /// The root is at 1, the children of `n` at `2n` and `2n + 1`, and the leaves in the second
    /// half.
    tree: Vec<DemandSummary>,
}

/// The demand of one entry, or of all entries under a tree node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct DemandSummary {
    waiting_count: u32,
    /// `quantity_min` and `unit_count` exclude buyers who have reached a limit.
    quantity_min: u32,
    unit_count: u64,
}

impl DemandSummary {
    pub const NONE: Self = Self { waiting_count: 0, quantity_min: u32::MAX, unit_count: 0 };
    pub const INELIGIBLE: Self = Self { waiting_count: 1, ..Self::NONE };

    pub fn for_entry(quantity: u32, is_eligible: bool) -> Self {
        match is_eligible {
            true => Self { waiting_count: 1, quantity_min: quantity, unit_count: quantity.into() },
            false => Self::INELIGIBLE,
        }
    }

    fn merge_with(self, other: Self) -> Self {
        Self {
            waiting_count: self.waiting_count + other.waiting_count,
            quantity_min: self.quantity_min.min(other.quantity_min),
            unit_count: self.unit_count + other.unit_count,
        }
    }

    fn can_be_filled(self, available: u64) -> bool {
        self.unit_count > 0 && u64::from(self.quantity_min) <= available
    }
}

impl WaitlistQueue {
    pub fn from_entries(demands: impl Iterator<Item = (EntryIndex, DemandSummary)>) -> Self {
        let (entries, demands): (Vec<_>, Vec<_>) = demands.unzip();
        Self { entries, tree: build_tree(&demands) }
    }

    pub fn push_entry(&mut self, entry: EntryIndex, demand: DemandSummary) -> QueueIndex {
        if self.entries.len() == self.get_leaf_count() {
            self.tree = build_tree(&self.tree[self.get_leaf_count()..]);
        }
        self.entries.push(entry);
        let queue_index = (self.entries.len() - 1) as QueueIndex;
        self.set_demand(queue_index, demand);
        queue_index
    }

    pub fn set_demand(&mut self, queue_index: QueueIndex, demand: DemandSummary) {
        let mut node = self.get_leaf_count() + queue_index as usize;
        self.tree[node] = demand;
        while node > 1 {
            node /= 2;
            self.tree[node] = self.tree[2 * node].merge_with(self.tree[2 * node + 1]);
        }
    }

    /// One-based.
    pub fn get_position(&self, queue_index: QueueIndex) -> u32 {
        let path =
            std::iter::successors(Some(self.get_leaf_count() + queue_index as usize), |node| {
                Some(node / 2)
            });
        let right_children = path.take_while(|&node| node > 1).filter(|node| node % 2 == 1);
        1 + right_children.map(|node| self.tree[node - 1].waiting_count).sum::<u32>()
    }

    pub fn find_last_entry(&self) -> Option<EntryIndex> {
        self.find_leaf(|demand| demand.waiting_count > 0, 1)
    }

    /// The first eligible entry for at most `quantity_max` units.
    pub fn find_first_eligible_entry(&self, quantity_max: u64) -> Option<EntryIndex> {
        self.find_leaf(|demand| demand.can_be_filled(quantity_max), 0)
    }

    /// The units that the eligible entries ask for.
    pub fn count_requested_units(&self) -> u64 {
        self.tree.get(1).map_or(0, |root| root.unit_count)
    }

    pub fn is_empty(&self) -> bool {
        self.tree.get(1).is_none_or(|root| root.waiting_count == 0)
    }

    /// Finds an entry that satisfies `predicate`: the first if `side` is 0, the last if it is 1.
    fn find_leaf(
        &self,
        predicate: impl Fn(DemandSummary) -> bool,
        side: usize,
    ) -> Option<EntryIndex> {
        self.tree.get(1).filter(|root| predicate(**root))?;
        let mut node = 1;
        while node < self.get_leaf_count() {
            let preferred = 2 * node + side;
            node = if predicate(self.tree[preferred]) { preferred } else { preferred ^ 1 };
        }
        Some(self.entries[node - self.get_leaf_count()])
    }

    fn get_leaf_count(&self) -> usize {
        self.tree.len() / 2
    }
}

/// Builds a tree over `demands`, with at least one spare leaf.
fn build_tree(demands: &[DemandSummary]) -> Vec<DemandSummary> {
    let leaf_count = (demands.len() + 1).next_power_of_two();
    let mut tree = vec![DemandSummary::NONE; 2 * leaf_count];
    tree[leaf_count..][..demands.len()].copy_from_slice(demands);
    for node in (1..leaf_count).rev() {
        tree[node] = tree[2 * node].merge_with(tree[2 * node + 1]);
    }
    tree
}
