//! One term of leadership of one partition: its items' actors, indexed by key and by number.

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;

use super::{
    actor_context::ActorContext,
    admission::PermitRequest,
    call::{CallError, ReplyReceiver, Target},
    item_handle::ItemHandle,
    writer::Submission,
};
use crate::{
    clock,
    domain::{Command, Events, Item, ItemKey, ItemNumber, Rejection, Route, Timestamp},
};

/// Dropping the term stops its actors.
pub(super) struct Term {
    context: Arc<ActorContext>,
    items: IndexMap<ItemKey, ItemHandle>,
    index_by_number: HashMap<ItemNumber, usize>,
}

impl Term {
    pub fn start_term(context: Arc<ActorContext>, items: impl Iterator<Item = Item>) -> Self {
        let mut term = Self { context, items: IndexMap::new(), index_by_number: HashMap::new() };
        items.for_each(|item| term.add_item(item));
        let environment = &term.context.term.environment;
        term.items
            .values()
            .for_each(|item| environment.observe_log_time(item.get_last_event_time()));
        if let Some(item) = term.list_items_ahead(environment.get_time()).next() {
            tracing::error!(
                %item,
                "the last event of this item is dated in the future, so its time does not advance. If the \
                 system clock is correct, call POST /v1/clock/reset"
            );
        }
        term
    }

    fn add_item(&mut self, item: Item) {
        self.index_by_number.insert(item.get_metadata().number, self.items.len());
        self.items.insert(
            item.get_metadata().key.clone(),
            ItemHandle::new(item, Arc::clone(&self.context)),
        );
    }

    pub fn probe_log(&self) {
        if self.context.term.is_leading() {
            let (probe, _) = Submission::for_probe();
            self.context.submit_to_writer(probe);
        }
    }

    pub fn send_command(
        &self,
        target: &Target,
        command: Command,
        permit_request: PermitRequest<'_>,
    ) -> Result<ReplyReceiver, CallError> {
        if !self.context.term.is_leading() {
            return Err(CallError::Unavailable);
        }
        let lookup_result = self.find_item(target, &command);
        // The lease is checked after the cache is read, which proves that the entry was current.
        if let (Ok(item), Command::PlaceOrder(request)) = (&lookup_result, &command)
            && let Some(rejection) =
                item.get_sold_out_cache().find_rejection(request, || self.context.get_time())
            && self.context.term.lease.is_valid()
        {
            return Err(rejection.into());
        }
        let (call, reply_receiver) = permit_request.admit_call(target.get_tenant())?;
        match lookup_result {
            Ok(item) => item.send_command(command, call)?,
            // `NotFound` also needs the lease: a newer leader may have created the item.
            Err(rejection) => {
                self.context.submit_to_writer(call.into_submission(Events::new(), Err(rejection)))
            }
        }
        Ok(reply_receiver)
    }

    fn find_item(&self, target: &Target, command: &Command) -> Result<&ItemHandle, Rejection> {
        match target {
            Target::Item(key) => self.items.get(key).ok_or(Rejection::NotFound(key.kind.into())),
            Target::ByNumber(tenant, number) => (self.index_by_number.get(number))
                .and_then(|&index| self.items.get_index(index))
                .filter(|(key, _)| key.tenant == *tenant)
                .map(|(_, item)| item)
                .ok_or(Rejection::NotFound(command.get_resource_kind())),
        }
    }

    pub fn create_item(
        &mut self,
        key: ItemKey,
        command: Command,
        permit_request: PermitRequest<'_>,
    ) -> Result<ReplyReceiver, CallError> {
        // Not left to `send_command`: if the state became `Leading` before its check, it would
        // reject the creation of a new item with `NotFound`.
        if !self.context.term.is_leading() {
            return Err(CallError::Unavailable);
        }
        if self.items.contains_key(&key) {
            return self.send_command(&Target::Item(key), command, permit_request);
        }
        let (call, reply_receiver) = permit_request.admit_call(&key.tenant)?;
        let environment = &self.context.term.environment;
        let number = loop {
            let number = ItemNumber::new(Route::from_item(&key), environment.generate_random());
            if !self.index_by_number.contains_key(&number) {
                break number;
            }
        };
        let (item, event, reply) = Item::create(key, number, command, environment.get_time());
        // Submitted before the actor exists, so it precedes all of the actor's submissions.
        self.context.submit_to_writer(call.into_submission([event].into(), Ok(reply)));
        self.add_item(item);
        Ok(reply_receiver)
    }

    /// The items whose last event is more than `clock::STEP_MAX` after `now`.
    pub fn list_items_ahead(&self, now: Timestamp) -> impl Iterator<Item = &ItemKey> {
        let is_ahead = move |item: &ItemHandle| {
            item.get_last_event_time() > now.saturating_add(clock::STEP_MAX)
        };
        self.items.iter().filter(move |(_, item)| is_ahead(item)).map(|(key, _)| key)
    }

    /// The sales that have not ended at `now`, each with the timestamp of its last event.
    pub fn list_live_sales(&self, now: Timestamp) -> impl Iterator<Item = (Timestamp, ItemKey)> {
        self.items.iter().filter_map(move |(key, item)| {
            Some((item.get_last_event_time_if_live(now)?, key.clone()))
        })
    }
}
