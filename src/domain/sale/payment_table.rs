//! A sale's payments, by order and by id.

use crate::domain::{OrderIndex, Payment, PaymentId, collections::AppendOnlyMap, ids::KeyHash};

#[derive(Debug, Default)]
pub(super) struct PaymentTable {
    by_order: AppendOnlyMap<OrderIndex, Vec<Payment>>,
    /// The first and the latest order with each id. One of them differs from any given order, if
    /// any order with that id does.
    orders_by_id: AppendOnlyMap<KeyHash, [OrderIndex; 2]>,
}

impl PaymentTable {
    pub fn list_payments(&self, order_index: OrderIndex) -> &[Payment] {
        self.by_order.get(&order_index).map_or(&[], Vec::as_slice)
    }

    pub fn find_payment(&self, order_index: OrderIndex, id: &PaymentId) -> Option<&Payment> {
        self.list_payments(order_index).iter().find(|payment| payment.id == *id)
    }

    /// A payment with `id` on an order other than `order_index`.
    pub fn find_on_other_order(
        &self,
        order_index: OrderIndex,
        id: &PaymentId,
    ) -> Option<(OrderIndex, &Payment)> {
        let candidates = self.orders_by_id.get(&id.to_hash())?;
        let other_index = candidates.iter().copied().find(|&index| index != order_index)?;
        Some((other_index, self.find_payment(other_index, id)?))
    }

    pub fn upsert_payment(&mut self, order_index: OrderIndex, payment: &Payment) {
        let payments = self.by_order.get_or_insert(&order_index, |_| Vec::with_capacity(1));
        if let Some(existing) = payments.iter_mut().find(|existing| existing.id == payment.id) {
            return existing.clone_from(payment);
        }
        payments.push(payment.clone());
        self.orders_by_id.get_or_insert(&payment.id.to_hash(), |_| [order_index; 2])[1] =
            order_index;
    }
}
