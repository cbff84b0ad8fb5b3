//! Rows that the database rejected, stored so that projection continues and they can be retried.

use std::collections::BTreeMap;

use compact_str::format_compact;
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Database, DatabaseError, Table, Value,
    column_text::{ColumnText, impl_from_column},
    rows::RecordPosition,
    select::{FetchedRow, SelectedRow, declare_row},
    sql::Transaction,
};
use crate::{
    clock,
    domain::{OrderStatus, TenantId, Timestamp},
    event_log::Offset,
};

#[derive(Clone, Debug, PartialEq)]
pub struct DeadLetter {
    pub id: String,
    pub table: Table,
    /// By column.
    pub row: BTreeMap<String, Value>,
    pub error: String,
    pub partition: u8,
    pub offset: Offset,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RowRetryResult {
    Written,
    RejectedAgain(String),
    NotFound,
}

/// The JSON of the `content` column.
type RowContent = BTreeMap<String, Value>;

impl_from_column!(Table => str::parse);
impl_from_column!(RowContent => |json| serde_json::from_str(json));

declare_row! {
    pub(super) struct DeadLetterColumns {
        id: String,
        table_name: Table,
        content: Option<RowContent>,
        error: String,
        log_partition: u8,
        log_offset: Offset,
        created_at: Timestamp,
    }
}

declare_row! {
    struct DeadLetterKey {
        tenant: TenantId,
        id: String,
    }
}

impl DeadLetter {
    pub(super) fn read_row(row: &FetchedRow) -> Result<Self, DatabaseError> {
        let columns: DeadLetterColumns = row.decode_as()?;
        Ok(Self {
            id: columns.id,
            table: columns.table_name,
            row: columns.content.unwrap_or_default(),
            error: columns.error,
            partition: columns.log_partition,
            offset: columns.log_offset,
            created_at: columns.created_at,
        })
    }
}

impl Transaction {
    pub(super) async fn upsert_or_dead_letter(
        &mut self,
        table: Table,
        row: &[Value],
        (partition, offset): RecordPosition,
    ) -> Result<(), DatabaseError> {
        let error = match self.upsert_rows(table, row).await {
            Err(DatabaseError::Rejected(error)) => error,
            other => return other,
        };
        tracing::error!(%table, %partition, offset, error, "a row was rejected, and is now a dead letter");
        let row: BTreeMap<_, _> = table.list_columns().zip(row).collect();
        let content = serde_json::to_string(&row).expect("a row is plain JSON");
        let now = clock::get_time();
        let letter = [
            format!("{:032x}", xxh3_128(content.as_bytes())).as_str().into(),
            row["tenant"].clone(),
            table.to_string().as_str().into(),
            content.as_str().into(),
            error.as_str().into(),
            u32::from(partition.get_number()).into(),
            offset.into(),
            now.into(),
        ];
        self.upsert_rows(Table::DeadLetters, &letter).await
    }
}

impl Database {
    /// Returns the number of rows written, and the number rejected again.
    pub async fn retry_dead_letters(&self) -> Result<(u64, u64), DatabaseError> {
        let keys: Vec<DeadLetterKey> =
            self.begin_transaction().await?.select_as("FROM dead_letters", &[]).await?;
        let (mut written_count, mut rejected_count) = (0, 0);
        for key in keys {
            match self.retry_dead_letter(&key.tenant, &key.id).await? {
                RowRetryResult::Written => written_count += 1,
                RowRetryResult::RejectedAgain(_) => rejected_count += 1,
                RowRetryResult::NotFound => {}
            }
        }
        Ok((written_count, rejected_count))
    }

    /// Safe at any time: a later version of the row is not overwritten.
    pub async fn retry_dead_letter(
        &self,
        tenant: &TenantId,
        id: &str,
    ) -> Result<RowRetryResult, DatabaseError> {
        let from_clause = "FROM dead_letters WHERE tenant = ? AND id = ?";
        let key = [tenant.as_str().into(), id.into()];
        let columns = DeadLetterColumns::COLUMNS;
        let rows = self.begin_transaction().await?.select_rows(columns, from_clause, &key).await?;
        let Some(fetched) = rows.last() else { return Ok(RowRetryResult::NotFound) };
        let DeadLetter { table, mut row, .. } = DeadLetter::read_row(fetched)?;
        add_missing_columns(table, &mut row);
        let values: Vec<Value> =
            table.list_columns().map(|column| row.remove(column).unwrap_or(Value::Null)).collect();

        // A second transaction, since SQLite does not wait for the write lock in one that has read.
        let mut transaction = self.begin_transaction().await?;
        if transaction.execute_statement(&format!("DELETE {from_clause}"), &key).await? == 0 {
            return Ok(RowRetryResult::NotFound);
        }
        match transaction.upsert_rows(table, &values).await {
            Ok(()) => transaction.commit().await.map(|()| RowRetryResult::Written),
            Err(DatabaseError::Rejected(error)) => Ok(RowRetryResult::RejectedAgain(error)),
            Err(error) => Err(error),
        }
    }
}

/// Gives a row that was stored under an earlier schema the values that the migrations gave to the
/// rows in its table. Any other missing column is NULL.
fn add_missing_columns(table: Table, row: &mut RowContent) {
    let get_value = |column| row.get(column).cloned().unwrap_or(Value::Null);
    let is_refunded = get_value("status") == <&str>::from(OrderStatus::Refunded).into();
    let zero_amount = match get_value("amount") {
        Value::Text(amount) => {
            let digit_count = amount.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            Value::Text(format_compact!("{:.digit_count$}", 0.0))
        }
        Value::Null | Value::Int(_) => Value::Null,
    };
    let defaults = [
        ("archived", false.into()),
        ("variant_no", get_value("counter")),
        ("variant_paused", false.into()),
        ("split", false.into()),
        ("extra_amount", zero_amount.clone()),
        ("refunded_quantity", if is_refunded { get_value("quantity") } else { Value::Int(0) }),
        ("refunded_amount", if is_refunded { get_value("amount") } else { zero_amount }),
    ];
    for (column, value) in defaults {
        if table.list_columns().any(|name| name == column) {
            row.entry(column.into()).or_insert(value);
        }
    }
}
