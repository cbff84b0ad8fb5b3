//! The filters of the lists.

use crate::domain::{BuyerId, ItemId, OrderStatus};

#[derive(Clone, Debug, Default)]
pub struct OrderFilter {
    pub sale: Option<ItemId>,
    pub buyer: Option<BuyerId>,
    pub status: Option<OrderStatus>,
}

#[derive(Clone, Debug, Default)]
pub struct PaymentFilter {
    pub outcome: Option<&'static str>,
    /// With an `outcome`, `None` is `false`: a refund that has been settled is no longer due.
    pub settled: Option<bool>,
}

/// Filters one sale's entries, or one draw's results.
#[derive(Clone, Debug)]
pub struct ItemRowFilter {
    pub item: ItemId,
    pub buyer: Option<BuyerId>,
    pub status: Option<&'static str>,
}
