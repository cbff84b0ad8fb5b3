//! The inputs that the caller supplies to a decision or to a timer step.

use std::time::Duration;

use super::{RateLimiter, Timestamp};

/// The external inputs of a decision.
pub struct DecisionContext<'a> {
    pub wall_clock: Timestamp,
    pub monotonic_time: Duration,
    pub random_source: RandomSource<'a>,
    pub limiter: &'a mut RateLimiter,
}

/// Every generated value is stored in an event, so replay needs no randomness.
#[derive(Clone, Copy)]
pub struct RandomSource<'a> {
    /// Random bits specific to this leader, for order and result numbers.
    pub salt: u64,
    /// Must be unpredictable, except in tests.
    pub next_u64: &'a dyn Fn() -> u64,
}

/// Limits one timer step to `events_max` events, and to deadlines at or before `cutoff`.
#[derive(Clone, Copy, Debug)]
pub struct TaskBudget {
    pub wall_clock: Timestamp,
    /// If set, holds with a deadline at or before it do not expire in this step.
    pub grace_cutoff: Option<Timestamp>,
    pub cutoff: Timestamp,
    pub events_max: usize,
}
