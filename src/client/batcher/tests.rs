use std::{io, ops::Range, sync::Arc, time::Duration};

use anyhow::anyhow;
use futures_util::{FutureExt, future::join_all};
use serde_json::Value;
use tokio::{
    sync::oneshot,
    task::JoinHandle,
    time::{Instant, timeout},
};

use super::*;
use crate::client::api_client::RETRY_TIME_MAX;

const MEBIBYTE: usize = 1 << 20;

/// A batcher whose calls the test receives and responds to.
struct Fixture {
    batcher: Arc<Batcher>,
    calls: mpsc::UnboundedReceiver<MockCall>,
}

struct MockCall {
    body_bytes: usize,
    requests: Vec<Value>,
    response_sender: oneshot::Sender<Result<ApiResponse>>,
}

type Caller = JoinHandle<Result<ApiResponse>>;

impl Fixture {
    fn new() -> Self {
        let (call_sender, calls) = mpsc::unbounded_channel();
        let batcher = Batcher::with_transport(move |body| {
            let mut json: Value = serde_json::from_slice(&body).unwrap();
            let requests = serde_json::from_value(json["requests"].take()).unwrap();
            let (response_sender, response) = oneshot::channel();
            call_sender.send(MockCall { body_bytes: body.len(), requests, response_sender }).ok();
            async { response.await? }
        });
        Self { batcher: Arc::new(batcher), calls }
    }

    /// Polls the request once before it returns, which fixes its position in the queue.
    fn start_request(&self, request: impl Into<Value>) -> Caller {
        let (batcher, request) = (Arc::clone(&self.batcher), request.into());
        let mut result = async move { batcher.send_request(&request).await }.boxed();
        assert!((&mut result).now_or_never().is_none());
        tokio::spawn(result)
    }

    fn start_requests(&self, ids: Range<usize>) -> Vec<Caller> {
        ids.map(|id| self.start_request(id)).collect()
    }

    async fn receive_call(&mut self) -> MockCall {
        timeout(RETRY_TIME_MAX, self.calls.recv()).await.expect("no call was sent").unwrap()
    }

    async fn expect_call(&mut self, expected_ids: impl IntoIterator<Item = usize>) -> MockCall {
        let call = self.receive_call().await;
        assert_eq!(call.requests, Vec::from_iter(expected_ids));
        call
    }

    /// The clock is paused, so the timeout elapses only when every task is idle.
    async fn expect_no_call(&mut self) {
        assert!(timeout(RETRY_TIME_MAX, self.calls.recv()).await.is_err());
    }

    /// Responds to every call until `caller` has its result.
    async fn respond_until_finished(
        &mut self,
        mut caller: Caller,
        respond_to_call: impl Fn(MockCall),
    ) -> Result<ApiResponse> {
        loop {
            tokio::select! {
                result = &mut caller => return result.unwrap(),
                call = self.receive_call() => respond_to_call(call),
            }
        }
    }
}

impl MockCall {
    fn respond_with_body(self, status: u16, body: &Value) {
        let status = StatusCode::from_u16(status).unwrap();
        self.response_sender.send(Ok(ApiResponse { status, body: body.to_string().into() })).ok();
    }

    /// Each result's body is its request.
    fn respond_with_statuses(self, statuses: impl IntoIterator<Item = u16>) {
        let results = (self.requests.iter().zip(statuses))
            .map(|(request, status)| json!({"status": status, "body": request}));
        let body = json!({"results": Vec::from_iter(results)});
        self.respond_with_body(200, &body);
    }

    fn accept_requests(self) {
        self.respond_with_statuses(std::iter::repeat(201));
    }

    fn reset_connection(self) {
        let error = anyhow!(io::Error::other("connection reset")).context("error sending request");
        self.response_sender.send(Err(error)).ok();
    }
}

/// Asserts that each caller gets the result of its own request.
async fn expect_accepted(callers: Vec<Caller>, ids: Range<usize>) {
    let results = join_all(callers).await.into_iter().map(|result| result.unwrap().unwrap());
    let actual_ids = Vec::from_iter(results.map(|result| result.parse_body::<usize>().unwrap()));
    assert_eq!(actual_ids, Vec::from_iter(ids));
}

