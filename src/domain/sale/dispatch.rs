//! Routes each command to its rule, applies the resulting events and builds the reply.

use super::{
    decision::{Decision, ReplyKind},
    state::Sale,
};
use crate::domain::{
    Change, Command, DecisionContext, Events, Order, OrderAction, Rejection, Reply, Timestamp,
};

/// Scheduled tasks serve the remaining entries, whose units are withheld until then.
const SERVED_PER_DECISION_MAX: usize = 128;

impl Sale {
    pub fn handle_command(
        &mut self,
        command: Command,
        mut context: DecisionContext<'_>,
    ) -> (Events, Result<Reply, Rejection>) {
        let mut events = Events::new();
        // Runs first, so that no further decision uses the wrong time.
        if matches!(command, Command::ResetClock)
            && let Some(event) = self.metadata.reset_clock(context.wall_clock)
        {
            events.push(self.record_change(event.change, event.timestamp));
        }
        let now = self.metadata.get_item_time(context.wall_clock);
        // Draws before the command if the timer has not, so no entry after `draws_at` is in the
        // raffle.
        if let Some(change) = self.draw_raffle(now, context.random_source) {
            events.push(self.record_change(change, now));
            self.serve_waitlist(now, &context, &mut events);
        }
        let reply = self.decide_command(command, now, &mut context).map(
            |Decision { change, reply_kind }| {
                let has_changed = change.is_some();
                if let Some(change) = change {
                    events.push(self.record_change(change, now));
                    self.serve_waitlist(now, &context, &mut events);
                }
                self.build_reply(reply_kind, has_changed, now)
            },
        );
        (events, reply)
    }

    fn serve_waitlist(
        &mut self,
        now: Timestamp,
        context: &DecisionContext<'_>,
        events: &mut Events,
    ) {
        if self.waitlist.waiting_count > 0 {
            let serve_entry = |sale: &Self| sale.serve_entry(now, context.random_source);
            self.record_changes(events, SERVED_PER_DECISION_MAX + 1, now, serve_entry);
        }
    }

    fn decide_command(
        &self,
        command: Command,
        now: Timestamp,
        context: &mut DecisionContext<'_>,
    ) -> Result<Decision, Rejection> {
        let change = match command {
            Command::PlaceOrder(request) => return self.place_order(request, now, context),
            Command::EnterWaitlist(request) => return self.enter_waitlist(request, now, context),
            Command::ActOnEntry { buyer, should_leave } => {
                return self.act_on_entry(&buyer, should_leave);
            }
            Command::ActOnOrder { order_no, buyer, action } => {
                return self.act_on_order(self.find_order(order_no, buyer.as_ref())?, action, now);
            }
            Command::ListBuyerOrders { buyer, after, limit } => {
                return self.list_buyer_orders(&buyer, after, limit);
            }
            Command::CreateSale(new_sale) => self.check_duplicate_creation(&new_sale)?,
            Command::UpdateSale(patch) => self.update_settings(*patch)?,
            Command::ChangeStock(request) => {
                let counter = self.catalog.find_counter(&request)?;
                self.stock.adjust_stock(counter, *request)?.map(Change::from_adjustment)
            }
            Command::DeleteItem => {
                let change = Some(self.delete_sale()?);
                return Ok(Decision { change, reply_kind: ReplyKind::Deleted });
            }
            Command::GetSale | Command::ResetClock => None,
            Command::Draw(_) | Command::Batch(_) => {
                return Err(Rejection::NotFound(command.get_resource_kind()));
            }
        };
        Ok(Decision { change, reply_kind: ReplyKind::Sale })
    }

    fn act_on_order(
        &self,
        order: Order,
        action: OrderAction,
        now: Timestamp,
    ) -> Result<Decision, Rejection> {
        let order_index = order.order_no.index;
        let (change, reply_kind) = match action {
            OrderAction::Get => (None, ReplyKind::Order(order_index)),
            OrderAction::Cancel { forgive } => {
                (self.cancel_order(order, forgive)?, ReplyKind::Order(order_index))
            }
            OrderAction::Extend { expires_at } => {
                (self.extend_hold(order, expires_at, now)?, ReplyKind::Order(order_index))
            }
            OrderAction::Refund(request) => {
                (self.refund_order(order, *request, now)?, ReplyKind::Order(order_index))
            }
            OrderAction::Pay(request) => (
                self.record_payment(order, &request, now)?,
                ReplyKind::Payment(order_index, request.id),
            ),
            OrderAction::Settle(id) => {
                (self.settle_refund(order, &id, now)?, ReplyKind::Payment(order_index, id))
            }
        };
        Ok(Decision { change, reply_kind })
    }
}
