//! Read-only lookups and reply construction.

use std::sync::Arc;

use super::{
    decision::{Decision, ReplyKind},
    order_table::LineRow,
    state::Sale,
};
use crate::domain::{
    BuyerId, Entry, EntryIndex, Money, Order, OrderDetail, OrderIndex, OrderLine, OrderNo,
    OrderSnapshot, Rejection, Reply, ReplyView, ResourceKind, SaleView, Timestamp, ValidationError,
};

impl Sale {
    pub(in crate::domain) fn build_sale_reply(&self, has_changed: bool, now: Timestamp) -> Reply {
        self.build_reply(ReplyKind::Sale, has_changed, now)
    }

    pub(super) fn build_reply(
        &self,
        reply_kind: ReplyKind,
        has_changed: bool,
        now: Timestamp,
    ) -> Reply {
        let view = match reply_kind {
            ReplyKind::Sale => ReplyView::Sale(SaleView {
                settings: Arc::clone(self.get_settings()),
                counters: self.stock.counters[..].into(),
                variant_units: self.variant_units.clone(),
                order_count: Some(self.orders.get_next_index()),
                waiting_count: Some(self.waitlist.waiting_count),
                raffle_draw: self.waitlist.raffle_draw.map(Box::new),
                sequence: self.metadata.sequence,
                created_at: self.metadata.created_at,
                now,
            }),
            ReplyKind::Deleted => ReplyView::Deleted,
            ReplyKind::Placed(order_index) => ReplyView::Placed(self.get_order(order_index)),
            ReplyKind::Orders { page, has_more } => ReplyView::Orders {
                orders: page.into_iter().map(|order_index| self.get_order(order_index)).collect(),
                has_more,
            },
            ReplyKind::Entry(entry_index) => {
                let position = self
                    .waitlist
                    .get_position(entry_index)
                    .filter(|_| self.get_pending_raffle_time().is_none());
                ReplyView::Entry { entry: self.get_entry(entry_index), position }
            }
            ReplyKind::Order(order_index) => ReplyView::Order(self.get_order_detail(order_index)),
            ReplyKind::Payment(order_index, id) => {
                let payment = self
                    .payments
                    .find_payment(order_index, &id)
                    .expect("the decision found or recorded the payment");
                ReplyView::Payment(Box::new(payment.clone()), self.get_order_detail(order_index))
            }
        };
        Reply { item: self.metadata.key.id.clone(), has_changed, view }
    }

    pub(super) fn list_buyer_orders(
        &self,
        buyer: &BuyerId,
        after: Option<OrderNo>,
        limit: usize,
    ) -> Result<Decision, Rejection> {
        let make_cursor_error =
            |_| ValidationError::new("is not a cursor of this list").for_field("after");
        let first_index = match after {
            Some(order_no) => {
                let cursor_order =
                    self.find_order(order_no, Some(buyer)).map_err(make_cursor_error)?;
                self.orders.list_buyer_orders_from(cursor_order.order_no.index).nth(1)
            }
            None => self.orders.find_buyer(buyer).map(|buyer| buyer.summary.first_order),
        };
        let mut order_indexes = first_index
            .into_iter()
            .flat_map(|order_index| self.orders.list_buyer_orders_from(order_index));
        let page = order_indexes.by_ref().take(limit).collect();
        Ok(Decision {
            change: None,
            reply_kind: ReplyKind::Orders { page, has_more: order_indexes.next().is_some() },
        })
    }

    pub(super) fn find_order(
        &self,
        order_no: OrderNo,
        buyer: Option<&BuyerId>,
    ) -> Result<Order, Rejection> {
        (order_no.index < self.orders.get_next_index())
            .then(|| self.get_order(order_no.index))
            .filter(|order| {
                order.order_no == order_no && buyer.is_none_or(|buyer| *buyer == order.buyer)
            })
            .ok_or(Rejection::NotFound(ResourceKind::Order))
    }

    pub(super) fn get_order_no(&self, order_index: OrderIndex) -> OrderNo {
        let (row, _) = self.orders.get_row(order_index);
        OrderNo::new(self.metadata.number, order_index, row.salt.into())
    }

    pub(super) fn get_order(&self, order_index: OrderIndex) -> Order {
        let (row, buyer) = self.orders.get_row(order_index);
        let settings = &self.revisions[row.state.revision as usize];
        let to_line = |line: &LineRow| OrderLine {
            selection: self.catalog.make_selection(line.variant_index, line.quantity),
            unit_price: Money { minor: line.unit_price_minor, ..settings.price },
            refunded_quantity: line.refunded_quantity,
        };
        let extension = self.orders.get_extension(order_index);
        let lines = match extension {
            Some(extension) => extension.lines.iter().map(to_line).collect(),
            None => [OrderLine {
                selection: self.catalog.make_selection(row.variant_index, row.quantity),
                unit_price: settings.get_price(row.variant_index),
                refunded_quantity: 0,
            }]
            .into(),
        };
        Order {
            order_no: self.get_order_no(order_index),
            buyer: buyer.clone(),
            lines,
            metadata: extension.and_then(|extension| extension.metadata.clone()),
            refunded_minor: extension.map_or(0, |extension| extension.refunded_minor),
            state: row.state,
        }
    }

    pub(super) fn get_entry(&self, entry_index: EntryIndex) -> Entry {
        let (row, buyer) = self.waitlist.get_row(entry_index);
        Entry {
            index: entry_index,
            buyer: buyer.clone(),
            lines: self.waitlist.get_lines(entry_index, &self.catalog),
            metadata: self.waitlist.get_metadata(entry_index).cloned(),
            status: row.status,
            order_no: row.get_order().map(|order_index| self.get_order_no(order_index)),
            created_at: row.created_at,
        }
    }

    fn get_order_detail(&self, order_index: OrderIndex) -> Box<OrderDetail> {
        let order = self.get_order(order_index);
        let snapshot = OrderSnapshot::new(&self.revisions[order.state.revision as usize], &order);
        Box::new(OrderDetail {
            order,
            snapshot,
            payments: self.payments.list_payments(order_index).to_vec(),
            refunds: self.orders.get_refunds(order_index).to_vec(),
        })
    }
}
