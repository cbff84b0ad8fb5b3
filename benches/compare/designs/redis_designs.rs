//! Designs 5 and 6.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use async_trait::async_trait;
use parking_lot::Mutex;
use redis::{aio::MultiplexedConnection, cmd};
use sqlx::QueryBuilder;
use tokio::{sync::Semaphore, task::JoinHandle};

use super::{
    design::{Design, Outcome},
    mysql_designs::{ConcurrencyControl, MySqlDatabase, MySqlDesign},
};
use crate::{
    lua_stock::{DeductResult, LuaStockClient},
    redis_server::connect_to_redis,
};

pub struct RedisLockDesign {
    redis: MultiplexedConnection,
    unguarded_design: MySqlDesign,
    /// Limits the callers that poll the lock, so that polling does not starve the lock holder.
    contenders: Semaphore,
}

impl RedisLockDesign {
    pub async fn new(port: u16) -> Result<Self> {
        let unguarded_design = MySqlDesign {
            database: MySqlDatabase::create(4).await?,
            concurrency_control: ConcurrencyControl::Unguarded,
        };
        Ok(Self {
            redis: connect_to_redis(port).await?,
            unguarded_design,
            contenders: Semaphore::new(2),
        })
    }
}

#[async_trait]
impl Design for RedisLockDesign {
    async fn create_sale(&self, sale: &str, stock: u64) -> Result<()> {
        self.unguarded_design.create_sale(sale, stock).await
    }

    async fn place_order(&self, sale: &str, buyer: &str) -> Result<Outcome> {
        let _permit = self.contenders.acquire().await?;
        let mut redis = self.redis.clone();
        let lock = cmd("SET").arg(sale).arg(buyer).arg("NX").arg("EX").arg(10).clone();
        while !lock.query_async::<bool>(&mut redis).await? {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let outcome = self.unguarded_design.place_order(sale, buyer).await;
        let unlock = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1])";
        cmd("EVAL").arg(unlock).arg(1).arg(sale).arg(buyer).exec_async(&mut redis).await?;
        outcome
    }
}

pub struct LuaQueueDesign {
    stock: LuaStockClient,
    database: MySqlDatabase,
    port: u16,
    consumers: Mutex<HashMap<String, Consumer>>,
}

struct Consumer {
    stored_count: tokio::sync::watch::Receiver<u64>,
    task: JoinHandle<Result<()>>,
}

impl LuaQueueDesign {
    pub async fn new(port: u16) -> Result<Self> {
        Ok(Self {
            stock: LuaStockClient::connect(port).await?,
            database: MySqlDatabase::create(2).await?,
            port,
            consumers: Mutex::default(),
        })
    }
}

#[async_trait]
impl Design for LuaQueueDesign {
    async fn create_sale(&self, sale: &str, stock: u64) -> Result<()> {
        let (count_sender, stored_count) = tokio::sync::watch::channel(0);
        let task = tokio::spawn(consume_queue(
            connect_to_redis(self.port).await?,
            self.database.clone(),
            sale.into(),
            count_sender,
        ));
        self.consumers.lock().insert(sale.into(), Consumer { stored_count, task });
        self.stock.create_sale(sale, stock, "9.90", "CNY").await
    }

    async fn place_order(&self, sale: &str, buyer: &str) -> Result<Outcome> {
        Ok(match self.stock.deduct_stock(sale, buyer, 1).await? {
            DeductResult::New(_) => Outcome::Accepted,
            DeductResult::Rejected(code) if code == "sold_out" => Outcome::SoldOut,
            DeductResult::Duplicate(_) | DeductResult::Rejected(_) => Outcome::Failed,
        })
    }

    async fn wait_for_rows(&self, sale: &str, order_count: u64) -> Result<()> {
        let Some(mut consumer) = self.consumers.lock().remove(sale) else { return Ok(()) };
        if consumer
            .stored_count
            .wait_for(|&stored_count| stored_count >= order_count)
            .await
            .is_err()
        {
            return consumer.task.await?;
        }
        consumer.task.abort();
        Ok(())
    }
}

async fn consume_queue(
    mut redis: MultiplexedConnection,
    database: MySqlDatabase,
    sale: String,
    stored_count: tokio::sync::watch::Sender<u64>,
) -> Result<()> {
    type Streams = Vec<(String, Vec<(String, Vec<String>)>)>;
    let mut last_id = "0".to_owned();
    loop {
        let read = cmd("XREAD")
            .arg(&["COUNT", "2000", "BLOCK", "0", "STREAMS", &format!("{sale}:queue"), &last_id])
            .clone();
        for (_, entries) in read.query_async::<Streams>(&mut redis).await? {
            let mut insert = QueryBuilder::new("INSERT IGNORE INTO orders (sale, buyer) ");
            insert.push_values(&entries, |mut row, (_, fields)| {
                row.push_bind(&sale).push_bind(&fields[0]);
            });
            insert.build().execute(&database.0).await?;
            stored_count.send_modify(|stored_count| *stored_count += entries.len() as u64);
            last_id.clone_from(&entries[entries.len() - 1].0);
        }
    }
}
