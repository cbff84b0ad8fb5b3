//! The requests of one call: their size limits, their body, and the delivery of their results.

use std::{error::Error, mem, sync::Arc};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::{sync::oneshot, time::Instant};

use crate::{
    client::api_client::{ApiResponse, should_retry},
    wire::{batch::REQUESTS_MAX, body::BODY_BYTES_MAX},
};

const BODY_PREFIX: &str = r#"{"requests":["#;
const BODY_SUFFIX: &str = "]}";
/// For the requests and the commas between them.
const LIST_BYTES_MAX: usize = BODY_BYTES_MAX - BODY_PREFIX.len() - BODY_SUFFIX.len();

pub(super) struct PendingRequest {
    json: Vec<u8>,
    result_sender: oneshot::Sender<Result<ApiResponse>>,
}

#[derive(Default)]
pub(super) struct Batch {
    /// Each request, and the time of its first attempt.
    requests: Vec<(PendingRequest, Instant)>,
    /// The length of the requests' JSON, with a comma after each.
    list_bytes: usize,
}

#[derive(Deserialize)]
struct ResponseBody<'a> {
    #[serde(borrow)]
    results: Vec<RawResult<'a>>,
}

#[derive(Deserialize)]
struct RawResult<'a> {
    status: u16,
    #[serde(borrow)]
    body: &'a RawValue,
}

impl PendingRequest {
    /// Fails if `request` does not fit an empty batch.
    pub fn new(request: &impl Serialize) -> Result<(Self, oneshot::Receiver<Result<ApiResponse>>)> {
        let json = serde_json::to_vec(request).context("the request cannot be serialized")?;
        ensure!(
            json.len() <= LIST_BYTES_MAX,
            "the request has {} bytes, and the limit is {LIST_BYTES_MAX}",
            json.len()
        );
        let (result_sender, result_receiver) = oneshot::channel();
        Ok((Self { json, result_sender }, result_receiver))
    }
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn has_capacity_for(&self, request: &PendingRequest) -> bool {
        self.requests.len() < REQUESTS_MAX && self.list_bytes + request.json.len() <= LIST_BYTES_MAX
    }

    pub fn add_request(&mut self, request: PendingRequest) {
        self.add_unless_cancelled(request, Instant::now());
    }

    pub fn remove_cancelled_requests(&mut self) {
        for (request, first_sent_at) in mem::take(self).requests {
            self.add_unless_cancelled(request, first_sent_at);
        }
    }

    fn add_unless_cancelled(&mut self, request: PendingRequest, first_sent_at: Instant) {
        if !request.result_sender.is_closed() {
            self.list_bytes += request.json.len() + 1;
            self.requests.push((request, first_sent_at));
        }
    }

    pub fn build_body(&self) -> Bytes {
        let mut body = Vec::with_capacity(BODY_PREFIX.len() + self.list_bytes + BODY_SUFFIX.len());
        body.extend(BODY_PREFIX.as_bytes());
        for (request, _) in &self.requests {
            body.extend(&request.json);
            body.push(b',');
        }
        body.pop_if(|byte| *byte == b',');
        body.extend(BODY_SUFFIX.as_bytes());
        body.into()
    }

    /// Sends each caller its part of `response`. Only the requests to retry remain in the batch.
    pub fn deliver_results(&mut self, response: Result<ApiResponse>) {
        let requests = mem::take(self).requests;
        let call_status = response.as_ref().ok().map(|response| response.status);
        match response.and_then(|response| split_response(&response, requests.len())) {
            Ok(results) => {
                for (request, result) in requests.into_iter().zip(results) {
                    self.finish_attempt(request, Some(result.status), || Ok(result));
                }
            }
            Err(error) => {
                let cause: Arc<dyn Error + Send + Sync> = error.into_boxed_dyn_error().into();
                for request in requests {
                    self.finish_attempt(request, call_status, || {
                        Err(Arc::clone(&cause)).context("the batch call failed")
                    });
                }
            }
        }
    }

    fn finish_attempt(
        &mut self,
        (request, first_sent_at): (PendingRequest, Instant),
        status: Option<StatusCode>,
        build_result: impl FnOnce() -> Result<ApiResponse>,
    ) {
        if should_retry(status, first_sent_at) {
            self.add_unless_cancelled(request, first_sent_at);
        } else {
            request.result_sender.send(build_result()).ok();
        }
    }
}

fn split_response(response: &ApiResponse, request_count: usize) -> Result<Vec<ApiResponse>> {
    let ResponseBody { results } = response.parse_body()?;
    ensure!(
        results.len() == request_count,
        "the response has {} results for {request_count} requests",
        results.len()
    );
    let convert_result = |RawResult { status, body }| {
        let status = StatusCode::from_u16(status)
            .with_context(|| format!("a result has the status {status}"))?;
        Ok(ApiResponse { status, body: response.body.slice_ref(body.get().as_bytes()) })
    };
    results.into_iter().map(convert_result).collect()
}
