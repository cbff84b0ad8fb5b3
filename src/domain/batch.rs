//! Decides a batch of commands one after another, exactly as if each had been sent alone.

use super::{
    Command, DecisionContext, Events, Item, Metadata, Order, OrderDetail, Product, Rejection,
    Reply, ReplyView,
};

/// The most commands to send in one `Command::Batch`, which bounds the delay of the next message.
pub const BATCH_COMMANDS_MAX: usize = 1024;
/// No further command is decided beyond these sizes, so that the events fit one record and the
/// reply fits one link message.
const EVENT_BYTES_MAX: usize = 576 * 1024;
const REPLY_BYTES_MAX: usize = 1 << 20;

impl Item {
    /// The counterpart of `handle_command` for a `Command::Batch`.
    pub fn handle_batch(
        &mut self,
        commands: &[Command],
        context: DecisionContext<'_>,
    ) -> (Events, Result<Reply, Rejection>) {
        let mut events = Events::with_capacity(commands.len());
        let mut results = Vec::with_capacity(commands.len());
        let (mut event_bytes, mut reply_bytes) = (0, 0);
        for command in commands {
            let context = DecisionContext { limiter: &mut *context.limiter, ..context };
            let (new_events, result) = self.handle_command(command.clone(), context);
            for event in new_events {
                event_bytes += event.change.estimate_bytes();
                events.push(event);
            }
            reply_bytes += result.as_ref().map_or(0, |reply| estimate_variable_bytes(&reply.view));
            results.push(result);
            if event_bytes > EVENT_BYTES_MAX || reply_bytes > REPLY_BYTES_MAX {
                break;
            }
        }
        let item = self.get_metadata().key.id.clone();
        let reply =
            Reply { item, has_changed: !events.is_empty(), view: ReplyView::Batch(results) };
        (events, Ok(reply))
    }
}

/// An upper estimate of the size of the lists and JSON objects in the reply to an order or payment.
fn estimate_variable_bytes(view: &ReplyView) -> usize {
    let estimate_order = |order: &Order| {
        100 * order.lines.len() + order.metadata.as_ref().map_or("", Metadata::as_json).len()
    };
    let count_product_bytes =
        |product: &Option<Product>| product.as_ref().map_or("", Product::as_json).len();
    if let ReplyView::Placed(order) = view {
        estimate_order(order)
    } else if let ReplyView::Payment(_, detail) = view {
        let OrderDetail { order, snapshot, payments, refunds } = &**detail;
        let variant_bytes = (snapshot.variants.iter())
            .map(|(variant, _)| 1000 + count_product_bytes(&variant.listing.product));
        estimate_order(order)
            + snapshot.name.len()
            + count_product_bytes(&snapshot.product)
            + variant_bytes.sum::<usize>()
            + 200 * payments.len()
            + 450 * refunds.len()
    } else {
        0
    }
}
