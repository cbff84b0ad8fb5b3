//! Runs a follower for each destination over this process's assigned partitions.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::{
    sync::OnceCell,
    time::{sleep, timeout},
};

use super::{
    dead_letters::DeadLetterStore,
    delivery::DeliveryWorker,
    destination::{Destination, RegisteredDestination},
    follower::Follower,
    registry::register_destinations,
    webhook::REQUEST_TIMEOUT,
};
use crate::{
    event_log::{ConsumerGroup, LogError, LogServices},
    http_client,
    tenant_semaphores::TenantSemaphores,
};

const RETRY_DELAY: Duration = Duration::from_secs(5);
/// How long a start waits for the outbox's store, which selling does not need.
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Outbox {
    log: Arc<dyn LogServices>,
    configured: Vec<Destination>,
    registered: OnceCell<Vec<RegisteredDestination>>,
    pub(super) client: reqwest::Client,
    pub(super) dead_letters: DeadLetterStore,
    /// A listing reads the whole store, so each tenant runs one at a time.
    pub(super) listing_permits: TenantSemaphores,
}

impl Outbox {
    /// Fails if the store could lose dead letters, or the webhooks' checkpoints cannot be matched.
    pub async fn open(
        log: Arc<dyn LogServices>,
        configured: Vec<Destination>,
    ) -> anyhow::Result<Self> {
        let outbox = Self {
            dead_letters: DeadLetterStore::new(Arc::clone(&log)),
            log,
            configured,
            registered: OnceCell::new(),
            listing_permits: TenantSemaphores::new(1),
            client: http_client::build_client(REQUEST_TIMEOUT)?,
        };
        if let Ok(Err(error @ LogError::Fatal(_))) =
            timeout(OPEN_TIMEOUT, outbox.get_destinations()).await
        {
            return Err(error.into());
        }
        Ok(outbox)
    }

    pub(super) async fn get_destinations(&self) -> Result<&[RegisteredDestination], LogError> {
        let register = || register_destinations(&*self.log, &self.configured);
        Ok(self.registered.get_or_try_init(register).await?)
    }

    /// Retries through any outage. `address` is that of the node that runs the outbox.
    pub async fn run_deliveries(&self, address: Option<&str>) -> Infallible {
        if self.configured.is_empty() {
            pending::<()>().await;
        }
        let destinations = loop {
            match self.get_destinations().await {
                Ok(destinations) => break destinations,
                Err(error) => {
                    tracing::warn!(%error, "no events are sent until the outbox's store works")
                }
            }
            self.dead_letters.failure_counter.increment(1);
            sleep(RETRY_DELAY).await;
        };
        let make_worker = |destination| {
            DeliveryWorker::new(destination, &*self.log, &self.client, &self.dead_letters)
        };
        let workers: Vec<_> = destinations.iter().map(make_worker).collect();
        let follow_with_rejoins = async {
            loop {
                let Err(error) = self.follow_assignment(&workers, address).await;
                tracing::warn!(%error, "the outbox is joining its group again");
                sleep(RETRY_DELAY).await;
            }
        };
        tokio::select! {
            never = follow_with_rejoins => never,
            never = self.dead_letters.report_letter_counts() => never,
            never = self.dead_letters.prune_receipts() => never,
        }
    }

    async fn follow_assignment(
        &self,
        workers: &[DeliveryWorker<'_>],
        address: Option<&str>,
    ) -> Result<Infallible, LogError> {
        let membership = self.log.join_group(&ConsumerGroup::Outbox, address)?;
        let mut assignment = membership.get_value();
        loop {
            assignment.expulsion_error.clone().map_or(Ok(()), Err)?;
            let failure_counter = &self.dead_letters.failure_counter;
            let followers = workers.iter().map(|worker| {
                Follower::new(&*self.log, worker, failure_counter, assignment.partitions)
                    .follow_log()
            });
            assignment = tokio::select! {
                next = membership.wait_for_change(&assignment) => next,
                _ = join_all(followers) => unreachable!("there are followers, and none ends"),
            };
        }
    }
}
