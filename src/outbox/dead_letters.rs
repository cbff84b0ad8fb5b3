//! Events that a receiver repeatedly rejected, stored so that delivery continues and they can be
//! retried.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use metrics::{Counter, Gauge, counter, gauge};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::{
    sync::{Notify, Semaphore},
    time::{sleep, timeout},
};

use super::{destination::RegisteredDestination, messages::Message, webhook::DeliveryFailure};
use crate::{
    clock,
    domain::{TenantId, Timestamp},
    event_log::{LogError, LogServices, Offset},
};

const KEY_PREFIX: &str = "dead/";
/// Picks up letters that another process has added or retried.
const COUNT_INTERVAL: Duration = Duration::from_secs(60);
const COUNT_INTERVAL_MIN: Duration = Duration::from_secs(2);
/// For one destination, since they are read whole. Further rejected events stay pending.
const LETTERS_MAX: usize = 10_000;
const CONCURRENT_WRITES_MAX: u32 = 64;
/// How long a repeated retry still reports the letter as delivered.
const RECEIPT_LIFETIME: Duration = Duration::from_hours(24);
const RECEIPT_PREFIX: &str = "delivered/";

#[derive(Debug, Serialize, Deserialize)]
pub struct DeadLetter {
    /// `<event id>.<destination id>`
    pub id: String,
    pub tenant: TenantId,
    pub destination: String,
    pub event: Box<RawValue>,
    pub error: String,
    pub response_body: Option<String>,
    pub partition: u8,
    pub offset: Offset,
    pub created_at: Timestamp,
    /// While a retry is in flight, so that another node does not start a second one.
    pub(super) retry_deadline: Option<Timestamp>,
}

pub(super) struct DeadLetterStore {
    log: Arc<dyn LogServices>,
    letter_removed: Notify,
    letter_gauge: Gauge,
    /// Counting takes all of them, so that it misses no letter that is being written.
    write_permits: Semaphore,
    /// By destination id.
    letter_counts: Mutex<HashMap<u64, usize>>,
    /// Counts failures to store checkpoints too.
    pub failure_counter: Counter,
}

impl DeadLetter {
    fn get_key(&self, prefix: &str) -> String {
        format!("{prefix}{}/{}", self.tenant, self.id)
    }

    pub(super) fn get_event_id(&self) -> &str {
        self.id.split('.').next().unwrap_or_default()
    }

    pub(super) fn get_destination_id(&self) -> u64 {
        u64::from_str_radix(self.id.rsplit('.').next().unwrap_or_default(), 16).unwrap_or_default()
    }

    pub(super) fn set_failure(&mut self, failure: &DeliveryFailure) {
        self.error = failure.to_string();
        self.response_body = failure.response_body.clone();
        self.retry_deadline = None;
    }
}

impl DeadLetterStore {
    pub fn new(log: Arc<dyn LogServices>) -> Self {
        let failure_counter = counter!("seckill_outbox_store_failures_total");
        Self {
            log,
            letter_removed: Notify::new(),
            letter_gauge: gauge!("seckill_outbox_dead_letters"),
            write_permits: Semaphore::new(CONCURRENT_WRITES_MAX as usize),
            letter_counts: Mutex::default(),
            failure_counter,
        }
    }

    /// False if it could not be stored.
    pub async fn add_letter(
        &self,
        destination: &RegisteredDestination,
        message: &Message,
        failure: &DeliveryFailure,
    ) -> bool {
        let _write_permit = self.write_permits.acquire().await;
        if !self.try_reserve_slot(destination.id) {
            return false;
        }
        let letter = DeadLetter {
            id: format!("{}.{:016x}", message.id, destination.id),
            tenant: destination.config.tenant.clone(),
            destination: destination.config.name.clone(),
            event: RawValue::from_string(message.json.clone()).expect("a message is JSON"),
            error: failure.to_string(),
            response_body: failure.response_body.clone(),
            partition: message.origin.0.get_number(),
            offset: message.origin.1,
            created_at: clock::get_time(),
            retry_deadline: None,
        };
        let is_stored = self.save_letter(&letter).await.is_ok();
        if is_stored {
            let DeadLetter { id, tenant, destination, error, .. } = letter;
            tracing::error!(id, %tenant, destination, error, "an event was rejected, and is now a dead letter");
            self.letter_gauge.increment(1);
        } else {
            self.letter_counts.lock().entry(destination.id).and_modify(|count| *count -= 1);
        }
        is_stored
    }

