//! The open period of a sale or a draw.

use crate::domain::Timestamp;

pub(super) fn is_open(
    starts_at: Option<Timestamp>,
    ends_at: Option<Timestamp>,
    paused: bool,
    timestamp: Timestamp,
) -> bool {
    !paused
        && starts_at.is_none_or(|start| start <= timestamp)
        && ends_at.is_none_or(|end| timestamp < end)
}
