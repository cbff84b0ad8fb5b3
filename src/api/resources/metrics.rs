//! The Prometheus scrape endpoint.

use hyper::{Method, StatusCode, header::HeaderValue};
use metrics::{describe_gauge, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;
use strum::VariantArray;

use crate::{
    api::{
        credentials::Access,
        endpoint::{Endpoint, Handler, HandlerResult},
        http::response::{Response, build_response},
        request_context::RequestContext,
        state::ApiState,
    },
    cluster::PriorityClass,
    domain::{ItemKey, SaleView, Stock},
};

pub static ENDPOINTS: &[Endpoint] = &[Endpoint {
    method: Method::GET,
    path: "/metrics",
    access: Access::Admin,
    handler: Handler::Async(|state, request| Box::pin(get_metrics(state, request))),
    operation: None,
}];

async fn get_metrics(state: &ApiState, _: &RequestContext<'_>) -> HandlerResult {
    Ok(scrape_metrics(state).await)
}

/// Updates the gauges that are sampled on demand, and renders all metrics.
pub async fn scrape_metrics(state: &ApiState) -> Response {
    gauge!("seckill_ready").set(u8::from(state.check_ready().is_ok()));
    let authority = state.cluster.get_authority();
    let overview = state.cluster.get_overview();
    let leaderless_count = overview.leaders.iter().filter(|(_, leader)| leader.is_none()).count();
    gauge!("seckill_partitions_led").set(authority.count_led_partitions() as f64);
    gauge!("seckill_partitions_leaderless").set(leaderless_count as f64);
    for (node_state, is_reachable) in [("up", true), ("unreachable", false)] {
        let nodes = overview.nodes.iter().filter(|node| node.is_reachable == is_reachable);
        gauge!("seckill_nodes", "state" => node_state).set(nodes.count() as f64);
    }
    gauge!("seckill_clock_items_ahead").set(authority.list_items_ahead().len() as f64);
    for &priority_class in PriorityClass::VARIANTS {
        gauge!("seckill_queue_depth", "lane" => <&str>::from(priority_class))
            .set(authority.get_queue_depth(priority_class) as f64);
    }
    let stock_gauges = render_stock_gauges(authority.list_live_sales().await);
    build_metrics_response(state.prometheus.render() + &stock_gauges)
}

/// A recorder never removes a series, so each scrape uses a new recorder for these gauges.
fn render_stock_gauges(sales: Vec<(ItemKey, SaleView)>) -> String {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        describe_gauge!("seckill_stock_units", "Stock of the live sales that changed last.");
        for (ItemKey { tenant, id, .. }, view) in sales {
            let stock = view.get_total_stock();
            let Stock { available, reserved, sold } = stock;
            let parts = [
                ("total", stock.get_total()),
                ("available", available),
                ("reserved", reserved),
                ("sold", sold),
            ];
            for (part, units) in parts {
                let labels = [
                    ("tenant", tenant.to_string()),
                    ("sale", id.to_string()),
                    ("part", part.into()),
                ];
                gauge!("seckill_stock_units", &labels).set(units as f64);
            }
        }
    });
    recorder.handle().render()
}

pub fn build_metrics_response(text: String) -> Response {
    build_response(
        StatusCode::OK,
        HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"),
        text,
    )
}
