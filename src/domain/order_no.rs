//! Order numbers, which encode their order's partition and sale.
//!
//! 24 characters of five bits each: route (2), item number (9), order index (7), salt (6).

use std::{fmt, str::FromStr};

use compact_str::format_compact;
use serde::{Deserialize, Serialize};

use super::{ItemKey, ValidationError};

/// Crockford's Base32, which sorts in numeric order and omits the ambiguous I, L, O and U.
pub(super) const ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const LENGTH: usize = 24;
const ROUTE_BITS: u32 = 10;
const RANDOM_BITS: u32 = 45;
const INDEX_BITS: u32 = 35;
const SALT_BITS: u32 = 30;

const fn get_low_bits(value: u128, bits: u32) -> u64 {
    (value & ((1 << bits) - 1)) as u64
}

/// A stable hash of an item's key, which selects its partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route(u64);

impl Route {
    pub fn from_item(item: &ItemKey) -> Self {
        let key_text = format_compact!("{item}");
        Self(get_low_bits(xxhash_rust::xxh3::xxh3_64(key_text.as_bytes()).into(), ROUTE_BITS))
    }

    /// The index of this route's range, among `bucket_count` equal ranges.
    pub fn get_bucket(self, bucket_count: u8) -> u8 {
        ((self.0 * u64::from(bucket_count)) >> ROUTE_BITS) as u8
    }
}

/// An item's route and a random number: the common prefix of its order or result numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ItemNumber(pub u64);

impl ItemNumber {
    pub fn new(route: Route, random: u64) -> Self {
        Self(route.0 << RANDOM_BITS | get_low_bits(random.into(), RANDOM_BITS))
    }

    pub fn get_route(self) -> Route {
        Route(get_low_bits((self.0 >> RANDOM_BITS).into(), ROUTE_BITS))
    }
}

/// The zero-based index of an order in its sale.
pub type OrderIndex = u32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OrderNo {
    pub item_number: ItemNumber,
    pub index: OrderIndex,
    /// Differs between leaders, so that a log restored from a backup issues no number twice.
    pub salt: u32,
}

impl OrderNo {
    pub fn new(item_number: ItemNumber, index: OrderIndex, salt: u64) -> Self {
        Self { item_number, index, salt: get_low_bits(salt.into(), SALT_BITS) as u32 }
    }
}

impl fmt::Display for OrderNo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = u128::from(self.item_number.0) << INDEX_BITS | u128::from(self.index);
        let bits = prefix << SALT_BITS | u128::from(self.salt);
        let get_digit = |index: usize| get_low_bits(bits >> (5 * (LENGTH - 1 - index)), 5) as usize;
        let text: [u8; LENGTH] = std::array::from_fn(|index| ALPHABET[get_digit(index)]);
        f.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for OrderNo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for OrderNo {
    type Err = ValidationError;

    fn from_str(text: &str) -> Result<Self, ValidationError> {
        let parse_digits = || {
            let digits: &[u8; LENGTH] = text.as_bytes().try_into().ok()?;
            let bits = digits.iter().try_fold(0_u128, |bits, digit| {
                Some(bits << 5 | ALPHABET.binary_search(digit).ok()? as u128)
            })?;
            let item_number =
                get_low_bits(bits >> (INDEX_BITS + SALT_BITS), ROUTE_BITS + RANDOM_BITS);
            let index = get_low_bits(bits >> SALT_BITS, INDEX_BITS).try_into().ok()?;
            Some(Self::new(ItemNumber(item_number), index, get_low_bits(bits, SALT_BITS)))
        };
        parse_digits().ok_or_else(|| ValidationError::new("is not an order number"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn get_route(id: &str) -> Route {
        Route::from_item(&ItemKey::for_sale(Default::default(), id.parse().unwrap()))
    }

    /// A different hash would route stored sales to partitions that do not hold them.
    #[test]
    fn routes_are_stable() {
        assert_eq!(["mug", "Mug", "tee-2027"].map(|id| get_route(id).0), [299, 590, 753]);
    }

    fn generate_order_no() -> impl Strategy<Value = OrderNo> {
        ("[a-z]{1,8}", any::<u64>(), any::<u32>(), any::<u64>()).prop_map(
            |(id, random, index, salt)| {
                OrderNo::new(ItemNumber::new(get_route(&id), random), index, salt)
            },
        )
    }

    proptest! {
        #![proptest_config(crate::make_proptest_config(512))]

        #[test]
        fn order_no_round_trips_and_sorts_like_its_text(left in generate_order_no(), right in generate_order_no()) {
            prop_assert_eq!(left.to_string().parse(), Ok(left));
            prop_assert_eq!(left.to_string().cmp(&right.to_string()), left.cmp(&right));
        }

        #[test]
        fn item_number_preserves_route(id in "[a-z]{1,8}", random: u64) {
            prop_assert_eq!(ItemNumber::new(get_route(&id), random).get_route(), get_route(&id));
        }

        #[test]
        fn order_no_text_is_canonical(text in "[0-9A-Z]{23,25}|[0-9A-H]{11}0[0-3][0-9A-H]{11}|.*") {
            if let Ok(number) = text.parse::<OrderNo>() {
                prop_assert_eq!(number.to_string(), text);
            }
        }
    }
}
