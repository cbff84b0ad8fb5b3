//! A sale's entries, indexed so that no command scans them.

use std::collections::{BTreeSet, HashMap};

use super::{
    catalog::Catalog,
    counter_queue::{CounterQueue, QueueIndexes, Restrictions},
    schedule::Schedule,
    waitlist_queue::{DemandSummary, QueueIndex, WaitlistQueue},
};
use crate::domain::{
    BuyerId, CounterIndex, Entry, EntryIndex, EntryStatus, IdempotencyKey, Lines, Metadata,
    OrderIndex, RaffleDraw, Selection, Timestamp, VariantIndex,
    collections::{AppendOnlyMap, PagedVec},
    ids::KeyHash,
};

#[derive(Debug, Default)]
pub(super) struct Waitlist {
    rows: PagedVec<EntryRow>,
    /// Only for an entry with several lines or metadata.
    extensions: HashMap<EntryIndex, EntryExtension>,
    /// Each buyer's last entry, which is the only one that can be waiting.
    latest_entries: AppendOnlyMap<BuyerId, EntryIndex>,
    keys: AppendOnlyMap<(u32, KeyHash), EntryIndex>,
    /// Indexed by counter.
    pub queues: Vec<CounterQueue>,
    pub waiting_count: u32,
    pub raffle_draw: Option<RaffleDraw>,
    /// When each queue next has an entry to serve, and one to close.
    pub serve_times: Schedule,
    pub close_times: Schedule,
    /// The counters that `Event::withholding_changes` last reported as withheld.
    pub withheld_counters: BTreeSet<CounterIndex>,
}

#[derive(Debug)]
pub(super) struct EntryRow {
    /// An index into `latest_entries`.
    buyer: u32,
    pub queue_indexes: QueueIndexes,
    counter: CounterIndex,
    variant_index: VariantIndex,
    /// The sum of its lines.
    pub quantity: u32,
    /// The revision of the settings that has the prices at entry.
    pub revision: u32,
    pub status: EntryStatus,
    /// Valid only if the entry is served. An `Option` would make the row a fifth larger.
    served_order: OrderIndex,
    pub created_at: Timestamp,
}

impl EntryRow {
    pub fn get_order(&self) -> Option<OrderIndex> {
        (self.status == EntryStatus::Served).then_some(self.served_order)
    }
}

#[derive(Debug)]
struct EntryExtension {
    lines: Box<[(VariantIndex, u32)]>,
    metadata: Option<Metadata>,
}

/// Whether a buyer may reserve the given lines.
pub(super) trait EligibilityCheck: Fn(&BuyerId, &[Selection]) -> bool {}

impl<F: Fn(&BuyerId, &[Selection]) -> bool> EligibilityCheck for F {}

impl Waitlist {
    pub fn get_next_index(&self) -> EntryIndex {
        self.rows.len()
    }

    pub fn get_row(&self, index: EntryIndex) -> (&EntryRow, &BuyerId) {
        let row = &self.rows[index];
        (row, &self.latest_entries.entries[row.buyer].0)
    }

    pub fn get_lines(&self, index: EntryIndex, catalog: &Catalog) -> Lines<Selection> {
        let only_line = [(self.rows[index].variant_index, self.rows[index].quantity)];
        let lines =
            self.extensions.get(&index).map_or(&only_line[..], |extension| &extension.lines);
        lines.iter().map(|&(variant, quantity)| catalog.make_selection(variant, quantity)).collect()
    }

    pub fn get_metadata(&self, index: EntryIndex) -> Option<&Metadata> {
        self.extensions.get(&index)?.metadata.as_ref()
    }

    /// The counters that have a queue.
    pub fn list_counters(&self) -> impl Iterator<Item = CounterIndex> + use<> {
        (0..).take(self.queues.len())
    }

    pub fn find_latest_entry(&self, buyer: &BuyerId) -> Option<EntryIndex> {
        self.latest_entries.get(buyer).copied()
    }

    pub fn find_entry_by_key(&self, buyer: &BuyerId, key: &IdempotencyKey) -> Option<EntryIndex> {
        self.keys.get(&(self.rows[self.find_latest_entry(buyer)?].buyer, key.to_hash())).copied()
    }

    pub fn get_position(&self, index: EntryIndex) -> Option<u32> {
        let EntryRow { counter, queue_indexes, status, .. } = self.rows[index];
        let queue = &self.queues[usize::from(counter)].all_entries;
        (status == EntryStatus::Waiting).then(|| queue.get_position(queue_indexes.in_queue))
    }

