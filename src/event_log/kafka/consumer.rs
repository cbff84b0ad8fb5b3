//! One Kafka consumer per role, on a dedicated thread, shared by that role's streams.

use std::{
    sync::mpsc::{self as requests, RecvTimeoutError},
    thread,
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use rdkafka::{
    Message, TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode},
};
use tokio::sync::mpsc;

use super::{
    client::{self, CONSUMER, KafkaSettings, LoggingContext, make_unavailable_error},
    metadata::make_offset_list,
};
use crate::event_log::{
    LogError, Offset, Partition, ReaderRole, RecordStream, StoredRecord, contract::BATCH_BYTES,
};

/// Also the maximum delay before the thread handles a new subscription.
const POLL_TIMEOUT: Duration = Duration::from_millis(50);
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// The thread ends when the last clone is dropped.
#[derive(Clone)]
pub(super) struct SharedConsumer(requests::Sender<ConsumerRequest>);

enum ConsumerRequest {
    Subscribe(Subscription),
    Commit(Vec<(Partition, Offset)>),
}

struct Subscription {
    next_offsets: Vec<(Partition, Offset)>,
    batch: Vec<StoredRecord>,
    /// Holds one batch, which with librdkafka's own queue bounds the prefetch.
    stream: mpsc::Sender<Result<Vec<StoredRecord>, LogError>>,
}

impl SharedConsumer {
    pub fn start(settings: &KafkaSettings, role: ReaderRole) -> Result<Self, LogError> {
        let mut config = settings.build_config(&CONSUMER);
        config.set("group.id", format!("{}.{role}", settings.topic));
        let consumer = client::create_client(&config)?;
        let topic = settings.topic.clone();
        let poller = Poller { consumer, topic, subscriptions: Vec::new() };
        let (sender, requests) = requests::channel();
        let thread = thread::Builder::new().name(format!("kafka-{role}"));
        thread
            .spawn(move || poller.poll_consumer_until_closed(&requests))
            .map_err(make_unavailable_error)?;
        Ok(Self(sender))
    }

    pub fn subscribe_from(&self, starts: Vec<(Partition, Offset)>) -> RecordStream {
        let (stream, mut batches) = mpsc::channel(1);
        self.0
            .send(ConsumerRequest::Subscribe(Subscription {
                next_offsets: starts,
                batch: Vec::new(),
                stream,
            }))
            .ok();
        let stopped_error = stream::iter([Err(make_unavailable_error("the consumer has stopped"))]);
        stream::poll_fn(move |context| batches.poll_recv(context)).chain(stopped_error).boxed()
    }

    pub fn commit_offsets(&self, next_offsets: Vec<(Partition, Offset)>) {
        self.0.send(ConsumerRequest::Commit(next_offsets)).ok();
    }
}

struct Poller {
    consumer: BaseConsumer<LoggingContext>,
    topic: String,
    subscriptions: Vec<Subscription>,
}

impl Poller {
    fn poll_consumer_until_closed(mut self, requests: &requests::Receiver<ConsumerRequest>) {
        loop {
            self.remove_subscriptions(|subscription| subscription.stream.is_closed());
            let is_idle = self.subscriptions.is_empty();
            let result =
                match requests.recv_timeout(if is_idle { IDLE_TIMEOUT } else { Duration::ZERO }) {
                    Ok(request) => self.handle_request(request).map_err(make_unavailable_error),
                    Err(RecvTimeoutError::Timeout) => {
                        self.poll_batch(if is_idle { Duration::ZERO } else { POLL_TIMEOUT })
                    }
                    Err(RecvTimeoutError::Disconnected) => return,
                };
            // librdkafka does not report an error's partition, so every stream ends.
            if let Err(error) = result {
                for subscription in &self.subscriptions {
                    subscription.stream.blocking_send(Err(error.clone())).ok();
                }
                self.remove_subscriptions(|_| true);
            }
        }
    }

