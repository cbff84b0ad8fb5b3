//! The messages on a link. Once a protocol is released, a change to any type that they contain
//! needs a new entry in `PROTOCOLS`.

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::BytesMut;
use futures_util::{Stream, StreamExt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use super::network::Channel;
use crate::{
    authority::{CallError, PartitionState, PriorityClass, Target},
    domain::{Command, Reply},
    event_log::{PerPartition, decode_message},
};

/// Newest first. A node offers all of them, and its peer picks the newest that it supports.
pub(super) const PROTOCOLS: &[&str] = &["seckill-link/2"];

/// A node sends a report at least this often.
pub(super) const REPORT_INTERVAL: Duration = Duration::from_millis(400);
/// A node that sends nothing for this long is considered unreachable.
pub(super) const LINK_TIMEOUT: Duration = Duration::from_secs(2);
/// A longer message closes the link, so this is well above any request or reply.
const MESSAGE_BYTES_MAX: usize = 4 << 20;
const BATCH_BYTES: usize = 64 * 1024;

/// The client's first message. Each later one is an `Option<RpcRequest>`, where `None` is a
/// heartbeat.
#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub address: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RpcRequest {
    pub id: u64,
    pub target: Target,
    pub command: Command,
    pub priority_class: PriorityClass,
    /// Measured on the server's monotonic clock, so transit time counts against it and clock skew
    /// does not.
    pub deadline: Duration,
}

/// The state that a node reports to its peers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct NodeReport {
    pub partition_states: PerPartition<PartitionState>,
    pub assigned_partitions: PerPartition<bool>,
    pub is_leaving: bool,
    /// A hash of the log's cluster id. `None` until the node has opened its log.
    pub cluster_id_hash: Option<u64>,
    /// The highest stored format that the node reads. 0 until it has opened its log.
    pub format_version: u8,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ServerMessage {
    Report { report: Box<NodeReport>, clock: Duration },
    Reply { id: u64, result: Result<Reply, CallError> },
}

pub(super) type FramedChannel = Framed<Box<dyn Channel>, LengthDelimitedCodec>;

pub(super) fn wrap_channel(channel: Box<dyn Channel>) -> FramedChannel {
    let codec = LengthDelimitedCodec::builder().max_frame_length(MESSAGE_BYTES_MAX).new_codec();
    let mut frames = Framed::with_capacity(channel, codec, BATCH_BYTES);
    frames.set_backpressure_boundary(BATCH_BYTES);
    frames
}

pub(super) async fn receive_message<T: DeserializeOwned>(
    frames: &mut (impl Stream<Item = std::io::Result<BytesMut>> + Unpin),
) -> Result<T> {
    Ok(decode_message(&frames.next().await.context("the other node has closed the link")??)?)
}
