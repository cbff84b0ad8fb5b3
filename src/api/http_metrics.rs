//! Response counters and latency histograms. Handles are cached, since each lookup takes a lock.

use std::{sync::OnceLock, time::Duration};

use hyper::StatusCode;
use metrics::{Counter, Histogram, counter, histogram};
use strum::EnumCount;

use super::{
    http::{
        problem::{ErrorCode, Problem},
        response::Response,
    },
    routes::list_endpoints,
};

/// One element per endpoint, and a last one for requests that match no endpoint.
pub struct HttpMetrics(Vec<RouteMetrics>);

struct RouteMetrics {
    route: String,
    latency: OnceLock<Histogram>,
    /// One per error code, then `ok` and `created`.
    outcome_counters: [OnceLock<Counter>; ErrorCode::COUNT + 2],
}

impl HttpMetrics {
    pub fn new() -> Self {
        let route_labels =
            list_endpoints().map(|endpoint| format!("{} {}", endpoint.method, endpoint.path));
        let make_route_metrics = |route| RouteMetrics {
            route,
            latency: OnceLock::new(),
            outcome_counters: [const { OnceLock::new() }; _],
        };
        Self(route_labels.chain(["other".into()]).map(make_route_metrics).collect())
    }

    pub fn record_request(
        &self,
        endpoint_index: Option<usize>,
        outcome: &Result<Response, Problem>,
        duration: Duration,
    ) {
        let RouteMetrics { route, latency, outcome_counters } =
            &self.0[endpoint_index.unwrap_or(self.0.len() - 1)];
        let (index, outcome) = match outcome {
            Err(problem) => (problem.code as usize, problem.code.into()),
            Ok(response) if response.status() == StatusCode::CREATED => {
                (ErrorCode::COUNT + 1, "created")
            }
            Ok(_) => (ErrorCode::COUNT, "ok"),
        };
        let register_counter =
            || counter!("seckill_answers_total", "route" => route.clone(), "outcome" => outcome);
        outcome_counters[index].get_or_init(register_counter).increment(1);
        latency
            .get_or_init(|| histogram!("seckill_request_seconds", "route" => route.clone()))
            .record(duration);
    }
}
