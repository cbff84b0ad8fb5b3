//! A buyer's entry in a sale's waitlist or raffle.

use serde::{Deserialize, Serialize};

use super::{BuyerId, CounterIndex, Lines, Metadata, Order, OrderNo, Seed, Selection, Timestamp};

/// The zero-based index of an entry in its sale, in arrival order.
pub type EntryIndex = u32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub index: EntryIndex,
    pub buyer: BuyerId,
    /// All use one counter.
    pub lines: Lines<Selection>,
    pub metadata: Option<Metadata>,
    pub status: EntryStatus,
    pub order_no: Option<OrderNo>,
    pub created_at: Timestamp,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum EntryStatus {
    Waiting,
    Served,
    Left,
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RaffleDraw {
    pub seed: Seed,
    pub drawn_at: Timestamp,
}

impl Entry {
    pub fn get_counter(&self) -> CounterIndex {
        self.lines[0].counter
    }

    pub fn get_quantity(&self) -> u32 {
        self.lines.iter().map(|line| line.quantity).sum()
    }

    /// `None` for a cart of several lines.
    pub fn get_only_line(&self) -> Option<&Selection> {
        self.lines.first().filter(|_| self.lines.len() == 1)
    }

    pub fn from_served_order(order: &Order, index: EntryIndex, created_at: Timestamp) -> Self {
        Self {
            index,
            buyer: order.buyer.clone(),
            lines: order.list_selections(),
            metadata: order.metadata.clone(),
            status: EntryStatus::Served,
            order_no: Some(order.order_no),
            created_at,
        }
    }
}
