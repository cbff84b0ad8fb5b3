//! Reading every event of the log.

use super::{
    EventLog, LogError, Offset, PartitionCursor, PerPartition, ReaderRole, StoredRecord,
    read_to_offset, verify_partition,
};
use crate::domain::Event;

/// Calls `on_event` for each accepted event of each partition, up to `end_offsets`.
pub async fn read_events(
    log: &dyn EventLog,
    end_offsets: &PerPartition<Offset>,
    mut on_event: impl FnMut(&StoredRecord, &Event),
) -> Result<(), LogError> {
    for (partition, &end) in end_offsets.iter() {
        let mut cursor = PartitionCursor::from_start(ReaderRole::Audit, partition);
        verify_partition(log, cursor.role, partition, &cursor.position, "").await?;
        read_to_offset(log, &mut cursor, end, |stored, record| {
            stored
                .decode_events(record)
                .try_for_each(|event| event.map(|event| on_event(stored, &event)))
        })
        .await?;
    }
    Ok(())
}
