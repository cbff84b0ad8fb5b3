//! Compares the rows derived from the log with those in SQL, keeping two hashes per row.

use std::collections::HashMap;

use compact_str::{CompactString, ToCompactString};
use indicatif::ProgressBar;
use xxhash_rust::xxh3::xxh3_128;

use super::report::Difference;
use crate::{
    domain::{Change, Event, ItemKey},
    event_log::StoredRecord,
    projection::{DatabaseError, RowBatch, Snapshot, Table, TextRow, Value},
};

type KeyHash = u128;
type RowHash = u128;

/// A row in a canonical text form that is the same for both SQL dialects and the log.
struct Row {
    table: Table,
    cells: Vec<Option<CompactString>>,
}

impl Row {
    fn new(table: Table, cells: impl Iterator<Item = Option<CompactString>>) -> Self {
        let normalize_cell = |(mut cell, column): (Option<CompactString>, &str)| {
            // MySQL pads money to four decimals.
            if let Some(text) = &mut cell
                && (column.ends_with("price") || column.ends_with("amount"))
                && text.contains('.')
            {
                text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
            }
            cell
        };
        Self { table, cells: cells.zip(table.list_columns()).map(normalize_cell).collect() }
    }

    fn from_sql(table: Table, row: TextRow) -> Self {
        Self::new(table, row.into_iter().map(|cell| cell.map(Into::into)))
    }

    fn for_each_in_event(record: &StoredRecord, event: &Event, mut on_row: impl FnMut(Self)) {
        let to_cell = |value: &Value| match value {
            Value::Null => None,
            Value::Int(number) => Some(number.to_compact_string()),
            Value::Text(text) => Some(text.clone()),
        };
        let mut rows = RowBatch::default();
        rows.add_event((record.partition, record.offset), event);
        for table in Table::PROJECTED {
            for values in rows.get_table_rows(table).values.chunks(table.get_column_count()) {
                on_row(Self::new(table, values.iter().map(to_cell)));
            }
        }
    }

    fn compute_hashes(&self) -> (KeyHash, RowHash) {
        let hash_cells = |cells: &[_]| {
            xxh3_128(&serde_json::to_vec(&(self.table as u8, cells)).expect("cells are text"))
        };
        (hash_cells(&self.cells[..self.table.get_key_columns().len()]), hash_cells(&self.cells))
    }

    fn make_difference(&self, detail: String) -> Difference {
        let key = self
            .table
            .get_key_columns()
            .iter()
            .zip(&self.cells)
            .map(|(column, cell)| format!("{column}={}", format_cell(cell)));
        Difference {
            place: self.table.to_string(),
            subject: key.collect::<Vec<_>>().join(" "),
            detail,
        }
    }
}

/// Quotes and escapes `cell`, since it may be user input and is printed to a terminal.
fn format_cell(cell: &Option<CompactString>) -> String {
    cell.as_ref().map_or("NULL".into(), |text| format!("{text:?}"))
}

#[derive(Default)]
pub(super) struct ExpectedRows {
    row_hashes: HashMap<KeyHash, RowHash>,
    /// The rows of each item that can still be deleted, which ends at its first order, entry or
    /// result.
    deletable_keys: HashMap<ItemKey, Vec<KeyHash>>,
}

impl ExpectedRows {
    pub fn add_event(&mut self, record: &StoredRecord, event: &Event) {
        match event.change {
            Change::SaleCreated { .. } | Change::DrawCreated { .. } => {
                self.deletable_keys.insert(event.item.clone(), Vec::new());
            }
            Change::OrderChanged { .. }
            | Change::EntryChanged { .. }
            | Change::ResultChanged { .. } => drop(self.deletable_keys.remove(&event.item)),
            Change::ItemDeleted => {
                for key in self.deletable_keys.remove(&event.item).unwrap_or_default() {
                    self.row_hashes.remove(&key);
                }
            }
            Change::SaleUpdated { .. }
            | Change::StockChanged { .. }
            | Change::RaffleDrawn { .. }
            | Change::DrawUpdated { .. }
            | Change::CodesAdded { .. }
            | Change::CodesRevoked { .. }
            | Change::ClockReset => {}
        }
        let mut deletable_keys = self.deletable_keys.get_mut(&event.item);
        Row::for_each_in_event(record, event, |row| {
            let (key, row_hash) = row.compute_hashes();
            let is_new = self.row_hashes.insert(key, row_hash).is_none();
            if is_new && let Some(keys) = &mut deletable_keys {
                keys.push(key);
            }
        });
    }

    pub async fn compare_with_snapshot(
        mut self,
        mut snapshot: Snapshot,
        progress_bar: &ProgressBar,
        compared_count: &mut u64,
    ) -> Result<MismatchedKeys, DatabaseError> {
        progress_bar.reset();
        progress_bar.set_length(self.row_hashes.len() as u64);
        progress_bar.set_message("comparing with SQL");
        let mut mismatches = MismatchedKeys::default();
        for table in Table::PROJECTED {
            let compare_row = |row| {
                let actual = Row::from_sql(table, row);
                let (key, row_hash) = actual.compute_hashes();
                match self.row_hashes.remove(&key) {
                    Some(expected) if expected == row_hash => {}
                    Some(expected) => drop(mismatches.unresolved.insert(expected, Some(actual))),
                    None => mismatches
                        .differences
                        .push(actual.make_difference("it is in SQL, and not in the log".into())),
                }
                *compared_count += 1;
                progress_bar.inc(1);
            };
            snapshot.for_each_row(table, compare_row).await?;
        }
        mismatches
            .unresolved
            .extend(self.row_hashes.into_values().map(|expected| (expected, None)));
        Ok(mismatches)
    }
}

#[derive(Default)]
pub(super) struct MismatchedKeys {
    /// The actual row, or `None` if it is missing from SQL, by the hash of the expected row.
    unresolved: HashMap<RowHash, Option<Row>>,
    differences: Vec<Difference>,
}

impl MismatchedKeys {
    pub fn has_unresolved_rows(&self) -> bool {
        !self.unresolved.is_empty()
    }

    pub fn resolve_rows(&mut self, record: &StoredRecord, event: &Event) {
        Row::for_each_in_event(record, event, |expected| {
            if let Some(actual) = self.unresolved.remove(&expected.compute_hashes().1) {
                let detail = actual.map_or("it is missing from SQL".into(), |actual| {
                    describe_mismatch(&actual, &expected)
                });
                self.differences.push(expected.make_difference(detail));
            }
        });
    }

    pub fn into_differences(mut self) -> Vec<Difference> {
        self.differences.sort();
        self.differences
    }
}

fn describe_mismatch(actual: &Row, expected: &Row) -> String {
    let cells = expected.table.list_columns().zip(actual.cells.iter().zip(&expected.cells));
    let mismatched = cells.filter(|(_, (actual, expected))| actual != expected);
    let descriptions = mismatched.map(|(column, (actual, expected))| {
        format!(
            "{column} is {} in SQL and {} in the log",
            format_cell(actual),
            format_cell(expected)
        )
    });
    descriptions.collect::<Vec<_>>().join("; ")
}
