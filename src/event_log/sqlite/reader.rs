//! Streams records from the embedded log.

use std::{collections::VecDeque, time::Duration};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};
use sqlx::SqlitePool;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{
    committer::EndOffsets,
    error::classify_error,
    row_id::{get_offset, get_row_id_range},
};
use crate::event_log::{
    LogError, Offset, Partition, RecordStream, StoredRecord, contract::BATCH_BYTES,
};

/// For a process other than the server, which gets no commit notifications.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// At the end of a busy log, one query per commit would cost as much as the commits.
const CAUGHT_UP_DELAY: Duration = Duration::from_millis(20);
pub(super) const RECORDS_PER_QUERY_MAX: usize = 256;

type PendingBatch = BoxFuture<'static, Option<(Result<Vec<StoredRecord>, LogError>, Reader)>>;

struct Reader {
    pool: SqlitePool,
    /// `None` outside the server's process.
    end_offsets: Option<watch::Receiver<EndOffsets>>,
    /// Polled round-robin, so that a busy partition does not starve the others.
    next_offsets: VecDeque<(Partition, Offset)>,
    /// Adapts to the record size, to keep a batch near `BATCH_BYTES`.
    records_per_query: usize,
    is_caught_up: bool,
}

pub(super) fn stream_records(
    pool: SqlitePool,
    end_offsets: Option<watch::Receiver<EndOffsets>>,
    starts: Vec<(Partition, Offset)>,
) -> RecordStream {
    let reader = Reader {
        pool,
        end_offsets,
        next_offsets: starts.into(),
        records_per_query: 1,
        is_caught_up: false,
    };
    let yield_batch = |pending_batch: PendingBatch| async {
        let (batch, reader) = pending_batch.await?;
        let is_behind = batch.is_ok() && !reader.is_caught_up;
        let pending_batch =
            if is_behind { reader.read_ahead().await } else { reader.read_lazily() };
        Some((batch, pending_batch))
    };
    stream::unfold(reader.read_lazily(), yield_batch).boxed()
}

impl Reader {
    fn read_lazily(mut self) -> PendingBatch {
        async { Some((self.read_next_batch().await, self)) }.boxed()
    }

    /// Prefetches the next batch while the current one is processed. It runs in a separate task, so
    /// that a slow consumer does not hold a connection.
    async fn read_ahead(self) -> PendingBatch {
        let task = AbortOnDropHandle::new(tokio::spawn(self.read_lazily()));
        tokio::task::yield_now().await;
        task.map(|result| result.ok().flatten()).boxed()
    }

    async fn read_next_batch(&mut self) -> Result<Vec<StoredRecord>, LogError> {
        if self.is_caught_up {
            tokio::time::sleep(CAUGHT_UP_DELAY).await;
        }
        loop {
            let batch = self.poll_partitions().await?;
            if !batch.is_empty() {
                return Ok(batch);
            }
            match &mut self.end_offsets {
                Some(end_offsets) if end_offsets.has_changed().is_ok() => {
                    drop(end_offsets.changed().await)
                }
                _ => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    async fn poll_partitions(&mut self) -> Result<Vec<StoredRecord>, LogError> {
        let end_offsets =
            self.end_offsets.as_mut().map(|end_offsets| *end_offsets.borrow_and_update());
        let mut batch = Vec::new();
        let mut bytes = 0;
        self.is_caught_up = true;
        for _ in 0..self.next_offsets.len() {
            let (partition, offset) = self.next_offsets[0];
            if end_offsets.is_none_or(|end_offsets| offset < end_offsets[partition]) {
                let records = self.fetch_records(partition, offset).await?;
                self.next_offsets[0].1 = records.last().map_or(offset, |last| last.offset + 1);
                bytes += records.iter().map(|record| record.bytes.len()).sum::<usize>();
                batch.extend(records);
            }
            self.next_offsets.rotate_left(1);
            if bytes >= BATCH_BYTES {
                self.is_caught_up = false;
                break;
            }
        }
        Ok(batch)
    }

    async fn fetch_records(
        &mut self,
        partition: Partition,
        offset: Offset,
    ) -> Result<Vec<StoredRecord>, LogError> {
        let row_ids = get_row_id_range(partition, offset);
        let rows: Vec<(i64, Vec<u8>)> = sqlx::query_as(
            "SELECT address, bytes FROM records WHERE address >= ? AND address < ?
             ORDER BY address LIMIT ?",
        )
        .bind(row_ids.start)
        .bind(row_ids.end)
        .bind(self.records_per_query as i64)
        .fetch_all(&self.pool)
        .await
        .map_err(classify_error)?;

        self.is_caught_up &= rows.len() < self.records_per_query;
        if let Some(largest_bytes) = rows.iter().map(|(_, bytes)| bytes.len()).max() {
            let records_max = (self.records_per_query * 4).min(RECORDS_PER_QUERY_MAX);
            self.records_per_query = (BATCH_BYTES / largest_bytes.max(1)).clamp(1, records_max);
        }
        let make_record = |(row_id, bytes): (i64, Vec<u8>)| StoredRecord {
            partition,
            offset: get_offset(row_id),
            bytes: bytes.into(),
        };
        Ok(rows.into_iter().map(make_record).collect())
    }
}
