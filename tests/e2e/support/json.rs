//! Merging and partial comparison of JSON values.

use serde_json::Value;

/// Returns the object `base` with the fields of `overrides`.
pub fn merge_fields(mut base: Value, overrides: Value) -> Value {
    base.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    base
}

/// Asserts that `actual` equals `expected`, ignoring object fields that `expected` lacks.
#[track_caller]
pub fn assert_fields(actual: &Value, expected: Value) {
    assert_eq!(select_fields(actual, &expected), expected, "in {actual}");
}

fn select_fields(actual: &Value, expected: &Value) -> Value {
    match (actual, expected) {
        (Value::Object(fields), Value::Object(expected_fields)) => (fields.iter())
            .filter_map(|(name, value)| {
                Some((name.clone(), select_fields(value, expected_fields.get(name)?)))
            })
            .collect(),
        (Value::Array(items), Value::Array(_)) => (items.iter().enumerate())
            .map(|(index, item)| select_fields(item, &expected[index]))
            .collect(),
        _ => actual.clone(),
    }
}
