//! Reads a known offset range of one partition.

use std::{ops::Range, time::Duration};

use futures_util::StreamExt;

use super::{
    EventLog, FencePosition, LogError, Offset, Partition, ReaderRole, Record, StoredRecord,
};

/// The records are known to exist, so exceeding this timeout indicates an outage.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// One reader's position in one partition.
#[derive(Clone, Copy, Debug)]
pub struct PartitionCursor {
    pub role: ReaderRole,
    pub partition: Partition,
    pub position: FencePosition,
}

impl PartitionCursor {
    pub fn from_start(role: ReaderRole, partition: Partition) -> Self {
        Self { role, partition, position: FencePosition::default() }
    }
}

/// Advances `cursor` to `end` and calls `on_accepted` for each accepted record. After an error,
/// `cursor` is past exactly the records that were passed to `on_accepted` or are void.
pub async fn read_to_offset(
    log: &dyn EventLog,
    cursor: &mut PartitionCursor,
    end: Offset,
    mut on_accepted: impl FnMut(&StoredRecord, &Record) -> Result<(), LogError>,
) -> Result<(), LogError> {
    let PartitionCursor { role, partition, position } = cursor;
    scan_offsets(log, *role, *partition, position.next_offset..end, |stored| {
        position.accept_record(&stored)?.map_or(Ok(()), |record| on_accepted(&stored, &record))
    })
    .await
}

pub(super) async fn scan_offsets(
    log: &dyn EventLog,
    role: ReaderRole,
    partition: Partition,
    offsets: Range<Offset>,
    mut on_record: impl FnMut(StoredRecord) -> Result<(), LogError>,
) -> Result<(), LogError> {
    if offsets.is_empty() {
        return Ok(());
    }
    let mut batches = log.read_records(role, vec![(partition, offsets.start)]);
    while let Ok(Some(batch)) = tokio::time::timeout(READ_TIMEOUT, batches.next()).await {
        for stored in batch? {
            let is_last = stored.offset + 1 >= offsets.end;
            on_record(stored)?;
            if is_last {
                return Ok(());
            }
        }
        // A long replay must not starve the other partitions' tasks.
        tokio::task::yield_now().await;
    }
    Err(LogError::Unavailable(format!("timed out reading partition {partition}")))
}
