//! An order and its lines.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    BuyerId, CounterIndex, Currency, ItemId, Metadata, Money, OrderNo, Timestamp, ValidationError,
    VariantIndex,
};

const LINES_MAX: usize = 50;

/// From 1 to `LINES_MAX` lines, of different variants. Most orders have one.
pub type Lines<T> = SmallVec<T, 1>;

/// The API also calls this, so that no command with too many lines is queued or forwarded.
pub fn check_line_count(line_count: usize) -> Result<(), ValidationError> {
    if (1..=LINES_MAX).contains(&line_count) {
        return Ok(());
    }
    Err(ValidationError::new(format!("must be 1 to {LINES_MAX} in number")).for_field("lines"))
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    pub order_no: OrderNo,
    pub buyer: BuyerId,
    pub lines: Lines<OrderLine>,
    pub metadata: Option<Metadata>,
    /// The sum of its refunds, in the currency's smallest unit.
    pub refunded_minor: u64,
    pub state: OrderState,
}

/// The units of one variant that an order or an entry asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    /// `None` in a sale without variants.
    pub variant: Option<ItemId>,
    pub variant_index: VariantIndex,
    pub counter: CounterIndex,
    pub quantity: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrderLine {
    pub selection: Selection,
    pub unit_price: Money,
    pub refunded_quantity: u32,
}

impl OrderLine {
    pub fn get_amount(&self) -> Money {
        self.unit_price.multiply_by(self.selection.quantity)
    }

    pub(super) fn get_unrefunded_quantity(&self) -> u32 {
        self.selection.quantity - self.refunded_quantity
    }
}

impl Order {
    /// `None` for a cart of several lines.
    pub fn get_only_line(&self) -> Option<&OrderLine> {
        self.lines.first().filter(|_| self.lines.len() == 1)
    }

    pub fn get_currency(&self) -> Currency {
        self.lines[0].unit_price.currency
    }

    /// At most `Money::QUANTITY_MAX`.
    pub fn get_quantity(&self) -> u32 {
        self.lines.iter().map(|line| line.selection.quantity).sum()
    }

    pub fn get_amount(&self) -> Money {
        let minor = self.lines.iter().map(|line| line.get_amount().minor).sum();
        Money { minor, currency: self.get_currency() }
    }

    pub fn get_refunded_quantity(&self) -> u32 {
        self.lines.iter().map(|line| line.refunded_quantity).sum()
    }

    pub fn get_refunded_amount(&self) -> Money {
        Money { minor: self.refunded_minor, currency: self.get_currency() }
    }

    pub(super) fn list_selections(&self) -> Lines<Selection> {
        self.lines.iter().map(|line| line.selection.clone()).collect()
    }
}

/// The fields of an order, apart from its lines, that its sale keeps in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrderState {
    /// The revision of the sale's settings when the order was placed: its snapshot.
    pub revision: u32,
    pub status: OrderStatus,
    /// Counts towards `max_abandoned`.
    pub is_abandoned: bool,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub paid_at: Option<Timestamp>,
    /// When the last unit was refunded.
    pub refunded_at: Option<Timestamp>,
}

impl OrderState {
    /// Whether the order's unrefunded units count towards the buyer's limits.
    pub(super) fn is_holding_units(&self) -> bool {
        match self.status {
            OrderStatus::Reserved | OrderStatus::Paid => true,
            OrderStatus::Cancelled | OrderStatus::Expired | OrderStatus::Refunded => false,
        }
    }

    /// When the hold expires; `None` unless the order is reserved with `expires_at`.
    pub(super) fn get_deadline(&self) -> Option<Timestamp> {
        self.expires_at.filter(|_| self.status == OrderStatus::Reserved)
    }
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
pub enum OrderStatus {
    Reserved,
    Paid,
    Cancelled,
    Expired,
    Refunded,
}
