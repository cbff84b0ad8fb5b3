//! The process's time: the monotonic clock plus an offset that follows the system clock only in
//! small steps. A system clock that jumps therefore expires no hold and ends no sale.

use std::{
    convert::Infallible,
    sync::{
        LazyLock,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use metrics::gauge;
use rustix::time::{ClockId, clock_gettime};

use crate::domain::Timestamp;

/// A larger step of the system clock is ignored until the operator accepts it.
pub const STEP_MAX: Duration = Duration::from_secs(60);
const STEP_MICROS_MAX: i64 = STEP_MAX.as_micros() as i64;
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// A sample is repeated if the thread was descheduled for longer between its clock reads.
const SAMPLE_MICROS_MAX: i64 = 500;

/// Both clocks advance while the machine is suspended, so a resume is not a step.
const MONOTONIC_CLOCK: ClockId = cfg_select! {
    target_os = "linux" => ClockId::Boottime,
    _ => ClockId::Monotonic,
};

static OFFSET_MICROS: LazyLock<AtomicI64> = LazyLock::new(|| Sample::read().get_offset().into());
/// The earliest time of any replayed item's last event; `i64::MAX` if there is none.
static LOG_TIME_MICROS: AtomicI64 = AtomicI64::new(i64::MAX);

pub fn get_time() -> Timestamp {
    let offset_micros = OFFSET_MICROS.load(Relaxed);
    let millis = (read_monotonic_micros() + offset_micros) / 1000;
    Timestamp::saturating_from_millis(millis.max(0).cast_unsigned())
}

pub fn observe_log_time(time: Timestamp) {
    LOG_TIME_MICROS.fetch_min(time.as_millis().cast_signed() * 1000, Relaxed);
}

/// Follows the system clock, whatever its step. Returns the step in seconds.
pub fn accept_system_time() -> f64 {
    let offset_micros = Sample::read().get_offset();
    LOG_TIME_MICROS.store(i64::MAX, Relaxed);
    let step_micros = offset_micros - OFFSET_MICROS.swap(offset_micros, Relaxed);
    (step_micros / 1000) as f64 / 1e3
}

/// Follows small steps of the system clock, and reports large ones.
pub async fn monitor_system_clock() -> Infallible {
    let ignored_step_seconds = gauge!("seckill_clock_step_seconds");
    let mut was_ignoring = false;
    loop {
        let offset_micros = OFFSET_MICROS.load(Relaxed);
        let sample = Sample::read();
        let is_ignoring = !sample.is_plausible(offset_micros, LOG_TIME_MICROS.load(Relaxed));
        let step_seconds = (sample.get_offset() - offset_micros) / 1_000_000;
        if !is_ignoring {
            if step_seconds.unsigned_abs() > STEP_MAX.as_secs() {
                tracing::warn!(
                    step_seconds,
                    "following a step of the system clock, which was behind every item in the log"
                );
            }
            // Fails only if `accept_system_time` has just stored a newer offset.
            let new_offset = sample.get_offset();
            OFFSET_MICROS.compare_exchange(offset_micros, new_offset, Relaxed, Relaxed).ok();
        }
        ignored_step_seconds.set(if is_ignoring { step_seconds as f64 } else { 0.0 });
        if is_ignoring && !was_ignoring {
            tracing::error!(
                step_seconds,
                "the system clock has stepped and is ignored; time advances by the monotonic \
                 clock. If the new time is correct, call POST /v1/clock/reset"
            );
        } else if was_ignoring && !is_ignoring {
            tracing::info!("following the system clock again");
        }
        was_ignoring = is_ignoring;
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}

/// Both clocks at one instant.
#[derive(Clone, Copy)]
struct Sample {
    monotonic_micros: i64,
    system_micros: i64,
}

impl Sample {
    fn read() -> Self {
        loop {
            let monotonic_micros = read_monotonic_micros();
            let system_micros = jiff::Timestamp::now().as_microsecond();
            if read_monotonic_micros() - monotonic_micros <= SAMPLE_MICROS_MAX {
                return Self { monotonic_micros, system_micros };
            }
        }
    }

    fn get_offset(self) -> i64 {
        self.system_micros - self.monotonic_micros
    }

    /// A large step is plausible if it moves the time from before every item's last event to after
    /// one, as when NTP corrects a machine that booted in 1970.
    fn is_plausible(self, offset_micros: i64, log_time_micros: i64) -> bool {
        let is_behind_log = |time_micros: i64| time_micros + STEP_MICROS_MAX < log_time_micros;
        let is_small_step = (self.get_offset() - offset_micros).abs() <= STEP_MICROS_MAX;
        let is_confirmed_by_log = is_behind_log(self.monotonic_micros + offset_micros)
            && !is_behind_log(self.system_micros);
        is_small_step || is_confirmed_by_log
    }
}

fn read_monotonic_micros() -> i64 {
    let time = clock_gettime(MONOTONIC_CLOCK);
    time.tv_sec * 1_000_000 + time.tv_nsec / 1000
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The process's own time is 1,000 s.
    fn is_plausible(system_seconds: i64, log_seconds: i64) -> bool {
        let sample = Sample { monotonic_micros: 0, system_micros: system_seconds * 1_000_000 };
        sample.is_plausible(1000 * 1_000_000, log_seconds * 1_000_000)
    }

    #[test]
    fn steps_over_one_minute_are_ignored_in_both_directions() {
        let results = [939, 940, 1060, 1061].map(|system| is_plausible(system, 990));
        assert_eq!(results, [false, true, true, false]);
    }

    #[test]
    fn large_step_is_followed_if_it_catches_up_with_the_log() {
        assert_eq!([4000, 5000].map(|system| is_plausible(system, 5000)), [false, true]);
    }
}
