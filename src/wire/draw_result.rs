//! Redemptions and results of prize draws.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    common::Time,
    values::{Id, Text},
};
use crate::domain::{self, BuyerId, ItemId, ResultNo};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RedemptionRequest {
    pub code: Option<Id<String>>,
    pub machine: Option<Id<ItemId>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReportRequest {
    pub ok: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct DrawResult<'a> {
    result_no: Text<ResultNo>,
    draw: &'a ItemId,
    user: &'a BuyerId,
    machine: Option<&'a ItemId>,
    slot: &'a ItemId,
    prize: &'a str,
    status: &'static str,
    created_at: Time,
    updated_at: Time,
}

impl<'a> DrawResult<'a> {
    pub fn new(draw: &'a ItemId, result: &'a domain::DrawResult) -> Self {
        Self {
            result_no: Text(result.result_no),
            draw,
            user: &result.buyer,
            machine: result.machine.as_ref(),
            slot: &result.slot,
            prize: &result.prize,
            status: result.status.into(),
            created_at: Text(result.created_at),
            updated_at: Text(result.updated_at),
        }
    }
}