    fn handle_request(&mut self, request: ConsumerRequest) -> KafkaResult<()> {
        match request {
            ConsumerRequest::Subscribe(mut new) => {
                self.remove_subscriptions(|old| {
                    old.next_offsets
                        .iter()
                        .any(|(partition, _)| new.find_next_offset(*partition).is_some())
                });
                let assign_result = self
                    .make_offset_list(&new.next_offsets)
                    .and_then(|list| self.consumer.incremental_assign(&list));
                self.subscriptions.push(new);
                assign_result
            }
            ConsumerRequest::Commit(next_offsets) => {
                // Only lag monitoring reads these offsets, so a failure must not end the streams.
                if let Err(error) =
                    self.consumer.commit(&self.make_offset_list(&next_offsets)?, CommitMode::Async)
                {
                    tracing::debug!(%error, "offsets were not committed");
                }
                Ok(())
            }
        }
    }

    fn remove_subscriptions(&mut self, should_remove: impl FnMut(&mut Subscription) -> bool) {
        let removed: Vec<Subscription> = self.subscriptions.extract_if(.., should_remove).collect();
        for subscription in removed {
            let list = self.make_offset_list(&subscription.next_offsets);
            if let Err(error) = list.and_then(|list| self.consumer.incremental_unassign(&list)) {
                tracing::warn!(%error, "partitions were not unassigned");
            }
        }
    }

    fn make_offset_list(
        &self,
        next_offsets: &[(Partition, Offset)],
    ) -> KafkaResult<TopicPartitionList> {
        let convert_offset = |&(partition, offset): &(_, Offset)| {
            (partition, rdkafka::Offset::Offset(offset.cast_signed()))
        };
        make_offset_list(&self.topic, next_offsets.iter().map(convert_offset))
    }

    fn poll_batch(&mut self, mut timeout: Duration) -> Result<(), LogError> {
        let mut bytes = 0;
        while bytes < BATCH_BYTES
            && let Some(poll_result) = self.consumer.poll(std::mem::take(&mut timeout))
        {
            match poll_result {
                Ok(message) => {
                    bytes += message.payload_len();
                    self.subscriptions
                        .iter_mut()
                        .try_for_each(|subscription| subscription.accept_message(&message))?;
                }
                Err(error) => classify_error(&error)?,
            }
        }
        for subscription in
            self.subscriptions.iter_mut().filter(|subscription| !subscription.batch.is_empty())
        {
            subscription.stream.blocking_send(Ok(std::mem::take(&mut subscription.batch))).ok();
        }
        Ok(())
    }
}

impl Subscription {
    fn find_next_offset(&mut self, partition: Partition) -> Option<&mut Offset> {
        self.next_offsets.iter_mut().find(|entry| entry.0 == partition).map(|entry| &mut entry.1)
    }

    fn accept_message(&mut self, message: &impl Message) -> Result<(), LogError> {
        let Some(partition) = Partition::from_number(message.partition()) else { return Ok(()) };
        let offset = message.offset().cast_unsigned();
        let Some(expected) =
            self.find_next_offset(partition).filter(|expected| offset >= **expected)
        else {
            return Ok(());
        };
        if offset > *expected {
            return Err(make_unavailable_error(format!(
                "partition {partition} skips from offset {expected} to {offset}"
            )));
        }
        *expected += 1;
        let bytes = Bytes::copy_from_slice(message.payload().unwrap_or_default());
        self.batch.push(StoredRecord { partition, offset, bytes });
        Ok(())
    }
}

/// `Ok` for an error that librdkafka recovers from by itself.
fn classify_error(error: &KafkaError) -> Result<(), LogError> {
    use RDKafkaErrorCode::{
        AllBrokersDown, BadMessage, BrokerTransportFailure, OperationTimedOut, Resolve,
    };
    match error.rdkafka_error_code() {
        Some(AllBrokersDown | BrokerTransportFailure | OperationTimedOut | Resolve) => Ok(()),
        Some(BadMessage) => {
            Err(LogError::Fatal(format!("the log is damaged on the broker: {error}")))
        }
        _ => Err(make_unavailable_error(error)),
    }
}
