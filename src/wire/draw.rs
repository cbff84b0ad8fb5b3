//! Prize draws, their stock and their codes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    common::{RateLimitRequest, Stock, Time, unwrap_time},
    values::{Id, Text, deserialize_present},
};
use crate::domain::{
    self, CODES_PER_CALL_MAX, Code, DrawCommand, DrawPatch, DrawView, IdempotencyKey, ItemId,
    ItemKey, RateLimit, SlotPatch, StockRequest, Timestamp, ValidationError,
};

/// The body of `PUT` and `PATCH`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DrawRequest {
    #[serde(deserialize_with = "deserialize_present")]
    #[schemars(with = "String")]
    name: Option<String>,
    #[serde(deserialize_with = "deserialize_present")]
    starts_at: Option<Option<Text<Timestamp>>>,
    #[serde(deserialize_with = "deserialize_present")]
    ends_at: Option<Option<Text<Timestamp>>>,
    #[serde(deserialize_with = "deserialize_present")]
    #[schemars(with = "bool")]
    paused: Option<bool>,
    #[serde(deserialize_with = "deserialize_present")]
    limit_per_user: Option<Option<u32>>,
    #[serde(deserialize_with = "deserialize_present")]
    rate_limit: Option<Option<RateLimitRequest>>,
    #[serde(deserialize_with = "deserialize_present")]
    #[schemars(with = "bool")]
    archived: Option<bool>,
    slots: Vec<SlotRequest>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SlotRequest {
    id: Id<ItemId>,
    machine: Option<Id<ItemId>>,
    prize: Option<String>,
    stock: Option<u64>,
    #[serde(default, deserialize_with = "deserialize_present")]
    weight: Option<Option<u32>>,
}

impl From<DrawRequest> for DrawPatch {
    fn from(draw: DrawRequest) -> Self {
        let to_slot_patch = |SlotRequest { id, machine, prize, stock, weight }| SlotPatch {
            id: id.0,
            machine: machine.map(|Id(id)| id),
            prize,
            weight,
            stock,
        };
        Self {
            name: draw.name,
            starts_at: draw.starts_at.map(unwrap_time),
            ends_at: draw.ends_at.map(unwrap_time),
            paused: draw.paused,
            archived: draw.archived,
            limit_per_user: draw.limit_per_user,
            rate_limit: draw.rate_limit.map(|limit| limit.map(Into::into)),
            slots: draw.slots.into_iter().map(to_slot_patch).collect(),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DrawStockChangeRequest {
    machine: Option<Id<ItemId>>,
    slot: Id<ItemId>,
    delta: i64,
    reason: Option<String>,
}

impl DrawStockChangeRequest {
    pub fn into_request(self, key: IdempotencyKey) -> StockRequest {
        let Self { machine, slot, delta, reason } = self;
        StockRequest {
            key,
            variant_or_slot: Some(slot.0),
            group: None,
            machine: machine.map(|Id(id)| id),
            delta,
            reason,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CodesRequest {
    codes: Option<Vec<Id<String>>>,
    count: Option<u32>,
}

impl CodesRequest {
    pub fn into_command(
        self,
        draw: &ItemKey,
        key: Option<IdempotencyKey>,
    ) -> Result<DrawCommand, ValidationError> {
        match (self.codes, self.count) {
            (Some(codes), None) => parse_codes(draw, &codes).map(DrawCommand::AddCodes),
            (None, Some(count)) => {
                let make_missing_error = || {
                    ValidationError::new("is required, so that a retry gets the same codes")
                        .for_field("Idempotency-Key")
                };
                Ok(DrawCommand::GenerateCodes { key: key.ok_or_else(make_missing_error)?, count })
            }
            _ => Err(ValidationError::new("give either codes or count")),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RevocationRequest {
    codes: Vec<Id<String>>,
}

impl RevocationRequest {
    pub fn into_command(self, draw: &ItemKey) -> Result<DrawCommand, ValidationError> {
        parse_codes(draw, &self.codes).map(DrawCommand::RevokeCodes)
    }
}

fn parse_codes(draw: &ItemKey, codes: &[Id<String>]) -> Result<Vec<Code>, ValidationError> {
    if codes.len() > CODES_PER_CALL_MAX {
        let rule = format!("must be at most {CODES_PER_CALL_MAX} a call");
        return Err(ValidationError::new(rule).for_field("codes"));
    }
    let parse_code = |(index, Id(code)): (usize, &Id<String>)| {
        Code::parse(draw, code).map_err(|error| error.for_field(&format!("codes[{index}]")))
    };
    codes.iter().enumerate().map(parse_code).collect()
}

#[derive(Serialize, JsonSchema)]
pub struct Draw<'a> {
    id: &'a ItemId,
    state: &'static str,
    name: &'a str,
    stock: Stock,
    slots: Vec<Slot<'a>>,
    /// The number of codes that are not revoked, redeemed or not.
    #[serde(skip_serializing_if = "Option::is_none")]
    code_count: Option<u32>,
    starts_at: Option<Time>,
    ends_at: Option<Time>,
    paused: bool,
    archived: bool,
    limit_per_user: Option<u32>,
    rate_limit: Option<RateLimit>,
    created_at: Time,
    server_time: Time,
}

#[derive(Serialize, JsonSchema)]
struct Slot<'a> {
    id: &'a ItemId,
    machine: Option<&'a ItemId>,
    prize: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    weight: Option<u32>,
    stock: Stock,
}

impl<'a> Draw<'a> {
    /// Includes `weight` and `code_count` only if `is_for_key`.
    pub fn new(id: &'a ItemId, view: &'a DrawView, is_for_key: bool) -> Self {
        let settings = &*view.settings;
        let to_slot = |(slot, stock): (&'a domain::Slot, &domain::Stock)| Slot {
            id: &slot.id,
            machine: slot.machine.as_ref(),
            prize: &slot.prize,
            weight: slot.weight.filter(|_| is_for_key),
            stock: (*stock).into(),
        };
        Self {
            id,
            state: settings.get_window().get_phase(view.now).into(),
            name: &settings.name,
            stock: view.counters.iter().copied().sum::<domain::Stock>().into(),
            slots: settings.slots.iter().zip(&view.counters).map(to_slot).collect(),
            code_count: view.code_count.filter(|_| is_for_key),
            starts_at: settings.starts_at.map(Text),
            ends_at: settings.ends_at.map(Text),
            paused: settings.paused,
            archived: settings.archived,
            limit_per_user: settings.limit_per_user,
            rate_limit: settings.rate_limit,
            created_at: Text(view.created_at),
            server_time: Text(view.now),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Codes<'a> {
    pub added: usize,
    pub duplicates: usize,
    /// The generated codes.
    pub codes: &'a [String],
}

#[derive(Serialize, JsonSchema)]
pub struct Revocation {
    /// Includes the codes that were revoked earlier.
    pub revoked: usize,
    pub used: usize,
    pub unknown: usize,
}
