//! The rows of other tables that complete the rows of a page, such as a cart's lines.

use std::collections::{BTreeSet, HashMap};

use crate::projection::{
    DatabaseError, Table, Value,
    select::{Column, FetchedRow, SelectedRow},
    sql::{Transaction, format_placeholders},
};

/// The alias of the value that links a child row to its parent, in the select lists of both.
pub(super) const PARENT_KEY: &str = "parent_key";

/// Selects the rows of `table` whose `parent_column` is the `PARENT_KEY` of a row of the page.
pub(super) struct ChildQuery {
    table: Table,
    join_clause: &'static str,
    columns: Vec<Column<'static>>,
    parent_column: &'static str,
    sort_column: &'static str,
    filters: Vec<(&'static str, Value)>,
}

/// The result of one `ChildQuery`, by parent key.
pub(super) struct ChildRows(HashMap<String, Vec<FetchedRow>>);

impl ChildQuery {
    pub fn new<Row: SelectedRow>(
        table: Table,
        parent_column: &'static str,
        sort_column: &'static str,
    ) -> Self {
        let mut columns = Row::COLUMNS.to_vec();
        columns.push(Column { alias: PARENT_KEY, expression: parent_column });
        Self { table, join_clause: "", columns, parent_column, sort_column, filters: Vec::new() }
    }

    pub fn add_columns(mut self, columns: impl IntoIterator<Item = Column<'static>>) -> Self {
        self.columns.extend(columns);
        self
    }

    pub fn add_join(self, join_clause: &'static str) -> Self {
        Self { join_clause, ..self }
    }

    /// Adds `condition`, with its one placeholder.
    pub fn filter_by(mut self, condition: &'static str, value: impl Into<Value>) -> Self {
        self.filters.push((condition, value.into()));
        self
    }

    /// A parent whose `PARENT_KEY` is NULL has no children, and costs no query.
    pub async fn select_rows(
        self,
        transaction: &mut Transaction,
        parents: &[FetchedRow],
    ) -> Result<ChildRows, DatabaseError> {
        let mut keys = BTreeSet::new();
        for parent in parents {
            keys.extend(parent.get_column::<Option<String>>(PARENT_KEY)?);
        }
        let mut rows_by_parent = HashMap::<_, Vec<_>>::new();
        if keys.is_empty() {
            return Ok(ChildRows(rows_by_parent));
        }
        let Self { table, join_clause, columns, parent_column, sort_column, filters } = self;
        let (conditions, mut values): (Vec<_>, Vec<_>) = filters.into_iter().unzip();
        values.extend(keys.iter().map(|key| Value::from(key.as_str())));
        let from_clause = format!(
            "FROM {table} {join_clause} WHERE {} AND {parent_column} IN {} \
             ORDER BY {table}.{parent_column}, {table}.{sort_column}",
            conditions.join(" AND "),
            format_placeholders(keys.len()),
        );
        for row in transaction.select_rows(&columns, &from_clause, &values).await? {
            rows_by_parent.entry(row.get_column(PARENT_KEY)?).or_default().push(row);
        }
        Ok(ChildRows(rows_by_parent))
    }
}

impl ChildRows {
    /// In the order of the query's `sort_column`. A row that is a dead letter is missing.
    pub fn list_children(&self, parent: &FetchedRow) -> Result<&[FetchedRow], DatabaseError> {
        let key: Option<String> = parent.get_column(PARENT_KEY)?;
        Ok(key.and_then(|key| self.0.get(&key)).map_or(&[], Vec::as_slice))
    }

    pub fn decode_children<T: SelectedRow>(
        &self,
        parent: &FetchedRow,
    ) -> Result<Vec<T>, DatabaseError> {
        self.list_children(parent)?.iter().map(FetchedRow::decode_as).collect()
    }
}