    fn try_reserve_slot(&self, destination_id: u64) -> bool {
        let mut counts = self.letter_counts.lock();
        let count = counts.entry(destination_id).or_default();
        let has_capacity = *count < LETTERS_MAX;
        *count += usize::from(has_capacity);
        has_capacity
    }

    pub async fn save_letter(&self, letter: &DeadLetter) -> Result<(), LogError> {
        let json = serde_json::to_string(letter).expect("a letter is plain JSON");
        let result = self.log.write_entries(vec![(letter.get_key(KEY_PREFIX), Some(json))]).await;
        result.inspect_err(|_| self.failure_counter.increment(1))
    }

    pub async fn replace_with_receipt(&self, letter: &DeadLetter) -> Result<(), LogError> {
        let receipt =
            (letter.get_key(RECEIPT_PREFIX), Some(clock::get_time().as_millis().to_string()));
        self.log.write_entries(vec![receipt, (letter.get_key(KEY_PREFIX), None)]).await?;
        self.letter_removed.notify_one();
        Ok(())
    }

    pub async fn has_receipt(&self, tenant: &TenantId, id: &str) -> Result<bool, LogError> {
        let key = format!("{RECEIPT_PREFIX}{tenant}/{id}");
        Ok(self.log.list_entries(&key).await?.iter().any(|entry| entry.0 == key))
    }

    /// `prefix` is empty, or a tenant's name, a slash and the start of an id.
    pub async fn list_letters(&self, prefix: &str) -> Result<Vec<DeadLetter>, LogError> {
        let entries = self.read_entries(&format!("{KEY_PREFIX}{prefix}")).await?;
        Ok(entries.into_iter().map(|(_, letter)| letter).collect())
    }

    async fn read_entries<T: DeserializeOwned>(
        &self,
        prefix: &str,
    ) -> Result<Vec<(String, T)>, LogError> {
        let parse = |(key, json): (String, String)| match serde_json::from_str(&json) {
            Ok(value) => Ok((key, value)),
            Err(error) => {
                Err(LogError::Fatal(format!("the outbox entry {key} is corrupt: {error}")))
            }
        };
        self.log.list_entries(prefix).await?.into_iter().map(parse).collect()
    }

    pub async fn report_letter_counts(&self) -> Infallible {
        loop {
            let write_permits = self.write_permits.acquire_many(CONCURRENT_WRITES_MAX).await;
            if let Ok(letters) = self.list_letters("").await {
                let mut counts = self.letter_counts.lock();
                counts.clear();
                letters.iter().for_each(|letter| {
                    *counts.entry(letter.get_destination_id()).or_default() += 1
                });
                self.letter_gauge.set(letters.len() as f64);
            }
            drop(write_permits);
            sleep(COUNT_INTERVAL_MIN).await;
            timeout(COUNT_INTERVAL, self.letter_removed.notified()).await.ok();
        }
    }

    pub async fn prune_receipts(&self) -> Infallible {
        loop {
            let receipts = self.read_entries::<Timestamp>(RECEIPT_PREFIX).await.unwrap_or_default();
            let is_expired = |(_, time): &(_, Timestamp)| {
                time.saturating_add(RECEIPT_LIFETIME) < clock::get_time()
            };
            let deletions: Vec<_> =
                receipts.into_iter().filter(is_expired).map(|(key, _)| (key, None)).collect();
            if !deletions.is_empty() {
                self.log.write_entries(deletions).await.ok();
            }
            sleep(RECEIPT_LIFETIME).await;
        }
    }
}
