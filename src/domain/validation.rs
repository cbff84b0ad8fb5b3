//! Input validation that sales and draws share.

use std::{borrow::Cow, fmt, ops::RangeInclusive};

use serde::{Deserialize, Serialize};

pub(super) const COUNT_MAX: u32 = 1_000_000_000;
const NAME_CHARS_MAX: usize = 200;

/// An invalid input value. The message states the violated rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct ValidationError(Cow<'static, str>);

impl ValidationError {
    pub fn new(rule: impl Into<Cow<'static, str>>) -> Self {
        Self(rule.into())
    }

    /// Prefixes the message with `field`.
    pub fn for_field(self, field: &str) -> Self {
        Self::new(format!("{field}: {self}"))
    }

    /// Prefixes a message that starts with a field name with the path `list[row_index].`.
    pub fn for_row(self, list: &str, row_index: usize) -> Self {
        Self::new(format!("{list}[{row_index}].{self}"))
    }

    pub fn check_range<T>(field: &str, value: T, range: RangeInclusive<T>) -> Result<T, Self>
    where
        T: PartialOrd + fmt::Display,
    {
        if range.contains(&value) {
            return Ok(value);
        }
        Err(Self::new(format!("must be from {} to {}", range.start(), range.end()))
            .for_field(field))
    }
}

pub(super) fn check_name(field: &str, name: &str) -> Result<(), ValidationError> {
    if name.trim().is_empty() || name.chars().count() > NAME_CHARS_MAX {
        let rule = format!("must be 1 to {NAME_CHARS_MAX} characters, not all blank");
        return Err(ValidationError::new(rule).for_field(field));
    }
    Ok(())
}

/// The `paused` of a patch, given whether the item is archived after it. An archived item is paused.
pub(super) fn merge_pause_flags(
    is_archived: bool,
    paused: Option<bool>,
) -> Result<Option<bool>, ValidationError> {
    match (is_archived, paused) {
        (true, Some(false)) => {
            Err(ValidationError::new("cannot be false while `archived` is true")
                .for_field("paused"))
        }
        (true, _) => Ok(Some(true)),
        (false, _) => Ok(paused),
    }
}
