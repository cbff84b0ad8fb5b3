//! Batches against Redis called directly, in alternating rounds, each on a new server.

use anyhow::{Context, Result, ensure};
use seckill::domain::OrderNo;
use serde_json::{Value, json};

use crate::{
    chart,
    harness::{ADMIN_KEY, Deployment, Server, UNLIMITED_STOCK, compute_median},
    load::{
        PADDED_COUNTER_PLACEHOLDER, ROUND_COUNT, ROUND_SECONDS, RoundResult, format_request,
        run_load,
    },
    redis_batches::{RedisMode, measure_redis},
};

const CONNECTION_COUNT: usize = 16;

#[derive(Clone, Copy)]
struct Workload {
    batch_size: usize,
    sale_count: usize,
    is_on_kafka: bool,
    has_sql: bool,
    has_keys: bool,
    has_full_results: bool,
    has_payments: bool,
}

const BASE: Workload = Workload {
    batch_size: 256,
    sale_count: 1,
    is_on_kafka: false,
    has_sql: false,
    has_keys: false,
    has_full_results: false,
    has_payments: false,
};

/// The chart shows the first `CHARTED_COUNT`.
const WORKLOADS: [(&str, Workload); 9] = [
    ("embedded", BASE),
    ("embedded, with SQL", Workload { has_sql: true, ..BASE }),
    ("Kafka", Workload { is_on_kafka: true, ..BASE }),
    ("batches of 4,096", Workload { batch_size: 4096, ..BASE }),
    ("with idempotency keys", Workload { has_keys: true, ..BASE }),
    ("with full results", Workload { has_full_results: true, ..BASE }),
    ("payments", Workload { has_payments: true, ..BASE }),
    ("batches of 16", Workload { batch_size: 16, ..BASE }),
    ("over 1,000 sales", Workload { sale_count: 1000, ..BASE }),
];
const CHARTED_COUNT: usize = 3;
const REDIS_MODES: [(&str, RedisMode); 2] = [
    ("Redis, pipelined", RedisMode::Pipelined),
    ("Redis, script per batch", RedisMode::BatchScript),
];

pub async fn run_benchmark() -> Result<()> {
    let mut rounds = WORKLOADS.map(|_| Vec::new());
    let mut redis_rates = REDIS_MODES.map(|_| Vec::new());
    for _ in 0..ROUND_COUNT {
        for ((_, mode), rates) in REDIS_MODES.iter().zip(&mut redis_rates) {
            rates.push(measure_redis(*mode, BASE.batch_size, CONNECTION_COUNT).await?);
        }
        for ((_, workload), rounds) in WORKLOADS.iter().zip(&mut rounds) {
            rounds.push(measure_workload(*workload).await?);
        }
    }

    println!("| Work | Per second | p99 ms | CPU µs | To pipelined Redis |\n|---|--:|--:|--:|--:|");
    let print_row = |name, rates: &[f64], details: String| {
        let ratios = rates.iter().zip(&redis_rates[0]).map(|(rate, baseline)| rate / baseline);
        let rate = compute_median(rates.iter().copied());
        println!("| {name} | {rate:.0} | {details} | {:.1}× |", compute_median(ratios));
        (name, rate)
    };
    let mut bars = Vec::new();
    for ((name, workload), rounds) in WORKLOADS.iter().zip(&rounds) {
        let batch_size = workload.batch_size as f64;
        let rates = Vec::from_iter(rounds.iter().map(|round| round.get_rate() * batch_size));
        let p99_millis = compute_median(rounds.iter().map(|round| round.p99_micros / 1e3));
        let cpu_micros = compute_median(rounds.iter().map(|round| round.cpu_micros / batch_size));
        bars.push(print_row(*name, &rates, format!("{p99_millis:.0} | {cpu_micros:.1}")));
    }
    bars.truncate(CHARTED_COUNT);
    for ((name, _), rates) in REDIS_MODES.iter().zip(&redis_rates) {
        bars.push(print_row(*name, rates, "|".into()));
    }
    chart::draw_chart(
        "batches.svg",
        "Durable orders a second, in batches of 256, on two cores",
        &bars,
    )
}

