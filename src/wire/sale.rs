//! Sales and their stock ledger.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    common::{RateLimitRequest, Stock, Time, unwrap_time},
    values::{Amount, Id, ProductJson, Text, deserialize_present, to_raw_json},
    variant::{Group, GroupRequest, Variant, VariantRequest},
};
use crate::domain::{
    Currency, IdempotencyKey, ItemId, Money, NewSale, OrderNo, RateLimit, SalePatch, SaleView,
    Seed, StockRequest, Timestamp, ValidationError,
};

/// The body of `PUT` and `PATCH`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SaleRequest {
    #[serde(deserialize_with = "deserialize_present")]
    #[schemars(with = "String")]
    name: Option<String>,
    #[serde(deserialize_with = "deserialize_present")]
    #[schemars(with = "Amount")]
    price: Option<Amount>,
    #[serde(deserialize_with = "deserialize_present")]
    #[schemars(with = "Text<Currency>")]
    currency: Option<Text<Currency>>,
    #[serde(deserialize_with = "deserialize_present")]
    #[schemars(with = "u64")]
    stock: Option<u64>,
    #[serde(deserialize_with = "deserialize_present")]
    product: Option<Option<ProductJson>>,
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
    hold_seconds: Option<Option<u32>>,
    #[serde(deserialize_with = "deserialize_present")]
    max_abandoned: Option<Option<u32>>,
    #[serde(deserialize_with = "deserialize_present")]
    rate_limit: Option<Option<RateLimitRequest>>,
    #[serde(deserialize_with = "deserialize_present")]
    #[schemars(with = "bool")]
    public: Option<bool>,
    #[serde(deserialize_with = "deserialize_present")]
    #[schemars(with = "bool")]
    gated: Option<bool>,
    #[serde(deserialize_with = "deserialize_present")]
    #[schemars(with = "bool")]
    waitlist: Option<bool>,
    #[serde(deserialize_with = "deserialize_present")]
    offer_seconds: Option<Option<u32>>,
    #[serde(deserialize_with = "deserialize_present")]
    raffle: Option<Option<RaffleRequest>>,
    #[serde(deserialize_with = "deserialize_present")]
    max_per_order: Option<Option<u32>>,
    #[serde(deserialize_with = "deserialize_present")]
    #[schemars(with = "bool")]
    archived: Option<bool>,
    groups: Option<Vec<GroupRequest>>,
    variants: Option<Vec<VariantRequest>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `draws_at`")]
struct RaffleRequest {
    draws_at: Text<Timestamp>,
}

impl SaleRequest {
    pub fn into_new_sale(mut self) -> Result<NewSale, ValidationError> {
        let make_required_error = |field| ValidationError::new("is required").for_field(field);
        self.name.as_ref().ok_or_else(|| make_required_error("name"))?;

        let Text(currency) = self.currency.take().ok_or_else(|| make_required_error("currency"))?;
        NewSale::new(currency, self.stock.take(), self.into_patch()?)
    }

