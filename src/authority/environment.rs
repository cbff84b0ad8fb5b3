//! The wall clock and the random source, which the simulation replaces. Monotonic time is tokio's.

use crate::{clock, domain::Timestamp};

pub trait Environment: Send + Sync + 'static {
    /// Not monotonic: the wall clock may step forward or backward.
    fn get_time(&self) -> Timestamp;

    /// Reports the timestamp of a replayed event, as a reference for validating a clock step.
    fn observe_log_time(&self, _time: Timestamp) {}

    /// Must be unpredictable, because it selects prizes and raffle winners.
    fn generate_random(&self) -> u64;
}

pub struct SystemEnvironment;

impl Environment for SystemEnvironment {
    fn get_time(&self) -> Timestamp {
        clock::get_time()
    }

    fn observe_log_time(&self, time: Timestamp) {
        clock::observe_log_time(time);
    }

    fn generate_random(&self) -> u64 {
        // ChaCha12, seeded and reseeded by the operating system.
        rand::random()
    }
}
