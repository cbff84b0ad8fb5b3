//! Routes a command to the leader of its item's partition.
//!
//! The consumer group provides the partition assignment and the nodes' addresses. Each node keeps
//! a link to every other node, over which it receives partition states and forwards calls.
//! Correctness does not depend on routing: the fence and the lease make a stale route safe.

mod batch;
mod link;
mod membership;
mod message;
mod network;
mod routing;
mod routing_table;
mod rpc_client;
mod rpc_server;
mod service;
mod transport;

pub use self::{
    network::{Channel, Network},
    routing_table::{ClusterOverview, NodeStatus},
    service::Cluster,
    transport::{LINK_PATH, TlsTransport, UpgradeRequest},
};
pub use crate::authority::{CallError, PriorityClass, Target};
