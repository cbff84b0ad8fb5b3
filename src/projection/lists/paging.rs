//! Keyset pagination, so that every page costs the same.

use super::{
    children::{ChildQuery, ChildRows, PARENT_KEY},
    cursor::Cursor,
};
use crate::{
    domain::{TenantId, Timestamp},
    projection::{
        Database, DatabaseError, Table, Value,
        select::{Column, FetchedRow, SelectedRow},
        sql::{Dialect, Transaction, format_placeholders},
    },
};

#[derive(Clone, Debug)]
pub struct PageRequest {
    pub tenant: TenantId,
    pub limit: usize,
    pub after: Option<Cursor>,
    /// Inclusive.
    pub from: Option<Timestamp>,
    /// Exclusive.
    pub to: Option<Timestamp>,
}

impl PageRequest {
    /// For items that are not in SQL, with `id` as the only tiebreaker.
    pub fn contains_row(&self, time: Timestamp, id: &str) -> bool {
        let is_later = |cursor: &Cursor| (time, id) > (cursor.time, &*cursor.tiebreakers[0]);
        self.from.is_none_or(|from| from <= time)
            && self.to.is_none_or(|to| time < to)
            && self.after.as_ref().is_none_or(is_later)
    }
}

#[derive(Debug)]
pub struct ListPage<T> {
    pub items: Vec<T>,
    pub next: Option<Cursor>,
}

/// A list is ordered by `time_column` and then `tiebreaker_columns`, and so is `index`.
pub(super) struct ListQuery {
    table: Table,
    columns: Vec<Column<'static>>,
    time_column: &'static str,
    tiebreaker_columns: &'static [&'static str],
    /// `None` for the primary key.
    index: Option<&'static str>,
    conditions: Vec<String>,
    values: Vec<Value>,
    /// An index into `values`, and the values to bind there, one query each.
    alternatives: Option<(usize, Vec<Value>)>,
}

/// The aliases under which each row's sort key is selected.
const SORT_TIME: &str = "sort_time";
const SORT_TIEBREAKERS: [&str; 2] = ["sort_tiebreaker_1", "sort_tiebreaker_2"];
const CHILD_COUNT: &str = "child_count";
/// A page of 1,000 of the largest sales would otherwise take gigabytes.
const CHILDREN_PER_PAGE_MAX: u64 = 20_000;

