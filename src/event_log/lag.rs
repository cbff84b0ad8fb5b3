//! A reader's lag, measured against the log's end offsets so that it rises during an outage.

use std::{collections::VecDeque, convert::Infallible, time::Duration};

use metrics::Gauge;
use tokio::time::Instant;

use super::{EventLog, Offset, PerPartition};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const SAMPLES_MAX: usize = 3600;

type Offsets = PerPartition<Offset>;

pub async fn report_lag(
    log: &dyn EventLog,
    get_reader_offsets: impl Fn() -> Offsets,
    records_gauge: Gauge,
    seconds_gauge: Gauge,
) -> Infallible {
    // The time of each sample of end offsets that the reader has not yet reached.
    let mut samples: VecDeque<(Instant, Offsets)> = VecDeque::new();
    loop {
        if let Ok(end_offsets) = log.fetch_end_offsets().await {
            let reader_offsets = get_reader_offsets();
            if samples.len() < SAMPLES_MAX {
                samples.push_back((Instant::now(), end_offsets));
            }
            samples.retain(|(_, end_offsets)| end_offsets.count_records_after(&reader_offsets) > 0);
            let age =
                samples.front().map_or(Duration::ZERO, |(sampled_at, _)| sampled_at.elapsed());
            records_gauge.set(end_offsets.count_records_after(&reader_offsets) as f64);
            seconds_gauge.set(age);
        }
        tokio::time::sleep(SAMPLE_INTERVAL).await;
    }
}
