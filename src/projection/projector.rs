//! Projects the log into the orders database.

use std::{convert::Infallible, time::Duration};

use futures_util::StreamExt;
use metrics::{counter, gauge};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use super::{
    Batch, DATABASE_DESCRIPTION, DatabaseError, ProjectionStore, RowBatch,
    backfill::read_backfill_events, run_with_timeout,
};
use crate::{
    backoff::Backoff,
    event_log::{
        ConsumerGroup, EventLog, LogError, LogIdentity, Membership, Offset, Partition,
        PartitionAssignment, PerPartition, ReaderRole, RecordStream, StoredRecord, report_lag,
    },
};

/// A batch is written once it covers `BATCH_BYTES` of the log or reaches `BATCH_AGE_MAX`.
const BATCH_BYTES: usize = 1 << 20;
const BATCH_AGE_MAX: Duration = Duration::from_millis(100);
/// A settings event has a row for each variant.
const BACKFILL_EVENTS_PER_BATCH: usize = 256;
/// How often an idle projector checks whether the database was dropped or emptied.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

const STATEMENT_TIMEOUT: Duration = Duration::from_secs(60);
/// The loser of a position conflict waits this long, so that the other projector can proceed.
const CONFLICT_DELAY: Duration = Duration::from_secs(1);

/// A projector that cannot reach the database for this long leaves the group, so that its
/// partitions are reassigned.
const GROUP_LEAVE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Projector<'a> {
    log: &'a dyn EventLog,
    store: &'a dyn ProjectionStore,
    /// The address of the node that runs this projector.
    address: Option<&'a str>,
    /// The offsets up to which the database is known to be projected.
    projected_offsets: watch::Sender<PerPartition<Offset>>,
    /// The assignment at the last start of reading.
    assigned_partitions: Mutex<PerPartition<bool>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCondition {
    /// Runs until dropped, in a consumer group with the database's other projectors.
    Dropped,
    /// Stops at the end offsets that the log had at the start.
    CaughtUp,
}

#[derive(Debug, thiserror::Error)]
enum ProjectorError {
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Database(#[from] DatabaseError),
    /// The database was projected from another log, or is ahead of this one.
    #[error("{0}; `project --rebuild` refills it from this log")]
    LogMismatch(String),
    #[error("the partition assignment has changed")]
    Reassigned,
}

/// State that persists across attempts.
struct RetryState {
    stop_condition: StopCondition,
    has_verified_log: bool,
    /// With the server identity that it was joined for, which a failover changes.
    membership: Option<(Option<u64>, Membership)>,
}

impl<'a> Projector<'a> {
    pub fn new(log: &'a dyn EventLog, store: &'a dyn ProjectionStore) -> Self {
        Self {
            log,
            store,
            address: None,
            projected_offsets: watch::Sender::default(),
            assigned_partitions: Mutex::new(PerPartition::from_fn(|_| true)),
        }
    }

    pub fn with_node_address(self, address: &'a str) -> Self {
        Self { address: Some(address), ..self }
    }

    /// Retries through any outage. Fails only on a fatal log error, or if the database belongs to
    /// another log.
    pub async fn run_projection(&self, stop_condition: StopCondition) -> Result<(), LogError> {
        let records = gauge!("seckill_projection_lag_records");
        let seconds = gauge!("seckill_projection_lag_seconds");
        tokio::select! {
            biased;
            fatal_error = self.project_with_retries(stop_condition) => Err(fatal_error),
            () = self.wait_until_caught_up(), if stop_condition == StopCondition::CaughtUp => Ok(()),
            never = report_lag(self.log, || *self.projected_offsets.borrow(), records, seconds) => match never {},
        }
    }

    /// Returns once the assigned partitions are projected up to their current end offsets.
    /// [`Projector::run`] must be running.
    pub async fn wait_until_caught_up(&self) {
        let mut backoff = Backoff::new(0);
        let end_offsets = loop {
            match self.log.fetch_end_offsets().await {
                Ok(end_offsets) => break end_offsets,
                Err(_) => backoff.wait_before_retry().await,
            }
        };
        let mut projected = self.projected_offsets.subscribe();
        let is_caught_up = |projected: &PerPartition<Offset>| {
            self.assigned_partitions.lock().iter().all(|(partition, is_assigned)| {
                !is_assigned || projected[partition] >= end_offsets[partition]
            })
        };
        projected.wait_for(is_caught_up).await.ok();
    }

