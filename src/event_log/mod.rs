//! The event log, the source of truth: its contract, record format, fence and two back ends.

mod appender;
mod codec;
mod contract;
mod error;
mod fence;
mod group;
mod identity;
pub mod kafka;
mod lag;
mod partition;
mod replay;
mod scan;
mod services;
pub mod sqlite;
mod stored_record;
mod transfer;

pub use self::{
    appender::Appender,
    codec::{
        DecodeError, FORMAT_VERSION, FrameBuilder, Nonce, Record, RecordHeader, decode_message,
        encode_message,
    },
    contract::{Backend, EventLog, IfMissing, ReaderRole, RecordStream},
    error::LogError,
    fence::FencePosition,
    group::{ConsumerGroup, Membership, PartitionAssignment},
    identity::{LogIdentity, check_offset_range, verify_partition},
    lag::report_lag,
    partition::{Offset, Partition, PerPartition},
    replay::read_events,
    scan::{PartitionCursor, read_to_offset},
    services::{LogServices, MetadataChange},
    stored_record::StoredRecord,
    transfer::Transfer,
};
