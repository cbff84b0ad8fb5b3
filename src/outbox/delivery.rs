//! Delivering one message to one destination: retries, and when it becomes a dead letter.

use std::{
    ops::RangeInclusive,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use metrics::{Counter, counter};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    dead_letters::DeadLetterStore,
    destination::{Receiver, RegisteredDestination},
    messages::Message,
    throttle::{AttemptKind, RequestPermit, Throttle},
    webhook::{DeliveryFailure, FailureKind},
};
use crate::{backoff::Backoff, event_log::LogServices};

/// Jitter adds up to as much again.
const RETRY_DELAYS: RangeInclusive<Duration> = Duration::from_millis(500)..=Duration::from_secs(8);
const CANARY_INTERVAL_MIN: Duration = Duration::from_secs(1);

/// The id and JSON of the last accepted event. Sent again, it shows whether the receiver is up.
pub(super) type Canary = (String, String);

/// Lives as long as the process, so a rebalance does not reset its throttle.
pub(super) struct DeliveryWorker<'a> {
    pub destination: &'a RegisteredDestination,
    pub throttle: Throttle,
    pub canary: Mutex<Option<Canary>>,
    log: &'a dyn LogServices,
    client: &'a reqwest::Client,
    dead_letters: &'a DeadLetterStore,
    accepted_count: AtomicU64,
    /// Messages that were accepted after they had failed.
    recovered_count: AtomicU64,
    canary_sent_at: tokio::sync::Mutex<Option<Instant>>,
    is_failing: AtomicBool,
    delivered_counter: Counter,
    failure_counter: Counter,
}

impl<'a> DeliveryWorker<'a> {
    pub fn new(
        destination: &'a RegisteredDestination,
        log: &'a dyn LogServices,
        client: &'a reqwest::Client,
        dead_letters: &'a DeadLetterStore,
    ) -> Self {
        Self {
            destination,
            throttle: Throttle::new(&destination.config),
            canary: Mutex::default(),
            log,
            client,
            dead_letters,
            accepted_count: 0.into(),
            recovered_count: 0.into(),
            canary_sent_at: Default::default(),
            is_failing: false.into(),
            delivered_counter: counter!(
                "seckill_outbox_delivered_total",
                destination.config.get_metric_labels()
            ),
            failure_counter: counter!(
                "seckill_outbox_failures_total",
                destination.config.get_metric_labels()
            ),
        }
    }

    /// Returns once the message has been accepted or stored as a dead letter.
    pub async fn deliver_message(&self, message: &Message, mut permit: RequestPermit<'_>) {
        let mut backoff = None;
        let mut rejection_count = 0;
        // What happened to other messages during this one's last retry delay.
        let (mut were_others_accepted, mut have_others_recovered) = (false, false);
        for attempt_number in 1_u64.. {
            let Err(failure) = self.send_message(message, permit).await else {
                self.recovered_count.fetch_add((attempt_number > 1).into(), Relaxed);
                *self.canary.lock() = Some((message.id.clone(), message.json.clone()));
                return;
            };
            rejection_count += u32::from(match failure.kind {
                FailureKind::Rejected => true,
                FailureKind::RejectedOrDown => were_others_accepted,
                // An overloaded receiver accepts some retries; one that fails on this event does not.
                FailureKind::Transient => were_others_accepted && !have_others_recovered,
                FailureKind::Unreachable | FailureKind::RateLimited | FailureKind::Gone => false,
            });
            if let Receiver::Webhook(webhook) = &self.destination.config.receiver
                && rejection_count >= webhook.rejections_max
                && self.dead_letters.add_letter(self.destination, message, &failure).await
            {
                return;
            }

            let accepted_before = self.accepted_count.load(Relaxed);
            let recovered_before = self.recovered_count.load(Relaxed);
            let backoff =
                backoff.get_or_insert_with(|| Backoff::with_delays(RETRY_DELAYS, rand::random()));
            tokio::join!(
                backoff.wait_before_retry(),
                sleep(failure.retry_after.unwrap_or_default())
            );
            if attempt_number > 1
                && matches!(failure.kind, FailureKind::RejectedOrDown | FailureKind::Transient)
            {
                self.send_canary_if_idle(accepted_before).await;
            }
            permit = self.throttle.acquire_permit(AttemptKind::Retry).await;
            were_others_accepted = self.accepted_count.load(Relaxed) > accepted_before;
            have_others_recovered = self.recovered_count.load(Relaxed) > recovered_before;
        }
    }

    async fn send_canary_if_idle(&self, accepted_before: u64) {
        // Waiting for another message's canary would queue every retry behind a slow receiver.
        let Ok(mut sent_at) = self.canary_sent_at.try_lock() else { return };
        let is_due = self.accepted_count.load(Relaxed) == accepted_before
            && sent_at.is_none_or(|time| time.elapsed() > CANARY_INTERVAL_MIN);
        let canary = is_due.then(|| self.canary.lock().clone()).flatten();
        if let (Some((id, json)), Receiver::Webhook(webhook)) =
            (canary, &self.destination.config.receiver)
        {
            let permit = self.throttle.acquire_unpaced_permit().await;
            self.record_result(permit, &webhook.send_event(self.client, &id, &json).await);
            *sent_at = Some(Instant::now());
        }
    }

    async fn send_message(
        &self,
        message: &Message,
        permit: RequestPermit<'_>,
    ) -> Result<(), DeliveryFailure> {
        let Message { id, item, json, .. } = message;
        let config = &self.destination.config;
        let result = match &config.receiver {
            Receiver::Webhook(webhook) => webhook.send_event(self.client, id, json).await,
            Receiver::Topic(topic) => {
                let published = self.log.publish_event(topic, item.as_str(), json).await;
                published.map_err(|error| {
                    DeliveryFailure::new(FailureKind::Unreachable, error.to_string())
                })
            }
        };
        self.record_result(permit, &result);
        if result.is_ok() { &self.delivered_counter } else { &self.failure_counter }.increment(1);
        let (tenant, destination) = (config.tenant.as_str(), &config.name);
        match (&result, self.is_failing.swap(result.is_err(), Relaxed)) {
            (Err(error), false) => {
                tracing::warn!(tenant, destination, %error, "an event was not delivered; retrying")
            }
            (Ok(()), true) => tracing::debug!(tenant, destination, "events are delivered again"),
            (Err(_), true) | (Ok(()), false) => {}
        }
        result
    }

    fn record_result(&self, permit: RequestPermit<'_>, result: &Result<(), DeliveryFailure>) {
        self.accepted_count.fetch_add(result.is_ok().into(), Relaxed);
        let failure = result.as_ref().err();
        match failure.map(|failure| (failure.kind, failure.retry_after)) {
            Some((FailureKind::RateLimited, Some(duration))) => {
                self.throttle.pause_requests(duration)
            }
            Some((FailureKind::Gone, _)) if self.throttle.disable_requests() => {
                let config = &self.destination.config;
                tracing::error!(
                    tenant = %config.tenant,
                    destination = config.name,
                    "the webhook responded with 410 Gone and is disabled until the next start; its events stay in the log"
                );
            }
            Some((
                FailureKind::Unreachable
                | FailureKind::RateLimited
                | FailureKind::Gone
                | FailureKind::Transient
                | FailureKind::RejectedOrDown
                | FailureKind::Rejected,
                _,
            ))
            | None => {}
        }
        // `Rejected` shows that the receiver is up and not overloaded.
        self.throttle.release_permit(
            permit,
            failure.is_none_or(|failure| failure.kind == FailureKind::Rejected),
        );
    }
}
