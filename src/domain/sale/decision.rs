//! The result of a command's rule, before it is applied.

use crate::domain::{Change, EntryIndex, OrderIndex, PaymentId};

pub(super) struct Decision {
    /// `None` for a read or a duplicate request.
    pub change: Option<Change>,
    pub reply_kind: ReplyKind,
}

/// Selects the reply to build after the decision has been applied.
pub(super) enum ReplyKind {
    Sale,
    Deleted,
    Placed(OrderIndex),
    Orders { page: Vec<OrderIndex>, has_more: bool },
    Order(OrderIndex),
    Payment(OrderIndex, PaymentId),
    Entry(EntryIndex),
}
