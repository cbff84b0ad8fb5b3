//! The rows that a migration cannot derive in SQL. It sets `log_positions.needs_backfill`, and the
//! projector reads the partition again up to its saved position, which stays unchanged.

use super::{DatabaseError, Table, rows::RecordPosition, select::declare_row, sql::Transaction};
use crate::{
    domain::{Change, Event, OrderCause},
    event_log::{
        EventLog, LogError, Offset, Partition, PartitionCursor, ReaderRole, read_to_offset,
    },
};

/// Their rows are immutable, so writing an old one cannot undo a change.
pub(super) const BACKFILLED_TABLES: [Table; 3] =
    [Table::VariantRevisions, Table::Refunds, Table::RefundLines];

declare_row! {
    struct PartitionColumn {
        log_partition: i64,
    }
}

/// The events before `end_offset` that have rows in `BACKFILLED_TABLES`. They fit in memory, since
/// a node keeps the same revisions and refunds.
pub(super) async fn read_backfill_events(
    log: &dyn EventLog,
    partition: Partition,
    end_offset: Offset,
) -> Result<Vec<(RecordPosition, Event)>, LogError> {
    let mut events = Vec::<(_, Event)>::new();
    let mut cursor = PartitionCursor::from_start(ReaderRole::Projector, partition);
    read_to_offset(log, &mut cursor, end_offset, |stored, record| {
        for event in stored.decode_events(record) {
            let event = event?;
            if matches!(
                event.change,
                Change::SaleCreated { .. }
                    | Change::SaleUpdated { .. }
                    | Change::OrderChanged { cause: OrderCause::Refunded(_), .. }
            ) {
                events.push(((partition, stored.offset), event));
            } else if event.change == Change::ItemDeleted {
                events.retain(|(_, earlier_event)| earlier_event.item != event.item);
            }
        }
        Ok(())
    })
    .await?;
    Ok(events)
}

impl Transaction {
    pub(super) async fn list_pending_backfills(&mut self) -> Result<Vec<Partition>, DatabaseError> {
        let rows: Vec<PartitionColumn> =
            self.select_as("FROM log_positions WHERE needs_backfill", &[]).await?;
        Ok(rows.into_iter().filter_map(|row| Partition::from_number(row.log_partition)).collect())
    }

    /// Fails if another projector has completed the backfill, since it may then have projected the
    /// deletion of a sale whose rows this one is about to write.
    pub(super) async fn lock_backfill(
        &mut self,
        partition: Partition,
        is_last: bool,
    ) -> Result<(), DatabaseError> {
        let sql = "UPDATE log_positions SET needs_backfill = ? WHERE log_partition = ? AND needs_backfill";
        let values = [(!is_last).into(), u32::from(partition.get_number()).into()];
        let is_pending = self.execute_statement(sql, &values).await? == 1;
        is_pending.then_some(()).ok_or(DatabaseError::PositionConflict)
    }
}
