//! Batches of requests, and their results.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    body::{BodyError, parse_body},
    common::Time,
    values::{Object, Text},
};
use crate::domain::{self, Money, OrderNo};

pub const REQUESTS_MAX: usize = 4096;

/// Declares a request body, and its form in a batch, which adds the fields that the single call
/// takes from its path and headers. `#[serde(flatten)]` would allow unknown fields, and would not
/// keep numbers exact.
macro_rules! with_batch_fields {
    (
        $(#[$doc:meta])*
        $single:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }
        $batched:ident { $($added_field:ident: $added_type:ty,)* }
    ) => {
        $(#[$doc])*
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $single { $($(#[$field_doc])* $field: $type,)* }

        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $batched { $($added_field: $added_type,)* $($(#[$field_doc])* $field: $type,)* }

        impl $batched {
            /// The added fields, and the single call's body.
            pub fn into_parts(self) -> ($($added_type,)* $single) {
                ($(self.$added_field,)* $single { $($field: self.$field,)* })
            }
        }
    };
}

pub(super) use with_batch_fields;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "{T}Batch")]
pub struct Batch<T> {
    /// Up to 4,096.
    pub requests: Vec<T>,
}

/// `None` if the batch or any of its requests is invalid.
pub fn parse_valid_batch<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Option<Vec<T>> {
    let Object(Batch { requests }) = serde_json::from_str(str::from_utf8(body).ok()?).ok()?;
    Some(requests.into_iter().map(|Object(request)| request).collect())
}

/// Splits a batch into its requests' JSON, so that an invalid one fails only its own result.
pub fn split_batch(body: &[u8]) -> Result<Vec<&RawValue>, BodyError> {
    parse_body(body).map(|Batch { requests }| requests)
}

#[derive(JsonSchema)]
#[schemars(rename = "{T}BatchResults")]
pub struct BatchResults<T> {
    /// In the order of the requests.
    pub results: Vec<BatchResult<T>>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}BatchResult", bound = "T: JsonSchema")]
pub struct BatchResult<T> {
    /// The single call's status.
    pub status: u16,
    /// The single call's body, which is a problem unless `status` is 2xx. `Prefer: return=minimal`
    /// shortens it.
    #[schemars(schema_with = "make_body_schema::<T>")]
    pub body: T,
    /// The single call's `Retry-After`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<u64>,
}

fn make_body_schema<T: JsonSchema>(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"anyOf": [generator.subschema_for::<T>(), {"type": "object"}]})
}

#[derive(Serialize)]
pub struct MinimalOrder {
    order_no: Text<OrderNo>,
    status: &'static str,
    amount: Text<Money>,
    expires_at: Option<Time>,
}

impl From<&domain::Order> for MinimalOrder {
    fn from(order: &domain::Order) -> Self {
        Self {
            order_no: Text(order.order_no),
            status: order.state.status.into(),
            amount: Text(order.get_amount()),
            expires_at: order.state.expires_at.map(Text),
        }
    }
}

#[derive(Serialize)]
pub struct MinimalPayment {
    pub outcome: &'static str,
    pub reason: Option<&'static str>,
    pub repeat: bool,
}

#[derive(Serialize)]
pub struct MinimalProblem {
    pub code: &'static str,
}
