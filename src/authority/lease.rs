//! The lease: how long a leader may reply from memory without confirming its leadership in the log
//! (rule 5 of `docs/architecture.md`).

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use tokio::time::{Instant, timeout};

use crate::{
    backoff::Backoff,
    event_log::{Backend, EventLog, LogError, Partition},
};

/// An accepted frame proves that no newer leader replies until this long after it was sent.
const LEASE_DURATION: Duration = Duration::from_secs(1);
/// Allows for two machines' clocks running at different rates.
const CLOCK_DRIFT_MARGIN: Duration = Duration::from_millis(50);
/// After this long, a renewal falls back to an empty frame.
const INCREMENT_TIMEOUT: Duration = Duration::from_millis(500);
const TAKEOVER_INCREMENT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Lease {
    /// The instant from which `ends_after_micros` counts. `None` for the embedded log, whose file
    /// lock excludes other leaders.
    origin: Option<Instant>,
    ends_after_micros: AtomicU64,
}

impl Lease {
    /// Call after the claim is accepted. Increments the lease counter, so that no earlier leader
    /// can renew its lease, and waits until that lease has expired. A leader has no lease before
    /// its first frame, so both steps are skipped unless `has_frames`.
    pub async fn take_over_lease(
        log: &dyn EventLog,
        partition: Partition,
        has_frames: bool,
        jitter_seed: u64,
    ) -> Result<Self, LogError> {
        let is_shared = log.get_backend() != Backend::Embedded;
        if is_shared && has_frames {
            let mut backoff = Backoff::new(jitter_seed);
            loop {
                let increment = log.increment_lease_counter(partition);
                match timeout(TAKEOVER_INCREMENT_TIMEOUT, increment).await {
                    Ok(Ok(_)) => break,
                    Ok(Err(error @ LogError::Fatal(_))) => return Err(error),
                    Ok(Err(error @ LogError::Unavailable(_))) => {
                        tracing::warn!(%partition, %error, "cannot revoke the previous leader's lease yet")
                    }
                    Err(_) => {}
                }
                backoff.wait_before_retry().await;
            }
            tokio::time::sleep(LEASE_DURATION + CLOCK_DRIFT_MARGIN).await;
        }
        Ok(Self { origin: is_shared.then(Instant::now), ends_after_micros: AtomicU64::new(0) })
    }

    /// `sent_at` is when an accepted frame or a confirmed increment was sent, not when it was
    /// acknowledged: a new leader may have started its wait in between.
    pub fn renew_from(&self, sent_at: Instant) {
        let ends_after =
            self.origin.map_or(Duration::ZERO, |origin| sent_at + LEASE_DURATION - origin);
        self.ends_after_micros.store(ends_after.as_micros() as u64, Ordering::Release);
    }

    /// A reply is current if this returns true after the reply was decided.
    pub fn is_valid(&self) -> bool {
        let get_ends_after =
            || Duration::from_micros(self.ends_after_micros.load(Ordering::Acquire));
        self.origin.is_none_or(|origin| origin.elapsed() < get_ends_after())
    }
}

/// Renews a lease without growing the log. A new leader increments the counter after its claim. So
/// if a frame was accepted after the counter read `n`, and every increment since has been this
/// leader's own, any new leader has yet to start its wait.
#[derive(Default)]
pub(super) struct LeaseCounter {
    last_value: Option<u64>,
    is_confirmed_by_frame: bool,
}

impl LeaseCounter {
    /// If this returns false, the caller must append a frame to renew `lease`.
    pub async fn try_renew_lease(
        &mut self,
        log: &dyn EventLog,
        partition: Partition,
        lease: &Lease,
    ) -> bool {
        let sent_at = Instant::now();
        let result = timeout(INCREMENT_TIMEOUT, log.increment_lease_counter(partition)).await;
        let value = result.ok().and_then(Result::ok);
        self.is_confirmed_by_frame &=
            value.is_some() && value == self.last_value.map(|last_value| last_value + 1);
        self.last_value = value;
        if self.is_confirmed_by_frame {
            lease.renew_from(sent_at);
        }
        self.is_confirmed_by_frame
    }

    pub fn record_accepted_frame(&mut self) {
        self.is_confirmed_by_frame = true;
    }
}
