//! Seckill's actors and log in this process, without HTTP. Also used to fill large logs quickly.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use seckill::{
    authority::{
        Authority, AuthoritySettings, CallError, PriorityClass, SystemEnvironment, Target,
    },
    domain::{Command, ItemKey, NewSale, OrderRequest, Reply, SalePatch},
    event_log::{EventLog, IfMissing, LogError, Partition, PerPartition, kafka, sqlite::SqliteLog},
};
use tokio::{task::JoinSet, time::Instant};

use crate::harness::{Deployment, UNLIMITED_STOCK, read_environment_variable, wait_until};

pub const FILL_CONCURRENCY: usize = 2048;

pub struct Engine {
    pub log: Arc<dyn EventLog>,
    authority: Arc<Authority>,
    leaders: JoinSet<LogError>,
}

impl Engine {
    pub async fn start(deployment: &Deployment) -> Result<Self> {
        let log: Arc<dyn EventLog> = match deployment.topic.clone() {
            None => Arc::new(
                SqliteLog::open(&deployment.directory.path().join("log.sqlite"), IfMissing::Create)
                    .await?
                    .context("the log was not created")?,
            ),
            Some(topic) => {
                let settings = kafka::KafkaSettings {
                    brokers: read_environment_variable("SECKILL_TEST_KAFKA")?,
                    topic,
                    user_properties: BTreeMap::new(),
                };
                Arc::new(
                    kafka::KafkaLog::open(&settings, IfMissing::Create)
                        .await?
                        .context("the log was not created")?,
                )
            }
        };
        let settings =
            AuthoritySettings { grace_period: Duration::ZERO, orders_in_flight_max: 16_384 };
        let authority = Arc::new(Authority::new(settings, Arc::new(SystemEnvironment)));
        let leaders = authority.lead_all_partitions(&log);
        authority.assign_partitions(PerPartition::from_fn(|_| true));
        authority.skip_identity_file();
        wait_until(async || authority.count_led_partitions() == Partition::list_all().len())
            .await?;
        Ok(Self { log, authority, leaders })
    }

    async fn call_sale(
        &self,
        sale: &str,
        command: Command,
        priority: PriorityClass,
    ) -> Result<Result<Reply, CallError>> {
        let target = Target::Item(ItemKey::for_sale(Default::default(), sale.parse()?));
        Ok(self
            .authority
            .call_item(target, command, priority, Instant::now() + Duration::from_millis(3500))
            .await)
    }

    pub async fn create_sale(
        &self,
        sale: &str,
        stock: u64,
        hold_seconds: Option<u32>,
    ) -> Result<()> {
        let name = Some("Mug".into());
        let price = "9.90".parse().ok();
        let settings =
            SalePatch { name, price, hold_seconds: Some(hold_seconds), ..SalePatch::default() };
        self.call_sale(
            sale,
            Command::CreateSale(NewSale::new("CNY".parse()?, stock, settings)?.into()),
            PriorityClass::Merchant,
        )
        .await??;
        Ok(())
    }

    pub async fn place_order(
        &self,
        sale: &str,
        buyer: &str,
        key: Option<&str>,
    ) -> Result<Result<Reply, CallError>> {
        let key = key.map(str::parse).transpose()?;
        let request = OrderRequest { key, ..OrderRequest::for_variant(buyer.parse()?, None, 1) };
        self.call_sale(sale, Command::PlaceOrder(request), PriorityClass::Buyer).await
    }

    pub async fn stop(mut self) {
        self.leaders.shutdown().await;
        self.log.close_log().await;
    }
}

#[derive(Clone, Copy, Debug)]
pub enum IdFormat {
    /// A buyer id of up to 14 characters, and no key.
    Short,
    /// A buyer id and an idempotency key of 36 characters each.
    Uuids,
}

/// Creates the sale `mug` with `order_count` unpaid orders.
pub async fn fill_log(
    deployment: &Deployment,
    order_count: u64,
    hold_seconds: u32,
    id_format: IdFormat,
) -> Result<()> {
    let engine = Engine::start(deployment).await?;
    engine.create_sale("mug", UNLIMITED_STOCK, Some(hold_seconds)).await?;
    let place_order = async |number: u64| {
        let generate_uuid = || format!("{:036x}", rand::random::<u128>());
        match id_format {
            IdFormat::Short => {
                engine.place_order("mug", &format!("buyer-{number}"), None).await??
            }
            IdFormat::Uuids => {
                engine.place_order("mug", &generate_uuid(), Some(&generate_uuid())).await??
            }
        };
        anyhow::Ok(())
    };
    stream::iter(0..order_count)
        .map(place_order)
        .buffer_unordered(FILL_CONCURRENCY)
        .try_collect::<()>()
        .await?;
    engine.stop().await;
    Ok(())
}
