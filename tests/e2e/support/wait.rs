//! Polling with a timeout.

use std::time::{Duration, Instant};

use serde_json::Value;

/// The timeout of each wait. Only a failing test reaches it.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(60);

/// `SECKILL_TEST_PRELOAD_ORDERS`: the number of orders that `BackgroundLoad` preloads into `mug`.
/// The timeout of `wait_until` grows with it, because replay takes longer.
pub fn get_preload_order_count() -> usize {
    std::env::var("SECKILL_TEST_PRELOAD_ORDERS").map_or(0, |count| count.parse().unwrap())
}

fn get_test_timeout() -> Duration {
    TEST_TIMEOUT * (1 + get_preload_order_count() as u32 / 200_000)
}

/// Polls `probe` until it returns `Ok`, and panics at the timeout.
pub async fn wait_until<T, E: std::fmt::Debug>(mut probe: impl AsyncFnMut() -> Result<T, E>) -> T {
    let started_at = Instant::now();
    loop {
        match probe().await {
            Ok(value) => return value,
            Err(last_error) => {
                assert!(
                    started_at.elapsed() < get_test_timeout(),
                    "timed out; the last result was {last_error:?}"
                )
            }
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

pub async fn wait_until_equal<T: PartialEq<U> + std::fmt::Debug, U: std::fmt::Debug>(
    expected: U,
    mut probe: impl AsyncFnMut() -> T,
) {
    wait_until(async || match probe().await {
        actual if actual == expected => Ok(()),
        actual => Err(format!("expected {expected:?}, got {actual:?}")),
    })
    .await;
}

/// Waits until the system clock passes `time`, an RFC 3339 string.
pub async fn wait_until_past(time: &Value) {
    let time: jiff::Timestamp = time.as_str().unwrap().parse().unwrap();
    wait_until_equal(true, async || jiff::Timestamp::now() > time).await;
}