/// Checks the stock afterwards, since the status of a batch does not show its results.
async fn measure_workload(workload: Workload) -> Result<RoundResult> {
    let deployment = Deployment::new(workload.is_on_kafka)?;
    let server =
        deployment.start_server(if workload.has_sql { &[] } else { &["--no-project"] }).await?;
    let mut sales = Vec::new();
    for _ in 0..workload.sale_count {
        sales.push(server.create_sale(UNLIMITED_STOCK, Value::Null).await?);
    }
    let orders = build_order_batches(workload, &sales);
    let (requests, seconds, counted_units) = match workload.has_payments {
        true => (build_payment_batches(&server, workload, &sales[0], &orders).await?, 1, "sold"),
        false => (orders, ROUND_SECONDS, "reserved"),
    };
    let round = run_load(&server, &requests, CONNECTION_COUNT, seconds).await?;
    let mut unit_count = 0;
    for sale in &sales {
        let sale = server.send_request("GET", sale, json!({})).await?;
        unit_count += sale["stock"][counted_units].as_u64().context("the response has no stock")?;
    }
    let batch_size = workload.batch_size as u64;
    let expected = round.request_count * batch_size
        ..=(round.request_count + CONNECTION_COUNT as u64) * batch_size;
    ensure!(
        expected.contains(&unit_count),
        "{unit_count} units are {counted_units} after {round:?}"
    );
    Ok(round)
}

fn format_batch(workload: Workload, kind: &str, requests: impl Iterator<Item = String>) -> String {
    let headers = if workload.has_full_results { "" } else { "Prefer: return=minimal\r\n" };
    let body = format!(r#"{{"requests":[{}]}}"#, Vec::from_iter(requests).join(","));
    format_request(&format!("POST /v1/batch/{kind}"), ADMIN_KEY, headers, &body)
}

/// Every order is a new buyer's, and consecutive orders go to consecutive sales.
fn build_order_batches(workload: Workload, sale_paths: &[String]) -> Vec<String> {
    let build_order = |index: usize| {
        let sale = sale_paths[index % sale_paths.len()].trim_start_matches("/v1/sales/");
        let buyer = format!("{PADDED_COUNTER_PLACEHOLDER}-{index}");
        let key = workload
            .has_keys
            .then(|| format!(r#","idempotency_key":"{buyer}-{:024x}""#, rand::random::<u64>()));
        format!(r#"{{"sale":"{sale}","user":"{buyer}","quantity":1{}}}"#, key.unwrap_or_default())
    };
    let build_batch = |batch_index: usize| {
        let indexes = (batch_index * workload.batch_size..).take(workload.batch_size);
        format_batch(workload, "orders", indexes.map(build_order))
    };
    (0..sale_paths.len().div_ceil(workload.batch_size)).map(build_batch).collect()
}

/// Places orders for longer than the payments will take, and pays each once.
async fn build_payment_batches(
    server: &Server,
    workload: Workload,
    sale: &str,
    order_batches: &[String],
) -> Result<Vec<String>> {
    let first_order = server.send_request("POST", &format!("{sale}/orders"), json!({})).await?;
    let first_order_no: OrderNo =
        first_order["order_no"].as_str().context("the response has no order_no")?.parse()?;
    let batch_count = run_load(server, order_batches, CONNECTION_COUNT, 2).await?.request_count;
    let build_payment = |index: usize| {
        let order_no = OrderNo { index: index as u32, ..first_order_no };
        format!(r#"{{"order_no":"{order_no}","payment_id":"4200{order_no}","amount":"9.90"}}"#)
    };
    let build_batch = |batch_index: usize| {
        let indexes = (batch_index * workload.batch_size..).take(workload.batch_size);
        format_batch(workload, "payments", indexes.map(build_payment))
    };
    Ok((0..batch_count as usize).map(build_batch).collect())
}
