//! Sends events to webhooks and topics. It reads the log, so it sends all committed events and no
//! others. Each destination has its own reader and checkpoints, and blocks no other.

mod availability;
mod catalog;
mod checkpoint;
mod dead_letters;
mod delivery;
mod destination;
mod follower;
mod messages;
mod redelivery;
mod registry;
mod runner;
mod throttle;
mod webhook;

pub use self::{
    dead_letters::DeadLetter,
    destination::{Destination, Receiver},
    messages::ID_PREFIX,
    redelivery::{DeadLetterRetrier, RetryResult},
    runner::Outbox,
    webhook::Webhook,
};
