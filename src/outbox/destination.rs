//! A receiver of one tenant's events.

use super::webhook::Webhook;
use crate::domain::{TenantId, Timestamp};

#[derive(Clone, Debug)]
pub struct Destination {
    pub tenant: TenantId,
    /// For metrics, diagnostics and dead letters, so it holds no secret.
    pub name: String,
    /// Earlier events are not sent.
    pub since: Option<Timestamp>,
    pub receiver: Receiver,
}

#[derive(Clone, Debug)]
pub enum Receiver {
    Webhook(Webhook),
    Topic(String),
}

#[derive(Clone, Debug)]
pub(super) struct RegisteredDestination {
    /// The key of its checkpoints and dead letters. It is stable across a change of name or URL.
    pub id: u64,
    pub config: Destination,
}

impl Destination {
    pub(super) fn get_metric_labels(&self) -> Vec<metrics::Label> {
        vec![
            (&("tenant", self.tenant.to_string())).into(),
            (&("destination", self.name.clone())).into(),
        ]
    }
}
