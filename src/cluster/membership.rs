//! Consumer group membership, which drives leader election and peer discovery.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use tokio_util::task::AbortOnDropHandle;

use super::{routing_table::RoutingTable, service::Cluster};
use crate::event_log::{
    ConsumerGroup, EventLog, FORMAT_VERSION, LogError, PartitionAssignment, PerPartition,
};

/// Two nodes with the same address expel each other. This delay lets each sell in between.
const REJOIN_DELAY: Duration = Duration::from_secs(10);

impl Cluster {
    /// Runs until the future is dropped or the consumer group returns [`LogError::Fatal`].
    pub async fn run_membership(self: &Arc<Self>, log: &dyn EventLog) -> LogError {
        self.routing_table.update_value(|table| {
            table.own_report.cluster_id_hash =
                Some(xxhash_rust::xxh3::xxh3_64(log.get_cluster_id().as_bytes()));
            table.own_report.format_version = FORMAT_VERSION;
        });
        tokio::select! {
            biased;
            never = self.mirror_partition_states() => match never {},
            never = self.maintain_links() => match never {},
            error = self.maintain_membership_until_leaving(log) => error,
        }
    }

    async fn maintain_membership_until_leaving(&self, log: &dyn EventLog) -> LogError {
        tokio::select! {
            biased;
            () = self.routing_table.wait_until(|table| table.own_report.is_leaving) => {}
            error = self.maintain_membership(log) => return error,
        }
        self.clear_assignment();
        std::future::pending().await
    }

    async fn maintain_membership(&self, log: &dyn EventLog) -> LogError {
        loop {
            match self.follow_group(log).await {
                Err(error @ LogError::Fatal(_)) => return error,
                Err(error @ LogError::Unavailable(_)) => {
                    tracing::error!(%error, "left the consumer group; rejoining after a delay")
                }
            }
            self.clear_assignment();
            tokio::time::sleep(REJOIN_DELAY).await;
        }
    }

    async fn follow_group(&self, log: &dyn EventLog) -> Result<Infallible, LogError> {
        let membership = log.join_group(&ConsumerGroup::Nodes, Some(&self.address))?;
        let mut assignment = membership.get_value();
        loop {
            assignment.expulsion_error.clone().map_or(Ok(()), Err)?;
            self.apply_assignment(&assignment);
            assignment = membership.wait_for_change(&assignment).await;
        }
    }

    /// Running terms continue until other nodes fence them.
    fn clear_assignment(&self) {
        self.routing_table
            .update_value(|table| table.own_report.assigned_partitions = PerPartition::default());
        self.authority.assign_partitions(PerPartition::default());
    }

    fn apply_assignment(&self, assignment: &PartitionAssignment) {
        let other_addresses =
            assignment.addresses.iter().filter(|address| **address != *self.address);
        self.routing_table.update_value(|table| {
            table.own_report.assigned_partitions = assignment.partitions;
            table.members = other_addresses.map(|address| address.as_str().into()).collect();
        });
        self.authority.assign_partitions(assignment.partitions);
    }

    async fn mirror_partition_states(&self) -> Infallible {
        let mut states = self.authority.get_partition_states().get_value();
        loop {
            self.routing_table.update_value(|table| table.own_report.partition_states = states);
            states = self.authority.get_partition_states().wait_for_change(&states).await;
        }
    }

    async fn maintain_links(self: &Arc<Self>) -> Infallible {
        let mut links = BTreeMap::<Arc<str>, AbortOnDropHandle<Infallible>>::new();
        loop {
            let find_changed_addresses = |table: &RoutingTable| {
                // A working link is kept even if one group listing omits its node.
                let mut addresses = table.list_other_nodes();
                addresses.extend(table.peers.keys().cloned());
                addresses.remove(&self.address);
                (!addresses.iter().eq(links.keys())).then_some(addresses)
            };
            let addresses = self.routing_table.wait_for_value(find_changed_addresses).await;
            links.retain(|address, _| addresses.contains(address));
            for address in addresses {
                let cluster = Arc::clone(self);
                links.entry(Arc::clone(&address)).or_insert_with(|| {
                    let link = async move { cluster.maintain_link(address).await };
                    AbortOnDropHandle::new(tokio::spawn(link))
                });
            }
        }
    }
}
