//! Large logs and tables, each against a baseline from the same run.

use std::{
    fs::File,
    io::Write,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    engine::{Engine, FILL_CONCURRENCY, IdFormat, fill_log},
    harness::{
        Deployment, Process, Server, UNLIMITED_STOCK, build_mysql_url, compute_median,
        generate_unique_name, wait_until,
    },
    load::{build_new_buyer_order, run_load, run_order_load},
};

const MILLION: u64 = 1_000_000;
const SECONDS_PER_DAY: u32 = 86_400;
const MEGABYTE: f64 = 1e6;

pub async fn measure_restart() -> Result<()> {
    println!(
        "| Log | Orders | Ids | Ready after, s | Replay, s | Times the selling rate | Bytes an order |\n|---|--:|---|--:|--:|--:|--:|"
    );
    for (log, is_on_kafka) in [("embedded", false), ("Kafka", true)] {
        let (empty_bytes, selling_rate) = {
            let deployment = Deployment::new(is_on_kafka)?;
            let server = deployment.start_server(&["--no-project"]).await?;
            (
                server.read_resident_bytes()?,
                run_order_load(&server, UNLIMITED_STOCK, 256, 3).await?.get_rate(),
            )
        };
        for (order_count, id_format) in [
            (MILLION, IdFormat::Short),
            (10 * MILLION, IdFormat::Short),
            (MILLION, IdFormat::Uuids),
        ] {
            let deployment = Deployment::new(is_on_kafka)?;
            fill_log(&deployment, order_count, SECONDS_PER_DAY, id_format).await?;
            let started_at = Instant::now();
            let server = deployment.start_server(&["--no-project"]).await?;
            let ready_seconds = started_at.elapsed().as_secs_f64();
            let replay_seconds = server.fetch_metric("seckill_replay_seconds").await?;
            ensure!(
                server.fetch_available_units("/v1/sales/mug").await?
                    == UNLIMITED_STOCK - order_count
            );
            let speedup = order_count as f64 / replay_seconds / selling_rate;
            let bytes_per_order =
                (server.read_resident_bytes()? - empty_bytes) / order_count as f64;
            println!(
                "| {log} | {order_count} | {id_format:?} | {ready_seconds:.2} | {replay_seconds:.2} | {speedup:.0}× | {bytes_per_order:.0} |"
            );
        }
    }
    Ok(())
}

pub async fn measure_idle() -> Result<()> {
    let deployment = Deployment::new(false)?;
    let engine = Engine::start(&deployment).await?;
    let create_sale =
        async |number: u32| engine.create_sale(&format!("sale-{number}"), 100, None).await;
    stream::iter(0..100_000)
        .map(create_sale)
        .buffer_unordered(FILL_CONCURRENCY)
        .try_collect::<()>()
        .await?;
    engine.stop().await;

    let server = deployment.start_server(&["--no-project"]).await?;
    // Places one order on each sale, so that every actor has run.
    let place_order = async |number: u32| {
        server
            .send_request("POST", &format!("/v1/sales/sale-{number}/orders"), json!({}))
            .await
            .map(drop)
    };
    stream::iter(0..100_000).map(place_order).buffer_unordered(64).try_collect::<()>().await?;
    sleep(Duration::from_secs(3)).await;
    let cpu_before = server.read_cpu_seconds()?;
    sleep(Duration::from_secs(10)).await;
    let megabytes = server.read_resident_bytes()? / MEGABYTE;
    let cpu_percent = (server.read_cpu_seconds()? - cpu_before) * 10.0;
    println!("100,000 idle sales: {megabytes:.0} MB, and {cpu_percent:.1}% of a core");

    let deployment = Deployment::new(false)?;
    let server = deployment.start_server(&["--no-project"]).await?;
    // Stock 1, quantity 2: each order reaches the actor, is counted by the rate limiter, and is
    // rejected.
    let sale = server.create_sale(1, Value::Null).await?;
    let mut rejected_count = 0;
    let mut resident_megabytes = Vec::new();
    while rejected_count < MILLION {
        rejected_count +=
            run_load(&server, &[build_new_buyer_order(&sale).replace(":1}", ":2}")], 256, 3)
                .await?
                .rejected_count;
        resident_megabytes.push(server.read_resident_bytes()? / MEGABYTE);
    }
    println!(
        "{rejected_count} distinct losers: {:.0} MB after the first 3 s, and {:.0} MB at the end",
        resident_megabytes[0],
        resident_megabytes[resident_megabytes.len() - 1]
    );
    Ok(())
}

/// The holds pass their deadline while the server is down, so all expire when the grace period
/// ends.
pub async fn measure_expiry() -> Result<()> {
    let deployment = Deployment::new(false)?;
    let hold_seconds = 15;
    let grace_period = Duration::from_secs(5);
    fill_log(&deployment, MILLION, hold_seconds, IdFormat::Short).await?;
    sleep(Duration::from_secs(hold_seconds.into())).await;
    let server = deployment
        .start_server(&["--no-project", "--grace-seconds", &grace_period.as_secs().to_string()])
        .await?;
    let ready_at = tokio::time::Instant::now();
    let baseline_round = run_order_load(&server, UNLIMITED_STOCK, 256, 3).await?;
    ensure!(
        server.fetch_available_units("/v1/sales/mug").await? == UNLIMITED_STOCK - MILLION,
        "holds expired during the grace period"
    );

    tokio::time::sleep_until(ready_at + grace_period).await;
    let expiry = async {
        wait_until(async || {
            server
                .fetch_available_units("/v1/sales/mug")
                .await
                .is_ok_and(|units| units == UNLIMITED_STOCK)
        })
        .await?;
        Ok((ready_at + grace_period).elapsed().as_secs_f64())
    };
    let (expiry_round, expiry_seconds) =
        tokio::try_join!(run_order_load(&server, UNLIMITED_STOCK, 256, 3), expiry)?;
    let baseline_p99 = baseline_round.p99_micros / 1e3;
    let expiry_p99 = expiry_round.p99_micros / 1e3;
    println!(
        "A million holds expired in {expiry_seconds:.1} s. Another sale's loaded p99: {baseline_p99:.1} ms before, {expiry_p99:.1} ms during ({:.2}×)",
        expiry_p99 / baseline_p99
    );
    Ok(())
}