    async fn project_with_retries(&self, stop_condition: StopCondition) -> LogError {
        let mut backoff = Backoff::new(0);
        let mut last_logged_error = None;
        let mut last_success = Instant::now();
        let mut state = RetryState { stop_condition, has_verified_log: false, membership: None };
        loop {
            let on_success = || {
                backoff.reset_delay();
                last_success = Instant::now();
                if last_logged_error.take().is_some() {
                    tracing::info!("projection has resumed");
                }
            };
            let Err(error) = self.follow_log(&mut state, on_success).await;
            match error {
                ProjectorError::Log(fatal_error @ LogError::Fatal(_)) => return fatal_error,
                ProjectorError::Database(DatabaseError::PositionConflict) => {
                    tokio::time::sleep(CONFLICT_DELAY).await
                }
                ProjectorError::Reassigned => {}
                outage @ (ProjectorError::Log(LogError::Unavailable(_))
                | ProjectorError::Database(
                    DatabaseError::Unavailable(_) | DatabaseError::Rejected(_),
                )
                | ProjectorError::LogMismatch(_)) => {
                    state.membership.take_if(|_| last_success.elapsed() > GROUP_LEAVE_TIMEOUT);
                    gauge!("seckill_projection_up").set(0);
                    let error = outage.to_string();
                    if last_logged_error.replace(error.clone()).is_none_or(|last| last != error) {
                        tracing::warn!(error, "projection failed; retrying");
                    }
                    backoff.wait_before_retry().await;
                }
            }
        }
    }

    /// A log identity mismatch at the first check is fatal, because the log may be the wrong one. A
    /// later mismatch means that the database changed, and a read model must not stop sales.
    async fn follow_log(
        &self,
        state: &mut RetryState,
        mut on_success: impl FnMut(),
    ) -> Result<Infallible, ProjectorError> {
        run_with_statement_timeout(self.store.prepare_schema()).await?;
        let membership = self.join_group(state).await?;
        let assignment = membership.get_value();
        let identity = self.read_saved_identity().await?;
        identity.verify_log(self.log, ReaderRole::Projector, DATABASE_DESCRIPTION).await.map_err(
            |error| match error {
                LogError::Fatal(cause) if state.has_verified_log => {
                    ProjectorError::LogMismatch(cause)
                }
                LogError::Fatal(_) | LogError::Unavailable(_) => error.into(),
            },
        )?;
        state.has_verified_log = true;
        *self.assigned_partitions.lock() = assignment.partitions;
        for partition in run_with_statement_timeout(self.store.list_pending_backfills()).await? {
            if assignment.partitions[partition] {
                self.backfill_partition(partition, identity.positions[partition].next_offset)
                    .await?;
            }
        }
        let list_assigned_offsets = |identity: &LogIdentity| {
            let mut next_offsets = identity.get_next_offsets().to_vec();
            next_offsets.retain(|(partition, _)| assignment.partitions[*partition]);
            next_offsets
        };
        gauge!("seckill_projection_partitions").set(list_assigned_offsets(&identity).len() as f64);
        let mut records =
            self.log.read_records(ReaderRole::Projector, list_assigned_offsets(&identity));
        let (mut saved, mut saved_at) = (identity, Instant::now());
        let mut batch = Batch { from: identity.positions, to: identity, rows: RowBatch::default() };
        loop {
            // The lag covers the whole database, so that it includes partitions without a
            // projector.
            let get_projected_offset = |partition| {
                let source = if assignment.partitions[partition] { &batch.to } else { &saved };
                source.positions[partition].next_offset
            };
            self.projected_offsets.send_replace(PerPartition::from_fn(get_projected_offset));
            tokio::select! {
                biased;
                _ = membership.wait_for_change(&assignment) => return Err(ProjectorError::Reassigned),
                result = fill_batch(&mut records, &mut batch) => result?,
            }
            if batch.from != batch.to.positions {
                self.write_batch(&batch, &list_assigned_offsets(&batch.to)).await?;
            }
            if saved_at.elapsed() >= IDLE_CHECK_INTERVAL {
                (saved, saved_at) = (self.read_saved_identity().await?, Instant::now());
                if list_assigned_offsets(&saved) != list_assigned_offsets(&batch.to) {
                    return Err(DatabaseError::PositionConflict.into());
                }
            }
            gauge!("seckill_projection_up").set(1);
            on_success();
        }
    }

