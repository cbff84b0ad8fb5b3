//! Connection pools, and when a connection is discarded.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sqlx::{
    ConnectOptions, MySqlPool, SqlitePool,
    mysql::MySqlConnectOptions,
    pool::PoolOptions,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};

use super::{location::Location, sqlite_file::SqliteFile};

/// Short, so that a list reports quickly that the database is down.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Bounds the reconnections to a server that is meant to be a read-only replica.
const READ_ONLY_CONNECTION_AGE_MAX: Duration = Duration::from_secs(1);

const SESSION_STATEMENTS: [&str; 2] = [
    // A snapshot needs this level, and some servers default to a lower one.
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    // Without it a server may truncate a value or replace a NULL, and report success.
    "SET SESSION sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES')",
];

/// Connects on first use.
#[derive(Clone)]
pub(super) enum Pool {
    Sqlite(SqlitePool),
    MySql { pool: MySqlPool, last_failure_at: Arc<Mutex<Instant>> },
}

impl Pool {
    /// `mysql_statement` runs on each new MySQL connection.
    pub fn new(
        location: &Location,
        connections_max: u32,
        mysql_statement: Option<&'static str>,
    ) -> Self {
        match location {
            Location::MySql(options) => Self::new_mysql(options, connections_max, mysql_statement),
            Location::Sqlite(path) => Self::new_sqlite(path, connections_max),
        }
    }

    /// After a failover the address resolves to a new primary, while open connections stay on the
    /// old one, which responds to pings and rejects writes.
    pub fn discard_connections(&self) {
        if let Self::MySql { last_failure_at, .. } = self {
            *last_failure_at.lock() = Instant::now();
        }
    }

    fn new_mysql(
        options: &MySqlConnectOptions,
        connections_max: u32,
        statement: Option<&'static str>,
    ) -> Self {
        let last_failure_at = Arc::new(Mutex::new(Instant::now()));
        let failure_time = Arc::clone(&last_failure_at);
        let pool = make_pool_options::<sqlx::MySql>(connections_max)
            .after_connect(move |connection, _| {
                Box::pin(async move {
                    for statement in SESSION_STATEMENTS.into_iter().chain(statement) {
                        sqlx::query(statement).execute(&mut *connection).await?;
                    }
                    Ok(())
                })
            })
            // The query below replaces the ping.
            .test_before_acquire(false)
            .before_acquire(move |connection, metadata| {
                let predates_failure = metadata.age > failure_time.lock().elapsed();
                Box::pin(async move {
                    if predates_failure {
                        return Ok(false);
                    }
                    let query =
                        sqlx::query_scalar("SELECT CAST(@@read_only AS CHAR) IN ('0', 'OFF')");
                    let is_writable: bool = query.fetch_one(connection).await.unwrap_or(false);
                    Ok(is_writable || metadata.age < READ_ONLY_CONNECTION_AGE_MAX)
                })
            });
        Self::MySql { pool: pool.connect_lazy_with(options.clone()), last_failure_at }
    }

    fn new_sqlite(path: &Path, connections_max: u32) -> Self {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .journal_mode(SqliteJournalMode::Wal)
            // A power cut may undo the last commits, with their position; the log redoes them.
            .synchronous(SqliteSynchronous::Normal)
            .pragma("cache_size", "-32768")
            // Every batch rewrites index pages, which need to reach the file only once in many.
            .pragma("wal_autocheckpoint", "8000")
            .busy_timeout(Duration::from_secs(30))
            .disable_statement_logging();
        let file = SqliteFile::new(path.into());
        let pool = make_pool_options(connections_max).before_acquire(move |_, metadata| {
            Box::pin(std::future::ready(Ok(file.is_open_in_connection(metadata.age))))
        });
        Self::Sqlite(pool.connect_lazy_with(options))
    }
}

fn make_pool_options<DB: sqlx::Database>(connections_max: u32) -> PoolOptions<DB> {
    PoolOptions::new().max_connections(connections_max).acquire_timeout(CONNECT_TIMEOUT)
}
