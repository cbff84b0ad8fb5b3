//! Exponential backoff with jitter, for the delays between retries.

use std::{ops::RangeInclusive, time::Duration};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

const DELAY_MAX: Duration = Duration::from_secs(1);

pub struct Backoff {
    builder: ExponentialBuilder,
    delays: ExponentialBackoff,
}

impl Backoff {
    /// Callers whose simultaneous retries would conflict must pass different values of
    /// `jitter_seed`.
    pub fn new(jitter_seed: u64) -> Self {
        Self::with_delays(Duration::from_millis(20)..=DELAY_MAX, jitter_seed)
    }

    pub fn with_delays(delay_range: RangeInclusive<Duration>, jitter_seed: u64) -> Self {
        let builder = ExponentialBuilder::new()
            .with_min_delay(*delay_range.start())
            .with_max_delay(*delay_range.end())
            .without_max_times()
            .with_jitter()
            .with_jitter_seed(jitter_seed);
        Self { builder, delays: builder.build() }
    }

    pub async fn wait_before_retry(&mut self) {
        tokio::time::sleep(self.delays.next().unwrap_or(DELAY_MAX)).await;
    }

    pub fn reset_delay(&mut self) {
        self.delays = self.builder.build();
    }
}
