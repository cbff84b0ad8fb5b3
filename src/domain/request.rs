//! The requests for an order, a payment and a refund, before a sale has validated them.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{BuyerId, Currency, IdempotencyKey, ItemId, Lines, Metadata, PaymentId, RefundId};

/// For an order or an entry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OrderRequest {
    pub buyer: BuyerId,
    pub key: Option<IdempotencyKey>,
    /// False for a buyer token whose `sale` claim does not match.
    pub passes_gate: bool,
    pub lines: Lines<LineRequest>,
    /// Whether the caller sent `lines`, so that an error names the line.
    pub is_cart: bool,
    pub metadata: Option<Metadata>,
}

impl OrderRequest {
    /// A request with one line, and without an idempotency key.
    pub fn for_variant(buyer: BuyerId, variant: Option<ItemId>, quantity: u32) -> Self {
        let lines = [LineRequest { variant, quantity, expected_price: None }].into();
        Self { buyer, key: None, passes_gate: true, lines, is_cart: false, metadata: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LineRequest {
    pub variant: Option<ItemId>,
    pub quantity: u32,
    pub expected_price: Option<Decimal>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PaymentRequest {
    pub id: PaymentId,
    pub amount: Option<PaidAmount>,
    pub extra_amount: Option<PaidAmount>,
    pub currency: Option<Currency>,
    pub is_split: bool,
}

impl PaymentRequest {
    /// A payment of the order's amount.
    pub fn for_id(id: PaymentId) -> Self {
        Self { id, amount: None, extra_amount: None, currency: None, is_split: false }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum PaidAmount {
    Decimal(Decimal),
    Minor(u64),
}

/// Without `units` and `amount`, it refunds all that remains.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RefundRequest {
    pub id: Option<RefundId>,
    pub units: Option<RefundUnits>,
    pub amount: Option<Decimal>,
    pub restock: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RefundUnits {
    /// Of an order's only line.
    Quantity(u32),
    /// Each variant, and its quantity.
    Lines(Vec<(Option<ItemId>, u32)>),
}
