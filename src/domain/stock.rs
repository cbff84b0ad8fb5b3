//! Stock counters and adjustments.

use std::{iter::Sum, ops::Add};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{IdempotencyKey, ItemId, VariantIndex};

/// An index into an item's stock counters. A sale without variants has only counter 0.
pub type CounterIndex = u16;

/// The total is not stored, so it cannot differ from the sum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stock {
    pub available: u64,
    pub reserved: u64,
    pub sold: u64,
}

impl Stock {
    /// Below 2^53, so every JSON parser represents it exactly.
    pub const TOTAL_MAX: u64 = 1_000_000_000_000_000;

    pub fn from_available(available: u64) -> Self {
        Self { available, ..Self::default() }
    }

    pub fn get_total(self) -> u64 {
        self.available + self.reserved + self.sold
    }

    /// Panics on underflow, so that no event records it. The caller checks availability first.
    pub(super) fn apply_movement(self, movement: StockMovement) -> Self {
        let add_delta = |units: u64, delta| {
            units.checked_add_signed(delta).expect("a stock counter underflowed")
        };
        Self {
            available: add_delta(self.available, movement.available),
            reserved: add_delta(self.reserved, movement.reserved),
            sold: add_delta(self.sold, movement.sold),
        }
    }
}

/// The units of one variant within a counter that it shares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VariantUnits {
    pub reserved: u64,
    pub sold: u64,
}

impl VariantUnits {
    pub(super) fn apply_movement(self, movement: StockMovement) -> Self {
        let stock = Stock { available: 0, reserved: self.reserved, sold: self.sold };
        let Stock { reserved, sold, .. } =
            stock.apply_movement(StockMovement { available: 0, ..movement });
        Self { reserved, sold }
    }

    /// The variant's own stock, if its counter has `available` units.
    pub fn to_stock(self, available: u64, max_units: Option<u64>) -> Stock {
        let Self { reserved, sold } = self;
        let uncapped_units = max_units.unwrap_or(u64::MAX).saturating_sub(reserved + sold);
        Stock { available: available.min(uncapped_units), reserved, sold }
    }
}

/// The balances after a change to an order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Balances {
    /// Each counter of the order's lines, once.
    pub counters: SmallVec<(CounterIndex, Stock), 1>,
    /// Each of the order's variants that shares its group's counter.
    pub variants: Vec<(VariantIndex, VariantUnits)>,
}

impl Balances {
    /// Writes the variants' units into `variant_units`, which is indexed by variant.
    pub fn apply_to_variants(&self, variant_units: &mut Vec<VariantUnits>) {
        for &(index, units) in &self.variants {
            let index = usize::from(index);
            variant_units.resize(variant_units.len().max(index + 1), VariantUnits::default());
            variant_units[index] = units;
        }
    }
}

impl Add for Stock {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            available: self.available + other.available,
            reserved: self.reserved + other.reserved,
            sold: self.sold + other.sold,
        }
    }
}

impl Sum for Stock {
    fn sum<I: Iterator<Item = Self>>(counters: I) -> Self {
        counters.fold(Self::default(), Self::add)
    }
}

/// The signed change to each field of a `Stock`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StockMovement {
    pub available: i64,
    pub reserved: i64,
    pub sold: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StockRequest {
    pub key: IdempotencyKey,
    pub variant_or_slot: Option<ItemId>,
    pub group: Option<ItemId>,
    pub machine: Option<ItemId>,
    pub delta: i64,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StockChange {
    pub key: IdempotencyKey,
    pub counter: CounterIndex,
    pub delta: i64,
    pub reason: Option<String>,
}
