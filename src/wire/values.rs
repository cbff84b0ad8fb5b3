//! JSON representations of scalar values.

use std::{
    borrow::Cow,
    fmt::{self, Display},
    marker::PhantomData,
    str::FromStr,
};

use rust_decimal::Decimal;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{Error, MapAccess, Visitor, value::MapAccessDeserializer},
};
use serde_json::value::RawValue;

use crate::domain::{Currency, JsonObject, Metadata, Product};

/// A value that is serialized as a string.
#[derive(Clone, Copy, Debug)]
pub struct Text<T>(pub T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(D::Error::custom)
    }
}

/// A JSON value in its source text, so that no number passes through a float.
enum Scalar<'a> {
    String(Cow<'a, str>),
    Other(&'a str),
}

impl<'de> Deserialize<'de> for Scalar<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match <&RawValue>::deserialize(deserializer)?.get() {
            quoted if quoted.starts_with('"') && !quoted.contains('\\') => {
                Ok(Self::String(quoted[1..quoted.len() - 1].into()))
            }
            quoted if quoted.starts_with('"') => (serde_json::from_str(quoted).map(Self::String))
                .map_err(|_| D::Error::custom("is not valid Unicode")),
            other => Ok(Self::Other(other)),
        }
    }
}

/// An id, parsed from a string or from the digits of an integer.
#[derive(Clone, Debug, Serialize)]
pub struct Id<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Id<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: Cow<'_, str> = match Scalar::deserialize(deserializer)? {
            Scalar::String(text) => text,
            Scalar::Other(number) if is_digits(number.trim_start_matches('-')) => number.into(),
            Scalar::Other(_) => return Err(D::Error::custom("must be a string or an integer")),
        };
        text.parse().map(Self).map_err(D::Error::custom)
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// An exact amount, parsed from `"9.90"` or `9.9`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Amount(pub Decimal);

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // `Decimal` alone would also accept `1_000` and `.5`.
        let plain = |text: &str| {
            let is_plain = text.splitn(2, '.').all(is_digits);
            Decimal::from_str_exact(text).ok().filter(|_| is_plain)
        };
        let amount = match Scalar::deserialize(deserializer)? {
            Scalar::String(text) => plain(&text),
            Scalar::Other(number) => match number.split_once(['e', 'E']) {
                Some((base, _)) => plain(base).and_then(|_| Decimal::from_scientific(number).ok()),
                None => plain(number),
            },
        };
        let rule = "must be a decimal like \"9.90\", not negative, of at most 28 digits";
        amount.map(Self).ok_or_else(|| D::Error::custom(rule))
    }
}

pub(super) struct ProductJson(pub Product);

impl<'de> Deserialize<'de> for ProductJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Product::new(<&RawValue>::deserialize(deserializer)?.get())
            .map(Self)
            .map_err(D::Error::custom)
    }
}

pub(super) struct MetadataJson(pub Metadata);

impl<'de> Deserialize<'de> for MetadataJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?.get();
        let json = if is_empty_array(json) { "{}" } else { json };
        Metadata::new(json).map(Self).map_err(D::Error::custom)
    }
}

pub(super) fn is_empty_array(json: &str) -> bool {
    json.trim_ascii().strip_prefix('[').is_some_and(|rest| rest.trim_ascii_start() == "]")
}

pub(super) fn to_raw_json<const BYTES_MAX: usize>(
    object: &Option<JsonObject<BYTES_MAX>>,
) -> Option<&RawValue> {
    serde_json::from_str(object.as_ref()?.as_json()).ok()
}

/// A currency code in any letter case, since some payment providers write it in lower case.
pub(super) struct ReportedCurrency(pub Currency);

impl<'de> Deserialize<'de> for ReportedCurrency {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let code = String::deserialize(deserializer)?.to_ascii_uppercase();
        code.parse().map(Self).map_err(|_| D::Error::custom("must be an ISO 4217 code, like USD"))
    }
}

/// A struct that must be written as an object. Serde would also take an array of its fields.
pub(super) struct Object<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ObjectVisitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectVisitor<T> {
            type Value = Object<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Object<T>, A::Error> {
                T::deserialize(MapAccessDeserializer::new(fields)).map(Object)
            }
        }
        deserializer.deserialize_map(ObjectVisitor(PhantomData))
    }
}

/// With `#[serde(default)]`, distinguishes an absent field from a `null` one.
pub(super) fn deserialize_present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::PaymentId;

    #[test]
    fn amount_is_parsed_exactly() {
        for (json, amount) in [
            ("\"9.90\"", "9.90"),
            ("9.9", "9.9"),
            ("0.1000000000000000055", "0.1000000000000000055"),
            ("1e3", "1000"),
            ("9.9E-1", "0.99"),
        ] {
            assert_eq!(serde_json::from_str::<Amount>(json).unwrap().0.to_string(), amount);
        }
    }

    #[test]
    fn amount_must_be_plain_decimal() {
        let too_precise = format!("1.{}1", "0".repeat(40));
        for json in [
            "\"1_000\"",
            "\"9,90\"",
            "\".5\"",
            "\" 1\"",
            "\"\"",
            "-1",
            "true",
            "[1]",
            "1e99",
            "1e-99",
            &too_precise,
        ] {
            assert!(serde_json::from_str::<Amount>(json).is_err(), "{json}");
        }
    }

    #[test]
    fn integer_id_keeps_all_digits() {
        let digits = "4200001234202701040123456789";
        assert_eq!(serde_json::from_str::<Id<PaymentId>>(digits).unwrap().0.as_str(), digits);
        assert!(serde_json::from_str::<Id<PaymentId>>("4.2").is_err());
    }
}
