//! A consumer group whose members receive assignments late, and sometimes incorrect ones.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use seckill::{
    event_log::{Membership, Partition, PartitionAssignment, PerPartition},
    observable::Observable,
};

use crate::{connection::BrokerConnection, context::SimulationContext};

type Member = (String, Weak<Observable<PartitionAssignment>>, BrokerConnection);

#[derive(Default)]
pub struct Coordinator {
    /// The partitions that contain the simulated sales.
    pub partitions: Mutex<Vec<Partition>>,
    members: Mutex<Vec<Member>>,
}

impl Coordinator {
    pub fn join_group(
        self: &Arc<Self>,
        context: &Arc<SimulationContext>,
        address: &str,
        connection: &BrokerConnection,
    ) -> Membership {
        let membership = Membership::default();
        let coordinator = Arc::clone(self);
        let context = Arc::clone(context);
        let address = address.to_owned();
        let assignment = Arc::downgrade(&membership);
        let connection = connection.clone();
        self.members.lock().push((address.clone(), assignment.clone(), connection.clone()));
        tokio::spawn(async move {
            loop {
                context.sleep_random_delay(3000).await;
                connection.simulate_latency().await;
                let Some(assignment) = assignment.upgrade() else { return };
                let mut next_assignment = coordinator.compute_assignment(&address);
                if context.inject_fault("assigned twice") {
                    coordinator
                        .partitions
                        .lock()
                        .iter()
                        .for_each(|&partition| next_assignment.partitions[partition] = true);
                }
                if assignment
                    .read_value(|assignment| assignment.partitions != next_assignment.partitions)
                {
                    context.increment_counter("rebalance");
                }
                assignment.update_value(|assignment| *assignment = next_assignment);
                drop(assignment);
                tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            }
        });
        membership
    }

    fn compute_assignment(&self, address: &str) -> PartitionAssignment {
        let members = self.members.lock();
        let live_members = members.iter().filter(|(_, assignment, connection)| {
            assignment.strong_count() > 0 && !connection.is_disconnected()
        });
        let addresses: Vec<String> = live_members.map(|member| member.0.clone()).collect();
        let mut partitions = PerPartition::default();
        for (partition, leader_address) in
            self.partitions.lock().iter().zip(addresses.iter().rev().cycle())
        {
            partitions[*partition] = leader_address == address;
        }
        PartitionAssignment { partitions, addresses, expulsion_error: None }
    }
}
