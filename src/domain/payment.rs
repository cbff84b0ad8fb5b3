//! A payment of an order.

use serde::{Deserialize, Serialize};

use super::{Money, PaymentId, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Payment {
    pub id: PaymentId,
    /// The amount that the provider reported, in the currency that it reported.
    pub amount: Money,
    /// The part of `amount` that is not for the order, such as shipping.
    pub extra_minor: u64,
    /// Whether other orders may have the same `id`, if their payments are split too.
    pub is_split: bool,
    /// Why a refund is due; `None` if the payment was confirmed.
    pub refund_due: Option<RefundReason>,
    pub received_at: Timestamp,
    pub settled_at: Option<Timestamp>,
}

impl Payment {
    pub const CONFIRMED: &str = "confirmed";
    pub const REFUND_DUE: &str = "refund_due";

    pub fn get_extra_amount(&self) -> Money {
        Money { minor: self.extra_minor, ..self.amount }
    }

    pub fn get_outcome(&self) -> &'static str {
        self.refund_due.map_or(Self::CONFIRMED, |_| Self::REFUND_DUE)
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
)]
#[strum(serialize_all = "snake_case")]
pub enum RefundReason {
    AlreadyPaid,
    Cancelled,
    AmountMismatch,
    Expired,
    CurrencyMismatch,
}
