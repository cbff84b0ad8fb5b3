//! Delays hold expiry after an interval in which payments could not be committed.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::domain::Timestamp;

/// The interval at which a term calls [`GracePeriodTimer::record_heartbeat`].
pub(super) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// A longer gap between heartbeats means a suspended process or a clock step, during which no
/// payment could be committed.
const HEARTBEAT_GAP_MAX: Duration = Duration::from_millis(2500);

/// Holds with a deadline at or before `cutoff` do not expire until `ends_at`.
#[derive(Clone, Copy, Debug)]
pub(super) struct GracePeriod {
    pub cutoff: Timestamp,
    pub ends_at: Instant,
}

impl GracePeriod {
    fn new(cutoff: Timestamp, duration: Duration) -> Self {
        Self { cutoff, ends_at: Instant::now() + duration }
    }
}

pub(super) struct GracePeriodTimer {
    duration: Duration,
    state: Mutex<TimerState>,
}

struct TimerState {
    last_heartbeat_at: Timestamp,
    grace_period: GracePeriod,
}

impl GracePeriodTimer {
    /// Starts a grace period, because no buyer could pay while the partition had no leader.
    pub fn new(duration: Duration, now: Timestamp) -> Self {
        let grace_period = GracePeriod::new(now, duration);
        Self { duration, state: Mutex::new(TimerState { last_heartbeat_at: now, grace_period }) }
    }

    pub fn restart_grace_period(&self, now: Timestamp) {
        self.state.lock().grace_period = GracePeriod::new(now, self.duration);
    }

    /// Restarts the grace period after a gap above `HEARTBEAT_GAP_MAX`. Returns it if it is active.
    pub fn record_heartbeat(&self, now: Timestamp) -> Option<GracePeriod> {
        let mut state = self.state.lock();
        if now.duration_since(state.last_heartbeat_at) > HEARTBEAT_GAP_MAX {
            state.grace_period = GracePeriod::new(now, self.duration);
        }
        state.last_heartbeat_at = now;
        Some(state.grace_period).filter(|grace_period| Instant::now() < grace_period.ends_at)
    }
}
