//! Caller-supplied identifiers. Each is validated once, when it is parsed.

use std::{fmt, str::FromStr};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::ValidationError;

fn check_slug(text: &str) -> Result<(), ValidationError> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    let has_valid_prefix = text.starts_with(|first: char| first.is_ascii_alphanumeric());
    if has_valid_prefix && text.len() <= 64 && text.bytes().all(is_allowed) {
        return Ok(());
    }
    Err(ValidationError::new(
        "must be 1 to 64 of A-Z, a-z, 0-9, `_`, `.` and `-`, starting with a letter or digit",
    ))
}

fn check_text(text: &str) -> Result<(), ValidationError> {
    match text.len() {
        1..=128 => Ok(()),
        _ => Err(ValidationError::new("must be 1 to 128 bytes of UTF-8")),
    }
}

macro_rules! define_id {
    ($(#[$doc:meta])* $name:ident, $check:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(CompactString);

        impl $name {
            /// For a value that was validated before it was stored.
            pub fn new_unchecked(text: &str) -> Self {
                Self(text.into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = ValidationError;

            fn from_str(text: &str) -> Result<Self, ValidationError> {
                $check(text).map(|()| Self(text.into()))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

define_id!(TenantId, check_slug);
define_id!(
    /// The merchant's identifier of a sale, variant, group, draw, slot or machine.
    ItemId,
    check_slug
);
define_id!(BuyerId, check_text);
define_id!(IdempotencyKey, check_text);
define_id!(PaymentId, check_text);
define_id!(RefundId, check_text);

impl BuyerId {
    /// HTTP trims whitespace from a header value and forbids control characters in it, so
    /// `Seckill-User` could not identify such a buyer, or would identify another.
    pub fn check_header_safe(&self) -> Result<(), ValidationError> {
        let id = self.as_str();
        let has_control = id.bytes().any(|byte| byte.is_ascii_control() && byte != b'\t');
        if has_control || id.trim_ascii() != id {
            return Err(ValidationError::new(
                "must not start or end with whitespace, or contain a control character",
            ));
        }
        Ok(())
    }
}

/// A third of the size of a UUID string. Keys are scoped to a buyer or a result, so a collision,
/// which has to be deliberate, only returns that caller's own earlier reply.
pub(super) type KeyHash = [u32; 3];

fn hash_key(text: &str) -> KeyHash {
    let bits = xxhash_rust::xxh3::xxh3_128(text.as_bytes());
    [0, 32, 64].map(|shift| (bits >> shift) as u32)
}

impl IdempotencyKey {
    pub(super) fn to_hash(&self) -> KeyHash {
        hash_key(&self.0)
    }
}

impl PaymentId {
    pub(super) fn to_hash(&self) -> KeyHash {
        hash_key(&self.0)
    }
}

impl Default for TenantId {
    fn default() -> Self {
        Self(CompactString::const_new("default"))
    }
}

/// Identifies one item, and therefore one actor.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ItemKey {
    pub tenant: TenantId,
    pub kind: ItemKind,
    pub id: ItemId,
}

/// A sale and a draw may have the same id.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[strum(serialize_all = "lowercase")]
pub enum ItemKind {
    Sale,
    Draw,
}

impl ItemKey {
    pub fn for_sale(tenant: TenantId, id: ItemId) -> Self {
        Self { tenant, kind: ItemKind::Sale, id }
    }

    pub fn for_draw(tenant: TenantId, id: ItemId) -> Self {
        Self { tenant, kind: ItemKind::Draw, id }
    }
}

impl fmt::Display for ItemKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.tenant, self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn item_id_is_slug_of_at_most_64_characters() {
        for valid_id in ["a", "9", "Mug_2.0-b", &"x".repeat(64)] {
            assert!(valid_id.parse::<ItemId>().is_ok(), "{valid_id}");
        }
        for invalid_id in ["", "-a", ".a", "a b", "a/b", "杯", &"x".repeat(65)] {
            assert!(invalid_id.parse::<ItemId>().is_err(), "{invalid_id}");
        }
    }

    #[test]
    fn buyer_id_length_is_in_bytes() {
        assert!("杯".repeat(42).parse::<BuyerId>().is_ok());
        assert!("杯".repeat(43).parse::<BuyerId>().is_err());
        assert!("".parse::<BuyerId>().is_err());
    }
}
