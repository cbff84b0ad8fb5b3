//! The reasons for rejecting a command. A rejected command changes nothing.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ItemId, ItemKind, Money, OrderNo, ValidationError};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Rejection {
    #[error(transparent)]
    Invalid(#[from] ValidationError),
    #[error("there is no such {0}")]
    NotFound(ResourceKind),
    #[error("a sale or draw with this id exists, with other settings")]
    AlreadyExists,
    #[error("this Idempotency-Key was used for a different request")]
    IdempotencyMismatch,
    #[error("this buyer holds an unpaid order that differs from this request")]
    UnpaidOrderExists { order_no: OrderNo },
    #[error("this buyer has sent too many requests")]
    RateLimited { retry_after: Duration },
    #[error("selling has not started")]
    NotStarted { retry_after: Duration },
    #[error("selling has ended")]
    Ended,
    #[error("selling is paused")]
    Paused,
    #[error("the price differs from expected_price")]
    PriceChanged { price: Money },
    #[error("this buyer would have more units than limit_per_user allows")]
    LimitReached,
    #[error("the order has more units than max_per_order allows")]
    OrderTooLarge,
    #[error("this buyer has reached max_abandoned expired or cancelled orders")]
    TooManyAbandoned,
    #[error("no units are available")]
    SoldOut { may_return: bool },
    #[error("too few units are available")]
    InsufficientStock { available: u64 },
    #[error("the order has been paid")]
    OrderPaid,
    #[error("the order is no longer reserved")]
    OrderNotReserved,
    #[error("the order was never paid")]
    OrderNotPaid,
    #[error("this payment was confirmed, so no refund is due for it")]
    NoRefundDue,
    #[error("this sale is gated, and the token's `sale` claim does not name it")]
    Gated,
    #[error("the raffle has not been drawn; enter it instead")]
    RafflePending { retry_after: Duration },
    #[error("this sale has no waitlist")]
    NoWaitlist,
    #[error("this buyer is waiting with an entry that differs from this request")]
    EntryExists,
    #[error("this is not a code of this draw")]
    UnknownCode,
    #[error("another buyer has used this code")]
    CodeUsed,
    #[error("this prize has already been dispensed")]
    AlreadyDispensed,
    #[error("another order has this payment_id; for a shared payment, send `split: true` on each")]
    PaymentIdUsed { order_no: OrderNo },
    #[error("this refund_id was used for a different refund")]
    RefundMismatch,
    #[error("{0}")]
    RefundExceedsOrder(ValidationError),
    #[error("it has had an order, an entry or a result, so it can only be archived")]
    ItemInUse,
    /// `cause` applies to `variant` or its group, and not to the whole sale.
    #[error("variant `{variant}`: {cause}")]
    ForVariant { variant: ItemId, cause: Box<Rejection> },
}

impl Rejection {
    /// Returns `self` unchanged in a sale without variants.
    pub(super) fn for_variant(self, variant: &Option<ItemId>) -> Self {
        match variant {
            Some(variant) => Self::ForVariant { variant: variant.clone(), cause: Box::new(self) },
            None => self,
        }
    }

    /// The rejection without the variant that it names.
    pub fn get_cause(&self) -> &Self {
        if let Self::ForVariant { cause, .. } = self { cause } else { self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum ResourceKind {
    Sale,
    Order,
    Payment,
    Entry,
    Draw,
    Result,
    #[strum(to_string = "dead letter")]
    DeadLetter,
}

impl From<ItemKind> for ResourceKind {
    fn from(kind: ItemKind) -> Self {
        match kind {
            ItemKind::Sale => Self::Sale,
            ItemKind::Draw => Self::Draw,
        }
    }
}
