//! The client of `deduct.lua`, shared by design 6 and the HTTP baseline.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use redis::{aio::MultiplexedConnection, cmd};

use crate::redis_server::connect_to_redis;

/// Stock, orders and a queue in Redis, changed by one script.
pub struct LuaStockClient {
    redis: MultiplexedConnection,
    script_hash: String,
    order_counter: AtomicU64,
}

/// An order is encoded as `number,quantity,millis,price,currency`.
pub enum DeductResult {
    New(String),
    Duplicate(String),
    Rejected(String),
}

impl LuaStockClient {
    pub async fn connect(port: u16) -> Result<Self> {
        let mut redis = connect_to_redis(port).await?;
        let script_hash = cmd("SCRIPT")
            .arg("LOAD")
            .arg(include_str!("deduct.lua"))
            .query_async(&mut redis)
            .await?;
        Ok(Self { redis, script_hash, order_counter: AtomicU64::new(0) })
    }

    pub async fn create_sale(
        &self,
        sale: &str,
        stock: u64,
        price: &str,
        currency: &str,
    ) -> Result<()> {
        let fields =
            [("total", stock), ("left", stock), ("opens", 0), ("closes", 1 << 50), ("limit", 1)];
        let set = cmd("HSET")
            .arg(sale)
            .arg(&fields)
            .arg("price")
            .arg(format!("{price},{currency}"))
            .clone();
        Ok(set.exec_async(&mut self.redis.clone()).await?)
    }

    /// Returns the total and the available units.
    pub async fn fetch_stock(&self, sale: &str) -> Result<(u64, u64)> {
        Ok(cmd("HMGET")
            .arg(sale)
            .arg(&["total", "left"])
            .query_async(&mut self.redis.clone())
            .await?)
    }

    pub async fn deduct_stock(
        &self,
        sale: &str,
        buyer: &str,
        quantity: u32,
    ) -> Result<DeductResult> {
        let millis = jiff::Timestamp::now().as_millisecond();
        let number = format!("{millis}{:011}", self.order_counter.fetch_add(1, Ordering::Relaxed));
        let mut command = redis::Cmd::with_capacity(11, 320);
        command.arg("EVALSHA").arg(&self.script_hash).arg(4).arg(sale);
        command
            .arg([sale, ":orders"].concat())
            .arg([sale, ":tries:", buyer].concat())
            .arg([sale, ":queue"].concat());
        let mut reply: String = command
            .arg(buyer)
            .arg(quantity)
            .arg(number)
            .arg(millis)
            .query_async(&mut self.redis.clone())
            .await?;
        Ok(match reply.remove(0) {
            '+' => DeductResult::New(reply),
            '=' => DeductResult::Duplicate(reply),
            _ => DeductResult::Rejected(reply),
        })
    }
}
