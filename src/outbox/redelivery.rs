//! Retrying dead letters. A receiver may take longer than an API call can wait, so a repeated call
//! joins the retry that is in flight, or learns its result, and sends nothing.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;

use super::{
    dead_letters::DeadLetter, destination::Receiver, runner::Outbox, webhook::REQUEST_TIMEOUT,
};
use crate::{clock, domain::TenantId, event_log::LogError};

/// Beyond the request's timeout, for storing its result.
const RETRY_DEADLINE_MARGIN: Duration = Duration::from_secs(5);

type SharedRetry = Shared<BoxFuture<'static, Result<RetryResult, LogError>>>;

#[derive(Clone)]
pub enum RetryResult {
    Delivered,
    Failed(String),
    /// In another process.
    InFlight,
    NotFound,
}

/// Starts at most one retry of each letter at a time.
#[derive(Clone)]
pub struct DeadLetterRetrier {
    pub outbox: Arc<Outbox>,
    in_flight: Arc<Mutex<HashMap<(TenantId, String), SharedRetry>>>,
}

impl DeadLetterRetrier {
    pub fn new(outbox: Arc<Outbox>) -> Self {
        Self { outbox, in_flight: Arc::default() }
    }

    /// Runs to its end even if the returned future is dropped.
    pub fn retry_dead_letter(&self, tenant: &TenantId, id: &str) -> SharedRetry {
        let key = (tenant.clone(), id.to_owned());
        let mut retries = self.in_flight.lock();
        let start_retry = |key: &(TenantId, String)| {
            let (Self { outbox, in_flight }, key) = (self.clone(), key.clone());
            let task = tokio::spawn(async move {
                let result = outbox.find_and_retry(&key.0, &key.1).await;
                in_flight.lock().remove(&key);
                result
            });
            task.map(|joined| joined.map_err(|error| LogError::Unavailable(error.to_string()))?)
                .boxed()
                .shared()
        };
        retries.entry(key).or_insert_with_key(start_retry).clone()
    }
}

impl Outbox {
    /// Includes those of webhooks that are no longer configured.
    pub async fn list_dead_letters(&self, tenant: &TenantId) -> Result<Vec<DeadLetter>, LogError> {
        let _permit = self.listing_permits.get_semaphore(tenant).acquire_owned().await;
        // Without destinations, the Kafka account may have no access to the store.
        let destinations = self.get_destinations().await?;
        let letters = self.dead_letters.list_letters(&format!("{tenant}/")).await;
        let mut letters =
            if destinations.is_empty() { letters.unwrap_or_default() } else { letters? };
        for letter in &mut letters {
            if let Some(current) = destinations
                .iter()
                .find(|destination| destination.id == letter.get_destination_id())
            {
                letter.destination.clone_from(&current.config.name);
            }
        }
        Ok(letters)
    }

    /// Returns how many were delivered, and how many were not.
    pub async fn retry_all_dead_letters(&self) -> Result<(u64, u64), LogError> {
        let (mut delivered_count, mut failed_count) = (0, 0);
        for letter in self.dead_letters.list_letters("").await? {
            match self.resend_letter(letter).await? {
                RetryResult::Delivered => delivered_count += 1,
                RetryResult::Failed(_) | RetryResult::InFlight | RetryResult::NotFound => {
                    failed_count += 1
                }
            }
        }
        Ok((delivered_count, failed_count))
    }

    async fn find_and_retry(&self, tenant: &TenantId, id: &str) -> Result<RetryResult, LogError> {
        let letters = self.dead_letters.list_letters(&format!("{tenant}/{id}")).await?;
        match letters.into_iter().find(|letter| letter.id == id) {
            Some(letter) => self.resend_letter(letter).await,
            None if self.dead_letters.has_receipt(tenant, id).await? => Ok(RetryResult::Delivered),
            None => Ok(RetryResult::NotFound),
        }
    }

    async fn resend_letter(&self, mut letter: DeadLetter) -> Result<RetryResult, LogError> {
        let destinations = self.get_destinations().await?;
        let destination =
            destinations.iter().find(|destination| destination.id == letter.get_destination_id());
        let Some(Receiver::Webhook(webhook)) =
            destination.map(|destination| &destination.config.receiver)
        else {
            return Ok(RetryResult::Failed(format!(
                "the webhook {} is no longer configured; give a webhook that name to receive it",
                letter.destination
            )));
        };
        let now = clock::get_time();
        if letter.retry_deadline.is_some_and(|deadline| now < deadline) {
            return Ok(RetryResult::InFlight);
        }
        letter.retry_deadline = Some(now.saturating_add(REQUEST_TIMEOUT + RETRY_DEADLINE_MARGIN));
        self.dead_letters.save_letter(&letter).await?;
        match webhook.send_event(&self.client, letter.get_event_id(), letter.event.get()).await {
            Ok(()) => self
                .dead_letters
                .replace_with_receipt(&letter)
                .await
                .map(|()| RetryResult::Delivered),
            Err(failure) => {
                letter.set_failure(&failure);
                self.dead_letters
                    .save_letter(&letter)
                    .await
                    .map(|()| RetryResult::Failed(letter.error))
            }
        }
    }
}
