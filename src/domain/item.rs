//! An actor's state: a sale or a draw. Code outside the domain treats both alike.

use super::{
    Change, Command, DecisionContext, Draw, DrawCommand, Event, Events, ItemKey, ItemMetadata,
    ItemNumber, RandomSource, Rejection, Reply, ReplyView, Sale, TaskBudget, Timestamp,
};

#[derive(Debug)]
pub enum Item {
    Sale(Box<Sale>),
    Draw(Box<Draw>),
    /// A tombstone, so that an item that is created again continues the sequence.
    Deleted(Box<ItemMetadata>),
}

impl Item {
    /// The caller has checked `command.creates_item()`, and that `key` and `number` are unused.
    pub fn create(
        key: ItemKey,
        number: ItemNumber,
        command: Command,
        now: Timestamp,
    ) -> (Self, Event, Reply) {
        Self::create_from(Event::new(key, 1, now, make_creation_change(command, number)))
    }

    fn create_from(event: Event) -> (Self, Event, Reply) {
        let item = Self::from_creation_event(&event).expect("the event creates the item");
        let reply = match &item {
            Self::Sale(sale) => sale.build_sale_reply(true, event.timestamp),
            Self::Draw(draw) => draw.build_reply(None, true, event.timestamp),
            Self::Deleted(_) => unreachable!("a creation event makes no tombstone"),
        };
        (item, event, reply)
    }

    /// The item that `event` created, or `None` if it is another kind of event.
    pub fn from_creation_event(event: &Event) -> Option<Self> {
        let sale = Sale::from_creation_event(event).map(|sale| Self::Sale(sale.into()));
        sale.or_else(|| Draw::from_creation_event(event).map(|draw| Self::Draw(draw.into())))
    }

    /// Decides, applies the events and builds the reply from the new state. The caller must not
    /// send the reply until these events, and all earlier ones, are durable.
    pub fn handle_command(
        &mut self,
        command: Command,
        context: DecisionContext<'_>,
    ) -> (Events, Result<Reply, Rejection>) {
        let (events, reply) = match self {
            Self::Sale(sale) => sale.handle_command(command, context),
            Self::Draw(draw) => draw.handle_command(command, context),
            Self::Deleted(_) => return self.handle_when_deleted(command, context.wall_clock),
        };
        if let Some(event) = events.last() {
            self.delete_if_requested(event);
        }
        (events, reply)
    }

    fn handle_when_deleted(
        &mut self,
        command: Command,
        wall_clock: Timestamp,
    ) -> (Events, Result<Reply, Rejection>) {
        let metadata = self.get_metadata();
        let reply =
            Reply { item: metadata.key.id.clone(), has_changed: false, view: ReplyView::Deleted };
        if command.creates_item() {
            let change = make_creation_change(command, metadata.number);
            let event = metadata.make_event(change, metadata.get_item_time(wall_clock));
            let (item, event, reply) = Self::create_from(event);
            *self = item;
            ([event].into(), Ok(reply))
        } else if matches!(command, Command::ResetClock) {
            let events: Events = metadata.reset_clock(wall_clock).into_iter().collect();
            events.iter().for_each(|event| self.apply_event(event));
            (events, Ok(reply))
        } else if matches!(command, Command::DeleteItem) {
            (Events::new(), Ok(reply))
        } else {
            (Events::new(), Err(Rejection::NotFound(metadata.key.kind.into())))
        }
    }

    /// The caller passes this item's events in order, each once.
    pub fn apply_event(&mut self, event: &Event) {
        match self {
            Self::Sale(sale) => drop(sale.apply_event(event)),
            Self::Draw(draw) => draw.apply_event(event),
            Self::Deleted(metadata) => {
                metadata.advance_to_event(event);
                if let Some(item) = Self::from_creation_event(event) {
                    *self = item;
                }
            }
        }
        self.delete_if_requested(event);
    }

    fn delete_if_requested(&mut self, applied_event: &Event) {
        if matches!(applied_event.change, Change::ItemDeleted) {
            *self = Self::Deleted(Box::new(self.get_metadata().clone()));
        }
    }

    pub fn get_metadata(&self) -> &ItemMetadata {
        match self {
            Self::Sale(sale) => &sale.metadata,
            Self::Draw(draw) => &draw.metadata,
            Self::Deleted(metadata) => metadata,
        }
    }

    pub fn as_sale(&self) -> Option<&Sale> {
        match self {
            Self::Sale(sale) => Some(sale),
            Self::Draw(_) | Self::Deleted(_) => None,
        }
    }

    /// The sequence of the last event that invalidated a `SoldOutState`.
    pub fn get_sold_out_version(&self) -> u64 {
        self.as_sale().map_or(self.get_metadata().sequence, |sale| sale.sold_out_version)
    }

    /// When the next scheduled task is due, ignoring holds with a deadline at or before
    /// `grace_cutoff`.
    pub fn get_next_deadline(&self, grace_cutoff: Option<Timestamp>) -> Option<Timestamp> {
        self.as_sale()?.get_next_deadline(grace_cutoff)
    }

    pub fn run_scheduled_tasks(
        &mut self,
        budget: TaskBudget,
        random_source: RandomSource<'_>,
    ) -> Events {
        match self {
            Self::Sale(sale) => sale.run_scheduled_tasks(budget, random_source),
            Self::Draw(_) | Self::Deleted(_) => Events::new(),
        }
    }
}

fn make_creation_change(command: Command, number: ItemNumber) -> Change {
    match command {
        Command::CreateSale(new_sale) => new_sale.into_change(number),
        Command::Draw(DrawCommand::Create(new_draw)) => new_draw.into_change(number),
        Command::UpdateSale(_)
        | Command::ChangeStock(_)
        | Command::GetSale
        | Command::PlaceOrder(_)
        | Command::ListBuyerOrders { .. }
        | Command::ActOnOrder { .. }
        | Command::EnterWaitlist(_)
        | Command::ActOnEntry { .. }
        | Command::Draw(_)
        | Command::ResetClock
        | Command::DeleteItem
        | Command::Batch(_) => unreachable!("`command` does not create an item"),
    }
}
