//! The file lock that keeps a second outbox from running on the embedded log.

use std::{fs::File, path::Path, sync::Arc, time::Duration};

use super::error::classify_error;
use crate::event_log::{LogError, Membership, PerPartition};

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Assigns all partitions to the process that holds the lock on `path`.
pub(super) fn join_by_lock(path: &Path) -> Result<Membership, LogError> {
    let file = File::create(path).map_err(|error| classify_error(error.into()))?;
    let membership = Membership::default();
    let weak_membership = Arc::downgrade(&membership);
    tokio::spawn(async move {
        let mut is_locked = false;
        while let Some(membership) = weak_membership.upgrade() {
            if !is_locked && file.try_lock().is_ok() {
                is_locked = true;
                membership.update_value(|assignment| {
                    assignment.partitions = PerPartition::from_fn(|_| true)
                });
            }
            drop(membership);
            tokio::time::sleep(LOCK_POLL_INTERVAL).await;
        }
    });
    Ok(membership)
}
