//! Batches of orders sent to Redis directly, by `redis-benchmark`.

use std::time::Instant;

use anyhow::{Result, ensure};
use tokio::process::Command;

use crate::{
    harness::UNLIMITED_STOCK,
    lua_stock::LuaStockClient,
    redis_server::{RedisServer, connect_to_redis},
};

const ORDER_COUNT: usize = 200_000;
const ORDER_SCRIPT: &str = include_str!("deduct.lua");
/// `redis-benchmark` replaces each of these with another random number.
const RANDOM_ID: &str = "__rand_int__";

#[derive(Clone, Copy)]
pub enum RedisMode {
    /// One script call for each order, as a client's automatic pipelining sends them.
    Pipelined,
    /// One script call for each batch.
    BatchScript,
}

/// Returns the orders per second, counted by the units that were taken.
pub async fn measure_redis(
    mode: RedisMode,
    batch_size: usize,
    connection_count: usize,
) -> Result<f64> {
    let redis = RedisServer::start().await?;
    let client = LuaStockClient::connect(redis.port).await?;
    client.create_sale("sale", UNLIMITED_STOCK, "9.90", "CNY").await?;
    let millis = jiff::Timestamp::now().as_millisecond();
    let (script, options, arguments) = match mode {
        RedisMode::Pipelined => (
            ORDER_SCRIPT.to_owned(),
            format!("-n {ORDER_COUNT} -P {batch_size}"),
            format!("4 sale orders tries:{RANDOM_ID} queue {RANDOM_ID} 1 {millis}{RANDOM_ID} {millis}"),
        ),
        RedisMode::BatchScript => (
            format!(
                "local function place_order(KEYS, ARGV)\n{ORDER_SCRIPT}\nend
                 local results = {{}}
                 for index, buyer in ipairs(ARGV) do
                   local keys = {{ 'sale', 'orders', 'tries:' .. buyer, 'queue' }}
                   results[index] = place_order(keys, {{ buyer, 1, '{millis}' .. buyer, '{millis}' }})
                 end
                 return results"
            ),
            format!("-n {}", ORDER_COUNT / batch_size),
            format!("0 {}", vec![RANDOM_ID; batch_size].join(" ")),
        ),
    };
    let mut connection = connect_to_redis(redis.port).await?;
    let hash: String =
        redis::cmd("SCRIPT").arg("LOAD").arg(script).query_async(&mut connection).await?;
    let command_line = format!(
        "-q -h 127.0.0.1 -p {} -c {connection_count} -r 2000000000 {options} EVALSHA {hash} {arguments}",
        redis.port
    );
    let started_at = Instant::now();
    let output = Command::new("redis-benchmark").args(command_line.split(' ')).output().await?;
    let seconds = started_at.elapsed().as_secs_f64();
    let (total, available) = client.fetch_stock("sale").await?;
    let order_count = (total - available) as f64;
    ensure!(order_count > 0.95 * ORDER_COUNT as f64, "Redis took {order_count} orders: {output:?}");
    Ok(order_count / seconds)
}
