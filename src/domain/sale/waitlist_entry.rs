//! Joining and leaving the waitlist.

use super::{
    catalog::Cart,
    counter_queue::Restrictions,
    decision::{Decision, ReplyKind},
    limits::{ReservationSource, check_limits},
    state::Sale,
};
use crate::domain::{
    BuyerId, Change, DecisionContext, Entry, EntryIndex, EntryStatus, OrderRequest, OrderStatus,
    Rejection, ResourceKind, Timestamp, ValidationError,
};

impl Sale {
    pub(super) fn enter_waitlist(
        &self,
        request: OrderRequest,
        now: Timestamp,
        context: &mut DecisionContext<'_>,
    ) -> Result<Decision, Rejection> {
        let cart = self.catalog.resolve_cart(&request)?;
        if cart.lines.iter().any(|line| line.counter != cart.lines[0].counter) {
            let rule = "of an entry must all use one counter: variants of one group with stock";
            return Err(ValidationError::new(rule).for_field("lines").into());
        }
        let settings = self.get_settings();
        if let Some(index) = self.find_duplicate_entry(&request, &cart)? {
            return Ok(Decision { change: None, reply_kind: ReplyKind::Entry(index) });
        }
        self.check_gate(&request)?;
        if !settings.waitlist {
            return Err(Rejection::NoWaitlist);
        }
        context.limiter.record_request(
            settings.rate_limit,
            &request.buyer,
            context.monotonic_time,
        )?;
        self.catalog.check_open(&cart, now)?;
        self.catalog.check_prices(&cart)?;
        let buyer = self.orders.find_buyer(&request.buyer);
        check_limits(settings, ReservationSource::Waitlist, buyer, &cart.lines)?;
        if let Some(queue) = self.waitlist.queues.get(usize::from(cart.lines[0].counter)) {
            queue.check_capacity(&Restrictions::new(settings, &cart.lines, now))?;
        }

        let index = self.waitlist.get_next_index();
        let OrderRequest { buyer, key, metadata, .. } = request;
        let entry = Entry {
            index,
            buyer,
            lines: cart.lines,
            metadata,
            status: EntryStatus::Waiting,
            order_no: None,
            created_at: now,
        };
        Ok(Decision {
            change: Some(Change::EntryChanged { entry, key }),
            reply_kind: ReplyKind::Entry(index),
        })
    }

    fn find_duplicate_entry(
        &self,
        request: &OrderRequest,
        cart: &Cart,
    ) -> Result<Option<EntryIndex>, Rejection> {
        let get_row = |index| self.waitlist.get_row(index).0;
        let matches_request = |index| {
            let settings = &self.revisions[get_row(index).revision as usize];
            let lines = self.waitlist.get_lines(index, &self.catalog);
            cart.matches_lines(
                lines.iter().map(|line| (line, settings.get_price(line.variant_index))),
            )
        };
        if let Some(index) = request
            .key
            .as_ref()
            .and_then(|key| self.waitlist.find_entry_by_key(&request.buyer, key))
        {
            return if matches_request(index) {
                Ok(Some(index))
            } else {
                Err(Rejection::IdempotencyMismatch)
            };
        }
        let Some(index) = self.waitlist.find_latest_entry(&request.buyer) else { return Ok(None) };
        if get_row(index).status == EntryStatus::Waiting {
            return if matches_request(index) {
                Ok(Some(index))
            } else {
                Err(Rejection::EntryExists)
            };
        }
        // An entry that was served immediately has an order, and a retry must not place a second.
        let order = get_row(index).get_order().map(|order| self.orders.get_row(order).0.state);
        let is_unpaid_order = order.is_some_and(|order| {
            order.status == OrderStatus::Reserved && order.created_at == get_row(index).created_at
        });
        Ok((is_unpaid_order && request.key.is_none() && matches_request(index)).then_some(index))
    }

    /// Leaving is idempotent, and a served entry keeps its order.
    pub(super) fn act_on_entry(
        &self,
        buyer: &BuyerId,
        should_leave: bool,
    ) -> Result<Decision, Rejection> {
        let index = self
            .waitlist
            .find_latest_entry(buyer)
            .ok_or(Rejection::NotFound(ResourceKind::Entry))?;
        let is_waiting = self.waitlist.get_row(index).0.status == EntryStatus::Waiting;
        let change =
            (should_leave && is_waiting).then(|| self.make_entry_change(index, EntryStatus::Left));
        Ok(Decision { change, reply_kind: ReplyKind::Entry(index) })
    }

    pub(super) fn make_entry_change(&self, index: EntryIndex, status: EntryStatus) -> Change {
        Change::EntryChanged { entry: Entry { status, ..self.get_entry(index) }, key: None }
    }
}
