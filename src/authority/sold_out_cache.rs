//! The sold-out cache. Most buyers of a flash sale are rejected, and this rejects them on the
//! caller's thread, without a message to the actor.

use std::{
    hash::{BuildHasher, RandomState},
    sync::atomic::{AtomicU64, Ordering},
};

use hashbrown::HashTable;
use parking_lot::RwLock;

use crate::domain::{Item, OrderRequest, Rejection, Sale, SoldOutState, Timestamp};

/// Bounds the work of one rejection while the cache catches up with a large sale's buyers.
const BUYERS_PER_REFRESH_MAX: usize = 1024;

/// A snapshot of the actor's sold-out state. It is valid only while it is durable and current, that
/// is, while both versions equal the entry's. See [`Item::get_sold_out_version`].
#[derive(Default)]
pub(super) struct SoldOutCache {
    /// The actor updates it before it submits an event to the writer.
    current_version: AtomicU64,
    /// The version of the last entry that the writer has confirmed.
    durable_version: AtomicU64,
    /// The version of `CacheContent::sold_out`. Only the actor uses it, and so needs no lock.
    entry_version: AtomicU64,
    content: RwLock<Option<Box<CacheContent>>>,
}

#[derive(Default)]
struct CacheContent {
    /// With its version. While that is current, `buyer_hashes` is complete.
    sold_out: Option<(u64, SoldOutState)>,
    /// Of the sale's first buyers, whose requests must reach the actor: they may be retries.
    buyer_hashes: HashTable<u64>,
    hasher: RandomState,
}

impl SoldOutCache {
    /// The actor calls this before each submission. It invalidates the entry, or else adds the
    /// new buyers to it.
    pub fn update_entry(&self, item: &Item) {
        let version = item.get_sold_out_version();
        self.current_version.store(version, Ordering::SeqCst);
        if self.entry_version.load(Ordering::Relaxed) == version
            && let Some(sale) = item.as_sale()
            && let Some(content) = &mut *self.content.write()
        {
            content.add_buyers(sale, usize::MAX);
        }
    }

    /// Returns the version of the entry if it stored a new one, which the caller must submit to the
    /// writer to confirm.
    pub fn refresh_entry(&self, item: &Item) -> Option<u64> {
        let version = item.get_sold_out_version();
        let sale =
            item.as_sale().filter(|_| self.entry_version.load(Ordering::Relaxed) != version)?;
        let mut content = self.content.write();
        let content = content.get_or_insert_default();
        content.add_buyers(sale, BUYERS_PER_REFRESH_MAX).then_some(())?;
        content.sold_out = Some((version, sale.get_sold_out_state()?));
        self.entry_version.store(version, Ordering::Relaxed);
        Some(version)
    }

    /// The writer calls this once all events before the entry of `version` are durable.
    pub fn confirm_entry(&self, version: u64) {
        self.durable_version.store(version, Ordering::SeqCst);
    }

    /// The caller must check the lease afterwards.
    pub fn find_rejection(
        &self,
        request: &OrderRequest,
        get_time: impl FnOnce() -> Timestamp,
    ) -> Option<Rejection> {
        let version = self.durable_version.load(Ordering::SeqCst);
        if version != self.current_version.load(Ordering::SeqCst) {
            return None;
        }
        let content = self.content.read();
        let CacheContent { sold_out, buyer_hashes, hasher } = content.as_deref()?;
        let (_, sold_out) =
            sold_out.as_ref().filter(|(entry_version, _)| *entry_version == version)?;
        let rejection = sold_out.find_rejection(request, get_time())?;
        let buyer_hash = hasher.hash_one(&request.buyer);
        buyer_hashes.find(buyer_hash, |hash| *hash == buyer_hash).is_none().then_some(rejection)
    }
}

impl CacheContent {
    /// Adds up to `count_max` buyers, and returns whether it now has them all.
    fn add_buyers(&mut self, sale: &Sale, count_max: usize) -> bool {
        let new_buyers = sale.list_buyers_from(self.buyer_hashes.len() as u32);
        let missing_count = new_buyers.len();
        self.buyer_hashes.reserve(missing_count, |hash| *hash);
        for buyer in new_buyers.take(count_max) {
            let buyer_hash = self.hasher.hash_one(buyer);
            self.buyer_hashes.insert_unique(buyer_hash, buyer_hash, |hash| *hash);
        }
        missing_count <= count_max
    }
}
