//! A mock HTTP server that acts as a webhook receiver or a JWKS endpoint.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    response::AppendHeaders,
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{services::find_stable_port, wait::wait_until};

pub const WEBHOOK_SECRET: &str = "whsec_c2Vja2lsbCB0ZXN0cyBzaWduIHdpdGggdGhpcw==";

type StatusRule = Box<dyn Fn(&Value) -> u16 + Send>;

pub struct MockReceiver {
    port: u16,
    state: Arc<Mutex<ReceiverState>>,
    server: Option<AbortOnDropHandle<()>>,
}

struct ReceiverState {
    status_rule: StatusRule,
    body: String,
    delay: Duration,
    retry_after: Option<&'static str>,
    in_flight_count: usize,
    peak_in_flight_count: usize,
    /// Each request's JSON body and response status.
    requests: Vec<(Value, u16)>,
}

impl MockReceiver {
    /// The port refuses connections until `start_server` is called.
    pub fn new_stopped() -> Self {
        let state = ReceiverState {
            status_rule: Box::new(|_| 200),
            body: String::new(),
            delay: Duration::ZERO,
            retry_after: None,
            in_flight_count: 0,
            peak_in_flight_count: 0,
            requests: Vec::new(),
        };
        Self { port: find_stable_port(), state: Arc::new(Mutex::new(state)), server: None }
    }

    pub async fn new_started() -> Self {
        let mut receiver = Self::new_stopped();
        receiver.start_server().await;
        receiver
    }

    pub async fn start_server(&mut self) {
        let state = Arc::clone(&self.state);
        let handle_request = async move |headers: HeaderMap, body: String| {
            let delay = {
                let mut state = state.lock();
                state.in_flight_count += 1;
                state.peak_in_flight_count = state.peak_in_flight_count.max(state.in_flight_count);
                state.delay
            };
            tokio::time::sleep(delay).await;
            let mut state = state.lock();
            let event = serde_json::from_str(&body).unwrap_or(Value::Null);
            state.in_flight_count -= 1;
            let verifier = standardwebhooks::Webhook::new(WEBHOOK_SECRET).unwrap();
            let is_signed = verifier.verify(body.as_bytes(), &headers).is_ok()
                && event["id"] == headers["webhook-id"].to_str().unwrap();
            let status =
                if is_signed || body.is_empty() { (state.status_rule)(&event) } else { 401 };
            state.requests.push((event, status));
            let headers = state
                .retry_after
                .map(|value| ("retry-after", value))
                .into_iter()
                .chain([("location", "/moved")]);
            (StatusCode::from_u16(status).unwrap(), AppendHeaders(headers), state.body.clone())
        };
        let listener = TcpListener::bind(("127.0.0.1", self.port)).await.unwrap();
        let serve =
            async { axum::serve(listener, Router::new().fallback(handle_request)).await.unwrap() };
        self.server = Some(AbortOnDropHandle::new(tokio::spawn(serve)));
    }

    pub fn get_url(&self) -> String {
        format!("http://127.0.0.1:{}/hook?token=hush", self.port)
    }

    /// Formats a TOML inline table for `webhooks`. `extra_fields` is empty or starts with a comma.
    pub fn format_webhook(&self, extra_fields: &str) -> String {
        format!("{{ url = '{}', secret = '{WEBHOOK_SECRET}'{extra_fields} }}", self.get_url())
    }

    pub fn respond_with(&self, status_rule: impl Fn(&Value) -> u16 + Send + 'static) {
        self.state.lock().status_rule = Box::new(status_rule);
    }

    pub fn set_delay(&self, delay: Duration) {
        self.state.lock().delay = delay;
    }

    pub fn set_retry_after(&self, value: &'static str) {
        self.state.lock().retry_after = Some(value);
    }

    pub fn get_peak_concurrency(&self) -> usize {
        self.state.lock().peak_in_flight_count
    }

    pub fn set_body(&self, body: &Value) {
        self.state.lock().body = body.to_string();
    }

    pub fn list_requests(&self) -> Vec<(Value, u16)> {
        self.state.lock().requests.clone()
    }

    /// Waits for `count` distinct accepted events, and returns all of them sorted by `sequence`.
    pub async fn wait_for_events(&self, count: usize) -> Vec<Value> {
        wait_until(async || {
            let mut events: Vec<Value> = self
                .list_requests()
                .into_iter()
                .filter(|request| request.1 == 200)
                .map(|request| request.0)
                .collect();
            events.sort_by_cached_key(|event| (event["sequence"].as_u64(), event.to_string()));
            events.dedup();
            if events.len() >= count { Ok(events) } else { Err(events.len()) }
        })
        .await
    }
}

pub fn list_event_types(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["type"].as_str().unwrap()).collect()
}
