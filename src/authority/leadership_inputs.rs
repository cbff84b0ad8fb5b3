//! The values that the rest of the node passes to a partition's leadership task.

use super::partition_state::Epoch;

#[derive(Default)]
pub(super) struct LeadershipInputs {
    /// Whether the consumer group assigns the partition to this node.
    pub is_assigned: bool,
    /// The highest epoch that another node has reported.
    pub highest_peer_epoch: Epoch,
    pub identity_status: IdentityStatus,
}

/// Whether the partition's log identity is in the data directory. A term starts only after
/// `Saved`: otherwise a lost log could be mistaken for a new one after a restart.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum IdentityStatus {
    /// Not saved, and no claim of this node has been accepted.
    #[default]
    Unclaimed,
    /// Not saved, and a claim of this node has been accepted.
    Unsaved,
    Saved,
}

impl LeadershipInputs {
    pub fn record_peer_epoch(&mut self, epoch: Epoch) {
        self.highest_peer_epoch = self.highest_peer_epoch.max(epoch);
    }

    pub fn record_accepted_claim(&mut self) {
        if self.identity_status == IdentityStatus::Unclaimed {
            self.identity_status = IdentityStatus::Unsaved;
        }
    }
}