    pub fn into_patch(self) -> Result<SalePatch, ValidationError> {
        let immutable_fields = [
            (self.stock.is_some(), "stock", "cannot be edited; use POST /v1/sales/{sale}/stock"),
            (self.currency.is_some(), "currency", "cannot be changed"),
        ];
        if let Some((_, field, rule)) = immutable_fields.into_iter().find(|(is_set, ..)| *is_set) {
            return Err(ValidationError::new(rule).for_field(field));
        }
        let patch = SalePatch {
            name: self.name,
            price: self.price.map(|Amount(price)| price),
            product: self.product.map(|product| product.map(|ProductJson(product)| product)),
            starts_at: self.starts_at.map(unwrap_time),
            ends_at: self.ends_at.map(unwrap_time),
            paused: self.paused,
            limit_per_user: self.limit_per_user,
            hold_seconds: self.hold_seconds,
            max_abandoned: self.max_abandoned,
            rate_limit: self.rate_limit.map(|limit| limit.map(Into::into)),
            public: self.public,
            gated: self.gated,
            waitlist: self.waitlist,
            offer_seconds: self.offer_seconds,
            draws_at: self.raffle.map(|raffle| raffle.map(|raffle| raffle.draws_at.0)),
            max_per_order: self.max_per_order,
            archived: self.archived,
            groups: self.groups.into_iter().flatten().map(Into::into).collect(),
            variants: self.variants.into_iter().flatten().map(Into::into).collect(),
        };
        patch.check_row_counts().map(|()| patch)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StockChangeRequest {
    variant: Option<Id<ItemId>>,
    /// For the counter that a group's variants share.
    group: Option<Id<ItemId>>,
    delta: i64,
    reason: Option<String>,
}

impl StockChangeRequest {
    pub fn into_request(self, key: IdempotencyKey) -> StockRequest {
        let Self { variant, group, delta, reason } = self;
        StockRequest {
            key,
            variant_or_slot: variant.map(|Id(id)| id),
            group: group.map(|Id(id)| id),
            machine: None,
            delta,
            reason,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Sale<'a> {
    id: &'a ItemId,
    state: &'static str,
    name: &'a str,
    price: Text<Money>,
    product: Option<&'a RawValue>,
    currency: &'a str,
    stock: Stock,
    /// The number of orders of any status. Omitted in lists and events.
    #[serde(skip_serializing_if = "Option::is_none")]
    order_count: Option<u32>,
    starts_at: Option<Time>,
    ends_at: Option<Time>,
    paused: bool,
    archived: bool,
    limit_per_user: Option<u32>,
    max_per_order: Option<u32>,
    hold_seconds: Option<u32>,
    max_abandoned: Option<u32>,
    rate_limit: Option<RateLimit>,
    public: bool,
    gated: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    groups: Vec<Group<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    variants: Vec<Variant<'a>>,
    waitlist: bool,
    offer_seconds: Option<u32>,
    /// The number of waiting entries. Omitted in lists and events.
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<u32>,
    raffle: Option<Raffle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    drawn: Option<Drawn>,
    created_at: Time,
    server_time: Time,
}

#[derive(Serialize, JsonSchema)]
struct Raffle {
    draws_at: Time,
}

#[derive(Serialize, JsonSchema)]
struct Drawn {
    at: Time,
    seed: Text<Seed>,
}

impl<'a> Sale<'a> {
    pub fn new(id: &'a ItemId, view: &'a SaleView) -> Self {
        let settings = &*view.settings;
        let variant_indexes = (0..).take(settings.variants.len());
        Self {
            id,
            state: settings.get_window().get_phase(view.now).into(),
            name: &settings.name,
            price: Text(settings.price),
            product: to_raw_json(&settings.product),
            currency: settings.price.currency.get_code(),
            stock: view.get_total_stock().into(),
            order_count: view.order_count,
            starts_at: settings.starts_at.map(Text),
            ends_at: settings.ends_at.map(Text),
            paused: settings.paused,
            archived: settings.archived,
            limit_per_user: settings.limit_per_user,
            max_per_order: settings.max_per_order,
            hold_seconds: settings.hold_seconds,
            max_abandoned: settings.max_abandoned,
            rate_limit: settings.rate_limit,
            public: settings.public,
            gated: settings.gated,
            groups: settings.groups.iter().map(|group| Group::new(view, group)).collect(),
            variants: variant_indexes.map(|index| Variant::new(view, index)).collect(),
            waitlist: settings.waitlist,
            offer_seconds: settings.offer_seconds,
            waiting: view.waiting_count.filter(|_| settings.waitlist),
            raffle: settings.draws_at.map(|draws_at| Raffle { draws_at: Text(draws_at) }),
            drawn: view.raffle_draw.as_deref().map(|raffle_draw| Drawn {
                at: Text(raffle_draw.drawn_at),
                seed: Text(raffle_draw.seed),
            }),
            created_at: Text(view.created_at),
            server_time: Text(view.now),
        }
    }

    pub fn without_variants(self) -> Self {
        Self { groups: Vec::new(), variants: Vec::new(), ..self }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct LedgerRow<'a> {
    pub sequence: u64,
    pub created_at: Time,
    pub cause: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<&'a ItemId>,
    /// Replaces `variant` for a counter that a group's variants share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<&'a ItemId>,
    pub order_no: Option<Text<OrderNo>>,
    pub reason: Option<&'a str>,
    pub quantity: u64,
    pub delta: i64,
    pub balance: Stock,
}
