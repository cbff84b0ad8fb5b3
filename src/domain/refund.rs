//! A refund of some or all of a paid order's units and money.

use serde::{Deserialize, Serialize};

use super::{Money, RefundId, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refund {
    /// Zero-based, within its order.
    pub index: u32,
    /// Only a refund of all that remains may have none.
    pub id: Option<RefundId>,
    /// Distinguishes a retry from another request with the same `id`; 0 without one.
    pub request_hash: u64,
    /// The units returned from each of the order's lines, in their order; 0 for an unaffected line.
    pub quantities: Vec<u32>,
    pub amount: Money,
    /// False if no units are returned.
    pub restock: bool,
    pub created_at: Timestamp,
}

impl Refund {
    pub fn get_quantity(&self) -> u32 {
        self.quantities.iter().sum()
    }
}
