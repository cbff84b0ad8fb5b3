//! State shared by all simulated components: the seeded generator, logical clock and counters.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

/// A total order over calls and appends, including those within the same millisecond.
pub type LogicalTime = u64;

pub struct SimulationContext {
    rng: Mutex<Xoshiro256PlusPlus>,
    /// Depends on the seed, so that runs cover both low and high fault rates.
    fault_percent: u64,
    are_faults_disabled: AtomicBool,
    logical_time: AtomicU64,
    pub counters: Mutex<BTreeMap<&'static str, u64>>,
}

impl SimulationContext {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Mutex::new(Xoshiro256PlusPlus::seed_from_u64(seed)),
            fault_percent: [0, 1, 3, 8][seed as usize % 4],
            are_faults_disabled: AtomicBool::new(false),
            logical_time: AtomicU64::new(0),
            counters: Mutex::default(),
        }
    }

    pub fn sample_range(&self, range: Range<u64>) -> u64 {
        self.rng.lock().random_range(range)
    }

    pub fn sample_one_in(&self, count: u64) -> bool {
        self.sample_range(0..count) == 0
    }

    pub fn choose_item<T: Clone>(&self, items: &[T]) -> Option<T> {
        items.get(self.sample_range(0..items.len().max(1) as u64) as usize).cloned()
    }

    pub fn inject_fault(&self, name: &'static str) -> bool {
        let is_injected = !self.are_faults_disabled.load(Ordering::Relaxed)
            && self.sample_range(0..100) < self.fault_percent;
        if is_injected {
            self.increment_counter(name);
        }
        is_injected
    }

    pub fn disable_faults(&self) {
        self.are_faults_disabled.store(true, Ordering::Relaxed);
    }

    pub fn increment_counter(&self, name: &'static str) {
        *self.counters.lock().entry(name).or_default() += 1;
    }

    pub fn next_logical_time(&self) -> LogicalTime {
        self.logical_time.fetch_add(1, Ordering::Relaxed)
    }

    /// Sleeps for less than `delay_millis_max`. Each order of magnitude is about equally likely.
    pub async fn sleep_random_delay(&self, delay_millis_max: u64) {
        let millis = self.sample_range(0..delay_millis_max)
            >> self.sample_range(0..u64::from(delay_millis_max.ilog2()).max(1));
        tokio::time::sleep(Duration::from_millis(millis)).await;
    }
}
