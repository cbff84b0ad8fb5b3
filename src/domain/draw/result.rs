//! The prize of a redeemed code, and its dispensing status.

use serde::{Deserialize, Serialize};

use super::CodeHash;
use crate::domain::{BuyerId, CounterIndex, IdempotencyKey, ItemId, OrderNo, Timestamp};

/// Has the layout of an order number, so it also routes to its actor.
pub type ResultNo = OrderNo;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DrawResult {
    pub result_no: ResultNo,
    pub buyer: BuyerId,
    pub machine: Option<ItemId>,
    pub counter: CounterIndex,
    pub slot: ItemId,
    pub prize: String,
    pub status: ResultStatus,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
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
pub enum ResultStatus {
    Won,
    Dispensing,
    Dispensed,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ResultCause {
    Won { code: CodeHash },
    Dispensing { key: Option<IdempotencyKey> },
    Reported,
}
