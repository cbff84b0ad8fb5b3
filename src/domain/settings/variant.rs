//! Variants and their groups. Neither is ever removed, so an index is valid in all later revisions.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::listing::{Listing, ListingPatch};
use crate::domain::{CounterIndex, ItemId, Money};

/// An index into `SaleSettings::variants`; 0 in a sale without variants.
pub type VariantIndex = u16;
/// An index into `SaleSettings::groups`.
pub type GroupIndex = u16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub id: ItemId,
    /// `None` inherits the sale's price.
    pub price: Option<Money>,
    pub group: Option<GroupIndex>,
    /// Its own counter, or its group's. It never changes.
    pub counter: CounterIndex,
    /// Caps the reserved plus sold units of a variant that shares its group's counter.
    pub max_units: Option<u64>,
    pub listing: Listing,
}

impl Variant {
    pub fn new(id: ItemId, price: Option<Money>, counter: CounterIndex) -> Self {
        Self { id, price, group: None, counter, max_units: None, listing: Listing::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub id: ItemId,
    /// The counter that its variants share, if it has stock. It never changes.
    pub counter: Option<CounterIndex>,
    pub listing: Listing,
}

/// `None` keeps a setting, and `Some(None)` clears it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VariantPatch {
    pub id: ItemId,
    pub stock: Option<u64>,
    pub price: Option<Option<Decimal>>,
    pub group: Option<Option<ItemId>>,
    pub max_units: Option<Option<u64>>,
    pub listing: ListingPatch,
}

impl VariantPatch {
    /// A patch that changes nothing.
    pub fn for_id(id: ItemId) -> Self {
        let listing = ListingPatch::default();
        Self { id, stock: None, price: None, group: None, max_units: None, listing }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupPatch {
    pub id: ItemId,
    pub stock: Option<u64>,
    pub listing: ListingPatch,
}
