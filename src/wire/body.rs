//! Parses JSON request bodies.

use serde::{Deserialize, de::IgnoredAny};

use super::values::is_empty_array;
use crate::domain::ValidationError;

pub const BODY_BYTES_MAX: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the body is not JSON: {0}")]
    Malformed(String),
    #[error(transparent)]
    Invalid(#[from] ValidationError),
}

/// Parses a JSON object. An empty body is treated as `{}`, and so is `[]`, which PHP writes for it.
pub fn parse_body<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, BodyError> {
    let text = str::from_utf8(body).map_err(|error| BodyError::Malformed(error.to_string()))?;
    let text = if text.trim_ascii().is_empty() || is_empty_array(text) { "{}" } else { text };
    // Serde would also deserialize a struct from an array.
    let is_object = text.trim_ascii_start().starts_with('{');
    match serde_json::from_str(text) {
        Ok(value) if is_object => Ok(value),
        _ => Err(diagnose_body::<T>(text, is_object)),
    }
}

/// Parses an invalid body again with path tracking, which is slower, to name the invalid field.
fn diagnose_body<'a, T: Deserialize<'a>>(text: &'a str, is_object: bool) -> BodyError {
    if let Err(error) = serde_json::from_str::<IgnoredAny>(text) {
        return BodyError::Malformed(error.to_string());
    }
    match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text)) {
        Err(error) if is_object => {
            // The path of an unknown field is client input of unbounded length.
            let path = error.path().to_string();
            let rule = error.inner().to_string();
            let message =
                if path == "." || path.len() > 64 { rule } else { format!("{path}: {rule}") };
            let without_position =
                message.rsplit_once(" at line ").map_or(&*message, |(rule, _)| rule);
            ValidationError::new(replace_type_names(without_position)).into()
        }
        _ => ValidationError::new("the body must be a JSON object").into(),
    }
}

fn replace_type_names(message: &str) -> String {
    (message.replace("expected u32", "expected a whole number from 0 to 4294967295"))
        .replace("expected u64", "expected a whole number, 0 or more")
        .replace("expected i64", "expected a whole number")
}

/// The body of a request that has no fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EmptyBody {}
