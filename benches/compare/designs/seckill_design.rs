//! Seckill at the same layer: its actors, its log and its projector, without HTTP.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use seckill::{
    authority::CallError,
    domain::Rejection,
    projection::{Database, Projector, StopCondition},
};
use tokio_util::task::AbortOnDropHandle;

use super::design::{Design, Outcome};
use crate::{
    engine::Engine,
    harness::{Deployment, build_mysql_url, generate_unique_name},
};

pub struct SeckillDesign {
    engine: Engine,
    pool: sqlx::MySqlPool,
    _projector: AbortOnDropHandle<()>,
    _deployment: Deployment,
}

impl SeckillDesign {
    pub async fn start(is_on_kafka: bool) -> Result<Self> {
        let deployment = Deployment::new(is_on_kafka)?;
        let url = build_mysql_url(&generate_unique_name())?;
        let database = Database::new(&url.as_str().parse().map_err(anyhow::Error::msg)?, 1);
        database.migrate_schema().await?;
        let engine = Engine::start(&deployment).await?;
        let log = Arc::clone(&engine.log);
        let project = async move {
            Projector::new(&*log, &database)
                .run_projection(StopCondition::Dropped)
                .await
                .expect("the projector stopped with a log error")
        };
        let projector = AbortOnDropHandle::new(tokio::spawn(project));
        Ok(Self {
            engine,
            pool: sqlx::MySqlPool::connect(url.as_str()).await?,
            _projector: projector,
            _deployment: deployment,
        })
    }
}

#[async_trait]
impl Design for SeckillDesign {
    /// Waits for the sale's row, so that the projector's start is not part of a trial.
    async fn create_sale(&self, sale: &str, stock: u64) -> Result<()> {
        self.engine.create_sale(sale, stock, Some(900)).await?;
        self.wait_for_rows(sale, 0).await
    }

    async fn place_order(&self, sale: &str, buyer: &str) -> Result<Outcome> {
        Ok(match self.engine.place_order(sale, buyer, None).await? {
            Ok(_) => Outcome::Accepted,
            Err(CallError::Rejected(Rejection::SoldOut { .. })) => Outcome::SoldOut,
            Err(
                CallError::Rejected(_)
                | CallError::Overloaded
                | CallError::Unavailable
                | CallError::OutcomeUnknown,
            ) => Outcome::Failed,
        })
    }

    /// The counter is written in the same transaction as the orders, and is cheaper to poll.
    async fn wait_for_rows(&self, sale: &str, order_count: u64) -> Result<()> {
        loop {
            let reserved = sqlx::query_scalar(
                "SELECT reserved FROM stock WHERE tenant = 'default' AND sale_id = ?",
            );
            if reserved.bind(sale).fetch_optional(&self.pool).await?
                >= Some(order_count.cast_signed())
            {
                return Ok(());
            }
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    }
}
