//! Each test records a valid log with the real rules, and then corrupts it.

mod campaign;
mod deletion;
mod fixture;
mod money;
mod plain;
mod waitlist;

use super::Invariants;
use crate::{
    domain::{Event, Route},
    event_log::{FORMAT_VERSION, Partition},
};

fn replay_events(events: &[Event], get_format: impl Fn(usize) -> u8) -> (Invariants, Vec<String>) {
    let mut invariants = Invariants::default();
    let partition = Partition::from_route(Route::from_item(&events[0].item));
    let violations = (events.iter().enumerate())
        .filter_map(|(index, event)| {
            invariants.check_event(partition, get_format(index), event).err()
        })
        .map(|difference| difference.detail)
        .collect();
    (invariants, violations)
}

fn list_violations(events: &[Event]) -> Vec<String> {
    replay_events(events, |_| FORMAT_VERSION).1
}
