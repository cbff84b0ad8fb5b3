//! Holds an item's running actor, or its state while it is passivated. A running actor's channels
//! and task use several times the memory of a sale without orders, so an idle actor stops.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::RwLock;
use ractor::ActorRef;

use super::{call::CallError, sold_out_cache::SoldOutCache};
use crate::domain::{Item, Sale, Timestamp};

/// An actor's state, from which the actor can be started.
pub(super) trait SpawnActor {
    type Message: ractor::Message;

    fn spawn_actor(self: Box<Self>) -> ActorRef<Self::Message>;
}

/// Shared by an item's actor and its callers.
pub(super) struct ActorSlot<S: SpawnActor> {
    pub sold_out_cache: Arc<SoldOutCache>,
    state: RwLock<SlotState<S>>,
    /// Incremented only under the read lock of `state`. An actor that holds the write lock and has
    /// handled this many calls therefore has no call in its mailbox, and none can arrive.
    sent_call_count: AtomicU64,
    /// With `ends_at_millis`, lets metrics select live sales without a call to every actor.
    last_event_millis: AtomicU64,
    ends_at_millis: AtomicU64,
}

enum SlotState<S: SpawnActor> {
    Running(ActorRef<S::Message>),
    Passivated(Box<S>),
    Stopped,
}

impl<S: SpawnActor> ActorSlot<S> {
    /// The slot is stopped until [`Self::set_initial_state`].
    pub fn new(item: &Item) -> Self {
        let slot = Self {
            sold_out_cache: Arc::default(),
            state: RwLock::new(SlotState::Stopped),
            sent_call_count: AtomicU64::new(0),
            last_event_millis: AtomicU64::new(0),
            ends_at_millis: AtomicU64::new(0),
        };
        slot.publish_activity(item);
        slot
    }

    pub fn set_initial_state(&self, actor_state: Box<S>) {
        *self.state.write() = SlotState::Passivated(actor_state);
    }

    /// Starts the actor if it is passivated, and sends it `call`.
    pub fn send_call(&self, call: S::Message) -> Result<(), CallError> {
        loop {
            match &*self.state.read() {
                SlotState::Running(actor) => {
                    self.sent_call_count.fetch_add(1, Ordering::Relaxed);
                    return actor.cast(call).map_err(|_| CallError::Unavailable);
                }
                SlotState::Stopped => return Err(CallError::Unavailable),
                SlotState::Passivated(_) => {}
            }
            self.start_actor();
        }
    }

    /// Does nothing unless the actor is passivated.
    pub fn start_actor(&self) {
        let mut slot_state = self.state.write();
        *slot_state = match mem::replace(&mut *slot_state, SlotState::Stopped) {
            SlotState::Passivated(actor_state) => SlotState::Running(actor_state.spawn_actor()),
            unchanged @ (SlotState::Running(_) | SlotState::Stopped) => unchanged,
        };
    }

    /// Takes `actor_state` and stops the actor, if `handled_call_count` covers every call sent.
    pub fn passivate_actor(&self, actor_state: &mut Option<Box<S>>, handled_call_count: u64) {
        let mut slot_state = self.state.write();
        if let SlotState::Running(actor) = &*slot_state
            && self.sent_call_count.load(Ordering::Relaxed) == handled_call_count
            && let Some(actor_state) = actor_state.take()
        {
            actor.stop(None);
            *slot_state = SlotState::Passivated(actor_state);
        }
    }

    /// Also drops a passivated state, which holds a reference to this slot.
    pub fn kill_actor(&self) {
        if let SlotState::Running(actor) =
            mem::replace(&mut *self.state.write(), SlotState::Stopped)
        {
            actor.kill();
        }
    }

    pub fn publish_activity(&self, item: &Item) {
        let get_end_millis =
            |sale: &Sale| sale.get_settings().ends_at.map_or(u64::MAX, Timestamp::as_millis);
        // A draw is never live.
        self.ends_at_millis.store(item.as_sale().map_or(0, get_end_millis), Ordering::Relaxed);
        self.last_event_millis
            .store(item.get_metadata().last_event_at.as_millis(), Ordering::Relaxed);
    }

    pub fn get_last_event_time(&self) -> Timestamp {
        Timestamp::saturating_from_millis(self.last_event_millis.load(Ordering::Relaxed))
    }

    /// Whether the item is a sale that has not ended at `now`.
    pub fn is_live_sale(&self, now: Timestamp) -> bool {
        now.as_millis() < self.ends_at_millis.load(Ordering::Relaxed)
    }
}
