//! Leader election and failover. A partition's task drives [`PartitionState`]: replay, claim, lead,
//! and restart when the term ends. Rule numbers refer to `docs/architecture.md`.

use std::{convert::Infallible, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use metrics::{counter, gauge};
use tokio::{
    sync::{Semaphore, mpsc},
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    actor::TASKS_PER_STEP_MAX,
    actor_context::ActorContext,
    grace_period::{GracePeriodTimer, HEARTBEAT_INTERVAL},
    leadership_inputs::IdentityStatus,
    lease::Lease,
    partition_state::PartitionState,
    replay::ReplayState,
    service::Authority,
    term::Term,
    term_context::TermContext,
    writer::Writer,
};
use crate::{
    backoff::Backoff,
    event_log::{
        Appender, EventLog, LogError, Nonce, Partition, PartitionCursor, ReaderRole, Record,
        read_to_offset, verify_partition,
    },
};

const TASKS_IN_FLIGHT_MAX: usize = 4 * TASKS_PER_STEP_MAX as usize;
/// The backoff is reset after an attempt that lasted longer than this.
const BACKOFF_RESET_TIME: Duration = Duration::from_secs(10);
/// The delay before a replaced leader claims again. A node that was suspended or disconnected needs
/// this long to learn that the partition is no longer assigned to it.
const REPLACED_DELAY: Duration = Duration::from_secs(2);
/// No node sells while the claimant replays up to its claim, so replay first repeats until one pass
/// takes less than this, for at most `CATCH_UP_PASSES_MAX` passes.
const CAUGHT_UP_PASS_TIME_MAX: Duration = Duration::from_millis(300);
const CATCH_UP_PASSES_MAX: usize = 8;

/// Why a term ended without a log error. The strum names are values of the metric label `cause`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum TermEnd {
    /// The assignment was revoked before the claim.
    Unassigned,
    ClaimLost,
    /// The log contains a newer leader's claim.
    Fenced,
    /// Another node reported a higher epoch.
    #[strum(serialize = "gave_way")]
    SteppedDown,
    Panicked,
}

impl Authority {
    /// Spawns one task for each partition. A task ends only on [`LogError::Fatal`].
    pub fn lead_all_partitions(self: &Arc<Self>, log: &Arc<dyn EventLog>) -> JoinSet<LogError> {
        let make_task = |partition| {
            let authority = Arc::clone(self);
            let log = Arc::clone(log);
            async move { authority.lead_partition(&*log, partition).await }
        };
        Partition::list_all().into_iter().map(make_task).collect()
    }

    /// Leads `partition` whenever it is assigned, until the future is dropped or the log returns
    /// [`LogError::Fatal`]. A term outlasts its assignment: it sells until the next leader fences
    /// it.
    pub async fn lead_partition(&self, log: &dyn EventLog, partition: Partition) -> LogError {
        let mut backoff = Backoff::new(self.environment.generate_random());
        loop {
            self.inputs.wait_until(|inputs| inputs[partition].is_assigned).await;
            let started_at = Instant::now();
            let term = AssertUnwindSafe(self.run_term(log, partition)).catch_unwind();
            match term.await.unwrap_or(Ok(TermEnd::Panicked)) {
                Ok(TermEnd::Unassigned) => continue,
                Ok(term_end) => self.report_term_end(partition, term_end).await,
                Err(error @ LogError::Fatal(_)) => return error,
                Err(error @ LogError::Unavailable(_)) => {
                    tracing::warn!(%partition, %error, "cannot lead yet")
                }
            }
            if started_at.elapsed() > BACKOFF_RESET_TIME {
                backoff.reset_delay();
            }
            backoff.wait_before_retry().await;
        }
    }

    async fn report_term_end(&self, partition: Partition, term_end: TermEnd) {
        let cause: &str = term_end.into();
        counter!("seckill_terms_ended_total", "cause" => cause).increment(1);
        if !self.inputs.read_value(|inputs| inputs[partition].is_assigned) {
            return tracing::info!(%partition, "handed over");
        }
        tracing::warn!(%partition, cause, "the term has ended; replaying the log");
        if matches!(term_end, TermEnd::Fenced | TermEnd::SteppedDown) {
            sleep(REPLACED_DELAY).await;
        }
    }

