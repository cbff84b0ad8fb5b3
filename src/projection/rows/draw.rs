//! The rows of a draw's events. Codes have none.

use super::batch::{EventRows, row};
use crate::{
    domain::{DrawResult, DrawSettings, Event, Timestamp},
    projection::{Table, Value, settings::SettingColumns},
};

impl EventRows<'_> {
    #[rustfmt::skip]
    pub(super) fn add_draw(&mut self, created_at: Timestamp, settings: &DrawSettings) {
        let (tenant, draw) = self.get_item_key();
        let &Event { timestamp, sequence, .. } = self.event;
        let values = row![tenant, draw, created_at].into_iter()
            .chain(settings.write_values())
            .chain(row![timestamp, sequence]);
        self.push_row(Table::Draws, values);
        for (counter, slot) in (0_u32..).zip(&settings.slots) {
            self.push_row(Table::DrawSlots, row![
                tenant, draw, counter, slot.machine.as_ref(), &slot.id, &*slot.prize, slot.weight, sequence,
            ]);
        }
        for (counter, balance) in self.list_new_counters(settings.slots.len()) {
            self.set_stock(Table::DrawStock, counter, balance);
        }
    }

    #[rustfmt::skip]
    pub(super) fn add_result(&mut self, result: &DrawResult) {
        let (tenant, draw) = self.get_item_key();
        self.push_row(Table::DrawResults, row![
            result.result_no, tenant, draw, result.buyer.as_str(), result.machine.as_ref(), &result.slot,
            &*result.prize, result.created_at, <&str>::from(result.status), result.updated_at,
            self.event.sequence,
        ]);
    }
}
