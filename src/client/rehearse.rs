//! Runs a synthetic sale from creation to end, and verifies its counts.

use std::{collections::HashSet, fmt, time::Duration};

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{ApiClient, ApiResponse, BatchEndpoint, Batcher, ResultFormat};
use crate::domain::Timestamp;

/// Abandoned holds are shortened to this, so that they expire during the rehearsal.
const ABANDONED_HOLD_DURATION: Duration = Duration::from_secs(2);
const EXPIRY_TIMEOUT: Duration = Duration::from_secs(20);
const UNIT_PRICE: &str = "9.90";
/// A key's scope is one buyer, so all buyers can use the same.
const IDEMPOTENCY_KEY: &str = "buy";

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RehearsalPlan {
    pub buyers: u32,
    pub stock: u32,
    /// The most requests that await a result at once, whether or not they share a call.
    pub connections: u32,
    /// Whether orders and payments are sent in batches.
    pub batched: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct RehearsalReport {
    pub sale: String,
    #[serde(flatten)]
    pub plan: RehearsalPlan,
    pub seconds: f64,
    pub requests_per_second: f64,
    pub latency_ms: Latency,
    pub won: u32,
    pub sold_out: u32,
    pub paid: u32,
    pub cancelled: u32,
    pub expired: u32,
    pub stock_after: StockCounts,
    /// One message for each failed check.
    pub faults: Vec<String>,
    pub adds_up: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Latency {
    p50: f64,
    p99: f64,
    max: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StockCounts {
    total: u32,
    available: u32,
    reserved: u32,
    sold: u32,
}

struct Rehearsal<'a> {
    client: &'a ApiClient,
    sender: &'a RequestSender<'a>,
    sale_path: String,
    progress_bar: &'a ProgressBar,
    report: RehearsalReport,
}

/// Sends orders and payments.
enum RequestSender<'a> {
    Single(&'a ApiClient),
    Batched { orders: Batcher, payments: Batcher },
}

/// Falls back to single requests if the server has no batch endpoints.
pub async fn run_rehearsal(
    client: &ApiClient,
    mut plan: RehearsalPlan,
    progress_bar: &ProgressBar,
) -> Result<RehearsalReport> {
    plan.batched = plan.batched && BatchEndpoint::Orders.is_supported_by(client).await?;
    let sender = &RequestSender::new(client, plan.batched);
    let sale = format!("rehearsal-{:08x}", rand::random::<u32>());
    let sale_path = format!("sales/{sale}");
    let settings = json!({"name": "Rehearsal", "price": UNIT_PRICE, "currency": "USD", "stock": plan.stock, "hold_seconds": 86_400});
    client
        .send_json(Method::PUT, &sale_path, &settings)
        .await
        .context("the sale was not created")?;

    let report = RehearsalReport { sale, plan, ..RehearsalReport::default() };
    let mut rehearsal = Rehearsal { client, sender, sale_path, progress_bar, report };
    let order_numbers = rehearsal.place_orders().await?;
    rehearsal.settle_orders(&order_numbers).await?;
    rehearsal.end_sale().await?;
    rehearsal.report.verify_counts(&order_numbers);
    Ok(rehearsal.report)
}

impl<'a> RequestSender<'a> {
    fn new(client: &'a ApiClient, is_batched: bool) -> Self {
        if !is_batched {
            return Self::Single(client);
        }
        Self::Batched {
            orders: Batcher::new(client, BatchEndpoint::Orders, ResultFormat::Minimal),
            payments: Batcher::new(client, BatchEndpoint::Payments, ResultFormat::Minimal),
        }
    }

    async fn place_order(&self, sale: &str, buyer: u32) -> Result<ApiResponse> {
        match self {
            Self::Single(client) => {
                let request = client
                    .build_request(Method::POST, &format!("sales/{sale}/orders"))
                    .header("Seckill-User", buyer)
                    .header("Idempotency-Key", IDEMPOTENCY_KEY);
                client.send_with_retries(request).await
            }
            Self::Batched { orders, .. } => {
                let order = json!({"sale": sale, "user": buyer.to_string(), "idempotency_key": IDEMPOTENCY_KEY});
                orders.send_request(&order).await
            }
        }
    }

    async fn pay_order(&self, order_no: &str) -> Result<Value> {
        let mut payment = json!({"payment_id": order_no, "amount": UNIT_PRICE});
        match self {
            Self::Single(client) => {
                client
                    .send_json(Method::POST, &format!("orders/{order_no}/payments"), &payment)
                    .await
            }
            Self::Batched { payments, .. } => {
                payment["order_no"] = order_no.into();
                payments.send_request(&payment).await?.parse_body()
            }
        }
    }
}

impl Rehearsal<'_> {
    /// Sends one order per buyer, and returns the numbers of the accepted orders.
    async fn place_orders(&mut self) -> Result<Vec<String>> {
        let sender = self.sender;
        let sale = &self.report.sale;
        let started_at = Instant::now();
        let place_order = async |buyer: u32| {
            let sent_at = Instant::now();
            sender.place_order(sale, buyer).await.map(|response| (response, sent_at.elapsed()))
        };
        self.progress_bar.set_length(self.report.plan.buyers.into());
        self.progress_bar.set_message("buying");
        let mut responses = stream::iter(0..self.report.plan.buyers)
            .map(place_order)
            .buffer_unordered(self.report.plan.connections as usize);
        let mut order_numbers = Vec::new();
        let mut latencies = Vec::new();
        while let Some((response, latency)) = responses.try_next().await? {
            match response.get_problem_field("code").as_deref() {
                Some("sold_out") => self.report.sold_out += 1,
                _ => order_numbers.push(
                    response.parse_body::<Value>()?["order_no"]
                        .as_str()
                        .context("no order_no")?
                        .to_owned(),
                ),
            }
            latencies.push(latency);
            self.progress_bar.inc(1);
        }
        latencies.sort();
        let get_percentile_ms =
            |percent: usize| latencies[(latencies.len() - 1) * percent / 100].as_secs_f64() * 1e3;
        self.report.latency_ms = Latency {
            p50: get_percentile_ms(50),
            p99: get_percentile_ms(99),
            max: get_percentile_ms(100),
        };
        self.report.won = order_numbers.len() as u32;
        self.report.seconds = started_at.elapsed().as_secs_f64();
        self.report.requests_per_second = latencies.len() as f64 / self.report.seconds;
        Ok(order_numbers)
    }

    /// Of every ten orders, seven are paid, one is cancelled and two are left to expire.
    async fn settle_orders(&mut self, order_numbers: &[String]) -> Result<()> {
        let client = self.client;
        let sender = self.sender;
        let sale_path = &self.sale_path;
        let settle_order = async |(index, order): (usize, &String)| {
            let (action, body) = match index % 10 {
                0..7 => return sender.pay_order(order).await,
                7 => ("cancel", json!({})),
                _ => (
                    "extend",
                    json!({"expires_at": fetch_server_time(client, sale_path).await?.saturating_add(ABANDONED_HOLD_DURATION).to_string()}),
                ),
            };
            client.send_json(Method::POST, &format!("orders/{order}/{action}"), &body).await
        };
        self.progress_bar.reset();
        self.progress_bar.set_length(order_numbers.len() as u64);
        self.progress_bar.set_message("paying or leaving");
        let mut responses = stream::iter(order_numbers.iter().enumerate())
            .map(settle_order)
            .buffer_unordered(self.report.plan.connections as usize);
        while let Some(response) = responses.try_next().await? {
            self.report.paid += u32::from(response["outcome"] == "confirmed");
            self.report.cancelled += u32::from(response["status"] == "cancelled");
            self.report.expired += u32::from(response["status"] == "reserved");
            self.progress_bar.inc(1);
        }
        Ok(())
    }

    async fn end_sale(&mut self) -> Result<()> {
        self.progress_bar.set_message("holds running out");
        let started_at = Instant::now();
        let ends_at = fetch_server_time(self.client, &self.sale_path).await?.to_string();
        self.client.send_json(Method::PATCH, &self.sale_path, &json!({"ends_at": ends_at})).await?;
        loop {
            let mut sale: Value = self.client.get_json(&self.sale_path).await?;
            self.report.stock_after = serde_json::from_value(sale["stock"].take())?;
            if self.report.stock_after.reserved == 0 || started_at.elapsed() > EXPIRY_TIMEOUT {
                return Ok(());
            }
            sleep(Duration::from_millis(100)).await;
        }
    }
}

async fn fetch_server_time(client: &ApiClient, sale: &str) -> Result<Timestamp> {
    Ok(client.get_json::<Value>(sale).await?["server_time"].as_str().unwrap_or_default().parse()?)
}

impl RehearsalReport {
    fn verify_counts(&mut self, order_numbers: &[String]) {
        let Self { plan, won, paid, cancelled, expired, stock_after, .. } = *self;
        let expected = StockCounts {
            total: plan.stock,
            available: plan.stock.saturating_sub(paid),
            reserved: 0,
            sold: paid,
        };
        let checks = [
            (won == plan.stock.min(plan.buyers), format!("{won} buyers won {} units", plan.stock)),
            (
                order_numbers.iter().collect::<HashSet<_>>().len() == order_numbers.len(),
                "two buyers got one order".into(),
            ),
            (
                paid + cancelled + expired == won,
                "a winner's payment or cancel was not taken".into(),
            ),
            (
                stock_after == expected,
                format!("the stock is {stock_after:?}, and should be {expected:?}"),
            ),
        ];
        self.faults = checks
            .into_iter()
            .filter(|(is_satisfied, _)| !is_satisfied)
            .map(|(_, fault)| fault)
            .collect();
        self.adds_up = self.faults.is_empty();
    }
}

impl fmt::Display for RehearsalReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seconds, requests_per_second, won, sold_out, paid, cancelled, expired, .. } =
            self;
        let Latency { p50, p99, max } = &self.latency_ms;
        let StockCounts { total, available, reserved, sold } = self.stock_after;
        writeln!(
            f,
            "crowd    {} buyers in {seconds:.2} s: {requests_per_second:.0} requests/s",
            won + sold_out
        )?;
        let mode = if self.plan.batched { "batches" } else { "single requests" };
        writeln!(f, "mode     {mode}, up to {} requests in flight", self.plan.connections)?;
        writeln!(f, "latency  p50 {p50:.1} ms, p99 {p99:.1} ms, max {max:.1} ms")?;
        writeln!(f, "answers  {won} won, {sold_out} sold out")?;
        writeln!(f, "winners  {paid} paid, {cancelled} cancelled, {expired} walked away")?;
        writeln!(
            f,
            "stock    {total} = {sold} sold + {reserved} reserved + {available} back on sale"
        )?;
        match self.adds_up {
            true => write!(f, "the counts add up"),
            false => write!(f, "the counts do not add up: {}", self.faults.join("; ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn oversold_or_leaked_stock_fails_verification() {
        let is_consistent = |won: u32, reserved| {
            let stock_after = StockCounts { total: 2, available: 1 - reserved, reserved, sold: 1 };
            let plan = RehearsalPlan { buyers: 9, stock: 2, connections: 1, batched: true };
            let mut report = RehearsalReport {
                plan,
                won,
                paid: 1,
                expired: won - 1,
                stock_after,
                ..RehearsalReport::default()
            };
            report.verify_counts(&Vec::from_iter((0..won).map(|index| index.to_string())));
            report.adds_up
        };
        assert_eq!(
            [is_consistent(2, 0), is_consistent(3, 0), is_consistent(2, 1)],
            [true, false, false]
        );
    }
}
