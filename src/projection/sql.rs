//! A common interface to SQLite and MySQL, so that each query is written once.

use std::{sync::Arc, time::Duration};

use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, MySql, Sqlite};

use super::{
    error::{DatabaseError, run_with_timeout},
    location::Location,
    pool::Pool,
    select::{Column, FetchedRow, SelectedRow},
    value::Value,
};
use crate::{domain::TenantId, tenant_semaphores::TenantSemaphores};

const LIST_CONNECTIONS_MAX: u32 = 8;
const CONNECTIONS_PER_TENANT_MAX: usize = 3;
/// Releases a tenant's permit if the server disappears without closing the connection.
const TENANT_QUERY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    Sqlite,
    MySql,
}

/// Connects on first use. A projector should have a dedicated connection: alternating between two
/// would invalidate SQLite's page cache for each batch.
#[derive(Clone)]
pub struct Database {
    pub(super) pool: Pool,
    tenant_connections: Arc<TenantSemaphores>,
}

/// Rolls back when dropped.
pub(super) enum Transaction {
    Sqlite(sqlx::Transaction<'static, Sqlite>),
    MySql(sqlx::Transaction<'static, MySql>),
}

impl Database {
    pub fn new(location: &Location, connections_max: u32) -> Self {
        Self::from_pool(Pool::new(location, connections_max, None))
    }

    pub fn for_lists(location: &Location) -> Self {
        Self::new(location, LIST_CONNECTIONS_MAX)
    }

    /// MySQL ends the session of a frozen or disconnected projector, which releases its row locks
    /// for its successor.
    pub fn for_projector(location: &Location) -> Self {
        Self::from_pool(Pool::new(location, 1, Some("SET SESSION wait_timeout = 10")))
    }

    fn from_pool(pool: Pool) -> Self {
        Self { pool, tenant_connections: TenantSemaphores::new(CONNECTIONS_PER_TENANT_MAX).into() }
    }

    pub(super) async fn begin_transaction(&self) -> Result<Transaction, DatabaseError> {
        Ok(match &self.pool {
            Pool::Sqlite(pool) => Transaction::Sqlite(pool.begin().await?),
            Pool::MySql { pool, .. } => Transaction::MySql(pool.begin().await?),
        })
    }

    /// Runs `query` within `CONNECTIONS_PER_TENANT_MAX`. It is a separate task because a statement
    /// occupies its connection even after the caller has timed out.
    pub(super) async fn query_for_tenant<T: Send + 'static, F>(
        &self,
        tenant: &TenantId,
        query: impl FnOnce(Transaction) -> F + Send + 'static,
    ) -> Result<T, DatabaseError>
    where
        F: Future<Output = Result<T, DatabaseError>> + Send,
    {
        let permit = self.tenant_connections.get_semaphore(tenant).acquire_owned().await;
        let database = self.clone();
        let task = tokio::spawn(run_with_timeout(TENANT_QUERY_TIMEOUT, async move {
            let _permit = permit;
            query(database.begin_transaction().await?).await
        }));
        task.await.map_err(|error| DatabaseError::Unavailable(error.to_string()))?
    }
}

/// Evaluates `$body` with the transaction of either driver.
macro_rules! with_driver {
    ($transaction:expr, $inner:ident => $body:expr) => {
        match $transaction {
            Transaction::Sqlite($inner) => $body,
            Transaction::MySql($inner) => $body,
        }
    };
}

/// `$sql` is built only from this module's constants; user input is always bound.
macro_rules! bind_query {
    ($sql:expr, $values:expr) => {
        $values.iter().fold(sqlx::query(AssertSqlSafe($sql)), |query, value| match value {
            Value::Null => query.bind(None::<&str>),
            Value::Int(number) => query.bind(number),
            Value::Text(text) => query.bind(text.as_str()),
        })
    };
}

impl Transaction {
    pub(super) fn get_dialect(&self) -> Dialect {
        match self {
            Self::Sqlite(_) => Dialect::Sqlite,
            Self::MySql(_) => Dialect::MySql,
        }
    }

    /// Returns the number of matched rows.
    pub(super) async fn execute_statement(
        &mut self,
        sql: &str,
        values: &[Value],
    ) -> Result<u64, DatabaseError> {
        Ok(
            with_driver!(self, inner => bind_query!(sql, values).execute(&mut **inner).await?.rows_affected()),
        )
    }

    /// `from_clause` is the statement from `FROM` on.
    pub(super) async fn select_as<T: SelectedRow>(
        &mut self,
        from_clause: &str,
        values: &[Value],
    ) -> Result<Vec<T>, DatabaseError> {
        let rows = self.select_rows(T::COLUMNS, from_clause, values).await?;
        rows.iter().map(FetchedRow::decode_as).collect()
    }

    /// For a statement that always returns one row, such as an aggregate.
    pub(super) async fn select_one_row(
        &mut self,
        columns: &[Column<'_>],
        from_clause: &str,
        values: &[Value],
    ) -> Result<FetchedRow, DatabaseError> {
        let row = self.select_rows(columns, from_clause, values).await?.pop();
        Ok(row.ok_or(sqlx::Error::RowNotFound)?)
    }

    pub(super) async fn select_rows(
        &mut self,
        columns: &[Column<'_>],
        from_clause: &str,
        values: &[Value],
    ) -> Result<Vec<FetchedRow>, DatabaseError> {
        let mut rows = Vec::new();
        let push_row = |row| {
            rows.push(row);
            Ok(())
        };
        self.select_each_row(columns, from_clause, values, push_row).await?;
        Ok(rows)
    }

    pub(super) async fn select_each_row(
        &mut self,
        columns: &[Column<'_>],
        from_clause: &str,
        values: &[Value],
        mut on_row: impl FnMut(FetchedRow) -> Result<(), DatabaseError>,
    ) -> Result<(), DatabaseError> {
        let select_list = Vec::from_iter(columns.iter().map(Column::to_string)).join(", ");
        let sql = format!("SELECT {select_list} {from_clause}");
        with_driver!(self, inner => {
            let mut rows = bind_query!(sql, values).fetch(&mut **inner);
            while let Some(row) = rows.try_next().await? {
                on_row(row.into())?;
            }
        });
        Ok(())
    }

    pub(super) async fn commit(self) -> Result<(), DatabaseError> {
        Ok(with_driver!(self, inner => inner.commit().await)?)
    }
}

/// `(?,?,?)`
pub(super) fn format_placeholders(count: usize) -> String {
    format!("({})", vec!["?"; count].join(","))
}
