//! HTTP load, from `wrk`.

use std::{io::Write, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::harness::{ADMIN_KEY, Server, UNLIMITED_STOCK, generate_unique_name};

pub const ROUND_COUNT: usize = 5;
pub const ROUND_SECONDS: u64 = 2;

/// `load.lua` replaces this with a number that is unique to each request.
pub const COUNTER_PLACEHOLDER: char = '\u{2}';
/// The same with 8 digits, so that a body has a constant length.
pub const PADDED_COUNTER_PLACEHOLDER: char = '\u{3}';

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct RoundResult {
    pub request_count: u64,
    pub rejected_count: u64,
    failed_count: u64,
    duration_micros: f64,
    pub p99_micros: f64,
    #[serde(skip)]
    pub cpu_micros: f64,
}

impl RoundResult {
    pub fn get_rate(&self) -> f64 {
        self.request_count as f64 / self.duration_micros * 1e6
    }
}

pub fn format_request(
    method_and_path: &str,
    credential: &str,
    headers: &str,
    body: &str,
) -> String {
    format!(
        "{method_and_path} HTTP/1.1\r\nHost: shop\r\nAuthorization: Bearer {credential}\r\n{headers}\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len() + 7 * body.matches(PADDED_COUNTER_PLACEHOLDER).count()
    )
}

pub fn build_new_buyer_order(sale: &str) -> String {
    let buyer = format!("Seckill-User: {}-{COUNTER_PLACEHOLDER}\r\n", generate_unique_name());
    format_request(&format!("POST {sale}/orders"), ADMIN_KEY, &buyer, r#"{"quantity":1}"#)
}

pub async fn run_load(
    server: &Server,
    requests: &[String],
    connection_count: usize,
    seconds: u64,
) -> Result<RoundResult> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(requests.join("\u{1}").as_bytes())?;
    let mut wrk = Command::new("wrk");
    wrk.args([
        "-t1",
        &format!("-c{connection_count}"),
        &format!("-d{seconds}s"),
        "--timeout=10s",
        "-s",
    ]);
    wrk.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/compare/load.lua"));
    wrk.args([&format!("http://127.0.0.1:{}", server.port), "--"]).arg(file.path());

    let cpu_before = server.read_cpu_seconds()?;
    let output = String::from_utf8(tokio::process::Command::from(wrk).output().await?.stdout)?;
    let mut round: RoundResult =
        serde_json::from_str(output.lines().last().context("wrk printed no output")?)?;
    ensure!(round.failed_count == 0, "connections failed:\n{output}");
    round.cpu_micros =
        (wait_for_idle_cpu_seconds(server).await? - cpu_before) * 1e6 / round.request_count as f64;
    Ok(round)
}

/// Waits until `server` is idle, so that deferred work counts toward the round that caused it.
async fn wait_for_idle_cpu_seconds(server: &Server) -> Result<f64> {
    loop {
        let cpu_before = server.read_cpu_seconds()?;
        tokio::time::sleep(Duration::from_millis(150)).await;
        if server.read_cpu_seconds()? - cpu_before < 0.025 {
            return server.read_cpu_seconds();
        }
    }
}

/// Creates a sale, orders as a new buyer in each request, and checks the remaining stock against
/// the responses.
pub async fn run_order_load(
    server: &Server,
    stock: u64,
    connection_count: usize,
    seconds: u64,
) -> Result<RoundResult> {
    let sale = server.create_sale(stock, Value::Null).await?;
    let round =
        run_load(server, &[build_new_buyer_order(&sale)], connection_count, seconds).await?;
    let accepted_count = round.request_count - round.rejected_count;
    let reserved_units = stock - server.fetch_available_units(&sale).await?;
    ensure!(
        (accepted_count..=accepted_count + connection_count as u64).contains(&reserved_units),
        "{accepted_count} orders reserved {reserved_units} units"
    );
    ensure!(
        if stock == UNLIMITED_STOCK { round.rejected_count == 0 } else { accepted_count == stock },
        "{round:?}"
    );
    Ok(round)
}
