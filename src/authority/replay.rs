//! Rebuilds a partition's items from its accepted records.

use indexmap::IndexMap;

use crate::{
    domain::{Event, Item, ItemKey},
    event_log::{LogError, Record, RecordHeader, StoredRecord},
};

#[derive(Default)]
pub(super) struct ReplayState {
    items: IndexMap<ItemKey, Item>,
    last_item_index: usize,
    has_frames: bool,
}

impl ReplayState {
    pub fn has_frames(&self) -> bool {
        self.has_frames
    }

    pub fn into_items(self) -> impl Iterator<Item = Item> {
        self.items.into_values()
    }

    pub fn apply_record(&mut self, stored: &StoredRecord, record: &Record) -> Result<(), LogError> {
        self.has_frames |= matches!(record.header, RecordHeader::Frame { .. });
        stored.decode_events(record).try_for_each(|event| {
            let event = event?;
            let Event { item, sequence, .. } = &event;
            self.apply_if_next(&event).ok_or_else(|| {
                stored.make_corruption_error(format!(
                    "event {sequence} of {} {item} is out of order",
                    item.kind
                ))
            })
        })
    }

    /// Returns `None` if `event` neither creates an item nor has its item's next sequence.
    fn apply_if_next(&mut self, event: &Event) -> Option<()> {
        // Consecutive events usually belong to one item, so the last index saves a hash lookup.
        if self.items.get_index(self.last_item_index).is_none_or(|(key, _)| *key != event.item) {
            let Some(index) = self.items.get_index_of(&event.item) else {
                return Item::from_creation_event(event)
                    .map(|item| drop(self.items.insert(event.item.clone(), item)));
            };
            self.last_item_index = index;
        }
        let item = &mut self.items[self.last_item_index];
        (item.get_metadata().sequence + 1 == event.sequence).then(|| item.apply_event(event))
    }
}
