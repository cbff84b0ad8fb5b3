//! Runs named background tasks, and restarts a task that panics.
//!
//! The tasks run on the main thread's `LocalSet` (see `runtime`), so they take no CPU time from the
//! HTTP threads.

use std::{future::pending, ops::RangeInclusive, panic::AssertUnwindSafe, time::Duration};

use anyhow::{Error, Result};
use futures_util::FutureExt;
use metrics::counter;
use tokio::{task::JoinSet, time::Instant};

use crate::backoff::Backoff;

const RESTART_DELAYS: RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(10);
/// A panic after a run of at least this duration resets the restart delay.
const STABLE_RUN_DURATION: Duration = Duration::from_secs(60);

/// Dropping it aborts its tasks, without waiting for them.
#[derive(Default)]
pub(super) struct Supervisor {
    tasks: JoinSet<Result<()>>,
}

impl Supervisor {
    /// Calls `run_task` in a new task, and again after each panic. A task that returns is not
    /// restarted, and its error is fatal. State that `run_task` captures must stay valid across a
    /// panic.
    pub fn spawn_task(
        &mut self,
        name: &'static str,
        run_task: impl AsyncFn() -> Result<()> + 'static,
    ) {
        self.tasks.spawn_local(run_with_restarts(name, run_task));
    }

    /// Returns the first fatal error, or `Ok` when every task has finished. Cancel safe.
    pub async fn join_tasks(&mut self) -> Result<()> {
        while let Some(joined) = self.tasks.join_next().await {
            joined??;
        }
        Ok(())
    }

    /// Never returns unless a task fails. Cancel safe.
    pub async fn wait_for_fatal_error(&mut self) -> Error {
        match self.join_tasks().await {
            Ok(()) => pending().await,
            Err(error) => error,
        }
    }

    /// Returns after every task has been dropped, which also ends its consumer group membership.
    pub async fn stop_tasks(&mut self) {
        self.tasks.shutdown().await;
    }
}

async fn run_with_restarts(
    name: &'static str,
    run_task: impl AsyncFn() -> Result<()>,
) -> Result<()> {
    // Registered before the first panic, so that the series starts at 0.
    let restart_counter = counter!("seckill_task_restarts_total", "task" => name);
    let mut backoff = Backoff::with_delays(RESTART_DELAYS, 0);
    loop {
        let started_at = Instant::now();
        if let Ok(result) = AssertUnwindSafe(run_task()).catch_unwind().await {
            return result;
        }
        // The panic hook has logged the message and its location.
        tracing::error!(task = name, "a task panicked and will be restarted");
        restart_counter.increment(1);
        if started_at.elapsed() >= STABLE_RUN_DURATION {
            backoff.reset_delay();
        }
        backoff.wait_before_retry().await;
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::RefCell, rc::Rc, thread};

    use anyhow::bail;
    use metrics_exporter_prometheus::PrometheusBuilder;
    use tokio::time::{sleep, timeout};

    use super::*;
    use crate::app::runtime::block_on;

    const TEST_TIMEOUT: Duration = Duration::from_secs(3600);

    /// Runs `test` on a `LocalSet`, with a paused clock.
    fn run_test<T>(test: impl AsyncFnOnce(&mut Supervisor) -> T) -> T {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_time().start_paused(true).build().unwrap();
        tokio::task::LocalSet::new().block_on(&runtime, test(&mut Supervisor::default()))
    }

    /// Supervises a task that panics after each of `run_durations`, and then finishes. Returns the
    /// delay before each restart.
    fn measure_restart_delays(run_durations: Vec<Duration>) -> Vec<Duration> {
        let start_times = Rc::new(RefCell::new(Vec::new()));
        run_test(async |supervisor| {
            let start_times = Rc::clone(&start_times);
            let run_durations = run_durations.clone();
            supervisor.spawn_task("faulty", async move || {
                let run_index = start_times.borrow().len();
                start_times.borrow_mut().push(Instant::now());
                let Some(&duration) = run_durations.get(run_index) else { return Ok(()) };
                sleep(duration).await;
                panic!("injected panic");
            });
            supervisor.join_tasks().await.unwrap();
        });
        let start_times = start_times.take();
        let runs = start_times.windows(2).zip(run_durations);
        runs.map(|(times, duration)| times[1] - times[0] - duration).collect()
    }

    #[test]
    fn each_panic_is_counted_and_restarts_the_task() {
        let recorder = PrometheusBuilder::new().build_recorder();
        let run_durations = vec![Duration::ZERO; 3];
        let delays =
            metrics::with_local_recorder(&recorder, || measure_restart_delays(run_durations));
        assert_eq!(delays.len(), 3);
        let metrics = recorder.handle().render();
        assert!(metrics.contains("seckill_task_restarts_total{task=\"faulty\"} 3\n"), "{metrics}");
    }

    #[test]
    fn restart_delay_grows_to_a_limit_and_resets_after_a_stable_run() {
        let mut run_durations = vec![Duration::ZERO; 12];
        run_durations.push(STABLE_RUN_DURATION);
        let delays = measure_restart_delays(run_durations);
        // Jitter at most doubles a delay.
        let includes_jitter = |delay: Duration, base: Duration| (base..=base * 2).contains(&delay);
        assert!(includes_jitter(delays[0], *RESTART_DELAYS.start()), "{delays:?}");
        assert!(includes_jitter(delays[11], *RESTART_DELAYS.end()), "{delays:?}");
        assert!(includes_jitter(delays[12], *RESTART_DELAYS.start()), "{delays:?}");
    }

    #[test]
    fn fatal_error_is_returned_while_another_task_keeps_panicking() {
        let error = run_test(async |supervisor| {
            supervisor.spawn_task("faulty", async || panic!("injected panic"));
            supervisor.spawn_task("fatal", async || {
                sleep(Duration::from_secs(1)).await;
                bail!("the log is corrupt")
            });
            timeout(TEST_TIMEOUT, supervisor.wait_for_fatal_error()).await.unwrap()
        });
        assert_eq!(format!("{error:#}"), "the log is corrupt");
    }

    #[test]
    fn finished_task_is_not_a_fatal_error() {
        run_test(async |supervisor| {
            supervisor.spawn_task("finite", async || Ok(()));
            assert!(timeout(TEST_TIMEOUT, supervisor.wait_for_fatal_error()).await.is_err());
        });
    }

    #[test]
    fn stop_returns_after_tasks_are_dropped() {
        run_test(async |supervisor| {
            let resource = Rc::new(());
            let task_resource = Rc::clone(&resource);
            supervisor.spawn_task("endless", async move || {
                let _guard = Rc::clone(&task_resource);
                pending().await
            });
            sleep(Duration::from_secs(1)).await;
            assert_eq!(Rc::strong_count(&resource), 3);
            supervisor.stop_tasks().await;
            assert_eq!(Rc::strong_count(&resource), 1);
        });
    }

    #[test]
    fn tasks_run_on_the_calling_thread_and_not_on_the_runtime_threads() {
        let main_thread = thread::current().id();
        for thread_count in [1, 2] {
            let command = async {
                let mut supervisor = Supervisor::default();
                supervisor.spawn_task("local", async move || {
                    let runtime_thread = tokio::spawn(async { thread::current().id() }).await?;
                    anyhow::ensure!(runtime_thread != main_thread);
                    anyhow::ensure!(thread::current().id() == main_thread);
                    Ok(())
                });
                supervisor.join_tasks().await
            };
            block_on(thread_count, command).unwrap();
        }
    }
}
