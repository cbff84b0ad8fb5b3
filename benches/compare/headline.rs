//! Compares seckill with Redis and Lua, through HTTP, in alternating rounds.

use std::{env, process::Command};

use anyhow::Result;

use crate::{
    chart,
    harness::{Deployment, Process, Server, UNLIMITED_STOCK, compute_median, find_free_port},
    load::{ROUND_COUNT, ROUND_SECONDS, RoundResult, run_order_load},
    redis_baseline,
    redis_server::{RedisServer, connect_to_redis},
};

/// Lets the broker's JIT compiler warm up.
const BROKER_WARM_UP_SECONDS: u64 = 5;

pub async fn run_benchmark() -> Result<()> {
    let redis = RedisServer::start().await?;
    let port = find_free_port()?;
    let arguments = [redis_baseline::COMMAND.into(), port.to_string(), redis.port.to_string()];
    let baseline = Process::spawn(Command::new(env::current_exe()?).args(arguments))?;
    let baseline = Server::wait_until_ready(port, baseline, Some(redis.process.get_pid())).await?;

    let deployments = [
        Deployment::new(false)?,
        Deployment::new(false)?,
        Deployment::new(true)?,
        Deployment::new(false)?,
    ];
    let seckill_servers = [
        ("embedded", deployments[0].start_server(&["--no-project"]).await?),
        ("embedded, with SQL", deployments[1].start_server(&[]).await?),
        ("Kafka", deployments[2].start_server(&["--no-project"]).await?),
        (
            "embedded, 2 threads",
            deployments[3].start_server(&["--no-project", "--threads", "2"]).await?,
        ),
    ];
    run_order_load(&seckill_servers[2].1, UNLIMITED_STOCK, 2, BROKER_WARM_UP_SECONDS).await?;

    println!(
        "| Work | Server | Requests/s | p99 ms | CPU µs | Rate to Redis | Less CPU |\n|---|---|--:|--:|--:|--:|--:|"
    );
    let mut bars = Vec::new();
    for (workload, stock, connection_count, seckill_servers) in [
        ("accept", UNLIMITED_STOCK, 256, &seckill_servers[..]),
        ("stampede", 100, 256, &seckill_servers[..1]),
        ("accept", UNLIMITED_STOCK, 2048, &seckill_servers[..1]),
        ("accept", UNLIMITED_STOCK, 16, &seckill_servers[..1]),
        ("accept", UNLIMITED_STOCK, 1, &seckill_servers[..1]),
    ] {
        let servers: Vec<_> = seckill_servers
            .iter()
            .map(|(name, server)| (*name, server))
            .chain([("Redis and Lua", &baseline)])
            .collect();
        let mut rounds = vec![Vec::new(); servers.len()];
        for server_index in (0..ROUND_COUNT)
            .flat_map(|round| round..round + servers.len())
            .map(|server_index| server_index % servers.len())
        {
            rounds[server_index].push(
                run_order_load(servers[server_index].1, stock, connection_count, ROUND_SECONDS)
                    .await?,
            );
            // Otherwise Redis would expire its rate counters during the next server's round.
            redis::cmd("FLUSHALL")
                .arg("SYNC")
                .exec_async(&mut connect_to_redis(redis.port).await?)
                .await?;
        }
        for ((name, _), measured) in servers.iter().zip(&rounds) {
            let rate = print_row(
                &format!("`{workload}`, {connection_count} | {name}"),
                measured,
                &rounds[seckill_servers.len()],
            );
            bars.extend(
                (seckill_servers.len() > 1 && !name.contains("threads")).then_some((*name, rate)),
            );
        }
    }
    chart::draw_chart("chart.svg", "Durable orders a second, through HTTP, on two cores", &bars)
}

/// Ratios are taken within each round, which cancels drift in the machine's speed.
fn print_row(label: &str, measured: &[RoundResult], baseline_rounds: &[RoundResult]) -> f64 {
    let compute_median_of = |select_value: fn(&RoundResult, &RoundResult) -> f64| {
        compute_median(
            measured
                .iter()
                .zip(baseline_rounds)
                .map(|(measured, baseline)| select_value(measured, baseline)),
        )
    };
    let rate = compute_median_of(|measured, _| measured.get_rate());
    println!(
        "| {label} | {rate:.0} | {:.1} | {:.1} | {:.2}× | {:.2}× |",
        compute_median_of(|measured, _| measured.p99_micros / 1e3),
        compute_median_of(|measured, _| measured.cpu_micros),
        compute_median_of(|measured, baseline| measured.get_rate() / baseline.get_rate()),
        compute_median_of(|measured, baseline| baseline.cpu_micros / measured.cpu_micros),
    );
    rate
}
