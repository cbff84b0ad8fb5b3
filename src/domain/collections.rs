//! Collections for millions of small rows. The standard ones copy every row when they reallocate,
//! which would stall a sale and briefly double its memory.

use std::{
    hash::{BuildHasher, Hash, RandomState},
    ops::{Index, IndexMut},
};

use hashbrown::HashTable;

const PAGE_ROWS: usize = 4096;

/// An append-only vector that allocates one page at a time.
#[derive(Debug)]
pub(super) struct PagedVec<T>(Vec<Vec<T>>);

impl<T> Default for PagedVec<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> PagedVec<T> {
    pub fn len(&self) -> u32 {
        let row_count = self.0.last().map_or(0, |last| (self.0.len() - 1) * PAGE_ROWS + last.len());
        row_count.try_into().expect("the row count fits a u32")
    }

    pub fn push(&mut self, row: T) {
        match self.0.last_mut() {
            Some(page) if page.len() < PAGE_ROWS => page.push(row),
            // The first page starts small, since most sales are.
            None => self.0.push(vec![row]),
            Some(_) => self.0.push_mut(Vec::with_capacity(PAGE_ROWS)).push(row),
        }
    }
}

impl<T> Index<u32> for PagedVec<T> {
    type Output = T;

    fn index(&self, index: u32) -> &T {
        &self.0[index as usize / PAGE_ROWS][index as usize % PAGE_ROWS]
    }
}

impl<T> IndexMut<u32> for PagedVec<T> {
    fn index_mut(&mut self, index: u32) -> &mut T {
        &mut self.0[index as usize / PAGE_ROWS][index as usize % PAGE_ROWS]
    }
}

/// An append-only map whose entries have stable indexes.
#[derive(Debug)]
pub(super) struct AppendOnlyMap<K, V> {
    pub entries: PagedVec<(K, V)>,
    /// A 32-bit hash and an index into `entries`, so that a resize does not read the entries.
    indexes: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl<K, V> Default for AppendOnlyMap<K, V> {
    fn default() -> Self {
        Self { entries: PagedVec::default(), indexes: HashTable::new(), hasher: RandomState::new() }
    }
}

/// `HashTable` uses both the high and the low bits of a hash.
fn widen_hash(short_hash: u32) -> u64 {
    u64::from(short_hash) << 32 | u64::from(short_hash)
}

impl<K: Hash + Eq + Clone, V> AppendOnlyMap<K, V> {
    fn find_index(&self, key: &K) -> (u32, Option<u32>) {
        let short_hash = self.hasher.hash_one(key) as u32;
        let matches_key = |&(stored_hash, index): &(u32, u32)| {
            stored_hash == short_hash && self.entries[index].0 == *key
        };
        (
            short_hash,
            self.indexes.find(widen_hash(short_hash), matches_key).map(|&(_, index)| index),
        )
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.find_index(key).1.map(|index| &self.entries[index].1)
    }

    pub fn get_or_insert(&mut self, key: &K, make_value: impl FnOnce(u32) -> V) -> &mut V {
        let index = self.get_or_insert_index(key, make_value);
        &mut self.entries[index].1
    }

    /// Returns the index of `key`. If it is absent, inserts the result of `make_value(new_index)`.
    pub fn get_or_insert_index(&mut self, key: &K, make_value: impl FnOnce(u32) -> V) -> u32 {
        let (short_hash, existing_index) = self.find_index(key);
        existing_index.unwrap_or_else(|| {
            let index = self.entries.len();
            self.entries.push((key.clone(), make_value(index)));
            self.indexes.insert_unique(
                widen_hash(short_hash),
                (short_hash, index),
                |&(short_hash, _)| widen_hash(short_hash),
            );
            index
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indexes_are_stable_across_pages() {
        let mut map = AppendOnlyMap::default();
        let entry_count = 3 * PAGE_ROWS as u32 + 1;
        for key in (0..entry_count).chain(0..entry_count) {
            assert_eq!(*map.get_or_insert(&key.to_string(), |index| index), key);
        }
        assert_eq!((map.entries.len(), map.get(&entry_count.to_string())), (entry_count, None));
        assert!((0..entry_count).all(|key| map.get(&key.to_string()) == Some(&key)));
    }
}
