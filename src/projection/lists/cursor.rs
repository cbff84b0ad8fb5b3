//! The pagination cursor.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use crate::domain::{Timestamp, ValidationError};

/// The sort key of a page's last row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor {
    pub(super) time: Timestamp,
    pub(super) tiebreakers: [String; 2],
}

impl Cursor {
    pub fn from_last_row(time: Timestamp, id: &str) -> Self {
        Self { time, tiebreakers: [id.into(), String::new()] }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = serde_json::to_vec(&(self.time, &self.tiebreakers)).map_err(|_| fmt::Error)?;
        f.write_str(&URL_SAFE_NO_PAD.encode(json))
    }
}

impl FromStr for Cursor {
    type Err = ValidationError;

    fn from_str(text: &str) -> Result<Self, ValidationError> {
        let decode_key = || serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok();
        let (time, tiebreakers) = decode_key()
            .ok_or_else(|| ValidationError::new("must be the `next` of an earlier page"))?;
        Ok(Self { time, tiebreakers })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::make_proptest_config(256))]

        #[test]
        fn cursor_round_trips_and_is_url_safe(millis: u64, tiebreakers: [String; 2]) {
            let cursor = Cursor { time: Timestamp::saturating_from_millis(millis), tiebreakers };
            let text = cursor.to_string();
            prop_assert!(text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)));
            prop_assert_eq!(text.parse(), Ok(cursor));
        }

        #[test]
        fn arbitrary_text_is_rejected(text in ".*") {
            prop_assert!(text.parse::<Cursor>().is_err());
        }
    }
}
