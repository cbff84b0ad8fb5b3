//! The tokio runtime. The command's own future and its supervised tasks run outside the worker
//! threads, in a `LocalSet` on the main thread. The projector waits for the database after each
//! batch, so it delays the other tasks there by one batch's row building at most.

use std::{num::NonZero, thread, time::Duration};

use anyhow::Result;
use tokio::{runtime::Builder, sync::oneshot, task::LocalSet};

/// Task polls between two I/O polls. Twice tokio's default gives fewer, larger frames.
const EVENT_INTERVAL: u32 = 127;
/// A blocking call to an unreachable broker may still be running at shutdown.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(500);

/// Reserves one core for the log's and the projector's threads, and for the kernel.
pub(super) fn get_default_thread_count() -> usize {
    (thread::available_parallelism().map_or(1, NonZero::get) - 1).max(1)
}

pub(super) fn block_on<T>(
    thread_count: usize,
    command: impl Future<Output = Result<T>>,
) -> Result<T> {
    // With one thread, work stealing only adds overhead: it wakes the actor once per request.
    let mut builder =
        if thread_count == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let runtime =
        builder.worker_threads(thread_count).event_interval(EVENT_INTERVAL).enable_all().build()?;
    let handle = runtime.handle().clone();
    let (stop_sender, stop_receiver) = oneshot::channel::<()>();
    let driver = thread::Builder::new().name("worker".into()).spawn(move || {
        runtime.block_on(stop_receiver).ok();
        runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
    })?;
    let result = handle.block_on(async { LocalSet::new().run_until(command).await });
    drop(stop_sender);
    driver.join().ok();
    result
}
