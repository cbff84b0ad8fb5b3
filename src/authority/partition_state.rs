//! The lifecycle of a partition on one node.

use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};

use crate::{
    event_log::{Offset, Partition, PerPartition},
    observable::Observable,
};

/// The offset after a term's claim. Of two terms, only the one with the higher epoch can be current.
pub type Epoch = Offset;

/// ```text
/// Follower ──► Replaying ──► Claiming ──► Leading ◄──► Stalled
/// ```
///
/// Any state can return to `Follower`. Nodes report this type to each other, so the order of the
/// variants is part of the link protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PartitionState {
    /// Holds no state of the partition: unassigned, or between two attempts to lead.
    #[default]
    Follower,
    /// Rebuilding the items from the log, while the previous leader, if any, continues to sell.
    Replaying,
    /// Committing a claim, then waiting for the previous lease to expire (about 1 s) and for the
    /// log identity to be saved.
    Claiming,
    /// The only state that accepts calls.
    Leading(Epoch),
    /// The frame in flight has failed or exceeded `STALL_TIMEOUT`, and is not yet accepted.
    Stalled(Epoch),
}

impl PartitionState {
    pub fn get_epoch(self) -> Option<Epoch> {
        match self {
            Self::Leading(epoch) | Self::Stalled(epoch) => Some(epoch),
            Self::Follower | Self::Replaying | Self::Claiming => None,
        }
    }

    pub fn is_leading(self) -> bool {
        matches!(self, Self::Leading(_))
    }

    pub(super) fn is_stalled(self) -> bool {
        matches!(self, Self::Stalled(_))
    }

    pub(super) fn is_steady(self) -> bool {
        match self {
            Self::Follower | Self::Leading(_) => true,
            Self::Replaying | Self::Claiming | Self::Stalled(_) => false,
        }
    }
}

/// The state of every partition. Only a partition's leadership task, which also runs its writer,
/// sets that partition's state, so its transitions cannot race with each other.
#[derive(Default)]
pub(super) struct PartitionStates {
    states: Observable<PerPartition<PartitionState>>,
    /// Caches [`PartitionState::is_leading`], so that a call checks it without a lock.
    leading_flags: PerPartition<AtomicBool>,
}

impl PartitionStates {
    pub fn set_state(&self, partition: Partition, state: PartitionState) {
        // The flag is stored first, so a caller that has observed `Leading` finds it set.
        self.leading_flags[partition].store(state.is_leading(), Ordering::Release);
        self.states.update_value(|states| states[partition] = state);
    }

    /// One atomic load.
    pub fn is_leading(&self, partition: Partition) -> bool {
        self.leading_flags[partition].load(Ordering::Acquire)
    }

    pub fn as_observable(&self) -> &Observable<PerPartition<PartitionState>> {
        &self.states
    }
}
