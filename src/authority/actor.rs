//! The actor of one item. It handles one message at a time and never waits for the log.

use std::{sync::Arc, time::Duration};

use ractor::{Actor, ActorProcessingErr, ActorRef, ActorRuntime};
use tokio::{sync::OwnedSemaphorePermit, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use super::{
    actor_context::ActorContext,
    actor_slot::{ActorSlot, SpawnActor},
    writer::{PendingCall, Submission},
};
use crate::domain::{
    Command, DecisionContext, Item, RandomSource, RateLimiter, Rejection, TaskBudget, Timestamp,
};

/// Bounds the delay of the next message.
pub(super) const TASKS_PER_STEP_MAX: u32 = 256;
/// Bounds the effect of a clock step: timers use the monotonic clock, deadlines the wall clock.
const SLEEP_MAX: Duration = Duration::from_secs(5);

/// From this many requests, deciding a batch takes longer than yielding after it.
const LARGE_BATCH_MIN: u32 = 64;

/// The two clocks are read at different instants, so one deadline maps to slightly different wake
/// times. The timer is replaced only by one that is earlier by more than this.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// An actor without a timer is passivated after this long without a call.
const IDLE_TIMEOUT: Duration = Duration::from_millis(250);

pub(super) enum ActorMessage {
    Call(Command, PendingCall),
    Wake,
    /// The log accepted a frame after `cutoff`, and `permits` bounds the events of this step.
    RunTasks {
        cutoff: Timestamp,
        permits: OwnedSemaphorePermit,
    },
}

struct ItemActor;

pub(super) struct ActorState {
    item: Item,
    limiter: RateLimiter,
    context: Arc<ActorContext>,
    slot: Arc<ActorSlot<Self>>,
    handled_call_count: u64,
    last_call_at: Instant,
    /// The time at which `Wake` is sent, and the task that sends it.
    timer: Option<(Instant, AbortOnDropHandle<()>)>,
    /// The task that sends `RunTasks`.
    permit_request: Option<AbortOnDropHandle<()>>,
}

impl Actor for ItemActor {
    type Msg = ActorMessage;
    // Boxed, because each of ractor's nested futures would otherwise reserve space for a copy.
    // `None` after passivation.
    type State = Option<Box<ActorState>>;
    type Arguments = Box<ActorState>;

    async fn pre_start(
        &self,
        myself: ActorRef<ActorMessage>,
        mut state: Box<ActorState>,
    ) -> Result<Self::State, ActorProcessingErr> {
        state.last_call_at = Instant::now();
        state.schedule_next_wakeup(&myself, state.context.get_time(), state.last_call_at);
        Ok(Some(state))
    }

    async fn handle(
        &self,
        myself: ActorRef<ActorMessage>,
        message: ActorMessage,
        optional_state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        // A replaced timer may already have sent `Wake`, which can arrive after passivation.
        let Some(state) = optional_state else { return Ok(()) };
        let wall_clock = state.context.get_time();
        let now = Instant::now();
        let is_large_batch = matches!(&message, ActorMessage::Call(command, _) if command.count_requests() >= LARGE_BATCH_MIN);
        match message {
            ActorMessage::Call(command, call) => state.handle_call(command, call, wall_clock, now),
            ActorMessage::RunTasks { cutoff, permits } => {
                state.run_scheduled_tasks(wall_clock, cutoff, permits)
            }
            ActorMessage::Wake => {
                state.timer = None;
                state.limiter.evict_expired(now - state.context.started_at);
            }
        }
        if !state.schedule_next_wakeup(&myself, wall_clock, now) {
            let slot = Arc::clone(&state.slot);
            let handled_call_count = state.handled_call_count;
            slot.passivate_actor(optional_state, handled_call_count);
        }
        // Lets single requests run, and the writer commit this batch while the next is decided.
        if is_large_batch {
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

impl SpawnActor for ActorState {
    type Message = ActorMessage;

    fn spawn_actor(self: Box<Self>) -> ActorRef<ActorMessage> {
        let spawned = ActorRuntime::spawn_instant(None, ItemActor, self);
        spawned.expect("spawning fails only for a duplicate name, and this actor has none").0
    }
}

impl ActorState {
    pub fn new(item: Item, context: Arc<ActorContext>, slot: Arc<ActorSlot<Self>>) -> Box<Self> {
        let last_call_at = context.started_at;
        Box::new(Self {
            item,
            limiter: RateLimiter::default(),
            context,
            slot,
            handled_call_count: 0,
            last_call_at,
            timer: None,
            permit_request: None,
        })
    }

    fn handle_call(
        &mut self,
        command: Command,
        call: PendingCall,
        wall_clock: Timestamp,
        now: Instant,
    ) {
        self.handled_call_count += 1;
        self.last_call_at = now;
        if call.is_deadline_too_close(now) {
            call.reject_as_overloaded();
        } else {
            self.decide_command(command, call, wall_clock, now);
        }
    }

    fn decide_command(
        &mut self,
        command: Command,
        call: PendingCall,
        wall_clock: Timestamp,
        now: Instant,
    ) {
        let context = &*self.context;
        let random_source =
            RandomSource { salt: context.salt, next_u64: &|| context.generate_random() };
        let decision_context = DecisionContext {
            wall_clock,
            monotonic_time: now - context.started_at,
            random_source,
            limiter: &mut self.limiter,
        };
        let (events, result) = if let Command::Batch(commands) = &command {
            self.item.handle_batch(commands, decision_context)
        } else {
            self.item.handle_command(command, decision_context)
        };
        let is_sold_out = result
            .as_ref()
            .is_err_and(|rejection| matches!(rejection.get_cause(), Rejection::SoldOut { .. }));
        self.submit_to_writer(call.into_submission(events, result));
        let cache = &self.slot.sold_out_cache;
        if is_sold_out && let Some(version) = cache.refresh_entry(&self.item) {
            self.submit_to_writer(Submission::for_cache_entry(cache, version));
        }
    }

    /// Updates the sold-out cache first, so no caller reads a stale entry after the reply.
    fn submit_to_writer(&self, submission: Submission) {
        self.slot.sold_out_cache.update_entry(&self.item);
        self.context.submit_to_writer(submission);
    }

    fn run_scheduled_tasks(
        &mut self,
        wall_clock: Timestamp,
        cutoff: Timestamp,
        mut permits: OwnedSemaphorePermit,
    ) {
        self.permit_request = None;
        let grace_cutoff =
            self.context.term.record_heartbeat(wall_clock).map(|grace_period| grace_period.cutoff);
        let random_source =
            RandomSource { salt: self.context.salt, next_u64: &|| self.context.generate_random() };
        let events = self.item.run_scheduled_tasks(
            TaskBudget { wall_clock, grace_cutoff, cutoff, events_max: permits.num_permits() },
            random_source,
        );
        if let Some(used_permits) = permits.split(events.len()).filter(|_| !events.is_empty()) {
            self.submit_to_writer(Submission::for_scheduled_tasks(events, used_permits));
        }
    }

    /// Returns false if no timer or permit request is pending, so the actor can be passivated.
    fn schedule_next_wakeup(
        &mut self,
        myself: &ActorRef<ActorMessage>,
        wall_clock: Timestamp,
        now: Instant,
    ) -> bool {
        self.slot.publish_activity(&self.item);
        let mut task_at = if self.permit_request.is_none() {
            self.get_next_task_time(wall_clock, now)
        } else {
            None
        };
        if task_at.take_if(|task_at| *task_at <= now).is_some() {
            let cutoff = self.item.get_metadata().get_item_time(wall_clock);
            let request = request_task_permits(myself.clone(), Arc::clone(&self.context), cutoff);
            self.permit_request = Some(AbortOnDropHandle::new(tokio::spawn(request)));
        }
        let eviction_at =
            self.limiter.get_next_eviction_time().map(|elapsed| self.context.started_at + elapsed);
        let idle_at = Some(self.last_call_at + IDLE_TIMEOUT).filter(|idle_at| now < *idle_at);
        if let Some(wake_at) = eviction_at.into_iter().chain(task_at).min().or(idle_at)
            && self.timer.as_ref().is_none_or(|(fires_at, _)| wake_at + TIMER_SLACK < *fires_at)
        {
            let timer_task = tokio::spawn(send_wakeup(myself.clone(), wake_at));
            self.timer = Some((wake_at, AbortOnDropHandle::new(timer_task)));
        }
        self.timer.is_some() || self.permit_request.is_some()
    }

    fn get_next_task_time(&self, wall_clock: Timestamp, now: Instant) -> Option<Instant> {
        let to_wake_time = |deadline: Timestamp| {
            if deadline <= self.item.get_metadata().get_item_time(wall_clock) {
                now
            } else {
                now + deadline.duration_since(wall_clock).min(SLEEP_MAX)
            }
        };
        let first_task_at = to_wake_time(self.item.get_next_deadline(None)?);
        if first_task_at > now {
            return Some(first_task_at);
        }
        let Some(grace_period) = self.context.term.record_heartbeat(wall_clock) else {
            return Some(first_task_at);
        };
        // The grace period defers only the holds up to its cutoff. Other tasks stay on schedule.
        let undeferred_task_at =
            self.item.get_next_deadline(Some(grace_period.cutoff)).map(to_wake_time);
        undeferred_task_at.into_iter().chain([grace_period.ends_at]).min()
    }
}

/// Also runs after a panic in the actor, which is how the leadership task detects one.
impl Drop for ActorState {
    fn drop(&mut self) {
        self.context.actor_lost.cancel();
    }
}

async fn send_wakeup(actor: ActorRef<ActorMessage>, wake_at: Instant) {
    tokio::time::sleep_until(wake_at).await;
    actor.cast(ActorMessage::Wake).ok();
}

/// Sends `RunTasks` only after a probe frame is accepted. An idle writer cannot detect that the log
/// is unreachable, so without the probe, holds whose deadline passed during an outage would expire
/// before their payments could be committed.
async fn request_task_permits(
    actor: ActorRef<ActorMessage>,
    context: Arc<ActorContext>,
    cutoff: Timestamp,
) {
    let (probe, frame_accepted) = Submission::for_probe();
    context.submit_to_writer(probe);
    if frame_accepted.await.is_ok()
        && let Ok(permits) =
            Arc::clone(&context.task_permits).acquire_many_owned(TASKS_PER_STEP_MAX).await
    {
        actor.cast(ActorMessage::RunTasks { cutoff, permits }).ok();
    }
}
