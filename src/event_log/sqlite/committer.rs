//! The embedded log's single writer. Queued appends of all partitions share one synced commit.

use bytes::Bytes;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::{error::classify_error, row_id::get_row_id_range};
use crate::event_log::{LogError, Offset, Partition, PerPartition};

/// Each partition has one frame in flight.
const RECORDS_PER_COMMIT_MAX: usize = Partition::COUNT as usize;

/// The offset after each partition's last durable record.
pub(super) type EndOffsets = PerPartition<Offset>;

pub(super) struct Committer {
    queue: mpsc::Sender<AppendRequest>,
    end_offsets: watch::Receiver<EndOffsets>,
    shutdown: CancellationToken,
}

struct AppendRequest {
    partition: Partition,
    record: Bytes,
    result_sender: oneshot::Sender<Result<Offset, LogError>>,
}

impl Committer {
    pub fn start(mut connection: SqliteConnection, end_offsets: EndOffsets) -> Self {
        let (queue, mut requests) = mpsc::channel(RECORDS_PER_COMMIT_MAX);
        let (end_offset_sender, end_offsets) = watch::channel(end_offsets);
        let shutdown = CancellationToken::new();
        let task_shutdown = shutdown.clone();
        tokio::spawn(async move {
            task_shutdown
                .run_until_cancelled(commit_batches(
                    &mut connection,
                    &mut requests,
                    &end_offset_sender,
                ))
                .await;
            // Closing moves the write-ahead log into the main file.
            if let Err(error) = connection.close().await {
                tracing::warn!(%error, "the embedded log did not close cleanly");
            }
            drop(requests);
        });
        Self { queue, end_offsets, shutdown }
    }

    pub async fn append_record(
        &self,
        partition: Partition,
        record: Bytes,
    ) -> Result<Offset, LogError> {
        let make_closed_error = || LogError::Unavailable("the embedded log is closed".into());
        let (result_sender, result_receiver) = oneshot::channel();
        self.queue
            .send(AppendRequest { partition, record, result_sender })
            .await
            .map_err(|_| make_closed_error())?;
        result_receiver.await.map_err(|_| make_closed_error())?
    }

    pub fn subscribe_to_end_offsets(&self) -> watch::Receiver<EndOffsets> {
        self.end_offsets.clone()
    }

    pub async fn close_connection(&self) {
        self.shutdown.cancel();
        self.queue.closed().await;
    }
}

async fn commit_batches(
    connection: &mut SqliteConnection,
    requests: &mut mpsc::Receiver<AppendRequest>,
    end_offset_sender: &watch::Sender<EndOffsets>,
) {
    let mut batch = Vec::new();
    let mut fatal_error: Option<LogError> = None;
    while requests.recv_many(&mut batch, RECORDS_PER_COMMIT_MAX).await > 0 {
        let mut end_offsets = *end_offset_sender.borrow();
        let mut allocate_offset = |partition| {
            end_offsets[partition] += 1;
            end_offsets[partition] - 1
        };
        let offsets: Vec<Offset> =
            batch.iter().map(|request| allocate_offset(request.partition)).collect();
        let result = match &fatal_error {
            Some(error) => Err(error.clone()),
            None => insert_records(connection, &batch, &offsets).await,
        };
        match &result {
            Ok(()) => drop(end_offset_sender.send_replace(end_offsets)),
            // After a failed write or sync, the file's content is unknown until it is reopened.
            Err(error @ LogError::Fatal(_)) => fatal_error = Some(error.clone()),
            Err(LogError::Unavailable(_)) => {}
        }
        for (request, offset) in batch.drain(..).zip(offsets) {
            request.result_sender.send(result.clone().map(|()| offset)).ok();
        }
    }
}

/// A single statement needs one transaction and one round trip to SQLite's thread.
async fn insert_records(
    connection: &mut SqliteConnection,
    batch: &[AppendRequest],
    offsets: &[Offset],
) -> Result<(), LogError> {
    let more_rows = ", (?, ?)".repeat(batch.len() - 1);
    let sql = format!("INSERT INTO records (address, bytes) VALUES (?, ?){more_rows}");
    let mut query = sqlx::query(AssertSqlSafe(sql));
    for (request, &offset) in batch.iter().zip(offsets) {
        query =
            query.bind(get_row_id_range(request.partition, offset).start).bind(&request.record[..]);
    }
    query.execute(connection).await.map(drop).map_err(classify_error)
}
