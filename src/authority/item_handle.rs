//! A term's handle to one item, whether its actor is running or passivated.

use std::sync::Arc;

use super::{
    actor::{ActorMessage, ActorState},
    actor_context::ActorContext,
    actor_slot::ActorSlot,
    call::CallError,
    sold_out_cache::SoldOutCache,
    writer::PendingCall,
};
use crate::domain::{Command, Item, Timestamp};

/// Dropping the handle stops the actor.
pub(super) struct ItemHandle {
    slot: Arc<ActorSlot<ActorState>>,
}

impl ItemHandle {
    /// Starts the actor immediately only if `item` has a scheduled task.
    pub fn new(item: Item, context: Arc<ActorContext>) -> Self {
        let slot = Arc::new(ActorSlot::new(&item));
        let has_scheduled_task = item.get_next_deadline(None).is_some();
        slot.set_initial_state(ActorState::new(item, context, Arc::clone(&slot)));
        if has_scheduled_task {
            slot.start_actor();
        }
        Self { slot }
    }

    pub fn get_sold_out_cache(&self) -> &SoldOutCache {
        &self.slot.sold_out_cache
    }

    pub fn send_command(&self, command: Command, call: PendingCall) -> Result<(), CallError> {
        self.slot.send_call(ActorMessage::Call(command, call))
    }

    pub fn get_last_event_time(&self) -> Timestamp {
        self.slot.get_last_event_time()
    }

    pub fn get_last_event_time_if_live(&self, now: Timestamp) -> Option<Timestamp> {
        self.slot.is_live_sale(now).then(|| self.get_last_event_time())
    }
}

impl Drop for ItemHandle {
    fn drop(&mut self) {
        self.slot.kill_actor();
    }
}
