//! Diagnostics on standard error. Logging never blocks: a dedicated thread writes, and lines are
//! dropped when its queue is full or their call site exceeds the rate limit.

use std::{
    collections::HashMap,
    convert::Infallible,
    io::IsTerminal,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use metrics::counter;
use parking_lot::Mutex;
use tracing::{Event, Level, Metadata, Subscriber, callsite::Identifier};
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    layer::{Context, SubscriberExt},
    util::SubscriberInitExt,
};

use crate::cli::{CommonFlags, LogFormat};

const QUEUED_LINES_MAX: usize = 4096;
const RATE_LIMIT_WINDOW: Duration = Duration::from_secs(10);
/// Above the partition count, since one outage logs from one call site for each partition.
const LINES_PER_WINDOW_MAX: u64 = 20;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Logging {
    writer: WorkerGuard,
    pub dropped_lines: DroppedLines,
}

#[derive(Clone)]
pub(super) struct DroppedLines {
    queue_full: ErrorCounter,
    rate_limiter: RateLimiter,
}

/// Limits warnings and errors by call site.
#[derive(Clone, Default)]
struct RateLimiter(Arc<Mutex<HashMap<Identifier, CallSiteWindow>>>);

struct CallSiteWindow {
    metadata: &'static Metadata<'static>,
    started_at: Instant,
    line_count: u64,
    unreported_drop_count: u64,
}

impl Logging {
    pub fn start_logging(flags: &CommonFlags) -> Self {
        // Libraries' debug output may quote their settings, which include secrets.
        let filter = Targets::new()
            .with_default(flags.log_level.min(Level::WARN))
            .with_target("seckill", flags.log_level);
        let (queue, writer) = NonBlockingBuilder::default()
            .lossy(true)
            .buffered_lines_limit(QUEUED_LINES_MAX)
            .finish(std::io::stderr());
        let dropped_lines = DroppedLines {
            queue_full: queue.error_counter(),
            rate_limiter: RateLimiter::default(),
        };
        let output = tracing_subscriber::fmt::layer()
            .with_writer(queue)
            .with_target(false)
            .log_internal_errors(false);
        let output = match flags.log_format {
            LogFormat::Text => output.with_ansi(std::io::stderr().is_terminal()).boxed(),
            LogFormat::Json => output.json().flatten_event(true).boxed(),
        };
        let rate_limiter = dropped_lines.rate_limiter.clone();
        tracing_subscriber::registry().with(filter).with(rate_limiter).with(output).init();
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(panic = panic.to_string(), "a bug in seckill")
        }));
        Self { writer, dropped_lines }
    }

    /// Drops the guard on another thread: if the queue is full, the guard prints to standard
    /// output, which may be the same full pipe.
    pub fn flush_queue(self) {
        let (sender, flushed) = std::sync::mpsc::channel::<()>();
        thread::spawn(move || drop((self.writer, sender)));
        flushed.recv_timeout(FLUSH_TIMEOUT).ok();
    }
}

impl DroppedLines {
    pub async fn report_counts(&self) -> Infallible {
        let queue_full = counter!("seckill_log_lines_dropped_total", "cause" => "queue_full");
        let rate_limited = counter!("seckill_log_lines_dropped_total", "cause" => "rate_limited");
        loop {
            queue_full.absolute(self.queue_full.dropped_lines() as u64);
            for (metadata, line_count) in self.rate_limiter.take_drop_counts() {
                rate_limited.increment(line_count);
                let (file, line) = (metadata.file(), metadata.line());
                tracing::warn!(line_count, file, line, "repeated log lines were suppressed");
            }
            tokio::time::sleep(RATE_LIMIT_WINDOW).await;
        }
    }
}

impl RateLimiter {
    fn take_drop_counts(&self) -> Vec<(&'static Metadata<'static>, u64)> {
        let mut windows = self.0.lock();
        windows
            .values_mut()
            .filter(|window| window.unreported_drop_count > 0)
            .map(|window| (window.metadata, std::mem::take(&mut window.unreported_drop_count)))
            .collect()
    }
}

impl<S: Subscriber> Layer<S> for RateLimiter {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let metadata = event.metadata();
        if *metadata.level() > Level::WARN {
            return true;
        }
        let now = Instant::now();
        let mut windows = self.0.lock();
        let window = windows.entry(metadata.callsite()).or_insert(CallSiteWindow {
            metadata,
            started_at: now,
            line_count: 0,
            unreported_drop_count: 0,
        });
        if now - window.started_at >= RATE_LIMIT_WINDOW {
            (window.started_at, window.line_count) = (now, 0);
        }
        window.line_count += 1;
        let is_allowed = window.line_count <= LINES_PER_WINDOW_MAX;
        window.unreported_drop_count += u64::from(!is_allowed);
        is_allowed
    }
}
