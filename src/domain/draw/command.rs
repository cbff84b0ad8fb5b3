//! The commands that a prize draw accepts.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Code, DrawPatch, DrawSettings, NewDraw, ResultNo};
use crate::domain::{BuyerId, IdempotencyKey, ItemId, Seed, Stock, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum DrawCommand {
    Create(Box<NewDraw>),
    Update(Box<DrawPatch>),
    Get,
    AddCodes(Vec<Code>),
    RevokeCodes(Vec<Code>),
    GenerateCodes {
        key: IdempotencyKey,
        count: u32,
    },
    Redeem(Redemption),
    ActOnResult {
        result_no: ResultNo,
        /// If set, a result of any other buyer, or any other machine, is not found.
        buyer: Option<BuyerId>,
        machine: Option<ItemId>,
        action: ResultAction,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Redemption {
    pub buyer: BuyerId,
    /// `None` for malformed text, which is handled as an unknown code.
    pub code: Option<Code>,
    pub machine: Option<ItemId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ResultAction {
    Get,
    Dispense { key: Option<IdempotencyKey> },
    Report { ok: bool },
}

/// The inputs of code generation, stored so that a retry returns the same codes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeGeneration {
    pub key: IdempotencyKey,
    pub seed: Seed,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DrawView {
    pub settings: Arc<DrawSettings>,
    pub counters: Vec<Stock>,
    /// The number of codes added and not revoked; `None` in a list.
    pub code_count: Option<u32>,
    pub created_at: Timestamp,
    pub now: Timestamp,
}
