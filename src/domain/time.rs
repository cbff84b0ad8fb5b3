//! Wall-clock time, to the millisecond.

use std::{fmt, num::NonZeroU64, str::FromStr, time::Duration};

use jiff::fmt::{StdFmtWrite, temporal::DateTimePrinter};
use serde::{Deserialize, Serialize};

use super::ValidationError;

/// Stores the milliseconds since 1970 plus one, so that `Option<Timestamp>` has the same size.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "u64", try_from = "u64")]
pub struct Timestamp(NonZeroU64);

impl Timestamp {
    pub const MIN: Self = Self(NonZeroU64::MIN);
    /// 9999-12-30T00:00:00Z, which both `jiff` and a `DATETIME` column can hold.
    const MILLIS_MAX: u64 = 253_402_128_000_000;

    pub fn saturating_from_millis(millis: u64) -> Self {
        Self(NonZeroU64::MIN.saturating_add(millis.min(Self::MILLIS_MAX)))
    }

    pub fn as_millis(self) -> u64 {
        self.0.get() - 1
    }

    pub fn saturating_add(self, duration: Duration) -> Self {
        let millis = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        Self::saturating_from_millis(self.as_millis().saturating_add(millis))
    }

    /// Zero if `earlier` is later.
    pub fn duration_since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.as_millis().saturating_sub(earlier.as_millis()))
    }

    pub fn to_jiff(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.as_millis().cast_signed())
            .expect("MILLIS_MAX is in jiff's range")
    }

    fn make_range_error() -> ValidationError {
        ValidationError::new("must be from 1970-01-01T00:00:00Z to 9999-12-30T00:00:00Z")
    }
}

impl From<Timestamp> for u64 {
    fn from(time: Timestamp) -> Self {
        time.as_millis()
    }
}

impl TryFrom<u64> for Timestamp {
    type Error = ValidationError;

    fn try_from(millis: u64) -> Result<Self, ValidationError> {
        let is_in_range = millis <= Self::MILLIS_MAX;
        (is_in_range.then(|| Self::saturating_from_millis(millis)))
            .ok_or_else(Self::make_range_error)
    }
}

impl TryFrom<jiff::Timestamp> for Timestamp {
    type Error = ValidationError;

    fn try_from(time: jiff::Timestamp) -> Result<Self, ValidationError> {
        let millis = u64::try_from(time.as_millisecond()).map_err(|_| Self::make_range_error())?;
        millis.try_into()
    }
}

impl FromStr for Timestamp {
    type Err = ValidationError;

    fn from_str(text: &str) -> Result<Self, ValidationError> {
        if let Ok(time) = text.parse::<jiff::Timestamp>() {
            return time.try_into();
        }
        Err(match jiff::fmt::temporal::Pieces::parse(text) {
            Ok(pieces) if pieces.offset().is_some() => Self::make_range_error(),
            Ok(_) => ValidationError::new(
                "has no UTC offset: end the time with `Z` or one like `+08:00`",
            ),
            Err(_) => ValidationError::new(
                "must be an RFC 3339 time with an offset, like 2027-03-01T10:00:00+08:00",
            ),
        })
    }
}

/// RFC 3339 in UTC, with three decimals or none.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = if self.as_millis().is_multiple_of(1000) { 0 } else { 3 };
        let printer = DateTimePrinter::new().precision(Some(decimals));
        printer.print_timestamp(&self.to_jiff(), StdFmtWrite(f)).map_err(|_| fmt::Error)
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_and_format(text: &str) -> String {
        match text.parse::<Timestamp>() {
            Ok(time) => time.to_string(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn any_offset_is_formatted_as_utc() {
        assert_eq!(parse_and_format("2027-03-01T10:00:00+08:00"), "2027-03-01T02:00:00Z");
        assert_eq!(parse_and_format("2027-03-01T10:00:00.1209Z"), "2027-03-01T10:00:00.120Z");
        assert_eq!(parse_and_format("1970-01-01T00:00:00Z"), "1970-01-01T00:00:00Z");
    }

    #[test]
    fn parse_error_names_cause() {
        assert!(parse_and_format("2027-03-01T10:00:00").contains("no UTC offset"));
        assert!(parse_and_format("2027-03-01").contains("no UTC offset"));
        assert!(parse_and_format("tomorrow").contains("RFC 3339"));
        assert!(parse_and_format("1969-12-31T23:59:59Z").contains("must be from 1970"));
        assert!(parse_and_format("9999-12-31T23:59:59Z").contains("must be from 1970"));
    }

    #[test]
    fn addition_saturates_at_maximum() {
        let time_max = Timestamp::MIN.saturating_add(Duration::MAX);
        assert_eq!(time_max.to_string(), "9999-12-30T00:00:00Z");
        assert_eq!(time_max.saturating_add(Duration::from_secs(1)), time_max);
    }
}
