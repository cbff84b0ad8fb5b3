//! Limits open connections to `connections_max`, and detects idle ones.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, sleep_until, timeout_at},
};

/// Applies while no slot is free, so that a payment does not wait behind idle connections.
const IDLE_TIMEOUT_WHEN_FULL: Duration = Duration::from_secs(1);

/// Limits the open connections of one listener.
pub struct ConnectionLimiter {
    slots: Arc<Semaphore>,
    is_full: AtomicBool,
    became_full: Notify,
    idle_timeout: Duration,
}

pub struct ConnectionSlot {
    limiter: Arc<ConnectionLimiter>,
    acquired_at: Instant,
    last_request_millis: AtomicU64,
    is_busy: AtomicBool,
    _permit: OwnedSemaphorePermit,
}

impl ConnectionLimiter {
    pub fn new(connections_max: usize, idle_timeout: Duration) -> Arc<Self> {
        let slots = Arc::new(Semaphore::new(connections_max));
        Arc::new(Self {
            slots,
            is_full: AtomicBool::new(false),
            became_full: Notify::new(),
            idle_timeout,
        })
    }

    /// Waits for a free slot, and only then awaits `accept`.
    pub async fn acquire_slot<T>(
        self: &Arc<Self>,
        accept: impl Future<Output = T>,
    ) -> (T, ConnectionSlot) {
        if self.slots.available_permits() == 0 {
            self.is_full.store(true, Relaxed);
            self.became_full.notify_waiters();
        }
        let permit =
            Arc::clone(&self.slots).acquire_owned().await.expect("the semaphore is never closed");
        self.is_full.store(false, Relaxed);
        let stream = accept.await;
        let slot = ConnectionSlot {
            limiter: Arc::clone(self),
            acquired_at: Instant::now(),
            last_request_millis: 0.into(),
            is_busy: false.into(),
            _permit: permit,
        };
        (stream, slot)
    }
}

impl ConnectionSlot {
    pub fn record_request_start(&self, arrived_at: Instant) {
        self.last_request_millis.store((arrived_at - self.acquired_at).as_millis() as u64, Relaxed);
        self.is_busy.store(true, Relaxed);
    }

    pub fn record_request_end(&self) {
        self.is_busy.store(false, Relaxed);
    }

    pub fn is_busy(&self) -> bool {
        self.is_busy.load(Relaxed)
    }

    pub fn is_limiter_full(&self) -> bool {
        self.limiter.is_full.load(Relaxed)
    }

    /// One timer per connection costs less than hyper's, which is reset for each request.
    pub async fn wait_until_idle(&self) {
        let get_last_request_time =
            || self.acquired_at + Duration::from_millis(self.last_request_millis.load(Relaxed));
        loop {
            let idle_since = get_last_request_time();
            let became_full = self.limiter.became_full.notified();
            let idle_duration = idle_since.elapsed();
            let is_full = self.limiter.is_full.load(Relaxed);
            if idle_duration < IDLE_TIMEOUT_WHEN_FULL {
                sleep_until(idle_since + IDLE_TIMEOUT_WHEN_FULL).await;
            } else if self.is_busy.load(Relaxed) {
                sleep(IDLE_TIMEOUT_WHEN_FULL).await;
            } else if is_full || idle_duration >= self.limiter.idle_timeout {
                return;
            } else {
                timeout_at(idle_since + self.limiter.idle_timeout, became_full).await.ok();
            }
        }
    }
}
