//! A draw with a million codes and a raffle with a million entries, each compared with plain
//! orders.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    harness::{
        ADMIN_KEY, Deployment, Server, UNLIMITED_STOCK, compute_median, generate_unique_name,
    },
    load::{COUNTER_PLACEHOLDER, ROUND_COUNT, format_request, run_load, run_order_load},
};

const MILLION: u64 = 1_000_000;
const CODES_PER_ROUND: u64 = MILLION / ROUND_COUNT as u64;

pub async fn run_benchmark() -> Result<()> {
    for (log, is_on_kafka) in [("embedded", false), ("Kafka", true)] {
        measure_draw(log, &Deployment::new(is_on_kafka)?, &Deployment::new(is_on_kafka)?).await?;
    }
    measure_raffle(&Deployment::new(false)?, &Deployment::new(false)?).await
}

/// Returns the median rate of `build_requests(round)`, as a percentage of the `accept` rate.
async fn measure_percent_of_accept(
    server: &Server,
    baseline: &Deployment,
    build_requests: impl Fn(u64) -> Vec<String>,
) -> Result<f64> {
    let baseline = baseline.start_server(&["--no-project"]).await?;
    let mut percentages = Vec::new();
    for round in 0..ROUND_COUNT as u64 {
        let accept = run_order_load(&baseline, UNLIMITED_STOCK, 256, 2).await?;
        let round = run_load(server, &build_requests(round), 256, 2).await?;
        ensure!(round.rejected_count == 0 && round.request_count < CODES_PER_ROUND, "{round:?}");
        percentages.push(round.get_rate() / accept.get_rate() * 100.0);
    }
    Ok(compute_median(percentages))
}

async fn restart_server(deployment: &Deployment, server: Server) -> Result<(Server, f64)> {
    drop(server);
    let server = deployment.start_server(&["--no-project"]).await?;
    let replay_seconds = server.fetch_metric("seckill_replay_seconds").await?;
    Ok((server, replay_seconds))
}

async fn measure_draw(log: &str, deployment: &Deployment, baseline: &Deployment) -> Result<()> {
    let server = deployment.start_server(&["--no-project"]).await?;
    let empty_bytes = server.read_resident_bytes()?;
    let slots = (0..40).map(|slot| json!({"id": slot, "machine": "m1", "prize": "A prize", "stock": MILLION, "weight": 1 + slot}));
    server
        .send_request(
            "PUT",
            "/v1/draws/lucky",
            json!({"name": "Lucky", "slots": Vec::from_iter(slots)}),
        )
        .await?;
    for first_code in (0..MILLION).step_by(2000) {
        let codes =
            Vec::from_iter((first_code..first_code + 2000).map(|code| format!("code-{code}")));
        server.send_request("POST", "/v1/draws/lucky/codes", json!({"codes": codes})).await?;
    }
    let (server, replay_seconds) = restart_server(deployment, server).await?;
    let bytes_per_code = (server.read_resident_bytes()? - empty_bytes) / MILLION as f64;
    let build_redemption = |code| {
        let body = format!(r#"{{"code":"code-{code}","machine":"m1"}}"#);
        format_request(
            "POST /v1/draws/lucky/redemptions",
            ADMIN_KEY,
            &format!("Seckill-User: u{code}\r\n"),
            &body,
        )
    };
    let percent = measure_percent_of_accept(&server, baseline, |round| {
        (round * CODES_PER_ROUND..(round + 1) * CODES_PER_ROUND).map(build_redemption).collect()
    })
    .await?;
    let result_count =
        server.send_request("GET", "/v1/draws/lucky", json!({})).await?["stock"]["sold"]
            .as_f64()
            .unwrap_or_default();
    let (server, replay_seconds_after) = restart_server(deployment, server).await?;
    let bytes_per_result =
        (server.read_resident_bytes()? - empty_bytes - bytes_per_code * MILLION as f64)
            / result_count;
    println!(
        "A million codes, {log}: {bytes_per_code:.0} bytes each, replayed in {replay_seconds:.2} s. Redeeming: {percent:.0}% of `accept`."
    );
    println!(
        "  With {result_count} results: {bytes_per_result:.0} bytes more for each, replayed in {replay_seconds_after:.2} s"
    );
    Ok(())
}

async fn measure_raffle(deployment: &Deployment, baseline: &Deployment) -> Result<()> {
    let server = deployment.start_server(&["--no-project"]).await?;
    let empty_bytes = server.read_resident_bytes()?;
    let sale = json!({"name": "Sneaker", "price": "99", "currency": "EUR", "stock": 10_000, "raffle": {"draws_at": "2099-01-01T00:00:00Z"}});
    server.send_request("PUT", "/v1/sales/drop", sale).await?;
    let build_requests = |method_and_path: &str, name: &str| {
        vec![format_request(
            method_and_path,
            ADMIN_KEY,
            &format!("Seckill-User: {name}-{COUNTER_PLACEHOLDER}\r\n"),
            "{}",
        )]
    };
    let build_entry_requests = |name: &str| build_requests("POST /v1/sales/drop/entries", name);
    let fetch_waiting_count = async || {
        anyhow::Ok(server.send_request("GET", "/v1/sales/drop", json!({})).await?["waiting"].take())
    };
    let known_buyer_count =
        run_load(&server, &build_entry_requests("known"), 256, 8).await?.request_count;
    while fetch_waiting_count().await?.as_u64() < Some(MILLION) {
        run_load(&server, &build_entry_requests(&generate_unique_name()), 256, 2).await?;
    }
    let entry_count = fetch_waiting_count().await?.as_f64().unwrap_or_default();
    let bytes_per_entry = (server.read_resident_bytes()? - empty_bytes) / entry_count;

    let draws_at = jiff::Timestamp::now() + Duration::from_secs(1);
    server
        .send_request(
            "PATCH",
            "/v1/sales/drop",
            json!({"raffle": {"draws_at": draws_at.to_string()}}),
        )
        .await?;
    let mut latency_max = Duration::ZERO;
    let mut stock = Value::Null;
    while stock["available"] != 0 {
        let started_at = Instant::now();
        stock = server.send_request("GET", "/v1/sales/drop", json!({})).await?["stock"].take();
        latency_max = latency_max.max(started_at.elapsed());
    }
    println!(
        "A raffle of {entry_count} entries, {bytes_per_entry:.0} bytes each: the slowest request during its draw took {latency_max:.2?}"
    );

    let percent = measure_percent_of_accept(&server, baseline, |_| {
        build_entry_requests(&generate_unique_name())
    })
    .await?;
    println!("  Entering: {percent:.0}% of `accept`");
    for (name, method) in [("Asking one's position", "GET"), ("Leaving", "DELETE")] {
        let round = run_load(
            &server,
            &build_requests(&format!("{method} /v1/sales/drop/entries/mine"), "known"),
            256,
            2,
        )
        .await?;
        // The earliest entrants may have won; requests for their entries still succeed.
        ensure!(round.request_count < known_buyer_count && round.rejected_count == 0, "{round:?}");
        println!("  {name}: {:.0} requests/s", round.get_rate());
    }
    println!("  Replayed in {:.2} s", restart_server(deployment, server).await?.1);
    Ok(())
}
