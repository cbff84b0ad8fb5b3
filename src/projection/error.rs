//! Errors of the orders database, classified by whether a retry can help.

use std::time::Duration;

use sqlx::mysql::MySqlDatabaseError;

/// Names the database in log identity errors.
pub const DATABASE_DESCRIPTION: &str = "the orders database";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DatabaseError {
    /// A later retry can succeed.
    #[error("the orders database is unavailable: {0}")]
    Unavailable(String),
    /// The same row will be rejected again.
    #[error("the orders database rejects a row: {0}")]
    Rejected(String),
    /// Nothing was written; resume from the saved position.
    #[error("another projector has moved the position")]
    PositionConflict,
}

impl From<sqlx::Error> for DatabaseError {
    fn from(error: sqlx::Error) -> Self {
        if let sqlx::Error::ColumnDecode { source, .. } = &error
            && let Some(parse_error) = source.downcast_ref::<Self>()
        {
            return parse_error.clone();
        }
        match (&error, error.as_database_error()) {
            (_, Some(cause)) if is_data_error(cause) => Self::Rejected(cause.message().into()),
            (sqlx::Error::PoolTimedOut, _) => {
                Self::Unavailable("timed out waiting for a connection".into())
            }
            (sqlx::Error::Tls(_), _) => Self::Unavailable(format!(
                "{error}. Give the server's CA as ?ssl-ca=FILE, or opt out of verification with \
                 ?ssl-mode=required (encrypted) or ?ssl-mode=disabled"
            )),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

impl DatabaseError {
    pub fn new_timeout() -> Self {
        Self::Unavailable("the request timed out".into())
    }
}

/// Detects a database that has stopped responding without closing the connection.
pub async fn run_with_timeout<T>(
    timeout: Duration,
    call: impl Future<Output = Result<T, DatabaseError>>,
) -> Result<T, DatabaseError> {
    tokio::time::timeout(timeout, call).await.map_err(|_| DatabaseError::new_timeout())?
}

pub(super) fn get_mysql_error_number(error: &sqlx::Error) -> Option<u16> {
    error.as_database_error()?.try_downcast_ref().map(MySqlDatabaseError::number)
}

fn is_data_error(error: &dyn sqlx::error::DatabaseError) -> bool {
    let code = error.code().unwrap_or_default();
    match error.try_downcast_ref::<MySqlDatabaseError>() {
        // SQLSTATE classes: data, integrity, and a trigger's signal. Then three that have no class:
        // truncated data, an incorrect value, and a failed check.
        Some(mysql) => {
            ["22", "23", "45"].iter().any(|class| code.starts_with(class))
                || [1265, 1366, 3819].contains(&mysql.number())
        }
        // SQLITE_TOOBIG, SQLITE_CONSTRAINT and SQLITE_MISMATCH.
        None => code.parse::<i32>().is_ok_and(|extended| (18..=20).contains(&(extended & 0xff))),
    }
}
