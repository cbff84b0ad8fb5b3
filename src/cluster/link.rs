//! The handle through which a call is queued for another node.

use std::sync::Arc;

use tokio::{
    sync::{OwnedSemaphorePermit, mpsc},
    time::Instant,
};

use crate::{
    authority::{CallError, PriorityClass, ReplySender, Target},
    domain::Command,
};

#[derive(Clone)]
pub(super) struct Link(pub mpsc::UnboundedSender<OutboundRequest>);

pub(super) struct OutboundRequest {
    pub target: Target,
    pub command: Command,
    pub priority_class: PriorityClass,
    pub deadline: Instant,
    pub reply_sender: ReplySender,
    /// Bounds the queue and the number of calls that await a reply.
    pub permit: Arc<OwnedSemaphorePermit>,
}

impl Link {
    /// A request that was never sent gets `Unavailable`. Once it is sent, a dropped `reply_sender`
    /// means that the outcome is unknown.
    pub fn send_request(&self, request: OutboundRequest) {
        if let Err(mpsc::error::SendError(request)) = self.0.send(request) {
            request.reply_sender.send(Err(CallError::Unavailable)).ok();
        }
    }
}
