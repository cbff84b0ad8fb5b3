//! Compares orders sent to the sale's leader with orders forwarded by another node.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    harness::{
        Deployment, UNLIMITED_STOCK, compute_median, create_temporary_directory, wait_until,
    },
    load::{ROUND_COUNT, ROUND_SECONDS, build_new_buyer_order, run_load},
};

pub async fn run_benchmark() -> Result<()> {
    let first_deployment = Deployment::new(true)?;
    let second_deployment = Deployment {
        directory: create_temporary_directory()?,
        topic: first_deployment.topic.clone(),
    };
    let nodes = [
        first_deployment.start_server(&["--no-project"]).await?,
        second_deployment.start_server(&["--no-project"]).await?,
    ];
    wait_until(async || {
        let view = nodes[0].send_request("GET", "/v1/cluster", json!({})).await.unwrap_or_default();
        view["nodes"][0]["leads"] == 8 && view["nodes"][1]["leads"] == 8
    })
    .await?;
    let fetch_forwarded_count =
        async || nodes[0].fetch_metric("seckill_forwarded_calls_total").await;
    let count_before = fetch_forwarded_count().await?;
    let sale = nodes[0].create_sale(UNLIMITED_STOCK, Value::Null).await?;
    let leader_index = usize::from(fetch_forwarded_count().await? > count_before);

    println!(
        "| Connections | Local, orders/s | Forwarded, orders/s | Share | p99 ms, local | p99 ms, forwarded |\n|--:|--:|--:|--:|--:|--:|"
    );
    for connection_count in [256, 1] {
        let mut rounds = Vec::new();
        for _ in 0..ROUND_COUNT {
            let run_round = async |node_index: usize| {
                let round = run_load(
                    &nodes[node_index],
                    &[build_new_buyer_order(&sale)],
                    connection_count,
                    ROUND_SECONDS,
                )
                .await?;
                anyhow::ensure!(round.rejected_count == 0, "{round:?}");
                Ok(round)
            };
            rounds.push((run_round(leader_index).await?, run_round(1 - leader_index).await?));
        }
        let compute_median_of = |select_value: fn(&_, &_) -> f64| {
            compute_median(rounds.iter().map(|(local, forwarded)| select_value(local, forwarded)))
        };
        println!(
            "| {connection_count} | {:.0} | {:.0} | {:.0}% | {:.1} | {:.1} |",
            compute_median_of(|local, _| local.get_rate()),
            compute_median_of(|_, forwarded| forwarded.get_rate()),
            compute_median_of(|local, forwarded| forwarded.get_rate() / local.get_rate() * 100.0),
            compute_median_of(|local, _| local.p99_micros / 1e3),
            compute_median_of(|_, forwarded| forwarded.p99_micros / 1e3),
        );
    }
    Ok(())
}
