//! A partition's writer: group commit with one frame in flight. Only this file releases an actor's
//! reply. Rule numbers refer to `docs/architecture.md`.

use std::{pin::pin, sync::Arc, time::Duration};

use metrics::{Histogram, histogram};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, oneshot},
    time::{Instant, timeout},
};

use super::{
    call::{CallError, ReplyReceiver, ReplySender},
    lease::{Lease, LeaseCounter},
    sold_out_cache::SoldOutCache,
    term_context::TermContext,
};
use crate::{
    domain::{Events, Rejection, Reply},
    event_log::{Appender, FencePosition, FrameBuilder, LogError, Record},
};

/// A slower commit stalls the partition, which rejects new calls until the commit completes.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);
/// A command with less time to its deadline is not decided, so its caller gets `Overloaded` and not
/// `OutcomeUnknown`.
const TIME_LEFT_MIN: Duration = Duration::from_millis(500);

/// An admitted call that awaits its reply. `reply_sender` is private, so an actor cannot reply
/// before its events are durable.
pub(super) struct PendingCall {
    reply_sender: ReplySender,
    permit: OwnedSemaphorePermit,
    deadline: Instant,
    needs_lease: bool,
}

/// The events and the reply of one decision. The writer processes submissions in decision order.
pub(super) struct Submission {
    events: Events,
    pending: PendingReply,
}

/// What the writer releases once the submission's events, and all earlier ones, are durable.
#[expect(clippy::large_enum_variant, reason = "nearly all are replies, and a box would allocate")]
enum PendingReply {
    Reply {
        reply_sender: ReplySender,
        result: Result<Reply, Rejection>,
        needs_lease: bool,
        _permit: OwnedSemaphorePermit,
    },
    TaskPermits {
        _permit: OwnedSemaphorePermit,
    },
    /// Requires a frame even if the lease is valid. An actor has at most one pending.
    Probe(oneshot::Sender<()>),
    /// Confirms the sold-out cache's entry at this version. There is at most one for each event.
    CacheEntry(Arc<SoldOutCache>, u64),
}

impl PendingCall {
    pub fn new(
        permit: OwnedSemaphorePermit,
        deadline: Instant,
        needs_lease: bool,
    ) -> (Self, ReplyReceiver) {
        let (reply_sender, reply_receiver) = oneshot::channel();
        (Self { reply_sender, permit, deadline, needs_lease }, reply_receiver)
    }

    pub fn is_deadline_too_close(&self, now: Instant) -> bool {
        self.deadline < now + TIME_LEFT_MIN
    }

    pub fn reject_as_overloaded(self) {
        self.reply_sender.send(Err(CallError::Overloaded)).ok();
    }

    pub fn into_submission(self, events: Events, result: Result<Reply, Rejection>) -> Submission {
        Submission {
            events,
            pending: PendingReply::Reply {
                reply_sender: self.reply_sender,
                result,
                needs_lease: self.needs_lease,
                _permit: self.permit,
            },
        }
    }
}

impl Submission {
    pub fn for_scheduled_tasks(events: Events, permit: OwnedSemaphorePermit) -> Self {
        Self { events, pending: PendingReply::TaskPermits { _permit: permit } }
    }

    pub fn for_cache_entry(cache: &Arc<SoldOutCache>, version: u64) -> Self {
        Self {
            events: Events::new(),
            pending: PendingReply::CacheEntry(Arc::clone(cache), version),
        }
    }

    pub fn for_probe() -> (Self, oneshot::Receiver<()>) {
        let (sender, receiver) = oneshot::channel();
        (Self { events: Events::new(), pending: PendingReply::Probe(sender) }, receiver)
    }
}

impl PendingReply {
    /// Whether this must wait for the log even if no event is pending.
    fn needs_frame(&self, lease: &Lease) -> bool {
        match self {
            Self::Probe(_) => true,
            Self::Reply { needs_lease, .. } => *needs_lease && !lease.is_valid(),
            Self::TaskPermits { .. } | Self::CacheEntry(..) => false,
        }
    }

    fn release_reply(self) {
        match self {
            Self::Reply { reply_sender, result, .. } => {
                drop(reply_sender.send(result.map_err(CallError::Rejected)))
            }
            Self::Probe(sender) => drop(sender.send(())),
            Self::CacheEntry(cache, version) => cache.confirm_entry(version),
            Self::TaskPermits { .. } => {}
        }
    }
}

pub(super) struct Writer<'a> {
    appender: Appender<'a>,
    term: &'a TermContext,
    submissions: mpsc::UnboundedReceiver<Submission>,
    /// Did not fit the last frame, and starts the next.
    deferred: Option<Submission>,
    pending: Vec<PendingReply>,
    lease_counter: LeaseCounter,
    /// A copy of the appender's position, for the next term and the log identity file.
    position: &'a Mutex<FencePosition>,

    commit_seconds: Histogram,
    frame_bytes: Histogram,
    frame_events: Histogram,
}

