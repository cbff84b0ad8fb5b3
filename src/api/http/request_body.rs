//! Reads request bodies within a size limit, a deadline and a shared memory budget.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{
    body::{Body as _, Incoming},
    header::{CONNECTION, HeaderValue},
};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout_at},
};

use super::{
    problem::{ErrorCode, Problem},
    response::Response,
};
use crate::wire::body::BODY_BYTES_MAX;

/// Orders and payments are far smaller, so they never use the budget.
const UNBUDGETED_BYTES: usize = 8 * 1024;
const BUDGET_BYTES: usize = 64 << 20;
/// Closing during an upload gives the client a reset instead of the 413, so the body is drained
/// up to this size.
const DRAINED_BYTES_MAX: usize = 32 << 20;
const DRAIN_IDLE_TIMEOUT: Duration = Duration::from_millis(500);

pub struct BodyReader {
    budget: Semaphore,
}

#[derive(Default)]
pub struct RequestBody<'a> {
    pub bytes: Bytes,
    _budget: Option<SemaphorePermit<'a>>,
}

impl BodyReader {
    pub fn new() -> Self {
        Self { budget: Semaphore::new(BUDGET_BYTES) }
    }

    pub async fn read_body(
        &self,
        body: &mut Incoming,
        deadline: Instant,
    ) -> Result<RequestBody<'_>, Problem> {
        if body.size_hint().lower() > BODY_BYTES_MAX as u64 {
            return Err(make_too_large_error());
        }
        timeout_at(deadline, self.collect_frames(body)).await.map_err(|_| {
            Problem::new(ErrorCode::RequestTimeout, "the body took over 3.5 seconds to arrive")
        })?
    }

    async fn collect_frames(&self, body: &mut Incoming) -> Result<RequestBody<'_>, Problem> {
        let mut bytes = Vec::new();
        let mut budget = None;
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| {
                Problem::new(ErrorCode::Malformed, format!("reading the body: {error}"))
            })?;
            let Ok(data) = frame.into_data() else { continue };
            let length = bytes.len() + data.len();
            if length > BODY_BYTES_MAX {
                return Err(make_too_large_error());
            } else if length > UNBUDGETED_BYTES {
                let permit = self.budget.try_acquire_many(data.len() as u32);
                let permit = permit.map_err(|_| {
                    Problem::new(ErrorCode::Overloaded, "too many large bodies at once")
                })?;
                match &mut budget {
                    Some(budget_permit) => SemaphorePermit::merge(budget_permit, permit),
                    None => budget = Some(permit),
                }
            }
            if bytes.is_empty() && body.is_end_stream() {
                return Ok(RequestBody { bytes: data, _budget: budget });
            }
            bytes.extend_from_slice(&data);
        }
        Ok(RequestBody { bytes: bytes.into(), _budget: budget })
    }
}

/// Drains an unread request body, or else sets `Connection: close` on `response`. Otherwise hyper
/// would close the connection silently, which fails the client's next request.
pub async fn drain_or_close(
    body: Incoming,
    expects_continue: bool,
    response: &mut Response,
    deadline: Instant,
) {
    // Polling the body would send `100 Continue`.
    let is_drained = body.is_end_stream() || !expects_continue && drain_body(body, deadline).await;
    if !is_drained {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
}

/// Returns whether the end of `body` was reached.
async fn drain_body(mut body: Incoming, deadline: Instant) -> bool {
    let mut drained_bytes = 0;
    while drained_bytes < DRAINED_BYTES_MAX {
        match timeout_at(deadline.min(Instant::now() + DRAIN_IDLE_TIMEOUT), body.frame()).await {
            Ok(Some(Ok(frame))) => drained_bytes += frame.data_ref().map_or(0, Bytes::len),
            Ok(None) => return true,
            Ok(Some(Err(_))) | Err(_) => break,
        }
    }
    false
}

fn make_too_large_error() -> Problem {
    Problem::new(ErrorCode::TooLarge, "the body is over 1 MiB")
}
