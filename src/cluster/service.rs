//! [`Cluster`]: one node's cluster state, and the waits at startup and shutdown.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    network::Network,
    routing_table::{ClusterOverview, RoutingTable},
};
use crate::{
    authority::{AdmissionControl, Authority},
    observable::Observable,
};

/// The time allowed for other nodes to take over a partition.
const FAILOVER_TIME: Duration = Duration::from_secs(10);

pub struct Cluster {
    pub(super) authority: Arc<Authority>,
    /// The address at which other nodes reach this node, which is also its identifier.
    pub(super) address: Arc<str>,
    pub(super) network: Arc<dyn Network>,
    /// Limits the calls that are forwarded or are waiting for a handover.
    pub(super) admission: AdmissionControl,
    pub(super) routing_table: Observable<RoutingTable>,
    pub(super) started_at: Instant,
}

impl Cluster {
    pub fn new(authority: Arc<Authority>, address: &str, network: Arc<dyn Network>) -> Arc<Self> {
        Arc::new(Self {
            admission: AdmissionControl::new(authority.get_settings().orders_in_flight_max),
            authority,
            address: address.into(),
            network,
            routing_table: Observable::default(),
            started_at: Instant::now(),
        })
    }

    pub fn get_authority(&self) -> &Authority {
        &self.authority
    }

    pub fn get_address(&self) -> &str {
        &self.address
    }

    pub fn get_overview(&self) -> ClusterOverview {
        self.routing_table.read_value(|table| table.get_overview(&self.address))
    }

    /// Returns when this node leads all of its assigned partitions, and either every other
    /// partition has a reachable leader or `FAILOVER_TIME` has passed.
    pub async fn wait_until_converged(&self) {
        let own_partitions_ready = async {
            self.routing_table.wait_until(RoutingTable::leads_assigned_partitions).await;
            sleep(FAILOVER_TIME).await;
        };
        tokio::select! {
            biased;
            () = self.routing_table.wait_until(RoutingTable::has_converged) => {}
            () = own_partitions_ready => {}
        }
    }

    /// Leaves the consumer group, and returns when all partitions are handed over or no successor
    /// remains. Each partition keeps selling until its new leader has replayed it and fenced this
    /// node.
    pub async fn hand_over_partitions(&self) {
        self.routing_table.update_value(|table| table.own_report.is_leaving = true);
        let no_successor = async {
            self.routing_table.wait_until(|table| !table.has_reachable_successor()).await;
            // An unreachable member may be down, or may be taking over without a link to report it.
            if self.routing_table.read_value(RoutingTable::has_unreachable_member) {
                sleep(FAILOVER_TIME).await;
            }
        };
        tokio::select! {
            biased;
            () = self.routing_table.wait_until(RoutingTable::has_handed_over) => {}
            () = no_successor => {}
        }
    }

    pub fn is_leaving(&self) -> bool {
        self.routing_table.read_value(|table| table.own_report.is_leaving)
    }
}
