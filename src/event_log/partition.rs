//! The log's fixed set of partitions.

use std::{
    fmt,
    ops::{Index, IndexMut},
};

use serde::{Deserialize, Serialize};

use crate::domain::Route;

/// A record's index in its partition, from 0 and without gaps.
pub type Offset = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition(u8);

impl Partition {
    /// Part of the stored format: a different count would route existing sales to other partitions.
    pub const COUNT: u8 = 16;

    pub fn list_all() -> [Self; Self::COUNT as usize] {
        std::array::from_fn(|number| Self(number as u8))
    }

    pub fn from_route(route: Route) -> Self {
        Self(route.get_bucket(Self::COUNT))
    }

    pub fn from_number(number: impl TryInto<u8>) -> Option<Self> {
        number.try_into().ok().filter(|&number| number < Self::COUNT).map(Self)
    }

    pub fn get_number(self) -> u8 {
        self.0
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PerPartition<T>([T; Partition::COUNT as usize]);

impl<T> PerPartition<T> {
    pub fn from_fn(make_value: impl FnMut(Partition) -> T) -> Self {
        Self(Partition::list_all().map(make_value))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Partition, &T)> {
        Partition::list_all().into_iter().zip(&self.0)
    }
}

impl PerPartition<Offset> {
    /// The total number of records by which these end offsets exceed `others`.
    pub fn count_records_after(&self, others: &Self) -> u64 {
        self.iter().map(|(partition, end)| end.saturating_sub(others[partition])).sum()
    }

    pub fn to_vec(self) -> Vec<(Partition, Offset)> {
        Partition::list_all().into_iter().zip(self.0).collect()
    }
}

impl<T> Index<Partition> for PerPartition<T> {
    type Output = T;

    fn index(&self, partition: Partition) -> &T {
        &self.0[usize::from(partition.0)]
    }
}

impl<T> IndexMut<Partition> for PerPartition<T> {
    fn index_mut(&mut self, partition: Partition) -> &mut T {
        &mut self.0[usize::from(partition.0)]
    }
}
