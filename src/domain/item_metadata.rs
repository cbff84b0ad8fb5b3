//! The identity, event sequence and clock that sales and draws share.

use super::{Change, Event, ItemKey, ItemNumber, Timestamp};

/// An item's identifiers and its position in its event history.
#[derive(Clone, Debug)]
pub struct ItemMetadata {
    pub key: ItemKey,
    pub number: ItemNumber,
    pub sequence: u64,
    pub created_at: Timestamp,
    pub last_event_at: Timestamp,
}

impl ItemMetadata {
    pub(super) fn from_creation_event(event: &Event, number: ItemNumber) -> Self {
        let &Event { sequence, timestamp, .. } = event;
        Self {
            key: event.item.clone(),
            number,
            sequence,
            created_at: timestamp,
            last_event_at: timestamp,
        }
    }

    /// An item's time is monotonic, even if `wall_clock` is not.
    pub fn get_item_time(&self, wall_clock: Timestamp) -> Timestamp {
        wall_clock.max(self.last_event_at)
    }

    /// The event that moves the item's time back to `wall_clock`, if it is ahead.
    pub(super) fn reset_clock(&self, wall_clock: Timestamp) -> Option<Event> {
        (self.last_event_at > wall_clock).then(|| self.make_event(Change::ClockReset, wall_clock))
    }

    pub(super) fn make_event(&self, change: Change, timestamp: Timestamp) -> Event {
        Event::new(self.key.clone(), self.sequence + 1, timestamp, change)
    }

    pub(super) fn advance_to_event(&mut self, event: &Event) {
        assert_eq!(event.sequence, self.sequence + 1, "an event of {} is out of order", self.key);
        self.sequence = event.sequence;
        self.last_event_at = event.timestamp;
    }
}
