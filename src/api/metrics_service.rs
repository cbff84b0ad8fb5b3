//! The unauthenticated service behind `--metrics-listen`.

use std::sync::Arc;

use hyper::{Request, body::Incoming};
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::time::Instant;

use super::{
    http::{
        problem::{ErrorCode, Problem},
        request_body::drain_or_close,
        response::Response,
        service::{RESPONSE_TIMEOUT, Service},
    },
    resources::metrics::{build_metrics_response, scrape_metrics},
    service::Api,
};

pub enum MetricsService {
    Server(Arc<Api>),
    Projector(PrometheusHandle),
}

impl Service for MetricsService {
    async fn handle_request(&self, request: Request<Incoming>, arrived_at: Instant) -> Response {
        let mut response = if request.uri().path() == "/metrics" {
            match self {
                Self::Server(api) => scrape_metrics(&api.state).await,
                Self::Projector(prometheus) => build_metrics_response(prometheus.render()),
            }
        } else {
            Problem::new(ErrorCode::NotFound, "this listener serves only /metrics").into_response()
        };
        drain_or_close(request.into_body(), false, &mut response, arrived_at + RESPONSE_TIMEOUT)
            .await;
        response
    }
}
