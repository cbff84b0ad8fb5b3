//! `EventLog` on a SQLite file.

use std::{
    io,
    ops::Range,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use bytes::Bytes;
use sqlx::{
    ConnectOptions, SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use super::{
    committer::Committer,
    error::classify_error,
    lock, reader,
    row_id::{get_offset, get_row_id_range},
};
use crate::event_log::{
    Backend, ConsumerGroup, EventLog, IfMissing, LogError, Membership, Offset, Partition,
    PartitionAssignment, ReaderRole, RecordStream,
};

pub struct SqliteLog {
    /// The files that the committer has open, with their inodes.
    files: Vec<(PathBuf, u64)>,
    path: PathBuf,
    pub(super) readers: SqlitePool,
    pub(super) metadata_writer: SqlitePool,
    /// `None` in a process that only reads.
    committer: Option<Committer>,
}

impl SqliteLog {
    /// The caller must hold a lock that excludes other writers. `None` if the log does not exist.
    pub async fn open(path: &Path, if_missing: IfMissing) -> Result<Option<Self>, LogError> {
        if if_missing == IfMissing::Report && !path.exists() {
            return Ok(None);
        }
        let options =
            make_connect_options(path).create_if_missing(true).journal_mode(SqliteJournalMode::Wal);
        let mut connection = options.connect().await.map_err(classify_error)?;
        let migration_result =
            sqlx::migrate!("migrations/log").run_direct(None, &mut connection, false).await;
        migration_result.map_err(|error| classify_error(error.into()))?;

        let mut log = Self::new_reader(path);
        log.committer = Some(Committer::start(connection, log.fetch_end_offsets().await?));
        for suffix in ["", "-wal"] {
            let mut path = path.to_owned();
            path.as_mut_os_string().push(suffix);
            let inode = path.metadata().map_err(|error| classify_error(error.into()))?.ino();
            log.files.push((path, inode));
        }
        Ok(Some(log))
    }

    /// Safe while a server is running. `None` if the log does not exist.
    pub fn open_read_only(path: &Path) -> Option<Self> {
        path.exists().then(|| Self::new_reader(path))
    }

    fn new_reader(path: &Path) -> Self {
        let pool_options = SqlitePoolOptions::new().max_connections(2).test_before_acquire(false);
        // The log's next commit also syncs the metadata entries; until then they can be recreated.
        let metadata_writer = pool_options
            .clone()
            .max_connections(1)
            .connect_lazy_with(make_connect_options(path).synchronous(SqliteSynchronous::Normal));
        // The buffer holds a whole result, so SQLite's thread does not block on the consumer.
        let reader_options =
            make_connect_options(path).row_buffer_size(reader::RECORDS_PER_QUERY_MAX + 1);
        let readers = pool_options.connect_lazy_with(reader_options.pragma("query_only", "ON"));
        Self { files: Vec::new(), path: path.into(), readers, metadata_writer, committer: None }
    }

    /// Needed because writes to a deleted or replaced file still succeed.
    fn check_files(&self) -> Result<(), LogError> {
        for (path, inode) in &self.files {
            let is_replaced = path.metadata().map_or_else(
                |error| error.kind() == io::ErrorKind::NotFound,
                |file| file.ino() != *inode,
            );
            if is_replaced {
                return Err(LogError::Fatal(format!(
                    "{} has been deleted or replaced",
                    path.display()
                )));
            }
        }
        Ok(())
    }

    async fn fetch_offset_range(&self, partition: Partition) -> Result<Range<Offset>, LogError> {
        let row_ids = get_row_id_range(partition, 0);
        let (first, last): (Option<i64>, Option<i64>) = sqlx::query_as(
            "SELECT (SELECT min(address) FROM records WHERE address >= ?1 AND address < ?2),
                    (SELECT max(address) FROM records WHERE address >= ?1 AND address < ?2)",
        )
        .bind(row_ids.start)
        .bind(row_ids.end)
        .fetch_one(&self.readers)
        .await
        .map_err(classify_error)?;
        Ok(first.map_or(0, get_offset)..last.map_or(0, |last| get_offset(last) + 1))
    }
}

#[async_trait]
impl EventLog for SqliteLog {
    fn get_backend(&self) -> Backend {
        Backend::Embedded
    }

    async fn append_record(&self, partition: Partition, record: Bytes) -> Result<Offset, LogError> {
        let make_read_only_error = || LogError::Fatal("the log was opened read-only".into());
        self.committer
            .as_ref()
            .ok_or_else(make_read_only_error)?
            .append_record(partition, record)
            .await
    }

    async fn fetch_offset_ranges(
        &self,
        partitions: &[Partition],
    ) -> Result<Vec<Range<Offset>>, LogError> {
        self.check_files()?;
        let mut ranges = Vec::with_capacity(partitions.len());
        for &partition in partitions {
            ranges.push(self.fetch_offset_range(partition).await?);
        }
        Ok(ranges)
    }

    fn read_records(&self, _: ReaderRole, starts: Vec<(Partition, Offset)>) -> RecordStream {
        reader::stream_records(
            self.readers.clone(),
            self.committer.as_ref().map(Committer::subscribe_to_end_offsets),
            starts,
        )
    }

    fn join_group(&self, group: &ConsumerGroup, _: Option<&str>) -> Result<Membership, LogError> {
        match group {
            ConsumerGroup::Outbox => lock::join_by_lock(&self.path.with_file_name("outbox.lock")),
            ConsumerGroup::Nodes | ConsumerGroup::Projectors(_) => {
                Ok(PartitionAssignment::assign_all())
            }
        }
    }

    async fn close_log(&self) {
        self.metadata_writer.close().await;
        self.readers.close().await;
        if let Some(committer) = &self.committer {
            committer.close_connection().await;
        }
    }
}

fn make_connect_options(path: &Path) -> SqliteConnectOptions {
    let options = SqliteConnectOptions::new().filename(path).disable_statement_logging();
    options.synchronous(SqliteSynchronous::Full)
}
