//! Writes a batch of rows and its end positions in one transaction.

use async_trait::async_trait;

use super::{
    Database, DatabaseError, RowBatch, Table,
    backfill::BACKFILLED_TABLES,
    pool::Pool,
    rows::TableRows,
    select::{SelectedRow, declare_row},
    sql::Transaction,
};
use crate::event_log::{Backend, FencePosition, LogIdentity, Nonce, Partition, PerPartition};

/// Each size needs its own prepared statement, so there are few. The largest stays under SQLite's
/// limit of 32,766 placeholders in the widest table, and, at about 6 KiB for the largest row, under
/// MariaDB's default `max_allowed_packet` of 16 MiB.
const ROWS_PER_STATEMENT: [usize; 6] = [1024, 256, 64, 16, 4, 1];
const _: () = assert!(ROWS_PER_STATEMENT[0] * Table::Sales.get_column_count() <= 32_766);

/// The rows of all records between two positions.
#[derive(Debug)]
pub struct Batch {
    pub from: PerPartition<FencePosition>,
    pub to: LogIdentity,
    pub rows: RowBatch,
}

declare_row! {
    struct PositionColumns {
        log_partition: i64,
        backend: Backend,
        log_identity: Option<i64>,
        owner: Option<i64>,
        next_seq: u64,
        next_offset: u64,
        last_checksum: i64,
    }
}

declare_row! {
    /// MariaDB has no `server_uuid`, and parses that part as a comment.
    struct ServerColumns {
        server_name: Option<String> = "CONCAT(@@hostname /*!50700 , @@server_uuid */)",
        server_port: Option<String> = "@@port",
        database_name: Option<String> = "DATABASE()",
    }
}

/// The database operations that the projector uses.
#[async_trait]
pub trait ProjectionStore: Send + Sync {
    /// Creates and migrates the database if necessary.
    async fn prepare_schema(&self) -> Result<(), DatabaseError>;

    /// Equal for all clients of this database, regardless of address. `None` if it is node-local.
    async fn get_server_identity(&self) -> Result<Option<u64>, DatabaseError> {
        Ok(None)
    }

    /// `None` if nothing has been projected.
    async fn read_log_identity(&self) -> Result<Option<LogIdentity>, DatabaseError>;

    /// Atomic. Returns [`DatabaseError::PositionConflict`] unless the saved positions equal
    /// `batch.from`. After any other error the batch may have been written.
    async fn write_batch(&self, batch: &Batch) -> Result<(), DatabaseError>;

    /// The partitions whose projected records a migration requires to be read again.
    async fn list_pending_backfills(&self) -> Result<Vec<Partition>, DatabaseError> {
        Ok(Vec::new())
    }

    /// Atomic. Returns [`DatabaseError::PositionConflict`] unless `partition` has a pending
    /// backfill, which `is_last` completes.
    async fn write_backfill(
        &self,
        _partition: Partition,
        _rows: &RowBatch,
        _is_last: bool,
    ) -> Result<(), DatabaseError> {
        Err(DatabaseError::PositionConflict)
    }
}

#[async_trait]
impl ProjectionStore for Database {
    async fn prepare_schema(&self) -> Result<(), DatabaseError> {
        Database::migrate_schema(self).await
    }

    async fn get_server_identity(&self) -> Result<Option<u64>, DatabaseError> {
        if matches!(self.pool, Pool::Sqlite(_)) {
            return Ok(None);
        }
        let mut transaction = self.begin_transaction().await?;
        let row = transaction.select_one_row(ServerColumns::COLUMNS, "", &[]).await?;
        let ServerColumns { server_name, server_port, database_name } = row.decode_as()?;
        let parts = Vec::from_iter([server_name, server_port, database_name].into_iter().flatten());
        Ok(Some(xxhash_rust::xxh3::xxh3_64(parts.join("/").as_bytes())))
    }

    async fn read_log_identity(&self) -> Result<Option<LogIdentity>, DatabaseError> {
        self.begin_transaction().await?.read_log_identity().await
    }

    async fn write_batch(&self, batch: &Batch) -> Result<(), DatabaseError> {
        self.run_write(self.write_in_transaction(batch)).await
    }

    async fn list_pending_backfills(&self) -> Result<Vec<Partition>, DatabaseError> {
        self.begin_transaction().await?.list_pending_backfills().await
    }

