//! Verifies that a log is the expected one and is complete. Restarting on an empty or older log
//! would sell the stock a second time.

use std::ops::Range;

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::{
    Backend, EventLog, FencePosition, LogError, Offset, Partition, PerPartition, ReaderRole,
    Record, RecordHeader, scan::scan_offsets,
};

/// The positions that a data directory or an orders database has recorded for its log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogIdentity {
    pub backend: Backend,
    pub positions: PerPartition<FencePosition>,
}

impl LogIdentity {
    pub fn new_empty(backend: Backend) -> Self {
        Self { backend, positions: PerPartition::default() }
    }

    pub fn get_next_offsets(&self) -> PerPartition<Offset> {
        PerPartition::from_fn(|partition| self.positions[partition].next_offset)
    }

    /// `holder` names where this identity is stored, for the error message.
    pub fn check_backend(&self, backend: Backend, holder: &str) -> Result<(), LogError> {
        if self.backend == backend {
            return Ok(());
        }
        let mismatch = match self.backend {
            Backend::Embedded => "an embedded log, but --kafka is set",
            Backend::Kafka => "a log on Kafka, but --kafka is not set",
        };
        Err(LogError::Fatal(format!("{holder} belongs to {mismatch}")))
    }

    pub async fn verify_log(
        &self,
        log: &dyn EventLog,
        role: ReaderRole,
        holder: &str,
    ) -> Result<(), LogError> {
        self.check_backend(log.get_backend(), holder)?;
        let checks = self
            .positions
            .iter()
            .map(|(partition, expected)| verify_partition(log, role, partition, expected, holder));
        try_join_all(checks).await.map(drop)
    }
}

/// Checks that `partition` still has every record before `expected`, and returns its end offset.
pub async fn verify_partition(
    log: &dyn EventLog,
    role: ReaderRole,
    partition: Partition,
    expected: &FencePosition,
    holder: &str,
) -> Result<Offset, LogError> {
    let range = log.fetch_offset_ranges(&[partition]).await?.remove(0);
    if range.start == 0 && range.end > 0 && expected.next_offset > 0 {
        let first_header = read_record_at(log, role, partition, 0).await?.header;
        if !matches!(first_header, RecordHeader::Claim { nonce, .. } if Some(nonce) == expected.identity)
        {
            return Err(LogError::Fatal(format!(
                "{holder} belongs to a different log: partition {partition} begins with another claim"
            )));
        }
    }
    check_offset_range(partition, &range, expected, holder)?;
    if let Some(last_offset) = expected.next_offset.checked_sub(1)
        && read_record_at(log, role, partition, last_offset).await?.checksum
            != expected.last_checksum
    {
        return Err(LogError::Fatal(format!(
            "the log has been rewritten: partition {partition}, offset {last_offset} is not the record \
             that {holder} has seen there"
        )));
    }
    Ok(range.end)
}

/// `expected` must have been read before `range` was fetched.
pub fn check_offset_range(
    partition: Partition,
    range: &Range<Offset>,
    expected: &FencePosition,
    holder: &str,
) -> Result<(), LogError> {
    let Range { start, end } = range;
    let expected_end = expected.next_offset;
    if *start > 0 {
        return Err(LogError::Fatal(format!(
            "the log is cut at its head: partition {partition} has lost its first {start} records"
        )));
    }
    if *end < expected_end {
        return Err(LogError::Fatal(format!(
            "the log is shorter than it was: partition {partition} has {end} records, and \
             {holder} has seen {expected_end}"
        )));
    }
    Ok(())
}

async fn read_record_at(
    log: &dyn EventLog,
    role: ReaderRole,
    partition: Partition,
    offset: Offset,
) -> Result<Record, LogError> {
    let mut record = None;
    scan_offsets(log, role, partition, offset..offset + 1, |stored| {
        record = Some(stored).filter(|stored| stored.offset == offset);
        Ok(())
    })
    .await?;
    record
        .ok_or_else(|| LogError::new_corruption(partition, offset, "the record is missing"))?
        .decode_record()
}
