//! Classifies SQLite errors as transient or fatal.

use crate::event_log::LogError;

pub(super) fn classify_error(error: sqlx::Error) -> LogError {
    const BUSY: i32 = 5;
    /// Also returned when the process runs out of file descriptors.
    const CANNOT_OPEN: i32 = 14;
    let code = error.as_database_error().and_then(|error| error.code()?.parse::<i32>().ok());
    match (&error, code.map(|extended| extended & 0xff)) {
        (sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed, _)
        | (_, Some(BUSY | CANNOT_OPEN)) => LogError::Unavailable(error.to_string()),
        _ => {
            let cause =
                error.as_database_error().map_or(error.to_string(), |cause| cause.message().into());
            LogError::Fatal(format!("the embedded log has failed: {cause}"))
        }
    }
}
