//! The rows that each event writes.

mod batch;
mod draw;
mod ledger;
mod order;
mod sale;

use self::batch::EventRows;
pub use self::batch::{RecordPosition, RowBatch, TableRows};
use super::Table;
use crate::domain::{Change, Event, ItemKind};

impl RowBatch {
    pub fn add_event(&mut self, record_position: RecordPosition, event: &Event) {
        let mut rows = EventRows { batch: self, record_position, event };
        match &event.change {
            Change::SaleCreated { settings, .. } => rows.add_sale(event.timestamp, 0, settings),
            Change::SaleUpdated { created_at, revision, settings, .. } => {
                rows.add_sale(*created_at, *revision, settings)
            }
            Change::StockChanged { change, balance } => match event.item.kind {
                ItemKind::Sale => rows.add_adjustment(change, *balance),
                ItemKind::Draw => rows.set_stock(Table::DrawStock, change.counter, *balance),
            },
            Change::OrderChanged { cause, order, balances } => {
                rows.add_order_change(cause, order, balances)
            }
            Change::EntryChanged { entry, .. } => rows.add_entry(entry),
            Change::RaffleDrawn { seed } => rows.add_raffle(*seed),
            Change::DrawCreated { settings, .. } => rows.add_draw(event.timestamp, settings),
            Change::DrawUpdated { created_at, settings, .. } => {
                rows.add_draw(*created_at, settings)
            }
            Change::CodesAdded { .. } | Change::CodesRevoked { .. } | Change::ClockReset => {}
            Change::ItemDeleted => self.delete_item(&event.item),
            Change::ResultChanged { result, balance, .. } => {
                rows.add_result(result);
                rows.set_stock(Table::DrawStock, result.counter, *balance);
            }
        }
    }
}
