//! The time window in which a sale, a group, a variant or a draw is open.

use super::{Rejection, Timestamp, ValidationError};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SaleWindow {
    pub starts_at: Option<Timestamp>,
    pub ends_at: Option<Timestamp>,
    pub paused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Scheduled,
    Open,
    Paused,
    Ended,
}

impl SaleWindow {
    /// The window in which both are open. It may end before it starts.
    pub fn intersect(self, other: Self) -> Self {
        Self {
            starts_at: self.starts_at.max(other.starts_at),
            ends_at: self.ends_at.into_iter().chain(other.ends_at).min(),
            paused: self.paused || other.paused,
        }
    }

    pub fn get_phase(self, now: Timestamp) -> Phase {
        if self.ends_at.is_some_and(|end| end <= now) {
            Phase::Ended
        } else if self.starts_at.is_some_and(|start| now < start) {
            Phase::Scheduled
        } else if self.paused {
            Phase::Paused
        } else {
            Phase::Open
        }
    }

    pub(super) fn check_open(self, now: Timestamp) -> Result<(), Rejection> {
        match self.get_phase(now) {
            Phase::Scheduled => Err(Rejection::NotStarted {
                retry_after: self.starts_at.unwrap_or(now).duration_since(now),
            }),
            Phase::Ended => Err(Rejection::Ended),
            Phase::Paused => Err(Rejection::Paused),
            Phase::Open => Ok(()),
        }
    }

    pub(super) fn validate_bounds(self) -> Result<(), ValidationError> {
        match self.starts_at.zip(self.ends_at) {
            Some((start, end)) if end <= start => {
                Err(ValidationError::new("must be after starts_at").for_field("ends_at"))
            }
            _ => Ok(()),
        }
    }
}
