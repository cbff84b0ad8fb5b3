//! A sale's waiting entries in queue order, with the raffle's ranking recomputed from the seed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sha2::{Digest, Sha256};

use crate::{
    audit::invariants::violations::Violations,
    domain::{BuyerId, CounterIndex, Entry, EntryIndex, Lines, Money, Seed, VariantIndex},
};

/// The raffle ticket, or the maximum for an entry that was not in the raffle; then arrival order.
type Rank = ([u8; 16], EntryIndex);
/// The variants and quantities of an entry, sorted.
pub(super) type Cart = Lines<(VariantIndex, u32)>;

#[derive(Default)]
pub(super) struct WaitlistModel {
    pub entry_count: EntryIndex,
    pub is_drawn: bool,
    waiting: HashMap<BuyerId, WaitingEntry>,
    queues: HashMap<CounterIndex, Queue>,
}

pub(super) struct WaitingEntry {
    pub entry: Entry,
    /// The price of each line when the entry was created.
    pub prices: Lines<Money>,
    rank: Rank,
    is_within_limits: bool,
}

/// The entries that are within their buyer's limits. Every other condition of eligibility depends
/// only on the cart, so a search passes over all entries with an equal cart in one step.
#[derive(Default)]
struct Queue {
    /// No set is empty.
    ranks_by_cart: HashMap<Cart, BTreeSet<Rank>>,
    carts_by_first_rank: BTreeMap<Rank, Cart>,
}

/// The queued entries that have an equal cart.
pub(super) struct CartDemand<'a> {
    pub cart: &'a Cart,
    pub first_entry: EntryIndex,
    pub entry_count: usize,
}

impl WaitlistModel {
    pub fn add_entry(&mut self, entry: &Entry, prices: Lines<Money>, violations: &mut Violations) {
        violations
            .check_rule(entry.index == self.entry_count, "the entry does not have the next index");
        violations.check_rule(
            self.remove_entry(&entry.buyer).is_none(),
            "the buyer already has a waiting entry",
        );
        let rank = ([u8::MAX; 16], self.entry_count);
        self.entry_count += 1;
        let mut waiting =
            WaitingEntry { entry: entry.clone(), prices, rank, is_within_limits: false };
        waiting.set_within_limits(true, &mut self.queues);
        self.waiting.insert(entry.buyer.clone(), waiting);
    }

    pub fn remove_entry(&mut self, buyer: &BuyerId) -> Option<WaitingEntry> {
        let mut waiting = self.waiting.remove(buyer)?;
        waiting.set_within_limits(false, &mut self.queues);
        Some(waiting)
    }

    pub fn draw_raffle(&mut self, seed: &Seed, violations: &mut Violations) {
        violations.check_rule(
            !std::mem::replace(&mut self.is_drawn, true),
            "the raffle was drawn before",
        );
        for waiting in self.waiting.values_mut() {
            let was_within_limits = waiting.is_within_limits;
            waiting.set_within_limits(false, &mut self.queues);
            let digest = Sha256::digest([&seed.0[..], &waiting.rank.1.to_be_bytes()].concat());
            waiting.rank.0.copy_from_slice(&digest[..16]);
            waiting.set_within_limits(was_within_limits, &mut self.queues);
        }
    }

    /// Re-evaluates the entry of `buyer`, or all entries if it is `None`.
    pub fn update_limits(
        &mut self,
        buyer: Option<&BuyerId>,
        is_within_limits: impl Fn(&Entry) -> bool,
    ) {
        let update_entry = |waiting: &mut WaitingEntry| {
            waiting.set_within_limits(is_within_limits(&waiting.entry), &mut self.queues);
        };
        match buyer {
            Some(buyer) => self.waiting.get_mut(buyer).into_iter().for_each(update_entry),
            None => self.waiting.values_mut().for_each(update_entry),
        }
    }

    /// In the queue order of each cart's first entry.
    pub fn iter_demand(&self, counter: CounterIndex) -> impl Iterator<Item = CartDemand<'_>> {
        self.queues.get(&counter).into_iter().flat_map(|queue| {
            queue.carts_by_first_rank.iter().map(|(&(_, first_entry), cart)| CartDemand {
                cart,
                first_entry,
                entry_count: queue.ranks_by_cart[cart].len(),
            })
        })
    }
}

impl WaitingEntry {
    fn set_within_limits(&mut self, is_within: bool, queues: &mut HashMap<CounterIndex, Queue>) {
        if std::mem::replace(&mut self.is_within_limits, is_within) == is_within {
            return;
        }
        let lines = &self.entry.lines;
        let mut cart: Cart = lines.iter().map(|line| (line.variant_index, line.quantity)).collect();
        cart.sort_unstable();
        let queue = queues.entry(lines.first().map_or(0, |line| line.counter)).or_default();
        let ranks = queue.ranks_by_cart.entry(cart.clone()).or_default();
        if let Some(first_rank) = ranks.first() {
            queue.carts_by_first_rank.remove(first_rank);
        }
        if is_within {
            ranks.insert(self.rank);
        } else {
            ranks.remove(&self.rank);
        }
        match ranks.first() {
            Some(&first_rank) => drop(queue.carts_by_first_rank.insert(first_rank, cart)),
            None => drop(queue.ranks_by_cart.remove(&cart)),
        }
    }
}

impl CartDemand<'_> {
    /// The quantity of one entry.
    pub fn get_quantity(&self) -> i128 {
        self.cart.iter().map(|&(_, quantity)| i128::from(quantity)).sum()
    }
}
