//! A SQL value, in a form that both dialects accept.

use compact_str::{CompactString, ToCompactString, format_compact};
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::domain::{ItemId, JsonObject, Money, OrderNo, Timestamp};

/// Money and times are text, which MySQL converts to `DECIMAL` and `DATETIME` exactly.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Null,
    Int(i64),
    Text(CompactString),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<&ItemId> for Value {
    fn from(id: &ItemId) -> Self {
        id.as_str().into()
    }
}

impl<const BYTES_MAX: usize> From<&JsonObject<BYTES_MAX>> for Value {
    fn from(object: &JsonObject<BYTES_MAX>) -> Self {
        object.as_json().into()
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Int(flag.into())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<u16> for Value {
    fn from(number: u16) -> Self {
        Self::Int(number.into())
    }
}

impl From<u32> for Value {
    fn from(number: u32) -> Self {
        Self::Int(number.into())
    }
}

/// Only nonces and checksums exceed `i64::MAX`, and readers cast them back.
impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Int(number.cast_signed())
    }
}

impl From<Money> for Value {
    fn from(money: Money) -> Self {
        Self::Text(money.to_compact_string())
    }
}

impl From<OrderNo> for Value {
    fn from(order_no: OrderNo) -> Self {
        Self::Text(order_no.to_compact_string())
    }
}

/// UTC, as in `2027-03-01 02:00:00.000`.
impl From<Timestamp> for Value {
    fn from(time: Timestamp) -> Self {
        let utc = Offset::UTC.to_datetime(time.to_jiff());
        Self::Text(format_compact!("{} {:.3}", utc.date(), utc.time()))
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A fetched row. Every column is selected as text.
pub type TextRow = Vec<Option<String>>;
