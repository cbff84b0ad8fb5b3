//! The trait that every log back end implements.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};

use super::{
    ConsumerGroup, LogError, Membership, Offset, Partition, PartitionAssignment, PerPartition,
    StoredRecord,
};

/// An append-only list of records per partition. It does not enforce leadership: any record may be
/// appended, and [`FencePosition`](super::FencePosition) determines which are accepted.
#[async_trait]
pub trait EventLog: Send + Sync + 'static {
    fn get_backend(&self) -> Backend;

    /// Distinguishes logs with the same name on different clusters.
    fn get_cluster_id(&self) -> &str {
        ""
    }

    /// `Ok` means that `record` is durable at the returned offset. After an `Err`, or if the future
    /// is dropped, it may still be appended, at any later time and more than once.
    async fn append_record(&self, partition: Partition, record: Bytes) -> Result<Offset, LogError>;

    /// Atomically increments the partition's lease counter, which takes bounded space, and returns
    /// its new value. After an `Err` the increment may still apply, at any later time. A leader
    /// that observes only its own increments renews its lease without appending to the log.
    async fn increment_lease_counter(&self, _partition: Partition) -> Result<u64, LogError> {
        Err(LogError::Unavailable("this log has no lease counters".into()))
    }

    /// The offset range of each of `partitions`. An end offset may be stale on return.
    async fn fetch_offset_ranges(
        &self,
        partitions: &[Partition],
    ) -> Result<Vec<Range<Offset>>, LogError>;

    async fn fetch_end_offsets(&self) -> Result<PerPartition<Offset>, LogError> {
        let ranges = self.fetch_offset_ranges(&Partition::list_all()).await?;
        Ok(PerPartition::from_fn(|partition| ranges[usize::from(partition.get_number())].end))
    }

    /// Streams durable records from `starts` on, in order within each partition, and waits at the
    /// end of the log. A `role` must read each partition through one stream at a time.
    fn read_records(&self, role: ReaderRole, starts: Vec<(Partition, Offset)>) -> RecordStream;

    /// The assignment starts empty if the group may have other members. `address` is this
    /// process's, and must be unique among live members.
    fn join_group(
        &self,
        _group: &ConsumerGroup,
        _address: Option<&str>,
    ) -> Result<Membership, LogError> {
        Ok(PartitionAssignment::assign_all())
    }

    /// Publishes a reader's offsets for the back end's lag monitoring tools. They are never read
    /// back.
    fn publish_progress(&self, _role: ReaderRole, _next_offsets: &[(Partition, Offset)]) {}

    /// Releases resources at a graceful shutdown. Skipping it loses no data.
    async fn close_log(&self) {}
}

pub type RecordStream = BoxStream<'static, Result<Vec<StoredRecord>, LogError>>;

/// A batch from [`EventLog::read_records`] ends with the record that exceeds this size.
pub(super) const BATCH_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum ReaderRole {
    Authority,
    Projector,
    Audit,
    /// Has the destination's id, so that destinations do not block each other.
    Outbox(u64),
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Backend {
    /// A file lock excludes a second leader, so replies need no lease.
    Embedded,
    Kafka,
}

/// How to open a log that does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfMissing {
    Create,
    Report,
}
