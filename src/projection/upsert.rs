//! The statement that writes a table's rows.

use super::{
    error::DatabaseError,
    sql::{Dialect, Transaction, format_placeholders},
    tables::Table,
    value::Value,
};

impl Transaction {
    pub(super) async fn upsert_rows(
        &mut self,
        table: Table,
        values: &[Value],
    ) -> Result<(), DatabaseError> {
        let sql = build_upsert(table, self.get_dialect(), values.len() / table.get_column_count());
        match self.execute_statement(&sql, values).await {
            Err(DatabaseError::Rejected(error))
                if error.contains(&format!("'{}' cannot be null", table.get_key_columns()[0])) =>
            {
                Err(DatabaseError::Rejected(format!(
                    "a unique index on {table} matches another row"
                )))
            }
            result => result.map(drop),
        }
    }
}

/// Of two rows with the same key, the higher `version` wins regardless of arrival order.
fn build_upsert(table: Table, dialect: Dialect, row_count: usize) -> String {
    let key = table.get_key_columns();
    let mutable = Vec::from_iter(table.list_mutable_columns());
    let on_conflict = match dialect {
        Dialect::Sqlite if mutable.is_empty() => {
            format!("ON CONFLICT ({}) DO NOTHING", key.join(", "))
        }
        Dialect::Sqlite => {
            let updates = mutable.iter().map(|column| format!("{column} = excluded.{column}"));
            format!(
                "ON CONFLICT ({}) DO UPDATE SET {} WHERE excluded.version > version",
                key.join(", "),
                Vec::from_iter(updates).join(", ")
            )
        }
        Dialect::MySql => {
            // A unique index that a user has added triggers this clause too. Assigning NULL to
            // the key then fails the statement, instead of updating the other row.
            let comparisons = key.iter().map(|column| format!("{column} = VALUES({column})"));
            let is_same_row = Vec::from_iter(comparisons).join(" AND ");
            // MySQL assigns from left to right, which is why `version` is last.
            let updates = String::from_iter(mutable.iter().map(|column| {
                format!(", {column} = IF(VALUES(version) > version, VALUES({column}), {column})")
            }));
            let first = key[0];
            format!("ON DUPLICATE KEY UPDATE {first} = IF({is_same_row}, {first}, NULL){updates}")
        }
    };
    let columns = Vec::from_iter(table.list_columns()).join(", ");
    let values = vec![format_placeholders(table.get_column_count()); row_count].join(",");
    format!("INSERT INTO {table} ({columns}) VALUES {values} {on_conflict}")
}
