//! The state that a term's writer updates and that its actors and callers read.

use std::{fmt::Display, sync::Arc};

use super::{
    environment::Environment,
    grace_period::{GracePeriod, GracePeriodTimer},
    lease::Lease,
    partition_state::{Epoch, PartitionState, PartitionStates},
};
use crate::{domain::Timestamp, event_log::Partition};

pub(super) struct TermContext {
    pub partition: Partition,
    pub epoch: Epoch,
    pub environment: Arc<dyn Environment>,
    pub states: Arc<PartitionStates>,
    pub lease: Lease,
    pub grace_period_timer: GracePeriodTimer,
}

impl TermContext {
    /// False while the partition is stalled. One atomic load.
    pub fn is_leading(&self) -> bool {
        self.states.is_leading(self.partition)
    }

    /// Moves from `Leading` to `Stalled`. Does nothing if the partition is already stalled.
    pub fn begin_stall(&self, cause: &dyn Display) {
        if self.is_leading() {
            self.states.set_state(self.partition, PartitionState::Stalled(self.epoch));
            tracing::warn!(partition = %self.partition, %cause, "not selling until the log is reachable");
        }
    }

    /// Moves from `Stalled` to `Leading`. Does nothing if the partition is not stalled.
    ///
    /// Call before releasing the accepted frame's probes: an actor then sees the new grace period
    /// before it can expire a hold whose deadline passed during the stall.
    pub fn end_stall(&self) {
        if !self.is_leading() {
            self.grace_period_timer.restart_grace_period(self.environment.get_time());
            self.states.set_state(self.partition, PartitionState::Leading(self.epoch));
            tracing::info!(partition = %self.partition, "the log is reachable again");
        }
    }

    /// Returns the grace period, if one is active.
    pub fn record_heartbeat(&self, now: Timestamp) -> Option<GracePeriod> {
        self.grace_period_timer.record_heartbeat(now)
    }
}
