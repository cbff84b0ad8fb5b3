//! The bodies of the requests that place or change an order.

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    batch::with_batch_fields,
    values::{Amount, Id, MetadataJson, Text},
};
use crate::domain::{self, BuyerId, IdempotencyKey, ItemId, Timestamp, ValidationError};

with_batch_fields! {
    /// For an order or an entry.
    OrderRequest {
        variant: Option<Id<ItemId>>,
        quantity: Option<u32>,
        expected_price: Option<Amount>,
        /// Up to 50, in place of `variant`, `quantity` and `expected_price`.
        lines: Option<Vec<LineRequest>>,
        metadata: Option<MetadataJson>,
    }
    BatchedOrderRequest {
        sale: Id<CompactString>,
        user: Id<BuyerId>,
        idempotency_key: Option<Id<IdempotencyKey>>,
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `variant` and `quantity`")]
struct LineRequest {
    variant: Option<Id<ItemId>>,
    quantity: Option<u32>,
    expected_price: Option<Amount>,
}

impl From<LineRequest> for domain::LineRequest {
    fn from(line: LineRequest) -> Self {
        Self {
            variant: line.variant.map(|Id(id)| id),
            quantity: line.quantity.unwrap_or(1),
            expected_price: line.expected_price.map(|Amount(price)| price),
        }
    }
}

impl OrderRequest {
    pub fn into_request(
        self,
        buyer: BuyerId,
        key: Option<IdempotencyKey>,
        passes_gate: bool,
    ) -> Result<domain::OrderRequest, ValidationError> {
        let Self { variant, quantity, expected_price, lines, metadata } = self;
        let is_cart = lines.is_some();
        let lines = match lines {
            None => [LineRequest { variant, quantity, expected_price }.into()].into(),
            Some(_) if variant.is_some() || quantity.is_some() || expected_price.is_some() => {
                let rule = "cannot be given with `variant`, `quantity` or `expected_price`";
                return Err(ValidationError::new(rule).for_field("lines"));
            }
            Some(lines) => {
                domain::check_line_count(lines.len())?;
                lines.into_iter().map(Into::into).collect()
            }
        };
        let metadata = metadata.map(|MetadataJson(metadata)| metadata);
        Ok(domain::OrderRequest { buyer, key, passes_gate, lines, is_cart, metadata })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelRequest {
    #[serde(default)]
    pub forgive: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExtendRequest {
    pub expires_at: Text<Timestamp>,
}