    /// The caller has checked that the entry's buyer is eligible.
    pub fn add_entry(
        &mut self,
        entry: &Entry,
        key: Option<&IdempotencyKey>,
        revision: u32,
        catalog: &Catalog,
    ) {
        let Entry { index, status, created_at, .. } = *entry;
        assert_eq!(index, self.get_next_index(), "entry {index} is out of order");
        let buyer = self.latest_entries.get_or_insert_index(&entry.buyer, |_| index);
        self.latest_entries.entries[buyer].1 = index;
        if let Some(key) = key {
            self.keys.get_or_insert(&(buyer, key.to_hash()), |_| index);
        }
        if entry.lines.len() > 1 || entry.metadata.is_some() {
            let lines =
                entry.lines.iter().map(|line| (line.variant_index, line.quantity)).collect();
            self.extensions
                .insert(index, EntryExtension { lines, metadata: entry.metadata.clone() });
        }
        let counter = entry.get_counter();
        if self.queues.len() <= usize::from(counter) {
            self.queues.resize_with(usize::from(counter) + 1, CounterQueue::default);
        }
        let quantity = entry.get_quantity();
        let restrictions = Restrictions::new(&catalog.settings, &entry.lines, created_at);
        let demand = DemandSummary::for_entry(quantity, true);
        self.rows.push(EntryRow {
            buyer,
            queue_indexes: self.queues[usize::from(counter)].push_entry(
                index,
                restrictions,
                demand,
            ),
            counter,
            variant_index: entry.lines[0].variant_index,
            quantity,
            revision,
            status,
            served_order: 0,
            created_at,
        });
        self.waiting_count += 1;
    }

    fn get_restrictions(&self, index: EntryIndex, catalog: &Catalog) -> Restrictions {
        Restrictions::new(
            &catalog.settings,
            &self.get_lines(index, catalog),
            self.rows[index].created_at,
        )
    }

    fn set_demand(&mut self, index: EntryIndex, demand: DemandSummary, catalog: &Catalog) {
        let EntryRow { counter, queue_indexes, .. } = self.rows[index];
        let restrictions = self.get_restrictions(index, catalog);
        self.queues[usize::from(counter)].set_demand(queue_indexes, &restrictions, demand);
    }

    pub fn end_entry(
        &mut self,
        index: EntryIndex,
        status: EntryStatus,
        order: Option<OrderIndex>,
        catalog: &Catalog,
    ) {
        self.rows[index].status = status;
        self.rows[index].served_order = order.unwrap_or(0);
        self.set_demand(index, DemandSummary::NONE, catalog);
        self.waiting_count -= 1;
    }

    /// Must be called after each change to an order of `buyer`. Returns the counter for which
    /// `buyer` is waiting.
    pub fn update_eligibility(
        &mut self,
        buyer: &BuyerId,
        catalog: &Catalog,
        is_eligible: impl EligibilityCheck,
    ) -> Option<CounterIndex> {
        let is_waiting = |index: &EntryIndex| self.rows[*index].status == EntryStatus::Waiting;
        let index = self.find_latest_entry(buyer).filter(is_waiting)?;
        let is_eligible = is_eligible(buyer, &self.get_lines(index, catalog));
        let EntryRow { quantity, counter, .. } = self.rows[index];
        self.set_demand(index, DemandSummary::for_entry(quantity, is_eligible), catalog);
        Some(counter)
    }

    /// Rebuilds the queues from the waiting entries, sorted by `get_rank`.
    pub fn rebuild_queues(
        &mut self,
        get_rank: impl Fn(EntryIndex, QueueIndex) -> u128,
        catalog: &Catalog,
        is_eligible: impl EligibilityCheck,
    ) {
        // Each entry is evaluated in arrival order, which reads the rows sequentially.
        let mut ranked_entries = vec![Vec::new(); self.queues.len()];
        for index in 0..self.rows.len() {
            let (row, buyer) = self.get_row(index);
            if row.status == EntryStatus::Waiting {
                let lines = self.get_lines(index, catalog);
                let is_restricted = Restrictions::new(&catalog.settings, &lines, row.created_at)
                    != Restrictions::default();
                let rank = get_rank(index, row.queue_indexes.in_queue);
                let entry = RankedEntry {
                    rank,
                    index,
                    quantity: row.quantity,
                    is_eligible: is_eligible(buyer, &lines),
                    is_restricted,
                };
                ranked_entries[usize::from(row.counter)].push(entry);
            }
        }
        for (counter, mut entries) in ranked_entries.into_iter().enumerate() {
            entries.sort_unstable_by_key(|entry| (entry.rank, entry.index));
            let demands = entries.iter().map(|entry| {
                (
                    entry.index,
                    DemandSummary::for_entry(
                        entry.quantity,
                        entry.is_eligible && !entry.is_restricted,
                    ),
                )
            });
            self.queues[counter] = CounterQueue::new(WaitlistQueue::from_entries(demands));
            for (in_queue, RankedEntry { index, quantity, is_eligible, is_restricted, .. }) in
                (0..).zip(entries)
            {
                let mut indexes = QueueIndexes { in_queue, in_subqueue: 0 };
                if is_restricted {
                    let restrictions = self.get_restrictions(index, catalog);
                    let demand = DemandSummary::for_entry(quantity, is_eligible);
                    indexes.in_subqueue =
                        self.queues[counter].push_to_subqueue(index, restrictions, demand);
                }
                self.rows[index].queue_indexes = indexes;
            }
        }
    }
}

#[derive(Clone, Copy)]
struct RankedEntry {
    rank: u128,
    index: EntryIndex,
    quantity: u32,
    is_eligible: bool,
    is_restricted: bool,
}
