//! Exact amounts of money.

use std::{fmt, str::FromStr};

use rust_decimal::{Decimal, prelude::ToPrimitive};
use serde::{Deserialize, Serialize};

use super::ValidationError;

/// The digits are stored with the code, so that a change to ISO 4217 cannot rescale old orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Currency {
    code: [u8; 3],
    digits: u8,
}

impl Currency {
    pub fn from_parts((code, digits): ([u8; 3], u8)) -> Self {
        Self { code, digits }
    }

    pub fn to_parts(self) -> ([u8; 3], u8) {
        (self.code, self.digits)
    }

    pub fn get_code(&self) -> &str {
        str::from_utf8(&self.code).unwrap_or("XXX")
    }

    /// Stripe gives ISK and UGX two decimals and MGA none, and ISO 4217 the reverse.
    pub(super) fn has_ambiguous_minor_unit(self) -> bool {
        matches!(&self.code, b"ISK" | b"UGX" | b"MGA")
    }

    pub fn get_digits(self) -> u32 {
        u32::from(self.digits).min(Decimal::MAX_SCALE)
    }
}

impl FromStr for Currency {
    type Err = ValidationError;

    fn from_str(code: &str) -> Result<Self, ValidationError> {
        let digits =
            iso_currency::Currency::from_code(code).and_then(|currency| currency.exponent());
        match (code.as_bytes().try_into(), digits.map(u8::try_from)) {
            (Ok(code), Some(Ok(digits))) => Ok(Self { code, digits }),
            _ => Err(ValidationError::new("must be an ISO 4217 code in capitals, like CNY or USD")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Money {
    /// In the currency's smallest unit, such as cents.
    pub minor: u64,
    pub currency: Currency,
}

impl Money {
    /// `AMOUNT_MINOR_MAX`, the product of these two limits, fits an `i64`.
    pub const PRICE_MINOR_MAX: u64 = 1_000_000_000_000;
    pub const QUANTITY_MAX: u32 = 1_000_000;
    pub const AMOUNT_MINOR_MAX: u64 = Self::PRICE_MINOR_MAX * Self::QUANTITY_MAX as u64;

    pub fn from_price(decimal: Decimal, currency: Currency) -> Result<Self, ValidationError> {
        Self::from_exact_decimal(decimal, currency, Self::PRICE_MINOR_MAX)
    }

    pub fn from_amount(decimal: Decimal, currency: Currency) -> Result<Self, ValidationError> {
        Self::from_exact_decimal(decimal, currency, Self::AMOUNT_MINOR_MAX)
    }

    fn from_exact_decimal(
        decimal: Decimal,
        currency: Currency,
        minor_max: u64,
    ) -> Result<Self, ValidationError> {
        let digits = currency.get_digits();
        if decimal.normalize().scale() > digits {
            let code = currency.get_code();
            return Err(ValidationError::new(format!(
                "{code} has {digits} decimal places, and no more"
            )));
        }
        let decimal_max = Self { minor: minor_max, currency }.to_decimal();
        let mut scaled = decimal;
        scaled.rescale(digits);
        let minor = scaled.mantissa().to_u64().filter(|_| decimal <= decimal_max);
        let minor = minor
            .ok_or_else(|| ValidationError::new(format!("must be from 0 to {decimal_max}")))?;
        Ok(Self { minor, currency })
    }

    pub fn multiply_by(self, quantity: u32) -> Self {
        Self { minor: self.minor.saturating_mul(quantity.into()), ..self }
    }

    /// The same number, and not the same value, in `currency`.
    pub(super) fn round_to_currency(self, currency: Currency) -> Self {
        let rounded = self.to_decimal().round_dp(currency.get_digits());
        Self::from_amount(rounded, currency)
            .unwrap_or(Self { minor: Self::AMOUNT_MINOR_MAX, currency })
    }

    pub fn to_decimal(self) -> Decimal {
        Decimal::from_i128_with_scale(self.minor.into(), self.currency.get_digits())
    }
}

/// The number without the currency code, with all of the currency's decimal places.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An order's response has five amounts, and `Decimal` takes several times as long.
        let digit_count = self.currency.get_digits() as usize;
        let mut text = [0; 32];
        let (mut start, mut rest) = (text.len(), self.minor);
        while rest > 0 || text.len() - start <= digit_count {
            if digit_count > 0 && text.len() - start == digit_count {
                start -= 1;
                text[start] = b'.';
            }
            start -= 1;
            text[start] = b'0' + (rest % 10) as u8;
            rest /= 10;
        }
        f.write_str(str::from_utf8(&text[start..]).map_err(|_| fmt::Error)?)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn format_price(text: &str, code: &str) -> String {
        match Money::from_price(text.parse().unwrap(), code.parse().unwrap()) {
            Ok(money) => money.to_string(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn price_uses_currency_decimal_places() {
        assert_eq!(format_price("9.9", "CNY"), "9.90");
        assert_eq!(format_price("990.00", "JPY"), "990");
        assert_eq!(format_price("0", "KWD"), "0.000");
        assert_eq!(format_price("0", "JPY"), "0");
        assert_eq!(format_price("0.05", "USD"), "0.05");
    }

    #[test]
    fn price_is_never_rounded() {
        assert_eq!(format_price("9.999", "CNY"), "CNY has 2 decimal places, and no more");
        assert_eq!(format_price("9.9", "JPY"), "JPY has 0 decimal places, and no more");
    }

    #[test]
    fn out_of_range_error_names_range() {
        for text in ["-0.01", "10000000000.01", "79228162514264337593543950335"] {
            assert_eq!(format_price(text, "USD"), "must be from 0 to 10000000000.00");
        }
    }

    #[test]
    fn currency_requires_minor_unit() {
        for code in ["cny", "RMB", "XAU", "", "EURO"] {
            assert!(code.parse::<Currency>().is_err(), "{code}");
        }
    }

    proptest! {
        #![proptest_config(crate::make_proptest_config(512))]

        #[test]
        fn amount_round_trips_through_text(
            minor in 0..=Money::PRICE_MINOR_MAX,
            quantity in 1..=Money::QUANTITY_MAX,
            code in prop::sample::select(&["JPY", "USD", "KWD", "CLF"][..]),
        ) {
            let currency = code.parse().unwrap();
            let amount = Money { minor, currency }.multiply_by(quantity);
            prop_assert_eq!(u128::from(amount.minor), u128::from(minor) * u128::from(quantity));
            prop_assert_eq!(amount.to_string(), amount.to_decimal().to_string());
            let parsed = Money::from_amount(amount.to_string().parse().unwrap(), currency);
            prop_assert_eq!(parsed, Ok(amount));
        }
    }
}
