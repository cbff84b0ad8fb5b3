//! Removes the rows of a deleted sale or draw.

use super::{DatabaseError, Table, Value, sql::Transaction};
use crate::domain::ItemKey;

impl Transaction {
    pub(super) async fn delete_item(&mut self, item: &ItemKey) -> Result<(), DatabaseError> {
        let tenant = Value::from(item.tenant.as_str());
        for &table in Table::list_item_tables(item.kind) {
            let id_column = table.get_key_columns()[1];
            let sql = format!("DELETE FROM {table} WHERE tenant = ? AND {id_column} = ?");
            match self.execute_statement(&sql, &[tenant.clone(), Value::from(&item.id)]).await {
                // A user's foreign key or trigger must not stop the projection of other items.
                Err(DatabaseError::Rejected(error)) => {
                    tracing::error!(%table, %item, error, "the rows of a deleted item could not be removed");
                }
                result => drop(result?),
            }
            // Quotes within a JSON string are escaped, so this matches only the column.
            let json_field = format!(r#""{id_column}":"{}""#, item.id);
            let sql = "DELETE FROM dead_letters
                       WHERE tenant = ? AND table_name = ? AND INSTR(content, ?) > 0";
            let values =
                [tenant.clone(), table.to_string().as_str().into(), json_field.as_str().into()];
            self.execute_statement(sql, &values).await?;
        }
        Ok(())
    }
}
