//! Following the log for one destination. Each start reads from the first record, for the sales'
//! settings, and sends what the saved checkpoints do not cover.

use std::{convert::Infallible, future::pending, time::Duration};

use futures_util::{StreamExt, stream};
use metrics::{Counter, gauge};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore, SemaphorePermit, mpsc},
    time::sleep,
};

use super::{
    catalog::SaleCatalog,
    checkpoint::DeliveryWindow,
    delivery::DeliveryWorker,
    destination::Destination,
    messages::{Message, build_messages},
    throttle::{AttemptKind, RequestPermit},
};
use crate::{
    backoff::Backoff,
    domain::Event,
    event_log::{
        FencePosition, LogError, LogServices, Offset, Partition, PerPartition, ReaderRole,
        StoredRecord, report_lag,
    },
};

/// Of the messages that are in flight or waiting for a retry; the rest wait in the log.
const PENDING_BYTES_MAX: usize = 32 << 20;
/// What a pending message takes beside its JSON.
const MESSAGE_OVERHEAD_BYTES: usize = 2048;
const SAVE_INTERVAL: Duration = Duration::from_millis(250);
const RESTART_DELAY: Duration = Duration::from_secs(2);

pub(super) struct Follower<'a> {
    log: &'a dyn LogServices,
    worker: &'a DeliveryWorker<'a>,
    store_failure_counter: &'a Counter,
    assigned_partitions: PerPartition<bool>,
    windows: Mutex<PerPartition<DeliveryWindow>>,
    pending_bytes: Semaphore,
    message_finished: Notify,
}

struct ReaderState<'a> {
    positions: PerPartition<FencePosition>,
    /// Of the log, read after the checkpoints.
    end_offsets: PerPartition<Offset>,
    catalog: SaleCatalog,
    queue: mpsc::Sender<QueuedMessage<'a>>,
}

struct QueuedMessage<'a> {
    message: Message,
    event_count: u64,
    request_permit: RequestPermit<'a>,
    _bytes_permit: SemaphorePermit<'a>,
}

impl<'a> Follower<'a> {
    pub fn new(
        log: &'a dyn LogServices,
        worker: &'a DeliveryWorker<'a>,
        store_failure_counter: &'a Counter,
        assigned_partitions: PerPartition<bool>,
    ) -> Self {
        Self {
            log,
            worker,
            store_failure_counter,
            assigned_partitions,
            windows: Mutex::default(),
            pending_bytes: Semaphore::new(PENDING_BYTES_MAX),
            message_finished: Notify::new(),
        }
    }

    pub async fn follow_log(self) -> Infallible {
        let get_offsets = || {
            let windows = self.windows.lock();
            PerPartition::from_fn(|partition| match self.assigned_partitions[partition] {
                true => windows[partition].get_lowest_offset(),
                false => Offset::MAX,
            })
        };
        let records = gauge!("seckill_outbox_lag_records", self.get_config().get_metric_labels());
        let seconds = gauge!("seckill_outbox_lag_seconds", self.get_config().get_metric_labels());
        let has_partitions = self.assigned_partitions != PerPartition::default();
        tokio::select! {
            never = self.run_with_restarts(), if has_partitions => never,
            never = report_lag(self.log, get_offsets, records, seconds) => never,
        }
    }

    async fn run_with_restarts(&self) -> Infallible {
        loop {
            let (queue, messages) = mpsc::channel(1);
            let Err(error) = tokio::select! {
                result = self.read_log(queue) => result,
                never = self.deliver_messages(messages) => match never {},
                never = self.save_checkpoints() => match never {},
            };
            *self.windows.lock() = PerPartition::default();
            let Destination { tenant, name, .. } = self.get_config();
            tracing::warn!(%tenant, destination = name, %error, "the outbox is reading the log again");
            sleep(RESTART_DELAY).await;
        }
    }

    fn get_config(&self) -> &Destination {
        &self.worker.destination.config
    }

    fn make_key(&self, suffix: impl std::fmt::Display) -> String {
        format!("position/{:016x}/{suffix}", self.worker.destination.id)
    }

    async fn load_checkpoints(&self) -> Result<(), LogError> {
        let entries = self.log.list_entries(&self.make_key("")).await;
        let entries = entries.inspect_err(|_| self.store_failure_counter.increment(1))?;
        let get_json =
            |key: String| entries.iter().find(|entry| entry.0 == key).map_or("", |entry| &entry.1);
        *self.windows.lock() = PerPartition::from_fn(|partition| {
            DeliveryWindow::new(
                serde_json::from_str(get_json(self.make_key(partition))).unwrap_or_default(),
            )
        });
        *self.worker.canary.lock() = serde_json::from_str(get_json(self.make_key("canary"))).ok();
        Ok(())
    }

