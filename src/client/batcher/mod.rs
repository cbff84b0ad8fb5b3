//! Automatic batching of orders and payments. One call is in flight at a time, and the requests
//! that queue meanwhile are the next batch, so there is no timer.

mod batch;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result};
use bytes::Bytes;
use reqwest::{Method, StatusCode, header::CONTENT_TYPE};
use serde::Serialize;
use serde_json::json;
use tokio::{
    sync::{Mutex, mpsc},
    task::coop::unconstrained,
};

use self::batch::{Batch, PendingRequest};
use super::api_client::{ApiClient, ApiResponse, send_once};
use crate::{backoff::Backoff, wire::batch::REQUESTS_MAX};

/// One full batch can queue behind the one in flight.
const QUEUED_REQUESTS_MAX: usize = REQUESTS_MAX;

#[derive(Clone, Copy)]
pub enum BatchEndpoint {
    Orders,
    Payments,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ResultFormat {
    /// The single call's body.
    Full,
    /// `Prefer: return=minimal`.
    Minimal,
}

pub struct Batcher {
    /// The mutex is FIFO. Without it, a new caller could overtake one that was woken for a free
    /// slot and has not run yet.
    queue: Mutex<mpsc::Sender<PendingRequest>>,
}

impl BatchEndpoint {
    fn get_path(self) -> &'static str {
        match self {
            Self::Orders => "batch/orders",
            Self::Payments => "batch/payments",
        }
    }

    /// Sends an empty batch, to which a server from before batches responds with 404.
    pub async fn is_supported_by(self, client: &ApiClient) -> Result<bool> {
        let request =
            client.build_request(Method::POST, self.get_path()).json(&json!({"requests": []}));
        Ok(client.send_with_retries(request).await?.status != StatusCode::NOT_FOUND)
    }
}

impl Batcher {
    /// Spawns a task, which ends after the batcher is dropped.
    pub fn new(client: &ApiClient, endpoint: BatchEndpoint, result_format: ResultFormat) -> Self {
        let client = client.clone();
        Self::with_transport(move |body| {
            let mut request = client
                .build_request(Method::POST, endpoint.get_path())
                .header(CONTENT_TYPE, "application/json");
            if result_format == ResultFormat::Minimal {
                request = request.header("Prefer", "return=minimal");
            }
            send_once(request.body(body))
        })
    }

    fn with_transport<Call: Future<Output = Result<ApiResponse>> + Send + 'static>(
        send_body: impl FnMut(Bytes) -> Call + Send + 'static,
    ) -> Self {
        let (sender, receiver) = mpsc::channel(QUEUED_REQUESTS_MAX);
        tokio::spawn(send_batches(receiver, send_body));
        Self { queue: Mutex::new(sender) }
    }

    /// Returns the status and body of `request`'s own result, or an error if its whole call failed.
    /// Waits while the queue is full. Requests are sent in the order of their first poll.
    ///
    /// A request is retried as in `ApiClient::send_with_retries`, so an order should have an
    /// `idempotency_key`. Dropping the future cancels the request unless it has been sent.
    pub async fn send_request(&self, request: &impl Serialize) -> Result<ApiResponse> {
        let (request, result_receiver) = PendingRequest::new(request)?;
        // Tokio's cooperative yield would reorder the requests of a task that sends many at once.
        let result = unconstrained(async {
            self.queue.lock().await.send(request).await.ok()?;
            result_receiver.await.ok()
        });
        result.await.context("the batcher's task has stopped")?
    }
}

/// Requests to retry stay at the front of `batch`, and new ones join behind them. That keeps the
/// order, and other sales do not wait for the end of one sale's outage unless `batch` is full.
async fn send_batches<Call: Future<Output = Result<ApiResponse>>>(
    mut queue: mpsc::Receiver<PendingRequest>,
    mut send_body: impl FnMut(Bytes) -> Call,
) {
    let mut batch = Batch::default();
    let mut backoff = Backoff::new(rand::random());
    // Taken from `queue`, and not yet in `batch`.
    let mut next_request = None;
    loop {
        if !batch.is_empty() {
            backoff.wait_before_retry().await;
            batch.remove_cancelled_requests();
        } else {
            backoff.reset_delay();
            if next_request.is_none() {
                let Some(request) = queue.recv().await else { return };
                next_request = Some(request);
            }
        }
        while let Some(request) = next_request.take().or_else(|| queue.try_recv().ok()) {
            if !batch.has_capacity_for(&request) {
                next_request = Some(request);
                break;
            }
            batch.add_request(request);
        }
        if !batch.is_empty() {
            let response = send_body(batch.build_body()).await;
            batch.deliver_results(response);
        }
    }
}
