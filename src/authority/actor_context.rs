//! The resources that all actors of one term share.

use std::sync::Arc;

use tokio::{
    sync::{Semaphore, mpsc},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use super::{term_context::TermContext, writer::Submission};
use crate::domain::Timestamp;

pub(super) struct ActorContext {
    pub term: TermContext,
    pub submission_sender: mpsc::UnboundedSender<Submission>,
    /// One permit for each event of a scheduled task that is not yet durable.
    pub task_permits: Arc<Semaphore>,
    /// The claim's nonce. Order numbers include bits of it.
    pub salt: u64,
    pub started_at: Instant,
    /// Cancelled when an actor's state is dropped, which must end the term.
    pub actor_lost: CancellationToken,
}

impl ActorContext {
    pub fn get_time(&self) -> Timestamp {
        self.term.environment.get_time()
    }

    pub fn generate_random(&self) -> u64 {
        self.term.environment.generate_random()
    }

    pub fn submit_to_writer(&self, submission: Submission) {
        // The send fails only after the term has ended. The caller then sees a dropped reply sender.
        self.submission_sender.send(submission).ok();
    }
}
