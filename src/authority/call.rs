//! The target, the reply channel and the errors of a call to an item.

use serde::{Deserialize, Serialize};
use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};

use crate::{
    domain::{Command, ItemKey, ItemNumber, Rejection, Reply, Route, TenantId},
    event_log::Partition,
};

pub type ReplySender = oneshot::Sender<Result<Reply, CallError>>;
pub type ReplyReceiver = oneshot::Receiver<Result<Reply, CallError>>;

/// The item to which a command is addressed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Target {
    Item(ItemKey),
    /// The item identified by an order or result number, if it belongs to this tenant.
    ByNumber(TenantId, ItemNumber),
}

impl Target {
    pub fn get_tenant(&self) -> &TenantId {
        match self {
            Self::Item(ItemKey { tenant, .. }) | Self::ByNumber(tenant, _) => tenant,
        }
    }

    pub fn get_partition(&self) -> Partition {
        Partition::from_route(match self {
            Self::Item(key) => Route::from_item(key),
            Self::ByNumber(_, number) => number.get_route(),
        })
    }
}

/// Each variant tells the caller what to do next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// Nothing changed; retry after a delay.
    #[error("too many requests are waiting; nothing changed")]
    Overloaded,
    /// Nothing changed; retry after a delay.
    #[error("the log or the sale's leader is unreachable or not ready; nothing changed")]
    Unavailable,
    /// Only a retry of the same request can determine the outcome.
    #[error("the log did not confirm in time; the request may have taken effect, so send it again")]
    OutcomeUnknown,
}

impl CallError {
    /// The error to report when `command` was sent and no reply arrived.
    pub fn for_missing_reply(command: &Command) -> Self {
        if command.is_read_only() { Self::Unavailable } else { Self::OutcomeUnknown }
    }
}

/// Returns `missing_reply_error` if `deadline` passes or the sender is dropped.
pub async fn wait_for_reply(
    reply_receiver: ReplyReceiver,
    deadline: Instant,
    missing_reply_error: CallError,
) -> Result<Reply, CallError> {
    let received = timeout_at(deadline, reply_receiver).await;
    received.ok().and_then(Result::ok).ok_or(missing_reply_error)?
}
