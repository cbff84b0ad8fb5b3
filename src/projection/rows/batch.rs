//! The rows of a batch of events, by table.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    domain::{CounterIndex, Event, ItemKey, Stock},
    event_log::{Offset, Partition},
    projection::{Table, Value},
};

/// The record that a row came from.
pub type RecordPosition = (Partition, Offset);

#[derive(Debug, Default)]
pub struct RowBatch {
    tables: [TableRows; Table::PROJECTED.len()],
    /// The index of the row of each counter, variant and group, since only its last version is
    /// written.
    latest_rows: BTreeMap<(Table, u16, ItemKey), usize>,
    deleted_items: BTreeSet<ItemKey>,
}

#[derive(Debug, Default)]
pub struct TableRows {
    /// In row-major order.
    pub values: Vec<Value>,
    pub record_positions: Vec<RecordPosition>,
}

macro_rules! row {
    ($($value:expr),* $(,)?) => { [$(Value::from($value)),*] };
}

pub(super) use row;

impl RowBatch {
    pub fn get_table_rows(&self, table: Table) -> &TableRows {
        &self.tables[table as usize]
    }

    /// The items whose rows in `Table::list_item_tables` must be removed before this batch's rows
    /// are written. Any rows that the batch has for such an item are from after its recreation.
    pub fn list_deleted_items(&self) -> impl Iterator<Item = &ItemKey> {
        self.deleted_items.iter()
    }

    pub(super) fn delete_item(&mut self, item: &ItemKey) {
        let key_prefix = row![item.tenant.as_str(), &item.id];
        for &table in Table::list_item_tables(item.kind) {
            self.tables[table as usize].remove_rows(table.get_column_count(), &key_prefix);
        }
        // The indexes have shifted. A row that is now written twice is resolved by its version.
        self.latest_rows.clear();
        self.deleted_items.insert(item.clone());
    }

    /// Keeps the allocations, since page faults for each batch cost more than filling it.
    pub fn clear(&mut self) {
        self.latest_rows.clear();
        self.deleted_items.clear();
        for TableRows { values, record_positions } in &mut self.tables {
            values.clear();
            record_positions.clear();
        }
    }
}

impl TableRows {
    fn remove_rows(&mut self, column_count: usize, key_prefix: &[Value]) {
        let mut kept_count = 0;
        for index in 0..self.record_positions.len() {
            if !self.values[index * column_count..].starts_with(key_prefix) {
                for column in 0..column_count {
                    self.values
                        .swap(kept_count * column_count + column, index * column_count + column);
                }
                self.record_positions.swap(kept_count, index);
                kept_count += 1;
            }
        }
        self.values.truncate(kept_count * column_count);
        self.record_positions.truncate(kept_count);
    }
}

/// Adds the rows of one event to `batch`.
pub(super) struct EventRows<'a> {
    pub batch: &'a mut RowBatch,
    pub record_position: RecordPosition,
    pub event: &'a Event,
}

impl<'a> EventRows<'a> {
    pub fn push_row(&mut self, table: Table, row: impl IntoIterator<Item = Value>) {
        let rows = &mut self.batch.tables[table as usize];
        rows.values.extend(row);
        rows.record_positions.push(self.record_position);
        assert_eq!(rows.values.len(), rows.record_positions.len() * table.get_column_count());
    }

    /// Replaces the batch's row for the item's counter, variant or group at `index`, if it has one.
    pub fn set_row(&mut self, table: Table, index: u16, row: impl IntoIterator<Item = Value>) {
        let rows = &mut self.batch.tables[table as usize];
        let next_row_index = rows.record_positions.len();
        let key = (table, index, self.event.item.clone());
        let row_index = *self.batch.latest_rows.entry(key).or_insert(next_row_index);
        if row_index == next_row_index {
            return self.push_row(table, row);
        }
        let old_values = &mut rows.values[row_index * table.get_column_count()..];
        for (old_value, value) in old_values.iter_mut().zip(row) {
            *old_value = value;
        }
        rows.record_positions[row_index] = self.record_position;
    }

    pub fn get_item_key(&self) -> (&'a str, &'a str) {
        (self.event.item.tenant.as_str(), self.event.item.id.as_str())
    }

    /// The counters that this event adds, which are the last of the item's `counter_count`.
    pub fn list_new_counters(
        &self,
        counter_count: usize,
    ) -> impl Iterator<Item = (CounterIndex, Stock)> + use<'a> {
        let units = self.event.change.get_new_counters();
        ((counter_count - units.len()) as CounterIndex..)
            .zip(units.iter().copied().map(Stock::from_available))
    }

    #[rustfmt::skip]
    pub fn set_stock(&mut self, table: Table, counter: CounterIndex, balance: Stock) {
        let (tenant, id) = self.get_item_key();
        let Stock { available, reserved, sold } = balance;
        self.set_row(table, counter, row![
            tenant, id, counter, balance.get_total(), available, reserved, sold, self.event.sequence,
        ]);
    }
}
