//! The rows of an order, its payments and its refunds.

use super::batch::{EventRows, row};
use crate::{
    domain::{Balances, Entry, Order, OrderCause, Payment, Refund},
    projection::{Table, Value},
};

impl EventRows<'_> {
    pub(super) fn add_order_change(
        &mut self,
        cause: &OrderCause,
        order: &Order,
        balances: &Balances,
    ) {
        self.add_order(order);
        match cause {
            OrderCause::Reserved { .. } => self.add_cart_lines(order),
            &OrderCause::Served { entry, entered_at } => {
                self.add_cart_lines(order);
                self.add_entry(&Entry::from_served_order(order, entry, entered_at));
            }
            OrderCause::Refunded(refund) => {
                self.add_cart_lines(order);
                self.add_refund(order, refund);
            }
            OrderCause::Paid(payment)
            | OrderCause::PaidLate(payment)
            | OrderCause::PaymentRecorded(payment) => self.add_payment(order, payment),
            OrderCause::Extended
            | OrderCause::Cancelled
            | OrderCause::Expired
            | OrderCause::Forgiven => {}
        }
        self.add_order_movements(cause, order, balances);
    }

    #[rustfmt::skip]
    fn add_order(&mut self, order: &Order) {
        let (tenant, sale) = self.get_item_key();
        let state = order.state;
        let only_line = order.get_only_line();
        self.push_row(Table::Orders, row![
            order.order_no, tenant, sale, only_line.and_then(|line| line.selection.variant.as_ref()),
            order.buyer.as_str(), order.get_quantity(), only_line.map(|line| line.unit_price),
            order.get_amount(), order.get_currency().get_code(), state.revision, state.created_at,
            order.metadata.as_ref(), <&str>::from(state.status), state.expires_at, state.paid_at,
            state.refunded_at, order.get_refunded_quantity(), order.get_refunded_amount(),
            self.event.sequence,
        ]);
    }

    /// An order with one line has no rows here: the view `order_lines` reads it from `orders`.
    #[rustfmt::skip]
    fn add_cart_lines(&mut self, order: &Order) {
        if order.get_only_line().is_some() {
            return;
        }
        let (tenant, sale) = self.get_item_key();
        for (line_no, line) in (0_u32..).zip(&order.lines) {
            self.push_row(Table::CartLines, row![
                order.order_no, line_no, tenant, sale, line.selection.variant.as_ref(),
                line.selection.quantity, line.unit_price, line.get_amount(), line.refunded_quantity,
                self.event.sequence,
            ]);
        }
    }

    #[rustfmt::skip]
    fn add_payment(&mut self, order: &Order, payment: &Payment) {
        let (tenant, sale) = self.get_item_key();
        self.push_row(Table::Payments, row![
            order.order_no, payment.id.as_str(), tenant, sale, payment.amount.currency.get_code(),
            payment.amount, payment.get_extra_amount(), payment.is_split, payment.get_outcome(),
            payment.refund_due.map(<&str>::from), payment.received_at, payment.settled_at,
            self.event.sequence,
        ]);
    }

    #[rustfmt::skip]
    fn add_refund(&mut self, order: &Order, refund: &Refund) {
        let (tenant, sale) = self.get_item_key();
        self.push_row(Table::Refunds, row![
            order.order_no, refund.index, tenant, sale, order.buyer.as_str(),
            refund.id.as_ref().map(|id| id.as_str()), refund.get_quantity(), refund.amount,
            refund.amount.currency.get_code(), refund.restock, refund.created_at,
        ]);
        for ((line_no, line), &quantity) in (0_u32..).zip(&order.lines).zip(&refund.quantities) {
            if quantity > 0 {
                self.push_row(Table::RefundLines, row![
                    order.order_no, refund.index, line_no, tenant, sale,
                    line.selection.variant.as_ref(), quantity,
                ]);
            }
        }
    }
}