async fn cancel_caller(caller: Caller) {
    caller.abort();
    assert!(caller.await.unwrap_err().is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn first_request_is_sent_alone_and_the_rest_coalesce_without_a_timer() {
    let mut fixture = Fixture::new();
    let started_at = Instant::now();
    let mut callers = fixture.start_requests(0..1);
    let first_call = fixture.expect_call([0]).await;
    assert_eq!(started_at.elapsed(), Duration::ZERO);
    callers.extend(fixture.start_requests(1..50));
    fixture.expect_no_call().await;

    let responded_at = Instant::now();
    first_call.accept_requests();
    fixture.expect_call(1..50).await.accept_requests();
    expect_accepted(callers, 0..50).await;
    assert_eq!(responded_at.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn batch_is_split_at_4096_requests() {
    let mut fixture = Fixture::new();
    let mut callers = fixture.start_requests(0..1);
    // The retry and a full queue are one request more than a batch.
    let first_call = fixture.expect_call([0]).await;
    callers.extend(fixture.start_requests(1..4097));
    first_call.respond_with_statuses([503]);
    fixture.expect_call(0..4096).await.accept_requests();
    fixture.expect_call([4096]).await.accept_requests();
    expect_accepted(callers, 0..4097).await;
}

#[tokio::test(start_paused = true)]
async fn batch_is_split_at_one_mebibyte() {
    let fitting_length = MEBIBYTE - r#"{"requests":["",1]}"#.len();
    for (length, expected_counts) in [(fitting_length, [2, 1]), (fitting_length + 1, [1, 2])] {
        let mut fixture = Fixture::new();
        fixture.start_request("x".repeat(length));
        let callers = fixture.start_requests(1..3);
        for expected_count in expected_counts {
            let call = fixture.receive_call().await;
            assert_eq!(call.requests.len(), expected_count);
            assert!(call.body_bytes <= MEBIBYTE);
            call.accept_requests();
        }
        expect_accepted(callers, 1..3).await;
    }
}

#[tokio::test(start_paused = true)]
async fn oversized_request_fails_without_a_call() {
    let mut fixture = Fixture::new();
    let fitting_length = MEBIBYTE - r#"{"requests":[""]}"#.len();
    let error = fixture.batcher.send_request(&"x".repeat(fitting_length + 1)).await.unwrap_err();
    assert_eq!(error.to_string(), "the request has 1048562 bytes, and the limit is 1048561");
    fixture.start_request("x".repeat(fitting_length));
    assert_eq!(fixture.receive_call().await.body_bytes, MEBIBYTE);
}

#[tokio::test(start_paused = true)]
async fn full_queue_blocks_callers_and_keeps_their_order() {
    const REQUEST_COUNT: usize = 3 * QUEUED_REQUESTS_MAX;
    let mut fixture = Fixture::new();
    let batcher = Arc::clone(&fixture.batcher);
    // One task sends them all, which exhausts its cooperative budget.
    let callers = tokio::spawn(async move {
        join_all((0..REQUEST_COUNT).map(async |id| batcher.send_request(&id).await)).await
    });
    let first_call = fixture.expect_call(0..QUEUED_REQUESTS_MAX).await;
    fixture.expect_no_call().await;
    assert!(fixture.batcher.queue.try_lock().is_err(), "no caller waits for a slot");

    first_call.accept_requests();
    let second_call = fixture.expect_call(QUEUED_REQUESTS_MAX..2 * QUEUED_REQUESTS_MAX).await;
    let last_caller = fixture.start_request(REQUEST_COUNT);
    let mut sent_ids = Vec::new();
    second_call.accept_requests();
    while sent_ids.len() <= QUEUED_REQUESTS_MAX {
        let call = fixture.receive_call().await;
        sent_ids.extend(call.requests.clone());
        call.accept_requests();
    }
    assert_eq!(sent_ids, Vec::from_iter(2 * QUEUED_REQUESTS_MAX..=REQUEST_COUNT));
    assert!(callers.await.unwrap().iter().all(Result::is_ok));
    assert!(last_caller.await.unwrap().is_ok());
}

#[tokio::test(start_paused = true)]
async fn only_503_results_are_retried_and_they_precede_newer_requests() {
    let mut fixture = Fixture::new();
    let [accepted, first_retried, rejected, second_retried] =
        [0, 1, 2, 3].map(|id| fixture.start_request(id));
    let first_call = fixture.expect_call(0..4).await;
    let newer = fixture.start_request(4);
    let responded_at = Instant::now();
    first_call.respond_with_statuses([201, 503, 409, 503]);
    expect_accepted(vec![accepted], 0..1).await;
    assert_eq!(rejected.await.unwrap().unwrap().status, 409);
    assert_eq!(responded_at.elapsed(), Duration::ZERO);

    let second_call = fixture.expect_call([1, 3, 4]).await;
    assert!(responded_at.elapsed() >= Duration::from_millis(20));
    second_call.accept_requests();
    expect_accepted(vec![first_retried], 1..2).await;
    expect_accepted(vec![second_retried, newer], 3..5).await;
    fixture.expect_no_call().await;
}

#[tokio::test(start_paused = true)]
async fn each_request_has_its_own_retry_time() {
    let mut fixture = Fixture::new();
    let reject_requests = |call: MockCall| call.respond_with_statuses(std::iter::repeat(503));
    let first = (fixture.start_request(0), Instant::now());
    let first_call = fixture.expect_call([0]).await;
    tokio::time::advance(RETRY_TIME_MAX / 2).await;
    let second = (fixture.start_request(1), Instant::now());
    reject_requests(first_call);
    for (caller, started_at) in [first, second] {
        let result = fixture.respond_until_finished(caller, reject_requests).await;
        assert_eq!(result.unwrap().status, 503);
        let expected_range = RETRY_TIME_MAX..RETRY_TIME_MAX + Duration::from_secs(3);
        assert!(expected_range.contains(&started_at.elapsed()), "{:?}", started_at.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn whole_call_is_retried_after_a_transport_error_or_503() {
    let mut fixture = Fixture::new();
    let callers = fixture.start_requests(0..3);
    fixture.expect_call(0..3).await.reset_connection();
    fixture.expect_call(0..3).await.respond_with_body(503, &json!({"code": "overloaded"}));
    fixture.expect_call(0..3).await.accept_requests();
    expect_accepted(callers, 0..3).await;
}

#[tokio::test(start_paused = true)]
async fn failure_of_the_whole_call_reaches_each_caller_with_its_cause() {
    let failures: [(fn(MockCall), _); 6] = [
        (MockCall::reset_connection, "error sending request: connection reset"),
        (
            |call| call.respond_with_body(401, &json!({"detail": "the key is unknown"})),
            "401 Unauthorized: the key is unknown",
        ),
        (
            |call| call.respond_with_body(503, &json!({"code": "overloaded"})),
            "503 Service Unavailable: overloaded",
        ),
        (|call| call.respond_with_body(200, &json!({})), "missing field `results`"),
        (|call| call.respond_with_statuses([201]), "has 1 results for 2 requests"),
        (|call| call.respond_with_statuses([201, 7]), "a result has the status 7"),
    ];
    let mut fixture = Fixture::new();
    for (fail_call, expected_cause) in failures {
        for caller in fixture.start_requests(0..2) {
            let error = fixture.respond_until_finished(caller, fail_call).await.unwrap_err();
            assert!(format!("{error:#}").contains(expected_cause), "{error:#}");
        }
        let callers = fixture.start_requests(2..3);
        fixture.expect_call([2]).await.accept_requests();
        expect_accepted(callers, 2..3).await;
    }
}

#[tokio::test(start_paused = true)]
async fn dropped_caller_is_not_sent_or_retried_and_affects_no_other() {
    let mut fixture = Fixture::new();
    let [in_flight, in_backoff, accepted, retried] =
        [0, 1, 2, 3].map(|id| fixture.start_request(id));
    let first_call = fixture.expect_call(0..4).await;
    let [queued, newer] = [9, 4].map(|id| fixture.start_request(id));
    cancel_caller(in_flight).await;
    cancel_caller(queued).await;
    first_call.respond_with_statuses([201, 503, 201, 503]);
    expect_accepted(vec![accepted], 2..3).await;
    cancel_caller(in_backoff).await;

    let second_call = fixture.expect_call([3, 4]).await;
    cancel_caller(fixture.start_request(9)).await;
    second_call.accept_requests();
    expect_accepted(vec![retried, newer], 3..5).await;
    fixture.expect_no_call().await;
}

#[tokio::test(start_paused = true)]
async fn task_ends_when_the_batcher_is_dropped() {
    let Fixture { batcher, mut calls } = Fixture::new();
    drop(batcher);
    assert!(timeout(RETRY_TIME_MAX, calls.recv()).await.unwrap().is_none());
}
