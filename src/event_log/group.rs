//! Assignment of partitions to processes. It is advisory: two members may briefly both be assigned
//! a partition, and the fence or the database resolves the conflict.

use std::sync::Arc;

use super::{LogError, PerPartition};
use crate::observable::Observable;

/// Dropping the last clone leaves the group.
pub type Membership = Arc<Observable<PartitionAssignment>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PartitionAssignment {
    pub partitions: PerPartition<bool>,
    /// The last known addresses of the members that advertise one.
    pub addresses: Vec<String>,
    /// Set once this process has been expelled from the group.
    pub expulsion_error: Option<LogError>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::Display)]
pub enum ConsumerGroup {
    #[strum(to_string = "nodes")]
    Nodes,
    /// The projectors of the database with this server identity.
    #[strum(to_string = "projectors.{0:016x}")]
    Projectors(u64),
    #[strum(to_string = "outboxes")]
    Outbox,
}

impl PartitionAssignment {
    /// For a process with exclusive use of the log or of its database.
    pub fn assign_all() -> Membership {
        let partitions = PerPartition::from_fn(|_| true);
        Arc::new(Observable::new(Self { partitions, ..Self::default() }))
    }
}
