//! Converts log events to outbound messages.

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128;

use super::catalog::SaleState;
use crate::{
    domain::{
        Change, Entry, Event, ItemId, Order, OrderCause, OrderSnapshot, OrderStatus, ResultStatus,
    },
    event_log::{Offset, Partition},
    wire::{
        self, Text,
        draw_result::DrawResult,
        order::{OrderEventData, OrderWithSnapshot},
        refund::Refund,
        variant::{Variant, VariantWithSale},
    },
};

/// Keeps a message, also as a dead letter, within Kafka's default limit of 1,000,000 bytes.
const MESSAGE_BYTES_MAX: usize = 900_000;

pub const ID_PREFIX: &str = "evt_";
/// One log event may produce several messages, each with its own `sequence`. A sale's format 2
/// events follow its format 1 events, so the larger factor keeps `sequence` increasing.
fn get_sequences_per_event(format_version: u8) -> u64 {
    if format_version == 1 { 10 } else { 10_000 }
}

pub(super) struct Message {
    pub id: String,
    pub item: ItemId,
    pub json: String,
    pub origin: (Partition, Offset),
}

struct MessageBuilder<'a> {
    event: &'a Event,
    format_version: u8,
    origin: (Partition, Offset),
    messages: Vec<Message>,
}

/// `sale` is the state after `event`, if that is a sale's.
pub(super) fn build_messages(
    event: &Event,
    sale: Option<&SaleState>,
    format_version: u8,
    origin: (Partition, Offset),
) -> Vec<Message> {
    let mut builder = MessageBuilder { event, format_version, origin, messages: Vec::new() };
    if let Some(state) = sale {
        builder.add_sale_messages(state);
    } else if let Change::ResultChanged { result, .. } = &event.change {
        match result.status {
            ResultStatus::Won | ResultStatus::Dispensed | ResultStatus::Failed => {
                let data = DrawResult::new(&event.item.id, result);
                builder.push_message(("draw", result.status.into()), data);
            }
            ResultStatus::Dispensing => {}
        }
    }
    builder.messages
}

fn get_transition_verb(is_in_stock: bool) -> &'static str {
    if is_in_stock { "back_in_stock" } else { "sold_out" }
}

impl MessageBuilder<'_> {
    fn add_sale_messages(&mut self, state: &SaleState) {
        match &self.event.change {
            Change::SaleCreated { .. } => self.push_sale_message("created", state),
            Change::SaleUpdated { .. }
            | Change::StockChanged { .. }
            | Change::RaffleDrawn { .. }
            | Change::ClockReset => self.push_sale_message("updated", state),
            Change::ItemDeleted => self.push_sale_message("deleted", state),
            Change::OrderChanged { cause, order, .. } => {
                self.add_order_messages(cause, order, state)
            }
            Change::EntryChanged { .. }
            | Change::DrawCreated { .. }
            | Change::DrawUpdated { .. }
            | Change::CodesAdded { .. }
            | Change::ResultChanged { .. }
            | Change::CodesRevoked { .. } => {}
        }
        for &(index, is_in_stock) in &state.transitions.variants {
            let variant = Variant::new(&state.view, index);
            let data = VariantWithSale { sale: &self.event.item.id, variant };
            self.push_message(("variant", get_transition_verb(is_in_stock)), data);
        }
        if let Some(is_in_stock) = state.transitions.sale {
            self.push_sale_message(get_transition_verb(is_in_stock), state);
        }
    }

    fn push_sale_message(&mut self, verb: &str, state: &SaleState) {
        let sale = wire::sale::Sale::new(&self.event.item.id, &state.view);
        self.push_message(("sale", verb), &sale);
        if self.messages.pop_if(|message| message.json.len() > MESSAGE_BYTES_MAX).is_some() {
            self.push_message(("sale", verb), sale.without_variants());
        }
    }

    fn add_order_messages(&mut self, cause: &OrderCause, order: &Order, state: &SaleState) {
        let sale = &self.event.item.id;
        let snapshot = OrderSnapshot::new(&state.revisions[order.state.revision as usize], order);
        let make_order_data = |refund| OrderEventData {
            order: OrderWithSnapshot::new(sale, order, &snapshot),
            refund,
        };
        match cause {
            OrderCause::PaymentRecorded(payment) if payment.settled_at.is_none() => {
                let data = wire::payment::ListedPayment {
                    order_no: Text(order.order_no),
                    sale,
                    payment: (&**payment).into(),
                };
                self.push_message(("payment", "refund_due"), data);
            }
            OrderCause::PaymentRecorded(_) | OrderCause::Extended | OrderCause::Forgiven => {}
            OrderCause::Refunded(refund) => {
                let is_partial = order.state.status == OrderStatus::Paid;
                let verb = if is_partial { "partially_refunded" } else { "refunded" };
                self.push_message(
                    ("order", verb),
                    make_order_data(Some(Refund::for_order(refund, order))),
                );
            }
            OrderCause::Reserved { .. }
            | OrderCause::Cancelled
            | OrderCause::Expired
            | OrderCause::Paid(_)
            | OrderCause::PaidLate(_)
            | OrderCause::Served { .. } => {
                self.push_message(("order", order.state.status.into()), make_order_data(None));
            }
        }
        if let OrderCause::Served { entry, entered_at } = *cause {
            let entry = Entry::from_served_order(order, entry, entered_at);
            self.push_message(("entry", "served"), wire::entry::Entry::new(sale, &entry, None));
        }
    }

    fn push_message(&mut self, (subject, verb): (&str, &str), data: impl Serialize) {
        let Event { item, sequence, timestamp, .. } = self.event;
        let sequence =
            sequence * get_sequences_per_event(self.format_version) + self.messages.len() as u64;
        // Includes the timestamp, since a log restored from a backup reuses sequence numbers.
        let id_source = format!("{} {item} {sequence} {}", item.kind, timestamp.as_millis());
        let id = format!("{ID_PREFIX}{:032x}", xxh3_128(id_source.as_bytes()));
        let envelope = wire::event::Event {
            id: &id,
            r#type: format!("{subject}.{verb}"),
            timestamp: Text(*timestamp),
            tenant: &item.tenant,
            sequence,
            data,
        };
        let json = serde_json::to_string(&envelope).expect("events are plain JSON");
        self.messages.push(Message { id, item: item.id.clone(), json, origin: self.origin });
    }
}
