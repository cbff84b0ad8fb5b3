//! Blocking queries about topics: their layout, and the log's offsets.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rdkafka::{
    TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaResult, RDKafkaErrorCode},
};

use super::client::{self, ADMIN, KafkaSettings, LoggingContext, make_unavailable_error};
use crate::event_log::{LogError, Offset, Partition};

const CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// A broker that has just started may briefly not know a topic that exists.
const MISSING_TOPIC_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct MetadataClient {
    log_topic: String,
    /// Never reads a record; rdkafka has the offset calls only on consumers.
    client: BaseConsumer<LoggingContext>,
    missing_since: Mutex<Option<Instant>>,
}

pub(super) struct TopicLayout {
    pub broker_count: usize,
    /// By partition; empty if the topic does not exist.
    pub replica_counts: Vec<usize>,
}

impl TopicLayout {
    pub fn exists(&self) -> bool {
        !self.replica_counts.is_empty()
    }
}

impl MetadataClient {
    pub fn new(settings: &KafkaSettings) -> Result<Self, LogError> {
        let client = client::create_client(&settings.build_config(&ADMIN))?;
        Ok(Self { log_topic: settings.topic.clone(), client, missing_since: Mutex::default() })
    }

    pub fn fetch_cluster_id(&self) -> Result<String, LogError> {
        self.client
            .client()
            .fetch_cluster_id(CALL_TIMEOUT)
            .ok_or_else(|| make_unavailable_error("the brokers sent no cluster id"))
    }

    pub fn fetch_layout(&self, name: &str) -> Result<TopicLayout, LogError> {
        let metadata = self.client.fetch_metadata(Some(name), CALL_TIMEOUT);
        self.drain_events();
        let metadata = metadata.map_err(make_unavailable_error)?;
        let topic = metadata
            .topics()
            .first()
            .ok_or_else(|| make_unavailable_error("the broker sent no metadata"))?;
        match topic.error().map(RDKafkaErrorCode::from) {
            None | Some(RDKafkaErrorCode::UnknownTopicOrPartition) => Ok(TopicLayout {
                broker_count: metadata.brokers().len(),
                replica_counts: topic
                    .partitions()
                    .iter()
                    .map(|partition| partition.replicas().len())
                    .collect(),
            }),
            Some(error) => Err(make_unavailable_error(format!("topic {name}: {error}"))),
        }
    }

    /// Log and error events are queued until polled, and explain why a call failed.
    fn drain_events(&self) {
        while self.client.poll(Duration::from_millis(1)).is_some() {}
    }

    pub fn fetch_offset_ranges(
        &self,
        partitions: &[Partition],
    ) -> Result<Vec<Range<Offset>>, LogError> {
        let ranges =
            self.fetch_offsets(partitions, rdkafka::Offset::Beginning).and_then(|starts| {
                let ends = self.fetch_offsets(partitions, rdkafka::Offset::End)?;
                Ok(starts.into_iter().zip(ends).map(|(start, end)| start..end).collect())
            });
        self.drain_events();
        if ranges.is_ok() || self.fetch_layout(&self.log_topic)?.exists() {
            *self.missing_since.lock() = None;
        } else if self.missing_since.lock().get_or_insert_with(Instant::now).elapsed()
            > MISSING_TOPIC_TIMEOUT
        {
            return Err(LogError::Fatal(format!(
                "the log topic {} has been deleted",
                self.log_topic
            )));
        }
        ranges
    }

    /// One request per broker, where `fetch_watermarks` would send two per partition.
    fn fetch_offsets(
        &self,
        partitions: &[Partition],
        boundary: rdkafka::Offset,
    ) -> Result<Vec<Offset>, LogError> {
        let request = make_offset_list(
            &self.log_topic,
            partitions.iter().map(|&partition| (partition, boundary)),
        );
        let response =
            request.and_then(|request| self.client.offsets_for_times(request, CALL_TIMEOUT));
        let response = response.map_err(make_unavailable_error)?;
        let find_offset = |partition: &Partition| {
            let element = response.find_partition(&self.log_topic, partition.get_number().into());
            match element.map(|element| element.error().map(|()| element.offset())) {
                Some(Ok(rdkafka::Offset::Offset(offset))) => Ok(offset.cast_unsigned()),
                other => Err(make_unavailable_error(format!(
                    "partition {partition} has no offset: {other:?}"
                ))),
            }
        };
        partitions.iter().map(find_offset).collect()
    }
}

pub(super) fn make_offset_list(
    topic: &str,
    offsets: impl Iterator<Item = (Partition, rdkafka::Offset)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        list.add_partition_offset(topic, partition.get_number().into(), offset)?;
    }
    Ok(list)
}
