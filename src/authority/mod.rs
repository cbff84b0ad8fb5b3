//! The leader side of a partition: item actors, the writer, recovery and admission control. All
//! use of ractor is in this module.
//!
//! [`Authority::call_item`] sends a command to its item's actor. The actor decides immediately and
//! submits the events and the reply to the partition's writer, which releases the reply once the
//! events are durable.

mod actor;
mod actor_context;
mod actor_slot;
mod admission;
mod call;
mod environment;
mod grace_period;
mod item_handle;
mod leadership;
mod leadership_inputs;
mod lease;
mod partition_state;
mod replay;
mod service;
mod sold_out_cache;
mod term;
mod term_context;
mod writer;

pub use self::{
    admission::{AdmissionControl, PriorityClass},
    call::{CallError, ReplySender, Target, wait_for_reply},
    environment::{Environment, SystemEnvironment},
    partition_state::{Epoch, PartitionState},
    service::{Authority, AuthoritySettings},
};
