//! The embedded database's files, which share a disk with the log.

use std::path::Path;

use metrics::gauge;

use super::{error::DatabaseError, pool::Pool, sql::Database};

/// Disk space reserved for the log. On a disk under 4 GiB, a quarter of the disk.
const RESERVED_BYTES_MAX: u64 = 1 << 30;

impl Database {
    /// SQL can be rebuilt and the log cannot, so the projector stops before the disk is full.
    pub(super) fn check_disk_space(&self) -> Result<(), DatabaseError> {
        let is_low = match &self.pool {
            Pool::Sqlite(pool) => is_disk_low(pool.connect_options().get_filename()),
            Pool::MySql { .. } => false,
        };
        gauge!("seckill_projection_disk_low").set(u8::from(is_low));
        if is_low {
            let cause =
                "the disk is nearly full, so the projector is paused to leave space for the log";
            return Err(DatabaseError::Unavailable(cause.into()));
        }
        Ok(())
    }

    /// Moves SQLite's write-ahead log into the main file, so that a copy of that file is complete.
    pub async fn checkpoint_wal(&self) {
        if let Pool::Sqlite(pool) = &self.pool
            && pool.connect_options().get_filename().exists()
            && let Err(error) = sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").execute(pool).await
        {
            tracing::warn!(%error, "orders.sqlite-wal was not checkpointed");
        }
    }

    /// SQLite deletes the write-ahead log when the last connection closes.
    pub async fn close_connections(&self) {
        match &self.pool {
            Pool::Sqlite(pool) => pool.close().await,
            Pool::MySql { pool, .. } => pool.close().await,
        }
    }
}

fn is_disk_low(path: &Path) -> bool {
    rustix::fs::statvfs(path).is_ok_and(|disk| {
        disk.f_bavail * disk.f_frsize < RESERVED_BYTES_MAX.min(disk.f_blocks * disk.f_frsize / 4)
    })
}