    async fn run_term(
        &self,
        log: &dyn EventLog,
        partition: Partition,
    ) -> Result<TermEnd, LogError> {
        let _term_guard = TermGuard { authority: self, partition };
        self.states.set_state(partition, PartitionState::Replaying);
        let (mut replay_state, cursor) = tokio::select! {
            biased;
            () = self.inputs.wait_until(|inputs| !inputs[partition].is_assigned) => return Ok(TermEnd::Unassigned),
            replayed = self.replay_partition(log, partition) => replayed?,
        };

        // Rule 1: the previous leader may append until the claim is in the log, so replay continues
        // up to the claim itself.
        self.states.set_state(partition, PartitionState::Claiming);
        let nonce = Nonce::from_random(self.environment.generate_random());
        let claim = Record::new_claim(nonce, cursor.position.owner);
        let mut appender = Appender { log, cursor, nonce };
        let on_failure = |error: &LogError| tracing::warn!(%partition, %error, "cannot claim yet");
        appender
            .commit_record(
                &claim,
                |stored, record| replay_state.apply_record(stored, record),
                on_failure,
            )
            .await?;
        *self.positions[partition].lock() = appender.cursor.position;
        if !appender.is_leader() {
            return Ok(TermEnd::ClaimLost);
        }
        self.inputs.update_value(|inputs| inputs[partition].record_accepted_claim());
        let lease =
            Lease::take_over_lease(log, partition, replay_state.has_frames(), nonce.0).await?;
        self.inputs
            .wait_until(|inputs| inputs[partition].identity_status == IdentityStatus::Saved)
            .await;
        counter!("seckill_terms_begun_total").increment(1);
        tracing::debug!(%partition, "leading");
        self.serve_term(appender, lease, replay_state).await
    }

    async fn replay_partition(
        &self,
        log: &dyn EventLog,
        partition: Partition,
    ) -> Result<(ReplayState, PartitionCursor), LogError> {
        let known_position = *self.positions[partition].lock();
        let started_at = Instant::now();
        let mut end_offset =
            verify_partition(log, ReaderRole::Authority, partition, &known_position, "this node")
                .await?;
        let mut replay_state = ReplayState::default();
        let mut cursor = PartitionCursor::from_start(ReaderRole::Authority, partition);
        for _ in 0..CATCH_UP_PASSES_MAX {
            let pass_started_at = Instant::now();
            read_to_offset(log, &mut cursor, end_offset, |stored, record| {
                replay_state.apply_record(stored, record)
            })
            .await?;
            if pass_started_at.elapsed() < CAUGHT_UP_PASS_TIME_MAX {
                break;
            }
            end_offset = log.fetch_offset_ranges(&[partition]).await?[0].end;
        }
        if cursor.position.owner == Some(Nonce::TRANSFER) {
            return Err(LogError::Fatal(
                "this log is an unfinished copy: run `seckill move-log` again".into(),
            ));
        }
        gauge!("seckill_replay_seconds", "partition" => partition.to_string())
            .set(started_at.elapsed());
        Ok((replay_state, cursor))
    }

    async fn serve_term(
        &self,
        appender: Appender<'_>,
        lease: Lease,
        replay_state: ReplayState,
    ) -> Result<TermEnd, LogError> {
        let PartitionCursor { partition, position, .. } = appender.cursor;
        let epoch = position.next_offset;
        let (submission_sender, submissions) = mpsc::unbounded_channel();
        let term_context = TermContext {
            partition,
            epoch,
            environment: Arc::clone(&self.environment),
            states: Arc::clone(&self.states),
            lease,
            grace_period_timer: GracePeriodTimer::new(self.settings.grace_period, self.get_time()),
        };
        let context = Arc::new(ActorContext {
            term: term_context,
            submission_sender,
            task_permits: Arc::new(Semaphore::new(TASKS_IN_FLIGHT_MAX)),
            salt: appender.nonce.0,
            started_at: Instant::now(),
            actor_lost: CancellationToken::new(),
        });
        let term = Term::start_term(Arc::clone(&context), replay_state.into_items());
        // Installed first, so a caller that observes `Leading` finds the term.
        *self.terms[partition].write() = Some(term);
        self.states.set_state(partition, PartitionState::Leading(epoch));

        let mut writer =
            Writer::new(appender, &context.term, submissions, &self.positions[partition]);
        let term_end = tokio::select! {
            biased;
            // One actor cannot be rebuilt alone: its state included events that are not yet in the
            // log.
            () = context.actor_lost.cancelled() => TermEnd::Panicked,
            result = writer.run_commit_loop() => result.map(|()| TermEnd::Fenced)?,
            () = self.inputs.wait_until(|inputs| inputs[partition].highest_peer_epoch > epoch) => TermEnd::SteppedDown,
            never = send_heartbeats(&context.term) => match never {},
        };
        // After any other end, the frame in flight may still be accepted, so the reply senders are
        // dropped and their callers see an unknown outcome.
        if term_end == TermEnd::Fenced {
            writer.reject_all_pending();
        }
        Ok(term_end)
    }
}

async fn send_heartbeats(term: &TermContext) -> Infallible {
    loop {
        sleep(HEARTBEAT_INTERVAL).await;
        term.record_heartbeat(term.environment.get_time());
    }
}

/// On drop, returns `partition` to `Follower` and drops its term (rule 4), also after a panic or a
/// cancellation.
struct TermGuard<'a> {
    authority: &'a Authority,
    partition: Partition,
}

impl Drop for TermGuard<'_> {
    fn drop(&mut self) {
        self.authority.states.set_state(self.partition, PartitionState::Follower);
        // Stopping many actors is slow, so the term is dropped outside the lock.
        let term = self.authority.terms[self.partition].write().take();
        drop(term);
    }
}
