//! Types that several resources use.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::Text;
use crate::domain::{self, ItemId, Timestamp};

pub(super) type Time = Text<Timestamp>;

pub(super) fn unwrap_time(time: Option<Text<Timestamp>>) -> Option<Timestamp> {
    time.map(|Text(time)| time)
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}List")]
pub struct List<T> {
    pub data: Vec<T>,
    pub next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Stock {
    total: u64,
    available: u64,
    reserved: u64,
    sold: u64,
}

impl From<domain::Stock> for Stock {
    fn from(stock: domain::Stock) -> Self {
        let domain::Stock { available, reserved, sold } = stock;
        Self { total: stock.get_total(), available, reserved, sold }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `requests` and `per_seconds`")]
pub(super) struct RateLimitRequest {
    requests: u32,
    per_seconds: u32,
}

impl From<RateLimitRequest> for domain::RateLimit {
    fn from(RateLimitRequest { requests, per_seconds }: RateLimitRequest) -> Self {
        Self { requests, per_seconds }
    }
}

/// A line of an entry or of a refund.
#[derive(Serialize, JsonSchema)]
pub(super) struct LineQuantity<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<&'a ItemId>,
    pub quantity: u32,
}

/// The `variant` of an order or entry: null for a cart of several lines, and omitted in a sale
/// without variants.
pub(super) fn get_variant_field(only_line: Option<&domain::Selection>) -> Option<Option<&ItemId>> {
    only_line.map_or(Some(None), |line| line.variant.as_ref().map(Some))
}
