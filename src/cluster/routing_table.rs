//! One node's view of the cluster: its own report and its peers'.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter,
    sync::Arc,
};

use super::{link::Link, message::NodeReport};
use crate::{
    authority::{Epoch, PartitionState},
    event_log::{Partition, PerPartition},
};

/// A node of format 1 cannot join: it exits at the first claim in a later format.
const NEGOTIATED_FORMAT_VERSION_MIN: u8 = 2;

#[derive(Default)]
pub(super) struct RoutingTable {
    pub own_report: NodeReport,
    /// The other nodes that are reachable.
    pub peers: BTreeMap<Arc<str>, Peer>,
    /// The group's other members.
    pub members: BTreeSet<Arc<str>>,
    /// The number of links from each node to this one. A node that is leaving appears here but not
    /// in `members`.
    pub inbound_link_counts: BTreeMap<Arc<str>, usize>,
}

pub(super) struct Peer {
    pub report: NodeReport,
    pub link: Link,
}

pub(super) struct Leader {
    pub epoch: Epoch,
    /// `None` for this node.
    pub link: Option<Link>,
}

pub struct ClusterOverview {
    pub format_version: u8,
    pub nodes: Vec<NodeStatus>,
    pub leaders: PerPartition<Option<Arc<str>>>,
    pub assignees: PerPartition<Option<Arc<str>>>,
}

pub struct NodeStatus {
    pub address: Arc<str>,
    pub is_reachable: bool,
    pub is_leaving: bool,
}

impl RoutingTable {
    /// This node's report is first, with the address `None`.
    fn list_reports(&self) -> impl Iterator<Item = (Option<&Arc<str>>, &NodeReport)> + Clone {
        let peer_reports = self.peers.iter().map(|(address, peer)| (Some(address), &peer.report));
        iter::once((None, &self.own_report)).chain(peer_reports)
    }

    /// The node with the highest known epoch, or `None` if that node is stalled.
    fn find_leading_node(&self, partition: Partition) -> Option<(Option<&Arc<str>>, Epoch)> {
        let states =
            self.list_reports().map(|(node, report)| (node, report.partition_states[partition]));
        let (node, state) = states.max_by_key(|(_, state)| state.get_epoch())?;
        let PartitionState::Leading(epoch) = state else { return None };
        Some((node, epoch))
    }

    pub fn find_leader(&self, partition: Partition) -> Option<Leader> {
        let (node, epoch) = self.find_leading_node(partition)?;
        Some(Leader { epoch, link: node.map(|address| self.peers[address].link.clone()) })
    }

    pub fn is_handover_in_progress(&self, partition: Partition) -> bool {
        self.list_reports()
            .any(|(_, report)| report.partition_states[partition] == PartitionState::Claiming)
    }

    /// The nodes that this one should have a link to.
    pub fn list_other_nodes(&self) -> BTreeSet<Arc<str>> {
        self.members.iter().chain(self.inbound_link_counts.keys()).cloned().collect()
    }

    /// Whether every partition has a leader, and this node leads all that are assigned to it.
    pub fn has_converged(&self) -> bool {
        Partition::list_all().into_iter().all(|partition| match self.find_leading_node(partition) {
            Some((node, _)) => node.is_none() || !self.own_report.assigned_partitions[partition],
            None => false,
        })
    }

    pub fn leads_assigned_partitions(&self) -> bool {
        let NodeReport { assigned_partitions, partition_states, .. } = &self.own_report;
        let mut assigned_entries =
            assigned_partitions.iter().filter(|(_, is_assigned)| **is_assigned).peekable();
        assigned_entries.peek().is_some()
            && assigned_entries.all(|(partition, _)| partition_states[partition].is_leading())
    }

    pub fn has_handed_over(&self) -> bool {
        let is_handed_over = |(partition, state): (_, &PartitionState)| {
            *state == PartitionState::Follower && !self.is_handover_in_progress(partition)
        };
        self.own_report.partition_states.iter().all(is_handed_over)
    }

    pub fn has_reachable_successor(&self) -> bool {
        self.peers.values().any(|peer| !peer.report.is_leaving)
    }

    pub fn has_unreachable_member(&self) -> bool {
        self.members.iter().any(|member| !self.peers.contains_key(member))
    }

    /// A command that writes a tag above format 2 must be rejected until this has reached the tag's
    /// version. A member that has not reported counts as format 2.
    pub fn get_common_format_version(&self) -> u8 {
        let unreported_version = self.has_unreachable_member().then_some(0);
        let versions =
            self.list_reports().map(|(_, report)| report.format_version).chain(unreported_version);
        versions.min().unwrap_or_default().max(NEGOTIATED_FORMAT_VERSION_MIN)
    }

    pub fn get_overview(&self, own_address: &Arc<str>) -> ClusterOverview {
        let get_address = |node: Option<&Arc<str>>| Arc::clone(node.unwrap_or(own_address));
        let mut nodes: BTreeMap<_, _> =
            self.list_other_nodes().into_iter().map(|address| (address, None)).collect();
        nodes.extend(self.list_reports().map(|(node, report)| (get_address(node), Some(report))));
        let to_node_status = |(address, report): (_, Option<&NodeReport>)| NodeStatus {
            address,
            is_reachable: report.is_some(),
            is_leaving: report.is_some_and(|report| report.is_leaving),
        };
        let find_assignee = |partition| {
            self.list_reports().find(|(_, report)| report.assigned_partitions[partition])
        };
        ClusterOverview {
            format_version: self.get_common_format_version(),
            nodes: nodes.into_iter().map(to_node_status).collect(),
            leaders: PerPartition::from_fn(|partition| {
                self.find_leading_node(partition).map(|(node, _)| get_address(node))
            }),
            assignees: PerPartition::from_fn(|partition| {
                find_assignee(partition).map(|(node, _)| get_address(node))
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_format_version_is_the_lowest_of_all_members() {
        let make_report = |format_version| NodeReport { format_version, ..NodeReport::default() };
        let mut table = RoutingTable { own_report: make_report(4), ..RoutingTable::default() };
        assert_eq!(table.get_common_format_version(), 4);
        table.members.insert("peer".into());
        assert_eq!(table.get_common_format_version(), 2);
        let link = Link(tokio::sync::mpsc::unbounded_channel().0);
        table.peers.insert("peer".into(), Peer { report: make_report(3), link });
        assert_eq!(table.get_common_format_version(), 3);
    }
}
