//! The six classic designs and seckill, each called as a library and each ending in a MySQL row.

mod design;
mod mysql_designs;
mod redis_designs;
mod seckill_design;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio::task::JoinSet;

use self::{
    design::{Design, Outcome},
    mysql_designs::{ConcurrencyControl, MySqlDatabase, MySqlDesign},
    redis_designs::{LuaQueueDesign, RedisLockDesign},
    seckill_design::SeckillDesign,
};
use crate::{
    harness::{UNLIMITED_STOCK, generate_unique_name},
    redis_server::RedisServer,
};

const POOL_SIZES: [u32; 3] = [4, 16, 64];

pub async fn run_benchmark() -> Result<()> {
    let redis = RedisServer::start().await?;
    let mut designs: Vec<(String, Arc<dyn Design>, u64)> = Vec::new();
    for (name, concurrency_control) in [
        ("1. read, then write", ConcurrencyControl::Unguarded),
        ("2. `SELECT … FOR UPDATE`", ConcurrencyControl::RowLock),
        ("3. version, three retries", ConcurrencyControl::Version),
        ("4. `UPDATE … WHERE stock >= n`", ConcurrencyControl::Conditional),
    ] {
        let (pool_size, design) = select_best_pool(concurrency_control).await?;
        designs.push((format!("{name} (pool of {pool_size})"), design, 10_000));
    }
    designs.push((
        "5. Redis lock".into(),
        Arc::new(RedisLockDesign::new(redis.port).await?),
        10_000,
    ));
    designs.push((
        "6. Lua and a queue".into(),
        Arc::new(LuaQueueDesign::new(redis.port).await?),
        100_000,
    ));
    designs.push((
        "seckill, embedded".into(),
        Arc::new(SeckillDesign::start(false).await?),
        100_000,
    ));
    designs.push(("seckill, Kafka".into(), Arc::new(SeckillDesign::start(true).await?), 100_000));

    for (title, stock, caller_count) in
        [("200 buyers, 100 units", 100, 200), ("10,000 callers", UNLIMITED_STOCK, 10_000)]
    {
        println!(
            "| {title} | Orders/s | p50 ms | p99 ms | Oversold | Unsold | Turned away | All in MySQL, s | Rows/s |"
        );
        println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
        for (name, design, sustained_buyer_count) in &designs {
            let buyer_count =
                if stock == UNLIMITED_STOCK { *sustained_buyer_count } else { caller_count };
            let TrialResult {
                accepted_count,
                failed_count,
                latencies,
                reply_duration,
                store_duration,
            } = run_trial(design, stock, caller_count, buyer_count).await?;
            let get_percentile_millis =
                |percent: usize| latencies[latencies.len() * percent / 100].as_secs_f64() * 1e3;
            let oversold = accepted_count.saturating_sub(stock);
            let unsold = stock.min(buyer_count).saturating_sub(accepted_count);
            let [rate, row_rate] = [reply_duration, store_duration]
                .map(|time| accepted_count as f64 / time.as_secs_f64());
            println!(
                "| {name} | {rate:.0} | {:.1} | {:.1} | {oversold} | {unsold} | {failed_count} | {:.2} | {row_rate:.0} |",
                get_percentile_millis(50),
                get_percentile_millis(99),
                store_duration.as_secs_f64(),
            );
        }
        println!();
    }
    Ok(())
}

async fn select_best_pool(
    concurrency_control: ConcurrencyControl,
) -> Result<(u32, Arc<dyn Design>)> {
    let mut candidates = Vec::new();
    for size in POOL_SIZES {
        let design: Arc<dyn Design> = Arc::new(MySqlDesign {
            database: MySqlDatabase::create(size).await?,
            concurrency_control,
        });
        let TrialResult { accepted_count, store_duration, .. } =
            run_trial(&design, UNLIMITED_STOCK, 200, 600).await?;
        candidates.push((store_duration / accepted_count.max(1) as u32, size, design));
    }
    candidates.sort_by_key(|(time_per_order, ..)| *time_per_order);
    let (_, size, design) = candidates.swap_remove(0);
    Ok((size, design))
}

struct TrialResult {
    accepted_count: u64,
    failed_count: u64,
    /// Sorted.
    latencies: Vec<Duration>,
    reply_duration: Duration,
    store_duration: Duration,
}

/// Each of `buyer_count` buyers orders once, with `caller_count` requests in flight.
async fn run_trial(
    design: &Arc<dyn Design>,
    stock: u64,
    caller_count: u64,
    buyer_count: u64,
) -> Result<TrialResult> {
    let sale = Arc::<str>::from(generate_unique_name());
    let next_buyer = Arc::new(AtomicU64::new(0));
    design.create_sale(&sale, stock).await?;
    let started_at = Instant::now();
    let run_caller = |_| {
        let design = Arc::clone(design);
        let sale = Arc::clone(&sale);
        let next_buyer = Arc::clone(&next_buyer);
        async move {
            let mut attempts = Vec::new();
            while let Some(buyer) = Some(next_buyer.fetch_add(1, Ordering::Relaxed))
                .filter(|&buyer| buyer < buyer_count)
            {
                let sent_at = Instant::now();
                attempts.push((
                    design.place_order(&sale, &format!("buyer-{buyer}")).await?,
                    sent_at.elapsed(),
                ));
            }
            anyhow::Ok(attempts)
        }
    };
    let attempts = JoinSet::from_iter((0..caller_count).map(run_caller)).join_all().await;
    let reply_duration = started_at.elapsed();
    let (outcomes, mut latencies): (Vec<_>, Vec<_>) =
        attempts.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().unzip();
    let [accepted_count, failed_count] = [Outcome::Accepted, Outcome::Failed]
        .map(|kind| outcomes.iter().filter(|&&outcome| outcome == kind).count() as u64);
    design.wait_for_rows(&sale, accepted_count).await?;
    let store_duration = started_at.elapsed();
    latencies.sort();
    Ok(TrialResult { accepted_count, failed_count, latencies, reply_duration, store_duration })
}
