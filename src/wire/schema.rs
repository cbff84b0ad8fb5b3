//! JSON Schemas of scalar values, for the OpenAPI document.

use std::borrow::Cow;

use compact_str::CompactString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::values::{Amount, Id, MetadataJson, ProductJson, ReportedCurrency, Text};
use crate::domain::{
    BuyerId, Currency, IdempotencyKey, ItemId, Money, OrderNo, PaymentId, RateLimit, RefundId,
    Seed, TenantId, Timestamp,
};

pub const SLUG_PATTERN: &str = "^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$";

macro_rules! impl_json_schemas {
    ($($value_type:ty => $schema:tt,)*) => {$(
        impl JsonSchema for $value_type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($value_type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

impl_json_schemas! {
    ItemId => {"type": "string", "pattern": SLUG_PATTERN},
    TenantId => {"type": "string", "pattern": SLUG_PATTERN},
    BuyerId => {"type": "string"},
    Id<ItemId> => {"type": ["string", "integer"], "pattern": SLUG_PATTERN, "minimum": 0},
    Id<PaymentId> => {"type": ["string", "integer"], "minLength": 1, "maxLength": 128},
    Id<RefundId> => {"type": ["string", "integer"], "minLength": 1, "maxLength": 128},
    Id<BuyerId> => {"type": ["string", "integer"], "minLength": 1, "maxLength": 128},
    Id<IdempotencyKey> => {"type": ["string", "integer"], "minLength": 1, "maxLength": 128},
    Id<CompactString> => {"type": ["string", "integer"]},
    Id<String> => {"type": ["string", "integer"]},
    Text<Timestamp> => {"type": "string", "format": "date-time"},
    Text<Currency> => {"type": "string", "pattern": "^[A-Z]{3}$", "examples": ["CNY", "USD"]},
    Text<Money> => {"type": "string", "pattern": "^[0-9]+(\\.[0-9]+)?$"},
    Text<OrderNo> => {"type": "string", "pattern": "^[0-9A-Z]{6,28}$"},
    Text<Seed> => {"type": "string", "pattern": "^[0-9a-f]{64}$"},
    Amount => {"type": ["string", "number"], "pattern": "^[0-9]+(\\.[0-9]+)?$", "minimum": 0, "examples": ["9.90"]},
    ProductJson => {"type": "object", "description": "Your own, of 4 KiB at most."},
    MetadataJson => {"type": ["object", "array"], "maxItems": 0, "description": "Your own object, of 1 KiB at most."},
    ReportedCurrency => {"type": "string", "pattern": "^[A-Za-z]{3}$"},
    RateLimit => {
        "type": "object",
        "properties": {"requests": {"type": "integer"}, "per_seconds": {"type": "integer"}},
        "required": ["requests", "per_seconds"]
    },
}
