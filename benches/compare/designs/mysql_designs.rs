//! Designs 1 to 4, which decide in MySQL. Each inserts its order before it touches the stock row,
//! so that it holds that row's lock for as short a time as it can.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use sqlx::{
    MySql, MySqlPool, Transaction, migrate::MigrateDatabase, mysql::MySqlPoolOptions, query,
    query_as, query_scalar,
};

use super::design::{Design, Outcome};
use crate::harness::{build_mysql_url, generate_unique_name};

const SCHEMA: &str = "
    CREATE TABLE stock (sale VARCHAR(64) PRIMARY KEY, units BIGINT NOT NULL, version BIGINT NOT NULL DEFAULT 0);
    CREATE TABLE orders (
        id BIGINT AUTO_INCREMENT PRIMARY KEY, sale VARCHAR(64) NOT NULL, buyer VARCHAR(128) NOT NULL,
        amount DECIMAL(12, 2) NOT NULL DEFAULT 9.90, created_at DATETIME(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3),
        UNIQUE (sale, buyer)
    )";

#[derive(Clone)]
pub struct MySqlDatabase(pub MySqlPool);

impl MySqlDatabase {
    pub async fn create(connection_count: u32) -> Result<Self> {
        let url = build_mysql_url(&generate_unique_name())?;
        MySql::create_database(url.as_str()).await?;
        let options = MySqlPoolOptions::new()
            .min_connections(connection_count)
            .max_connections(connection_count);
        let pool = options
            .test_before_acquire(false)
            .acquire_timeout(Duration::from_secs(600))
            .connect(url.as_str())
            .await?;
        sqlx::raw_sql(SCHEMA).execute(&pool).await?;
        Ok(Self(pool))
    }
}

#[derive(Clone, Copy)]
pub enum ConcurrencyControl {
    Unguarded,
    RowLock,
    Version,
    Conditional,
}

pub struct MySqlDesign {
    pub database: MySqlDatabase,
    pub concurrency_control: ConcurrencyControl,
}

#[async_trait]
impl Design for MySqlDesign {
    async fn create_sale(&self, sale: &str, stock: u64) -> Result<()> {
        query("INSERT INTO stock (sale, units) VALUES (?, ?)")
            .bind(sale)
            .bind(stock)
            .execute(&self.database.0)
            .await?;
        Ok(())
    }

    async fn place_order(&self, sale: &str, buyer: &str) -> Result<Outcome> {
        // One connection for the whole request, so that no pool wait falls between read and write.
        let mut connection = self.database.0.acquire().await?;
        for _ in 0..=RETRIES_MAX {
            let mut stock_row = (1, 0);
            if matches!(
                self.concurrency_control,
                ConcurrencyControl::Unguarded | ConcurrencyControl::Version
            ) {
                stock_row = query_as("SELECT units, version FROM stock WHERE sale = ?")
                    .bind(sale)
                    .fetch_one(&mut *connection)
                    .await?;
            }
            if stock_row.0 < 1 {
                return Ok(Outcome::SoldOut);
            }
            let mut transaction = sqlx::Connection::begin(&mut *connection).await?;
            query("INSERT INTO orders (sale, buyer) VALUES (?, ?)")
                .bind(sale)
                .bind(buyer)
                .execute(&mut *transaction)
                .await?;
            if self.decrement_stock(&mut transaction, sale, stock_row).await? {
                transaction.commit().await?;
                return Ok(Outcome::Accepted);
            }
            transaction.rollback().await?;
            if !matches!(self.concurrency_control, ConcurrencyControl::Version) {
                return Ok(Outcome::SoldOut);
            }
        }
        Ok(Outcome::Failed)
    }
}

const RETRIES_MAX: usize = 3;

impl MySqlDesign {
    async fn decrement_stock(
        &self,
        transaction: &mut Transaction<'_, MySql>,
        sale: &str,
        (units, version): (i64, i64),
    ) -> Result<bool> {
        let set_units = |units: i64| query("UPDATE stock SET units = ? WHERE sale = ?").bind(units);
        let update = match self.concurrency_control {
            ConcurrencyControl::Unguarded => set_units(units - 1),
            ConcurrencyControl::RowLock => {
                let lock = query_scalar("SELECT units FROM stock WHERE sale = ? FOR UPDATE").bind(sale);
                match lock.fetch_one(&mut **transaction).await? {
                    ..1_i64 => return Ok(false),
                    units => set_units(units - 1),
                }
            }
            ConcurrencyControl::Version => {
                query("UPDATE stock SET units = units - 1, version = version + 1 WHERE version = ? AND sale = ?").bind(version)
            }
            ConcurrencyControl::Conditional => query("UPDATE stock SET units = units - 1 WHERE units >= 1 AND sale = ?"),
        };
        Ok(update.bind(sale).execute(&mut **transaction).await?.rows_affected() == 1)
    }
}
