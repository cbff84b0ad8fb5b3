//! Order placement. The checks run in the order that the API documents.

use std::time::Duration;

use super::{
    catalog::Cart,
    decision::{Decision, ReplyKind},
    limits::ReservationSource,
    order_table::Holdings,
    state::Sale,
};
use crate::domain::{
    BuyerId, DecisionContext, Lines, Metadata, Order, OrderCause, OrderIndex, OrderLine, OrderNo,
    OrderRequest, OrderState, OrderStatus, RandomSource, Rejection, Selection, Timestamp,
};

/// An order before it has a number and a state.
pub(super) struct NewOrder {
    pub buyer: BuyerId,
    pub lines: Lines<OrderLine>,
    pub metadata: Option<Metadata>,
    pub hold_seconds: Option<u32>,
}

impl Sale {
    pub(super) fn place_order(
        &self,
        request: OrderRequest,
        now: Timestamp,
        context: &mut DecisionContext<'_>,
    ) -> Result<Decision, Rejection> {
        let cart = self.catalog.resolve_cart(&request)?;
        let settings = self.get_settings();
        let buyer = self.orders.find_buyer(&request.buyer);
        if let Some(order_index) = self.find_duplicate_order(buyer, &request, &cart)? {
            return Ok(Decision { change: None, reply_kind: ReplyKind::Placed(order_index) });
        }
        self.check_gate(&request)?;
        context.limiter.record_request(
            settings.rate_limit,
            &request.buyer,
            context.monotonic_time,
        )?;
        self.catalog.check_open(&cart, now)?;
        if let Some(draws_at) = self.get_pending_raffle_time() {
            return Err(Rejection::RafflePending { retry_after: draws_at.duration_since(now) });
        }
        self.catalog.check_prices(&cart)?;
        self.check_reservation(ReservationSource::NewOrder, buyer, &cart.lines, now)?;

        let OrderRequest { buyer, key, metadata, .. } = request;
        let to_line = |selection: Selection| OrderLine {
            unit_price: settings.get_price(selection.variant_index),
            selection,
            refunded_quantity: 0,
        };
        let lines = cart.lines.into_iter().map(to_line).collect();
        let new_order = NewOrder { buyer, lines, metadata, hold_seconds: settings.hold_seconds };
        let order = self.make_order(new_order, now, context.random_source);
        let reply_kind = ReplyKind::Placed(order.order_no.index);
        Ok(Decision {
            change: Some(self.make_order_change(OrderCause::Reserved { key }, order)),
            reply_kind,
        })
    }

    /// Runs after the duplicate check, so that setting `gated` does not reject the retry of a
    /// placed order.
    pub(super) fn check_gate(&self, request: &OrderRequest) -> Result<(), Rejection> {
        if self.get_settings().gated && !request.passes_gate {
            Err(Rejection::Gated)
        } else {
            Ok(())
        }
    }

    fn find_duplicate_order(
        &self,
        buyer: Option<Holdings<'_>>,
        request: &OrderRequest,
        cart: &Cart,
    ) -> Result<Option<OrderIndex>, Rejection> {
        let existing_index = buyer.and_then(|buyer| match &request.key {
            Some(key) => buyer.find_order_by_key(key),
            None => buyer.summary.oldest_unpaid,
        });
        let Some(order) = existing_index.map(|order_index| self.get_order(order_index)) else {
            return Ok(None);
        };
        if cart.matches_lines(order.lines.iter().map(|line| (&line.selection, line.unit_price))) {
            Ok(existing_index)
        } else if request.key.is_some() {
            Err(Rejection::IdempotencyMismatch)
        } else {
            Err(Rejection::UnpaidOrderExists { order_no: order.order_no })
        }
    }

    pub(super) fn make_order(
        &self,
        NewOrder { buyer, lines, metadata, hold_seconds }: NewOrder,
        now: Timestamp,
        random_source: RandomSource<'_>,
    ) -> Order {
        let to_deadline = |seconds: u32| now.saturating_add(Duration::from_secs(seconds.into()));
        let state = OrderState {
            revision: self.get_revision(),
            status: OrderStatus::Reserved,
            is_abandoned: false,
            created_at: now,
            expires_at: hold_seconds.map(to_deadline),
            paid_at: None,
            refunded_at: None,
        };
        let order_no =
            OrderNo::new(self.metadata.number, self.orders.get_next_index(), random_source.salt);
        Order { order_no, buyer, lines, metadata, refunded_minor: 0, state }
    }
}