impl ListQuery {
    /// Selects the columns of `Row`, and the sort key.
    pub fn new<Row: SelectedRow>(
        table: Table,
        time_column: &'static str,
        tiebreaker_columns: &'static [&'static str],
    ) -> Self {
        let mut columns = Row::COLUMNS.to_vec();
        columns.push(Column { alias: SORT_TIME, expression: time_column });
        for (index, alias) in SORT_TIEBREAKERS.into_iter().enumerate() {
            let expression = tiebreaker_columns.get(index).unwrap_or(&"''");
            columns.push(Column { alias, expression });
        }
        Self {
            table,
            columns,
            time_column,
            tiebreaker_columns,
            index: None,
            conditions: Vec::new(),
            values: Vec::new(),
            alternatives: None,
        }
    }

    pub fn add_row<Row: SelectedRow>(mut self) -> Self {
        self.columns.extend(Row::COLUMNS);
        self
    }

    pub fn add_columns(mut self, names: &[&'static str]) -> Self {
        self.columns.extend(names.iter().copied().map(Column::from_name));
        self
    }

    /// `expression` is the value by which child queries find a row's children.
    pub fn set_parent_key(mut self, expression: &'static str) -> Self {
        self.columns.push(Column { alias: PARENT_KEY, expression });
        self
    }

    /// Ends a page early once the values of `expression` sum to `CHILDREN_PER_PAGE_MAX`.
    pub fn limit_children(mut self, expression: &'static str) -> Self {
        self.columns.push(Column { alias: CHILD_COUNT, expression });
        self
    }

    /// Query planners choose badly for a table with stale statistics, so each list names its index.
    pub fn use_index(self, index: &'static str) -> Self {
        Self { index: Some(index), ..self }
    }

    /// Adds `condition`, with its one placeholder, if there is a value.
    pub fn filter_by(mut self, condition: &str, value: Option<impl Into<Value>>) -> Self {
        if let Some(value) = value {
            self.conditions.push(condition.into());
            self.values.push(value.into());
        }
        self
    }

    /// Reads a page for each of `values` and merges them. The tiebreaker columns must be text.
    pub fn filter_by_any(self, condition: &str, values: &[&str]) -> Self {
        let alternatives = (values.len() > 1)
            .then(|| (self.values.len(), values.iter().map(|&value| value.into()).collect()));
        Self { alternatives, ..self.filter_by(condition, values.first().copied()) }
    }

    fn filter_by_page(self, page: &PageRequest) -> Self {
        let time = self.time_column;
        let start = page.from.max(page.after.as_ref().map(|cursor| cursor.time));
        let mut list = (self.filter_by("tenant = ?", Some(page.tenant.as_str())))
            .filter_by(&format!("{time} >= ?"), start)
            .filter_by(&format!("{time} < ?"), page.to);
        if let Some(cursor) = &page.after {
            let tiebreakers = list.tiebreaker_columns.join(", ");
            let count = list.tiebreaker_columns.len();
            list.conditions
                .push(format!("({time} > ? OR ({tiebreakers}) > {})", format_placeholders(count)));
            list.values.push(cursor.time.into());
            list.values
                .extend(cursor.tiebreakers[..count].iter().map(|value| value.as_str().into()));
        }
        list
    }

    fn build_sql(&self, dialect: Dialect) -> String {
        let Self { table, time_column: time, .. } = self;
        let hint = match (dialect, self.index) {
            (Dialect::Sqlite, None) => String::new(),
            (Dialect::Sqlite, Some(index)) => format!("INDEXED BY {index}"),
            (Dialect::MySql, index) => format!("FORCE INDEX ({})", index.unwrap_or("PRIMARY")),
        };
        let conditions = self.conditions.join(" AND ");
        // Qualified, because a bare name would refer to the alias of the column's text.
        let sort_columns = [time].into_iter().chain(self.tiebreaker_columns);
        let order = Vec::from_iter(sort_columns.map(|name| format!("{table}.{name}"))).join(", ");
        format!("FROM {table} {hint} WHERE {conditions} ORDER BY {order} LIMIT ?")
    }

    async fn select_rows(
        mut self,
        transaction: &mut Transaction,
    ) -> Result<Vec<FetchedRow>, DatabaseError> {
        let sql = self.build_sql(transaction.get_dialect());
        let mut rows = transaction.select_rows(&self.columns, &sql, &self.values).await?;
        if let Some((index, values)) = self.alternatives.take() {
            for value in values.into_iter().skip(1) {
                self.values[index] = value;
                rows.extend(transaction.select_rows(&self.columns, &sql, &self.values).await?);
            }
            // A row with an unparsable key sorts first, and reading it reports the error.
            rows.sort_by_cached_key(|row| {
                read_cursor(row).ok().map(|cursor| (cursor.time, cursor.tiebreakers))
            });
        }
        Ok(rows)
    }

    pub async fn fetch_page<T>(
        self,
        database: &Database,
        page: &PageRequest,
        read_row: impl Fn(&FetchedRow) -> Result<T, DatabaseError>,
    ) -> Result<ListPage<T>, DatabaseError> {
        self.fetch_page_with_children(database, page, [], |row, []| read_row(row).map(Some)).await
    }

    /// Runs `child_queries` in the page's transaction, so that a row and its children are
    /// consistent. `read_row` returns `None` to omit a row.
    pub async fn fetch_page_with_children<T, const N: usize>(
        self,
        database: &Database,
        page: &PageRequest,
        child_queries: [ChildQuery; N],
        read_row: impl Fn(&FetchedRow, [&ChildRows; N]) -> Result<Option<T>, DatabaseError>,
    ) -> Result<ListPage<T>, DatabaseError> {
        let limit = page.limit;
        let is_weighted = self.columns.iter().any(|column| column.alias == CHILD_COUNT);
        let mut list = self.filter_by_page(page);
        list.values.push((limit as u64 + 1).into());
        let child_queries =
            child_queries.map(|query| query.filter_by("tenant = ?", page.tenant.as_str()));
        let select = move |mut transaction: Transaction| async move {
            let mut rows = list.select_rows(&mut transaction).await?;
            let page_length =
                if is_weighted { count_fitting_rows(&rows)?.min(limit) } else { limit };
            let has_next_page = rows.len() > page_length;
            rows.truncate(page_length);
            let mut children = Vec::new();
            for query in child_queries {
                children.push(query.select_rows(&mut transaction, &rows).await?);
            }
            Ok((rows, children, has_next_page))
        };
        let (rows, children, has_next_page) =
            database.query_for_tenant(&page.tenant, select).await?;

        let children = std::array::from_fn(|index| &children[index]);
        let items = rows.iter().filter_map(|row| read_row(row, children).transpose());
        Ok(ListPage {
            next: rows.last().filter(|_| has_next_page).map(read_cursor).transpose()?,
            items: items.collect::<Result<_, _>>()?,
        })
    }
}

fn count_fitting_rows(rows: &[FetchedRow]) -> Result<usize, DatabaseError> {
    let mut child_count = 0;
    for (index, row) in rows.iter().enumerate() {
        if child_count >= CHILDREN_PER_PAGE_MAX {
            return Ok(index);
        }
        child_count += row.get_column::<u64>(CHILD_COUNT)?;
    }
    Ok(rows.len())
}

fn read_cursor(row: &FetchedRow) -> Result<Cursor, DatabaseError> {
    let [first, second] = SORT_TIEBREAKERS.map(|alias| row.get_column(alias));
    Ok(Cursor { time: row.get_column(SORT_TIME)?, tiebreakers: [first?, second?] })
}