    async fn write_backfill(
        &self,
        partition: Partition,
        rows: &RowBatch,
        is_last: bool,
    ) -> Result<(), DatabaseError> {
        self.run_write(async {
            let mut transaction = self.begin_transaction().await?;
            transaction.lock_backfill(partition, is_last).await?;
            for table in BACKFILLED_TABLES {
                transaction.write_rows(table, rows.get_table_rows(table)).await?;
            }
            transaction.commit().await
        })
        .await
    }
}

impl Database {
    async fn run_write(
        &self,
        write: impl Future<Output = Result<(), DatabaseError>>,
    ) -> Result<(), DatabaseError> {
        self.check_disk_space()?;
        let result = write.await;
        if let Err(DatabaseError::Unavailable(_)) = result {
            self.pool.discard_connections();
        }
        result
    }

    async fn write_in_transaction(&self, batch: &Batch) -> Result<(), DatabaseError> {
        let mut transaction = self.begin_transaction().await?;
        // Positions first, so that a concurrent projector blocks on these row locks instead of
        // deadlocking later.
        for (partition, to) in batch.to.positions.iter() {
            if batch.from[partition] != *to {
                transaction
                    .advance_position(batch.to.backend, partition, &batch.from[partition], to)
                    .await?;
            }
        }
        for item in batch.rows.list_deleted_items() {
            transaction.delete_item(item).await?;
        }
        for table in Table::PROJECTED {
            transaction.write_rows(table, batch.rows.get_table_rows(table)).await?;
        }
        transaction.commit().await
    }
}

impl Transaction {
    pub(super) async fn read_log_identity(&mut self) -> Result<Option<LogIdentity>, DatabaseError> {
        let rows: Vec<PositionColumns> =
            self.select_as("FROM log_positions WHERE next_offset > 0", &[]).await?;
        let make_nonce = |bits: i64| Nonce(bits.cast_unsigned());
        let mut identity = None;
        for row in rows {
            let Some(partition) = Partition::from_number(row.log_partition) else { continue };
            let identity = identity.get_or_insert(LogIdentity::new_empty(row.backend));
            identity.positions[partition] = FencePosition {
                identity: row.log_identity.map(make_nonce),
                owner: row.owner.map(make_nonce),
                next_seq: row.next_seq,
                next_offset: row.next_offset,
                last_checksum: row.last_checksum.cast_unsigned(),
            };
        }
        Ok(identity)
    }

    async fn advance_position(
        &mut self,
        backend: Backend,
        partition: Partition,
        from: &FencePosition,
        to: &FencePosition,
    ) -> Result<(), DatabaseError> {
        let sql = "UPDATE log_positions
                   SET backend = ?, log_identity = ?, owner = ?, next_seq = ?, next_offset = ?, last_checksum = ?
                   WHERE log_partition = ? AND next_offset = ? AND last_checksum = ?";
        let values = [
            backend.to_string().as_str().into(),
            to.identity.map(|nonce| nonce.0).into(),
            to.owner.map(|nonce| nonce.0).into(),
            to.next_seq.into(),
            to.next_offset.into(),
            to.last_checksum.into(),
            u32::from(partition.get_number()).into(),
            from.next_offset.into(),
            from.last_checksum.into(),
        ];
        if self.execute_statement(sql, &values).await? == 1 {
            Ok(())
        } else {
            Err(DatabaseError::PositionConflict)
        }
    }

    async fn write_rows(&mut self, table: Table, rows: &TableRows) -> Result<(), DatabaseError> {
        let column_count = table.get_column_count();
        let mut written_count = 0;
        while let Some(row_count) = ROWS_PER_STATEMENT
            .into_iter()
            .find(|row_count| written_count + row_count <= rows.record_positions.len())
        {
            let values = &rows.values[written_count * column_count..][..row_count * column_count];
            match self.upsert_rows(table, values).await {
                // Only the rejected statement is rolled back, and the transaction continues.
                Err(DatabaseError::Rejected(_)) => {
                    for (row, &record_position) in
                        values.chunks(column_count).zip(&rows.record_positions[written_count..])
                    {
                        self.upsert_or_dead_letter(table, row, record_position).await?;
                    }
                }
                other => other?,
            }
            written_count += row_count;
        }
        Ok(())
    }
}