    async fn read_log<'s>(
        &'s self,
        queue: mpsc::Sender<QueuedMessage<'s>>,
    ) -> Result<Infallible, LogError> {
        self.load_checkpoints().await?;
        let mut reader = ReaderState {
            positions: PerPartition::default(),
            end_offsets: self.log.fetch_end_offsets().await?,
            catalog: SaleCatalog::default(),
            queue,
        };
        let partitions = Partition::list_all()
            .into_iter()
            .filter(|&partition| self.assigned_partitions[partition]);
        let role = ReaderRole::Outbox(self.worker.destination.id);
        let mut batches =
            self.log.read_records(role, partitions.map(|partition| (partition, 0)).collect());
        loop {
            let batch =
                batches.next().await.ok_or(LogError::Unavailable("the stream has ended".into()))?;
            for stored in batch? {
                self.process_record(&mut reader, &stored).await?;
            }
            tokio::task::yield_now().await;
        }
    }

    async fn process_record<'s>(
        &'s self,
        reader: &mut ReaderState<'s>,
        stored: &StoredRecord,
    ) -> Result<(), LogError> {
        let partition = stored.partition;
        if let Some(record) = reader.positions[partition].accept_record(stored)? {
            for event in stored.decode_events(&record) {
                self.process_event(reader, stored, record.get_format_version(), &event?).await?;
            }
        }
        let is_log_shorter = {
            let window = &mut self.windows.lock()[partition];
            window.next_offset = stored.offset + 1;
            window.next_offset >= reader.end_offsets[partition]
                && window.read_position.event_count < window.loaded.position.event_count
        };
        if is_log_shorter { self.discard_checkpoint(partition).await } else { Ok(()) }
    }

    async fn process_event<'s>(
        &'s self,
        reader: &mut ReaderState<'s>,
        stored: &StoredRecord,
        format_version: u8,
        event: &Event,
    ) -> Result<(), LogError> {
        let partition = stored.partition;
        let (position, loaded_position, is_finished) = {
            let window = &self.windows.lock()[partition];
            let position = window.read_position.advance_past(event);
            (position, window.loaded.position, window.loaded.is_finished(position.event_count))
        };
        let event_count = position.event_count;
        if event_count == loaded_position.event_count && position != loaded_position {
            return self.discard_checkpoint(partition).await;
        }
        let Destination { tenant, since, .. } = self.get_config();
        let mut messages = Vec::new();
        if event.item.tenant == *tenant {
            let sale = reader.catalog.apply_event(event, format_version);
            if !is_finished && since.is_none_or(|since| since <= event.timestamp) {
                messages = build_messages(event, sale, format_version, (partition, stored.offset));
            }
        }
        {
            let window = &mut self.windows.lock()[partition];
            window.read_position = position;
            if !messages.is_empty() {
                window.start_event(event_count, stored.offset, messages.len());
            }
        }
        for message in messages {
            let bytes = (message.json.len() + MESSAGE_OVERHEAD_BYTES) as u32;
            let _bytes_permit = self
                .pending_bytes
                .acquire_many(bytes)
                .await
                .expect("the semaphore is never closed");
            let request_permit = self.worker.throttle.acquire_permit(AttemptKind::First).await;
            reader
                .queue
                .send(QueuedMessage { message, event_count, request_permit, _bytes_permit })
                .await
                .ok();
        }
        Ok(())
    }

    /// Resending everything is safe, and skipping what a checkpoint only seems to cover is not.
    async fn discard_checkpoint(&self, partition: Partition) -> Result<(), LogError> {
        self.log.write_entries(vec![(self.make_key(partition), None)]).await?;
        Err(LogError::Unavailable(format!(
            "the checkpoint of partition {partition} belongs to a different log"
        )))
    }

    async fn deliver_messages(
        &self,
        mut messages: mpsc::Receiver<QueuedMessage<'_>>,
    ) -> Infallible {
        let mut deliveries = stream::FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(queued) = messages.recv() => deliveries.push(self.deliver_message(queued)),
                Some(()) = deliveries.next() => {}
                else => pending().await,
            }
        }
    }

    async fn deliver_message(&self, queued: QueuedMessage<'_>) {
        let QueuedMessage { message, event_count, request_permit, _bytes_permit } = queued;
        self.worker.deliver_message(&message, request_permit).await;
        self.windows.lock()[message.origin.0].finish_message(event_count);
        self.message_finished.notify_one();
    }

    async fn save_checkpoints(&self) -> Infallible {
        loop {
            self.message_finished.notified().await;
            let take_entry = |partition| {
                let checkpoint = self.windows.lock()[partition].take_checkpoint()?;
                Some((self.make_key(partition), serde_json::to_string(&checkpoint).ok()))
            };
            let mut entries: Vec<_> =
                Partition::list_all().into_iter().filter_map(take_entry).collect();
            let canary =
                self.worker.canary.lock().as_ref().map(|canary| serde_json::to_string(canary).ok());
            entries.extend(canary.map(|json| (self.make_key("canary"), json)));
            let mut backoff = Backoff::new(0);
            while let Err(error) = self.log.write_entries(entries.clone()).await {
                self.store_failure_counter.increment(1);
                tracing::warn!(%error, "the outbox's checkpoint was not saved");
                backoff.wait_before_retry().await;
            }
            sleep(SAVE_INTERVAL).await;
        }
    }
}
