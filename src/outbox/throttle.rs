//! Limits one destination's concurrent requests, and pauses or disables them.

use std::{
    future::pending,
    sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use metrics::{Gauge, gauge};
use tokio::{
    sync::{Mutex, Semaphore, SemaphorePermit},
    time::{Instant, sleep, sleep_until},
};

use super::destination::{Destination, Receiver};

const WEBHOOK_CONCURRENCY_MIN: usize = 16;
const TOPIC_CONCURRENCY: usize = 256;
/// A slower response means that requests are queueing at the receiver.
const HEALTHY_LATENCY_MAX: Duration = Duration::from_secs(1);
/// The circuit breaker: after this many failures in a row, each kind of attempt starts once per `PROBE_INTERVAL`.
const FAILURES_BEFORE_PROBING: u64 = 256;
const PROBE_INTERVAL: Duration = Duration::from_millis(50);

/// The kinds are rate-limited separately, so that retries cannot delay new events.
#[derive(Clone, Copy)]
pub(super) enum AttemptKind {
    First,
    Retry,
}

pub(super) struct Throttle {
    permits: Semaphore,
    /// Half of the lowest limit, so that retries that hang leave permits for new events.
    retry_permits: Semaphore,
    concurrency: AtomicUsize,
    concurrency_min: usize,
    concurrency_max: usize,
    consecutive_failure_count: AtomicU64,
    /// By `AttemptKind`.
    probe_queues: [Mutex<()>; 2],
    paused_until: parking_lot::Mutex<Instant>,
    is_disabled: AtomicBool,
    concurrency_gauge: Gauge,
    disabled_gauge: Gauge,
}

pub(super) struct RequestPermit<'a> {
    permit: SemaphorePermit<'a>,
    started_at: Instant,
    _retry_permit: Option<SemaphorePermit<'a>>,
}

impl Throttle {
    pub fn new(destination: &Destination) -> Self {
        let (concurrency_min, concurrency_max) = match &destination.receiver {
            Receiver::Webhook(webhook) => {
                (WEBHOOK_CONCURRENCY_MIN.min(webhook.concurrency_max), webhook.concurrency_max)
            }
            Receiver::Topic(_) => (TOPIC_CONCURRENCY, TOPIC_CONCURRENCY),
        };
        let concurrency_gauge =
            gauge!("seckill_outbox_concurrency", destination.get_metric_labels());
        concurrency_gauge.set(concurrency_min as f64);
        Self {
            permits: Semaphore::new(concurrency_min),
            retry_permits: Semaphore::new(concurrency_min.div_ceil(2)),
            concurrency: concurrency_min.into(),
            concurrency_min,
            concurrency_max,
            consecutive_failure_count: 0.into(),
            probe_queues: Default::default(),
            paused_until: Instant::now().into(),
            is_disabled: false.into(),
            concurrency_gauge,
            disabled_gauge: gauge!("seckill_outbox_disabled", destination.get_metric_labels()),
        }
    }

    pub async fn acquire_permit(&self, kind: AttemptKind) -> RequestPermit<'_> {
        if self.is_probing() {
            let _queue_head = self.probe_queues[kind as usize].lock().await;
            if self.is_probing() {
                sleep(PROBE_INTERVAL).await;
            }
        }
        let _retry_permit = match kind {
            AttemptKind::First => None,
            AttemptKind::Retry => self.retry_permits.acquire().await.ok(),
        };
        RequestPermit { _retry_permit, ..self.acquire_unpaced_permit().await }
    }

    pub async fn acquire_unpaced_permit(&self) -> RequestPermit<'_> {
        let permit = self.permits.acquire().await.expect("the semaphore is never closed");
        while let Some(resume_at) = self.get_resume_time() {
            sleep_until(resume_at).await;
        }
        if self.is_disabled.load(Relaxed) {
            pending::<()>().await;
        }
        RequestPermit { permit, started_at: Instant::now(), _retry_permit: None }
    }

    /// Each fast success at the limit raises the limit by one, and anything else lowers it by one.
    pub fn release_permit(&self, request: RequestPermit<'_>, is_success: bool) {
        if is_success {
            self.consecutive_failure_count.store(0, Relaxed);
        } else {
            self.consecutive_failure_count.fetch_add(1, Relaxed);
        }
        let is_healthy = is_success && request.started_at.elapsed() < HEALTHY_LATENCY_MAX;
        let try_adjust = |change: isize| {
            let adjust = |limit: usize| {
                let allowed = self.concurrency_min..=self.concurrency_max;
                limit.checked_add_signed(change).filter(|limit| allowed.contains(limit))
            };
            self.concurrency.try_update(Relaxed, Relaxed, adjust).is_ok()
        };
        if is_healthy && self.permits.available_permits() == 0 && try_adjust(1) {
            self.permits.add_permits(1);
        } else if !is_healthy && try_adjust(-1) {
            request.permit.forget();
        }
        self.concurrency_gauge.set(self.concurrency.load(Relaxed) as f64);
    }

    pub fn pause_requests(&self, duration: Duration) {
        let mut paused_until = self.paused_until.lock();
        *paused_until = (Instant::now() + duration).max(*paused_until);
    }

    /// Until the process ends. Returns false if they already were.
    pub fn disable_requests(&self) -> bool {
        self.disabled_gauge.set(1);
        !self.is_disabled.swap(true, Relaxed)
    }

    fn get_resume_time(&self) -> Option<Instant> {
        Some(*self.paused_until.lock()).filter(|&time| time > Instant::now())
    }

    fn is_probing(&self) -> bool {
        self.consecutive_failure_count.load(Relaxed) >= FAILURES_BEFORE_PROBING
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::domain::TenantId;

    #[tokio::test]
    async fn hanging_retries_leave_half_of_the_permits_to_new_events() {
        let receiver = Receiver::Topic("events".into());
        let destination = Destination {
            tenant: TenantId::default(),
            name: "events".into(),
            since: None,
            receiver,
        };
        let throttle = Throttle::new(&destination);
        let take_all_permits = |kind| {
            let try_acquire =
                || tokio::task::unconstrained(throttle.acquire_permit(kind)).now_or_never();
            Vec::from_iter(std::iter::from_fn(try_acquire))
        };
        let retries = take_all_permits(AttemptKind::Retry);
        assert_eq!(
            [retries.len(), take_all_permits(AttemptKind::First).len()],
            [TOPIC_CONCURRENCY / 2; 2]
        );
    }
}