    async fn backfill_partition(
        &self,
        partition: Partition,
        end_offset: Offset,
    ) -> Result<(), ProjectorError> {
        tracing::info!(%partition, end_offset, "backfilling SQL from the log");
        let events = read_backfill_events(self.log, partition, end_offset).await?;
        let mut rows = RowBatch::default();
        for chunk in events.chunks(BACKFILL_EVENTS_PER_BATCH) {
            for (record_position, event) in chunk {
                rows.add_event(*record_position, event);
            }
            run_with_statement_timeout(self.store.write_backfill(partition, &rows, false)).await?;
            rows.clear();
        }
        Ok(run_with_statement_timeout(self.store.write_backfill(partition, &rows, true)).await?)
    }

    async fn join_group(&self, state: &mut RetryState) -> Result<Membership, ProjectorError> {
        let is_member = |membership: &Membership| {
            membership.read_value(|assignment| assignment.expulsion_error.is_none())
        };
        let identity = run_with_statement_timeout(self.store.get_server_identity()).await?;
        let membership = match state
            .membership
            .take()
            .filter(|(joined_identity, _)| *joined_identity == identity)
        {
            Some((_, membership)) if is_member(&membership) => membership,
            Some(_) => {
                return Err(LogError::Unavailable(
                    "the projector was expelled from its consumer group".into(),
                )
                .into());
            }
            None => match identity {
                Some(database) if state.stop_condition == StopCondition::Dropped => {
                    self.log.join_group(&ConsumerGroup::Projectors(database), self.address)?
                }
                _ => PartitionAssignment::assign_all(),
            },
        };
        Ok(state.membership.insert((identity, membership)).1.clone())
    }

    async fn read_saved_identity(&self) -> Result<LogIdentity, DatabaseError> {
        let identity = run_with_statement_timeout(self.store.read_log_identity()).await?;
        Ok(identity.unwrap_or(LogIdentity::new_empty(self.log.get_backend())))
    }

    async fn write_batch(
        &self,
        batch: &Batch,
        next_offsets: &[(Partition, Offset)],
    ) -> Result<(), DatabaseError> {
        run_with_statement_timeout(self.store.write_batch(batch)).await?;
        counter!("seckill_projection_batches_total").increment(1);
        self.log.publish_progress(ReaderRole::Projector, next_offsets);
        Ok(())
    }
}

async fn run_with_statement_timeout<T>(
    call: impl Future<Output = Result<T, DatabaseError>>,
) -> Result<T, DatabaseError> {
    run_with_timeout(STATEMENT_TIMEOUT, call).await
}

/// Replaces `batch` with the next batch, which is empty if the log is idle.
async fn fill_batch(records: &mut RecordStream, batch: &mut Batch) -> Result<(), LogError> {
    batch.from = batch.to.positions;
    batch.rows.clear();
    let mut deadline = Instant::now() + IDLE_CHECK_INTERVAL;
    let mut bytes = 0;
    while bytes < BATCH_BYTES
        && let Ok(item) = timeout_at(deadline, records.next()).await
    {
        for stored in item.ok_or_else(|| LogError::Unavailable("the stream has ended".into()))?? {
            bytes += stored.bytes.len();
            add_record(batch, &stored)?;
        }
        deadline = deadline.min(Instant::now() + BATCH_AGE_MAX);
    }
    Ok(())
}

fn add_record(batch: &mut Batch, stored: &StoredRecord) -> Result<(), LogError> {
    if let Some(record) = batch.to.positions[stored.partition].accept_record(stored)? {
        for event in stored.decode_events(&record) {
            batch.rows.add_event((stored.partition, stored.offset), &event?);
        }
    }
    Ok(())
}
