//! The hold of an unpaid order: cancellation, extension, correction and expiry.

use std::time::Duration;

use super::state::Sale;
use crate::domain::{
    Change, Order, OrderCause, OrderStatus, Rejection, TaskBudget, Timestamp, ValidationError,
    settings::HOLD_SECONDS_MAX,
};

impl Sale {
    /// An order that is already cancelled or expired can only be forgiven, so a retry is idempotent.
    pub(super) fn cancel_order(
        &self,
        mut order: Order,
        forgive: bool,
    ) -> Result<Option<Change>, Rejection> {
        match order.state.status {
            OrderStatus::Reserved => {
                order.state.status = OrderStatus::Cancelled;
                order.state.is_abandoned = !forgive;
                Ok(Some(self.make_order_change(OrderCause::Cancelled, order)))
            }
            OrderStatus::Cancelled | OrderStatus::Expired
                if forgive && order.state.is_abandoned =>
            {
                order.state.is_abandoned = false;
                Ok(Some(self.make_order_change(OrderCause::Forgiven, order)))
            }
            OrderStatus::Cancelled | OrderStatus::Expired => Ok(None),
            OrderStatus::Paid | OrderStatus::Refunded => Err(Rejection::OrderPaid),
        }
    }

    pub(super) fn extend_hold(
        &self,
        mut order: Order,
        expires_at: Timestamp,
        now: Timestamp,
    ) -> Result<Option<Change>, Rejection> {
        if order.state.status != OrderStatus::Reserved {
            return Err(Rejection::OrderNotReserved);
        }
        if order.state.expires_at == Some(expires_at) {
            return Ok(None);
        }
        if expires_at <= now
            || expires_at > now.saturating_add(Duration::from_secs(HOLD_SECONDS_MAX.into()))
        {
            let error = ValidationError::new("must be in the future, and at most a year from now");
            return Err(error.for_field("expires_at").into());
        }
        order.state.expires_at = Some(expires_at);
        Ok(Some(self.make_order_change(OrderCause::Extended, order)))
    }

    pub(super) fn correct_misdated_hold(&self) -> Option<Change> {
        let (&order_index, &deadline) = self.orders.misdated_holds.first_key_value()?;
        let mut order = self.get_order(order_index);
        order.state.expires_at = Some(deadline);
        Some(self.make_order_change(OrderCause::Extended, order))
    }

    pub(super) fn expire_earliest_hold(&self, budget: TaskBudget) -> Option<Change> {
        let (_, order_index) = self
            .orders
            .deadlines
            .find_earliest(budget.grace_cutoff)
            .filter(|&(deadline, _)| deadline <= budget.cutoff)?;
        let mut order = self.get_order(order_index);
        order.state.status = OrderStatus::Expired;
        order.state.is_abandoned = true;
        Some(self.make_order_change(OrderCause::Expired, order))
    }
}
