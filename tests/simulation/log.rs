//! An event log that injects every fault that the `EventLog` contract allows.

use std::{future::pending, ops::Range, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use seckill::event_log::*;
use tokio::sync::Notify;

use crate::{
    connection::BrokerConnection,
    context::{LogicalTime, SimulationContext},
    group::Coordinator,
};

/// Each record with the logical time of its append.
pub type LogRecords = PerPartition<Vec<(LogicalTime, Bytes)>>;

pub struct Broker {
    pub context: Arc<SimulationContext>,
    pub records: Mutex<LogRecords>,
    pub coordinator: Arc<Coordinator>,
    pub lease_counters: Mutex<PerPartition<u64>>,
    appended: Notify,
}

impl Broker {
    pub fn new(context: &Arc<SimulationContext>) -> Arc<Self> {
        Arc::new(Self {
            context: Arc::clone(context),
            records: Mutex::default(),
            coordinator: Arc::default(),
            lease_counters: Mutex::default(),
            appended: Notify::new(),
        })
    }

    fn get_end_offset(&self, partition: Partition) -> Offset {
        self.records.lock()[partition].len() as Offset
    }

    /// Appends in a separate task, because an in-flight record outlives a crashed sender.
    fn deliver_record(
        self: &Arc<Self>,
        partition: Partition,
        record: Bytes,
        delay_millis_max: u64,
    ) -> tokio::task::JoinHandle<Offset> {
        let broker = Arc::clone(self);
        tokio::spawn(async move {
            broker.context.sleep_random_delay(delay_millis_max).await;
            broker.records.lock()[partition].push((broker.context.next_logical_time(), record));
            broker.appended.notify_waiters();
            broker.get_end_offset(partition) - 1
        })
    }

    fn fetch_batch(&self, next_offsets: &mut [(Partition, Offset)]) -> Vec<StoredRecord> {
        let records = self.records.lock();
        let mut batch = Vec::new();
        for (partition, offset) in next_offsets {
            let unread =
                records[*partition].get(*offset as usize..).filter(|unread| !unread.is_empty());
            for (_, bytes) in unread
                .into_iter()
                .flat_map(|unread| unread.iter().take(self.context.sample_range(1..40) as usize))
            {
                batch.push(StoredRecord {
                    partition: *partition,
                    offset: *offset,
                    bytes: bytes.clone(),
                });
                *offset += 1;
            }
        }
        batch
    }
}

/// One process's client of the broker.
#[derive(Clone)]
pub struct LogClient {
    broker: Arc<Broker>,
    pub connection: BrokerConnection,
}

fn fail_as_unavailable<T>() -> Result<T, LogError> {
    Err(LogError::Unavailable("simulated".into()))
}

impl LogClient {
    pub fn new(broker: &Arc<Broker>) -> Self {
        Self { broker: Arc::clone(broker), connection: BrokerConnection::new(&broker.context) }
    }

    /// Simulates a lost delivery report: returns an error after a random delay, or never returns.
    async fn fail_or_hang(&self) -> Result<Offset, LogError> {
        self.broker.context.sleep_random_delay(3000).await;
        if self.broker.context.sample_one_in(8) { pending().await } else { fail_as_unavailable() }
    }
}

#[async_trait]
impl EventLog for LogClient {
    fn get_backend(&self) -> Backend {
        Backend::Kafka
    }

    async fn append_record(&self, partition: Partition, record: Bytes) -> Result<Offset, LogError> {
        let broker = &self.broker;
        let context = &self.broker.context;
        let end_at_send = broker.get_end_offset(partition);
        self.connection.simulate_latency().await;
        if context.inject_fault("record delayed") {
            broker.deliver_record(partition, record, 12_000);
            return self.fail_or_hang().await;
        }
        if context.inject_fault("record duplicated") {
            broker.deliver_record(partition, record.clone(), 4000);
        }
        let offset = match context.inject_fault("record lost") {
            true => None,
            false => Some(broker.deliver_record(partition, record, 20).await.unwrap()),
        };
        self.connection.simulate_latency().await;

        // A wrong report carries another record's offset. It is detectable only if it leaves a gap,
        // which the writer then reads.
        let last_offset = broker.get_end_offset(partition).saturating_sub(1);
        match offset {
            _ if last_offset > end_at_send
                && (0..20).any(|_| context.inject_fault("report wrong")) =>
            {
                Ok(last_offset)
            }
            Some(offset) if !context.inject_fault("report lost") => Ok(offset),
            _ => self.fail_or_hang().await,
        }
    }

    async fn increment_lease_counter(&self, partition: Partition) -> Result<u64, LogError> {
        let broker = Arc::clone(&self.broker);
        let context = &self.broker.context;
        self.connection.simulate_latency().await;
        if context.inject_fault("increment lost") {
            return self.fail_or_hang().await;
        }
        let delay_millis_max = if context.inject_fault("increment delayed") { 12_000 } else { 20 };
        let increment = tokio::spawn(async move {
            broker.context.sleep_random_delay(delay_millis_max).await;
            let mut counters = broker.lease_counters.lock();
            counters[partition] += 1;
            counters[partition]
        });
        let value = increment.await.unwrap();
        self.connection.simulate_latency().await;
        if context.inject_fault("report lost") { self.fail_or_hang().await } else { Ok(value) }
    }

    async fn fetch_offset_ranges(
        &self,
        partitions: &[Partition],
    ) -> Result<Vec<Range<Offset>>, LogError> {
        let ranges: Vec<_> =
            partitions.iter().map(|&partition| 0..self.broker.get_end_offset(partition)).collect();
        self.connection.simulate_latency().await;
        if ranges.iter().any(|range| !range.is_empty())
            && self.broker.context.inject_fault("read failed")
        {
            return fail_as_unavailable();
        }
        Ok(ranges)
    }

    fn join_group(&self, _: &ConsumerGroup, address: Option<&str>) -> Result<Membership, LogError> {
        Ok(self.broker.coordinator.join_group(
            &self.broker.context,
            address.unwrap(),
            &self.connection,
        ))
    }

    fn read_records(&self, _: ReaderRole, starts: Vec<(Partition, Offset)>) -> RecordStream {
        let next_batch = |(log_client, mut next_offsets): (Self, Vec<_>)| async move {
            let batch = loop {
                match log_client.broker.fetch_batch(&mut next_offsets) {
                    batch if batch.is_empty() => log_client.broker.appended.notified().await,
                    batch => break batch,
                }
            };
            log_client.connection.simulate_latency().await;
            // An error discards the batch, so a reader that continued would skip records.
            let result = if log_client.broker.context.inject_fault("read failed") {
                fail_as_unavailable()
            } else {
                Ok(batch)
            };
            Some((result, (log_client, next_offsets)))
        };
        stream::unfold((self.clone(), starts), next_batch).boxed()
    }
}