impl<'a> Writer<'a> {
    pub fn new(
        appender: Appender<'a>,
        term: &'a TermContext,
        submissions: mpsc::UnboundedReceiver<Submission>,
        position: &'a Mutex<FencePosition>,
    ) -> Self {
        Self {
            appender,
            term,
            submissions,
            deferred: None,
            pending: Vec::new(),
            lease_counter: LeaseCounter::default(),
            position,
            commit_seconds: histogram!("seckill_commit_seconds"),
            frame_bytes: histogram!("seckill_frame_bytes"),
            frame_events: histogram!("seckill_frame_events"),
        }
    }

    /// Returns `Ok` once another leader has fenced this one.
    pub async fn run_commit_loop(&mut self) -> Result<(), LogError> {
        while self.appender.is_leader()
            && let Some(first_submission) = self.receive_submission().await
        {
            // Lets runnable requests join this frame, which saves them a separate commit. Returns
            // immediately if there are none.
            tokio::task::yield_now().await;
            let frame = self.build_frame(first_submission);
            if !self.pending.is_empty()
                && (self.try_skip_frame(&frame).await || self.commit_frame(frame).await?)
            {
                self.pending.drain(..).for_each(PendingReply::release_reply);
            }
        }
        Ok(())
    }

    async fn receive_submission(&mut self) -> Option<Submission> {
        match self.deferred.take() {
            None => self.submissions.recv().await,
            deferred => deferred,
        }
    }

    /// Call only after being fenced. No pending decision can then be accepted, so its caller gets
    /// `Unavailable` and can be routed to the new leader.
    pub fn reject_all_pending(mut self) {
        let queued = std::iter::from_fn(|| {
            let submission = self.deferred.take().or_else(|| self.submissions.try_recv().ok());
            submission.map(|submission| submission.pending)
        });
        for pending in self.pending.into_iter().chain(queued) {
            if let PendingReply::Reply { reply_sender, .. } = pending {
                reply_sender.send(Err(CallError::Unavailable)).ok();
            }
        }
    }

    /// Drains the queue until the frame is full. Earlier frames are durable, so a reply that no
    /// event precedes needs only a valid lease. Otherwise it waits for this frame, even an empty
    /// one.
    fn build_frame(&mut self, first_submission: Submission) -> FrameBuilder {
        let mut frame =
            FrameBuilder::new(self.appender.nonce, self.appender.cursor.position.next_seq);
        let mut next_submission = Some(first_submission);
        while let Some(Submission { events, pending }) = next_submission {
            events.iter().for_each(|event| frame.push_event(event));
            if frame.get_event_count() == 0 && !pending.needs_frame(&self.term.lease) {
                pending.release_reply();
            } else {
                self.pending.push(pending);
            }
            next_submission = if frame.is_full() { None } else { self.submissions.try_recv().ok() };
            self.deferred = next_submission.take_if(|next| !frame.has_room_for(&next.events));
        }
        frame
    }

    /// Returns true if only replies without events are pending and a lease increment has renewed
    /// the lease for them.
    async fn try_skip_frame(&mut self, frame: &FrameBuilder) -> bool {
        let Appender { log, cursor, .. } = &self.appender;
        frame.get_event_count() == 0
            && !self.pending.iter().any(|pending| matches!(pending, PendingReply::Probe(_)))
            && self.lease_counter.try_renew_lease(*log, cursor.partition, &self.term.lease).await
    }

    /// Returns true if the fence accepted `frame`, and false if it never can.
    async fn commit_frame(&mut self, frame: FrameBuilder) -> Result<bool, LogError> {
        self.frame_events.record(frame.get_event_count() as f64);
        let record = frame.finish_record();
        self.frame_bytes.record(record.as_bytes().len() as f64);

        let sent_at = Instant::now();
        let is_accepted = self.commit_with_stall_detection(&record).await?;
        self.commit_seconds.record(sent_at.elapsed());
        *self.position.lock() = self.appender.cursor.position;
        if is_accepted {
            self.term.lease.renew_from(sent_at);
            self.lease_counter.record_accepted_frame();
        }
        Ok(is_accepted)
    }

    /// Rule 3: a failure or `STALL_TIMEOUT` stalls the partition but never abandons the commit,
    /// because `record` may still be appended.
    async fn commit_with_stall_detection(&mut self, record: &Record) -> Result<bool, LogError> {
        let term = self.term;
        let on_failure = |error: &LogError| term.begin_stall(error);
        let mut commit = pin!(self.appender.commit_record(record, |_, _| Ok(()), on_failure));
        let is_accepted = match timeout(STALL_TIMEOUT, &mut commit).await {
            Ok(result) => result?,
            Err(_) => {
                term.begin_stall(&"the commit timed out");
                commit.await?
            }
        };
        if is_accepted {
            term.end_stall();
        }
        Ok(is_accepted)
    }
}
