//! Errors of the log, classified by whether a retry can help.

use super::partition::{Offset, Partition};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LogError {
    /// A retry can succeed.
    #[error("the log is unreachable: {0}")]
    Unavailable(String),
    /// Continuing could lose or duplicate orders, so an operator must intervene.
    #[error("{0}")]
    Fatal(String),
}

impl LogError {
    pub fn new_corruption(
        partition: Partition,
        offset: Offset,
        cause: impl std::fmt::Display,
    ) -> Self {
        Self::Fatal(format!(
            "the log is damaged at partition {partition}, offset {offset}: {cause}"
        ))
    }
}
