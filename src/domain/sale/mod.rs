//! One sale. `apply` applies events, `dispatch` routes commands, and each rule has its own file.

mod apply;
mod catalog;
mod configure;
mod counter_queue;
mod deadlines;
mod decision;
mod dispatch;
mod hold;
mod limits;
mod order_table;
mod payment;
mod payment_table;
mod place_order;
mod query;
mod refund;
mod reservation;
mod schedule;
mod scheduled_tasks;
mod sold_out;
mod state;
#[cfg(test)]
pub(super) mod tests;
mod waitlist;
mod waitlist_allocation;
mod waitlist_entry;
mod waitlist_queue;

pub use self::{sold_out::SoldOutState, state::Sale};
