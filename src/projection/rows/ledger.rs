//! The rows of a sale's stock movements and balances.

use super::batch::{EventRows, row};
use crate::{
    domain::{
        Balances, CounterIndex, Event, Order, OrderCause, OrderNo, OrderStatus, Stock, StockChange,
        StockMovement, VariantUnits,
    },
    projection::{Table, Value},
};

/// One row of `stock_ledger`.
struct LedgerEntry<'a> {
    counter: CounterIndex,
    cause: &'static str,
    order_no: Option<OrderNo>,
    reason: Option<&'a str>,
    quantity: u64,
    delta: i64,
    balance: Stock,
}

impl EventRows<'_> {
    pub(super) fn add_initial_stock(&mut self, counter_count: usize) {
        for (counter, balance) in self.list_new_counters(counter_count) {
            self.add_ledger_entry(&LedgerEntry {
                counter,
                cause: "created",
                order_no: None,
                reason: None,
                quantity: balance.available,
                delta: balance.available.cast_signed(),
                balance,
            });
        }
    }

    pub(super) fn add_adjustment(&mut self, change: &StockChange, balance: Stock) {
        self.add_ledger_entry(&LedgerEntry {
            counter: change.counter,
            cause: "adjusted",
            order_no: None,
            reason: change.reason.as_deref(),
            quantity: change.delta.unsigned_abs(),
            delta: change.delta,
            balance,
        });
    }

    /// Adds one ledger row for each counter in which `cause` moves units.
    pub(super) fn add_order_movements(
        &mut self,
        cause: &OrderCause,
        order: &Order,
        balances: &Balances,
    ) {
        // A partial refund leaves the order paid.
        let is_refund = matches!(cause, OrderCause::Refunded(_));
        let status = if is_refund { OrderStatus::Refunded } else { order.state.status };
        for &(counter, balance) in &balances.counters {
            let (mut quantity, mut delta) = (0, 0);
            for (line_index, line) in order.lines.iter().enumerate() {
                if line.selection.counter == counter {
                    let StockMovement { available, reserved, sold } =
                        cause.get_stock_movement(order, line_index);
                    quantity += reserved.unsigned_abs().max(sold.unsigned_abs());
                    delta += available;
                }
            }
            if quantity > 0 {
                self.add_ledger_entry(&LedgerEntry {
                    counter,
                    cause: status.into(),
                    order_no: Some(order.order_no),
                    reason: None,
                    quantity,
                    delta,
                    balance,
                });
            }
        }
        self.set_variant_stock(order, balances);
    }

    fn set_variant_stock(&mut self, order: &Order, balances: &Balances) {
        let (tenant, sale) = self.get_item_key();
        for &(index, VariantUnits { reserved, sold }) in &balances.variants {
            let line = order.lines.iter().find(|line| line.selection.variant_index == index);
            let variant = line.and_then(|line| line.selection.variant.as_ref());
            let values = row![tenant, sale, variant, reserved, sold, self.event.sequence];
            self.set_row(Table::VariantStock, index, values);
        }
    }

    #[rustfmt::skip]
    fn add_ledger_entry(&mut self, entry: &LedgerEntry<'_>) {
        let (tenant, sale) = self.get_item_key();
        let &Event { timestamp, sequence, .. } = self.event;
        let LedgerEntry { counter, cause, order_no, reason, quantity, delta, balance } = *entry;
        let Stock { available, reserved, sold } = balance;
        self.push_row(Table::StockLedger, row![
            tenant, sale, timestamp, sequence, counter, cause, order_no, reason, quantity, delta,
            balance.get_total(), available, reserved, sold,
        ]);
        self.set_stock(Table::Stock, counter, balance);
    }
}
