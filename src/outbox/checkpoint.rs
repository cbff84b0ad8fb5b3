//! One destination's progress in one partition. Messages finish in any order, so a checkpoint has
//! the last event read and the earlier events that are still pending.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{domain::Event, event_log::Offset};

/// Counted in events and not in records, so that it still holds after `move-log`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct EventPosition {
    #[serde(rename = "events")]
    pub event_count: u64,
    /// A hash of the last event, which detects a different or restored log.
    fingerprint: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    #[serde(flatten)]
    pub position: EventPosition,
    /// Inclusive ranges of `event_count`, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pending: Vec<(u64, u64)>,
}

#[derive(Default)]
pub(super) struct DeliveryWindow {
    /// The checkpoint that reading started from.
    pub loaded: Checkpoint,
    /// Of the last event that has been read.
    pub read_position: EventPosition,
    pub next_offset: Offset,
    /// By `event_count`.
    pending: BTreeMap<u64, PendingEvent>,
    has_unsaved_progress: bool,
}

struct PendingEvent {
    offset: Offset,
    message_count: usize,
}

impl EventPosition {
    pub fn advance_past(self, event: &Event) -> Self {
        let Event { item, sequence, timestamp, .. } = event;
        let fingerprint =
            xxh3_64(item.id.as_str().as_bytes()) ^ sequence.rotate_left(44) ^ timestamp.as_millis();
        Self { event_count: self.event_count + 1, fingerprint }
    }
}

impl Checkpoint {
    pub fn is_finished(&self, event_count: u64) -> bool {
        let index = self.pending.partition_point(|&(_, last)| last < event_count);
        let is_pending = self.pending.get(index).is_some_and(|&(first, _)| first <= event_count);
        event_count <= self.position.event_count && !is_pending
    }
}

impl DeliveryWindow {
    pub fn new(loaded: Checkpoint) -> Self {
        Self { loaded, ..Self::default() }
    }

    pub fn start_event(&mut self, event_count: u64, offset: Offset, message_count: usize) {
        self.pending.insert(event_count, PendingEvent { offset, message_count });
    }

    pub fn finish_message(&mut self, event_count: u64) {
        let event = self.pending.get_mut(&event_count).expect("`start_event` was called for it");
        event.message_count -= 1;
        if event.message_count == 0 {
            self.pending.remove(&event_count);
            self.has_unsaved_progress = true;
        }
    }

    /// Of the first record that has an undelivered message, or has not been read.
    pub fn get_lowest_offset(&self) -> Offset {
        self.pending.values().next().map_or(self.next_offset, |event| event.offset)
    }

    /// `None` unless an event has finished: rereading events without messages sends nothing.
    pub fn take_checkpoint(&mut self) -> Option<Checkpoint> {
        if !std::mem::take(&mut self.has_unsaved_progress) {
            return None;
        }
        let read_count = self.read_position.event_count;
        let mut pending: Vec<(u64, u64)> = Vec::new();
        for &event_count in self.pending.keys() {
            match pending.last_mut() {
                Some((_, last)) if *last + 1 == event_count => *last = event_count,
                _ => pending.push((event_count, event_count)),
            }
        }
        if read_count >= self.loaded.position.event_count {
            return Some(Checkpoint { position: self.read_position, pending });
        }
        // After a restart, the loaded checkpoint still holds for events that have not been reread.
        let unread = self.loaded.pending.iter().filter(|&&(_, last)| last > read_count);
        pending.extend(unread.map(|&(first, last)| (first.max(read_count + 1), last)));
        Some(Checkpoint { position: self.loaded.position, pending })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_event(window: &mut DeliveryWindow, event_count: u64, is_delivered: bool) {
        window.read_position.event_count = event_count;
        if !window.loaded.is_finished(event_count) {
            window.start_event(event_count, 0, 1);
            is_delivered.then(|| window.finish_message(event_count));
        }
    }

    fn list_unfinished(checkpoint: &Checkpoint) -> Vec<u64> {
        (1..=8).filter(|&event_count| !checkpoint.is_finished(event_count)).collect()
    }

    #[test]
    fn checkpoint_keeps_pending_events_across_a_partial_reread() {
        let mut window = DeliveryWindow::default();
        (1..=7).for_each(|event_count| {
            read_event(&mut window, event_count, ![2, 3, 4, 6].contains(&event_count))
        });
        let first = window.take_checkpoint().unwrap();
        assert_eq!(list_unfinished(&first), [2, 3, 4, 6, 8]);

        let mut window = DeliveryWindow::new(first);
        (1..=3).for_each(|event_count| read_event(&mut window, event_count, event_count == 3));
        assert_eq!(list_unfinished(&window.take_checkpoint().unwrap()), [2, 4, 6, 8]);
    }

    #[test]
    fn checkpoint_without_pending_events_has_the_released_form() {
        let json = r#"{"events":3,"fingerprint":18446744073709551615}"#;
        let checkpoint: Checkpoint = serde_json::from_str(json).unwrap();
        assert_eq!(list_unfinished(&checkpoint), [4, 5, 6, 7, 8]);
        assert_eq!(serde_json::to_string(&checkpoint).unwrap(), json);
    }
}