pub async fn measure_projector() -> Result<()> {
    let deployment = Deployment::new(false)?;
    let order_count = 300_000;
    let database_name = generate_unique_name();
    let url = build_mysql_url(&database_name)?;
    let rebuild_projection = || {
        deployment
            .spawn_seckill(&["project", "--rebuild", "--database", url.as_str()])?
            .wait_for_success()
    };
    Engine::start(&deployment).await?.stop().await;
    rebuild_projection()?;
    fill_log(&deployment, order_count, SECONDS_PER_DAY, IdFormat::Short).await?;
    let started_at = Instant::now();
    rebuild_projection()?;
    let projector_rate = order_count as f64 / started_at.elapsed().as_secs_f64();

    let build_client_command = |program| {
        let mut command = Command::new(program);
        command.args([
            "--no-defaults",
            "--protocol=tcp",
            "-h",
            url.host_str().unwrap_or_default(),
            "-u",
            url.username(),
        ]);
        command
            .arg(format!("--port={}", url.port().unwrap_or(3306)))
            .env("MYSQL_PWD", url.password().unwrap_or_default());
        command
    };
    let dump = build_client_command("mysqldump")
        .args([
            "--compact",
            "--no-create-info",
            "--skip-lock-tables",
            &database_name,
            "orders",
            "stock_ledger",
        ])
        .output()?;
    let path = deployment.directory.path().join("upserts.sql");
    let mut upserts = File::create(&path)?;
    let dump = String::from_utf8(dump.stdout)?;
    for insert in dump.lines().filter(|line| line.starts_with("INSERT")) {
        writeln!(
            upserts,
            "{} ON DUPLICATE KEY UPDATE tenant = tenant;",
            insert.trim_end_matches(';')
        )?;
    }
    ensure!(upserts.metadata()?.len() > order_count * 100, "the dump is too small");
    Process::spawn(build_client_command("mysql").args([
        &database_name,
        "-e",
        "TRUNCATE orders; TRUNCATE stock_ledger",
    ]))?
    .wait_for_success()?;
    let started_at = Instant::now();
    Process::spawn(build_client_command("mysql").arg(&database_name).stdin(File::open(&path)?))?
        .wait_for_success()?;
    let client_rate = order_count as f64 / started_at.elapsed().as_secs_f64();
    println!(
        "Catching up into MySQL: {projector_rate:.0} orders/s, {:.0}% of the `mysql` client's {client_rate:.0}",
        projector_rate / client_rate * 100.0
    );

    let deployment = Deployment::new(false)?;
    let server = deployment.start_server(&[]).await?;
    let lags = async {
        let mut lags = Vec::new();
        for _ in 0..6 {
            sleep(Duration::from_millis(9900)).await;
            lags.push(server.fetch_metric("seckill_projection_lag_seconds").await?.round());
        }
        Ok(lags)
    };
    let (round, lags) = tokio::try_join!(run_order_load(&server, UNLIMITED_STOCK, 256, 60), lags)?;
    println!(
        "A minute at {:.0} orders/s into SQLite; seconds of lag every 10 s: {lags:?}",
        round.get_rate()
    );
    Ok(())
}

pub async fn measure_lists(database_flags: &[&str]) -> Result<()> {
    let deployment = Deployment::new(false)?;
    fill_log(&deployment, 10 * MILLION, SECONDS_PER_DAY, IdFormat::Short).await?;
    deployment
        .spawn_seckill(&[&["project", "--rebuild"], database_flags].concat())?
        .wait_for_success()?;
    let server = deployment.start_server(&[&["--no-project"], database_flags].concat()).await?;
    let late_order_page = server
        .send_request("GET", &format!("/v1/orders?user=buyer-{}", 10 * MILLION - 5000), json!({}))
        .await?;
    let late_timestamp =
        late_order_page["data"][0]["created_at"].as_str().context("the order is not listed")?;

    println!("| List, of 10 million rows | First page, ms | Late page, ms |\n|---|--:|--:|");
    for list in [
        "/v1/orders?",
        "/v1/orders?sale=mug",
        "/v1/orders?status=reserved",
        "/v1/orders?status=paid",
        "/v1/orders?user=buyer-7",
        "/v1/orders?sale=mug&status=paid",
        "/v1/sales/mug/ledger?",
    ] {
        let cursor = server
            .send_request("GET", &format!("{list}&from={late_timestamp}"), json!({}))
            .await?["next"]
            .take();
        let late_page = cursor.as_str().map_or(format!("{list}&from={late_timestamp}"), |cursor| {
            format!("{list}&after={cursor}")
        });
        println!(
            "| `{}` | {:.2} | {:.2} |",
            list.trim_end_matches('?'),
            measure_page_millis(&server, list).await?,
            measure_page_millis(&server, &late_page).await?
        );
    }
    Ok(())
}

async fn measure_page_millis(server: &Server, path: &str) -> Result<f64> {
    let mut latencies = Vec::new();
    for _ in 0..21 {
        let started_at = Instant::now();
        server.send_request("GET", path, json!({})).await?;
        latencies.push(started_at.elapsed().as_secs_f64() * 1e3);
    }
    Ok(compute_median(latencies))
}
