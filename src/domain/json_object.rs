//! The merchant's own JSON objects: a product's description and an order's metadata.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ValidationError;

pub type Product = JsonObject<4096>;
pub type Metadata = JsonObject<1024>;

/// Stored verbatim, so that no number in it is rounded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JsonObject<const BYTES_MAX: usize>(Arc<str>);

impl<const BYTES_MAX: usize> JsonObject<BYTES_MAX> {
    const DEPTH_MAX: usize = 32;

    pub fn new(json: &str) -> Result<Self, ValidationError> {
        if json.len() > BYTES_MAX {
            let kibibytes = BYTES_MAX / 1024;
            let rule = format!("must be at most {kibibytes} KiB ({BYTES_MAX} bytes) of JSON");
            return Err(ValidationError::new(rule));
        }
        match serde_json::from_str(json) {
            Ok(value @ Value::Object(_)) if get_depth(&value) <= Self::DEPTH_MAX => {
                Ok(Self(json.into()))
            }
            _ => Err(ValidationError::new("must be a JSON object, nested at most 32 deep")),
        }
    }

    /// For a value that was validated before it was stored.
    pub fn new_unchecked(json: &str) -> Self {
        Self(json.into())
    }

    /// The canonical form, independent of whitespace and key order. Large numbers are rounded.
    pub(super) fn to_normalized(&self) -> Self {
        Self(serde_json::from_str::<Value>(&self.0).unwrap_or_default().to_string().into())
    }

    pub fn as_json(&self) -> &str {
        &self.0
    }
}

fn get_depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(get_depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(get_depth).max().unwrap_or(0),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => 0,
    }
}
