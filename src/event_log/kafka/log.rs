//! `EventLog` on a Kafka topic.

use std::{collections::HashMap, ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use rdkafka::producer::FutureRecord;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};
use tokio_util::task::TaskTracker;

use super::{
    admin::{TopicSpec, prepare_topic},
    client::{KafkaSettings, make_unavailable_error, run_blocking},
    consumer::SharedConsumer,
    member,
    metadata::MetadataClient,
    producer::Producer,
    topic_settings::SETTINGS,
};
use crate::event_log::{
    Backend, ConsumerGroup, EventLog, IfMissing, LogError, Membership, Offset, Partition,
    ReaderRole, RecordStream,
};

/// Each reader has its own consumer and blocks a thread.
const METADATA_READERS_MAX: usize = 2;
const LEADER_TIMEOUT: Duration = Duration::from_secs(5);
const LEADER_POLL_INTERVAL: Duration = Duration::from_millis(20);
const CREATION_RETRY_DELAY: Duration = Duration::from_secs(5);

/// The time and result of a topic's last check. Each topic has its own lock, so that one that
/// cannot be created does not block the others.
type TopicCheck = tokio::sync::Mutex<Option<(std::time::Instant, Result<(), LogError>)>>;

pub struct KafkaLog {
    pub(super) settings: KafkaSettings,
    cluster_id: String,
    pub(super) metadata: Arc<MetadataClient>,
    /// Connects on first use, since a projector never appends.
    producer: Producer,
    /// For metadata entries and tenants' events, which must not delay log appends.
    pub(super) outbox_producer: Producer,
    /// Reads wait for lease renewals, so tenants' events must not delay those either.
    lease_producer: Producer,
    topic_checks: Mutex<HashMap<String, Arc<TopicCheck>>>,
    pub(super) metadata_reader_permits: Arc<Semaphore>,
    consumers: Mutex<HashMap<ReaderRole, SharedConsumer>>,
    members: TaskTracker,
}

impl KafkaLog {
    /// Rejects a topic whose settings could lose records. `None` if the topic does not exist.
    pub async fn open(
        settings: &KafkaSettings,
        if_missing: IfMissing,
    ) -> Result<Option<Self>, LogError> {
        let metadata = Arc::new(MetadataClient::new(settings)?);
        let spec = TopicSpec {
            name: &settings.topic,
            partition_count: Some(Partition::COUNT),
            settings: Some(&SETTINGS.log),
        };
        if !prepare_topic(settings, &metadata, &spec, if_missing).await? {
            return Ok(None);
        }
        let metadata_client = Arc::clone(&metadata);
        let log = Self {
            cluster_id: run_blocking(move || metadata_client.fetch_cluster_id()).await?,
            settings: settings.clone(),
            metadata,
            producer: Producer::default(),
            outbox_producer: Producer::default(),
            lease_producer: Producer::default(),
            topic_checks: Mutex::default(),
            metadata_reader_permits: Arc::new(Semaphore::new(METADATA_READERS_MAX)),
            consumers: Mutex::default(),
            members: TaskTracker::new(),
        };
        // The partitions of a new topic get their leaders a little after they are listed.
        let deadline = Instant::now() + LEADER_TIMEOUT;
        while if_missing == IfMissing::Create
            && log.fetch_end_offsets().await.is_err()
            && Instant::now() < deadline
        {
            sleep(LEADER_POLL_INTERVAL).await;
        }
        Ok(Some(log))
    }

    /// Creates or checks the topic of the lease counters, which only a leader needs.
    pub async fn prepare_lease_topic(&self) -> Result<(), LogError> {
        let name = get_lease_topic(&self.settings.topic);
        let settings = Some(&SETTINGS.leases);
        self.ensure_topic(&TopicSpec {
            name: &name,
            partition_count: Some(Partition::COUNT),
            settings,
        })
        .await
    }

    pub(super) async fn ensure_topic(&self, spec: &TopicSpec<'_>) -> Result<(), LogError> {
        let last_check = Arc::clone(self.topic_checks.lock().entry(spec.name.into()).or_default());
        let mut last_check = last_check.lock_owned().await;
        if let Some((_, result)) = last_check.as_ref().filter(|(checked_at, result)| {
            result.is_ok() || checked_at.elapsed() < CREATION_RETRY_DELAY
        }) {
            return result.clone();
        }
        let (settings, metadata) = (self.settings.clone(), Arc::clone(&self.metadata));
        let TopicSpec { name, partition_count, settings: topic_settings } = *spec;
        let name = name.to_owned();
        // Its own task, so that it completes even if every caller times out first.
        let check = tokio::spawn(async move {
            let spec = TopicSpec { name: &name, partition_count, settings: topic_settings };
            let result = prepare_topic(&settings, &metadata, &spec, IfMissing::Create).await;
            last_check.insert((std::time::Instant::now(), result.map(drop))).1.clone()
        });
        check.await.map_err(make_unavailable_error)?
    }

    /// Call after a failed send, since the topic may have been deleted.
    pub(super) fn invalidate_topic_check(&self, name: &str) {
        self.topic_checks.lock().remove(name);
    }

    fn get_consumer(&self, role: ReaderRole) -> Result<SharedConsumer, LogError> {
        let mut consumers = self.consumers.lock();
        if let Some(consumer) = consumers.get(&role) {
            return Ok(consumer.clone());
        }
        let consumer = SharedConsumer::start(&self.settings, role)?;
        consumers.insert(role, consumer.clone());
        Ok(consumer)
    }
}

#[async_trait]
impl EventLog for KafkaLog {
    fn get_backend(&self) -> Backend {
        Backend::Kafka
    }

    fn get_cluster_id(&self) -> &str {
        &self.cluster_id
    }

    async fn append_record(&self, partition: Partition, record: Bytes) -> Result<Offset, LogError> {
        let message =
            FutureRecord::to(&self.settings.topic).partition(partition.get_number().into());
        self.producer.send_record(&self.settings, message.payload(&record[..])).await
    }

    async fn increment_lease_counter(&self, partition: Partition) -> Result<u64, LogError> {
        self.prepare_lease_topic().await?;
        let topic = get_lease_topic(&self.settings.topic);
        let message =
            FutureRecord::to(&topic).partition(partition.get_number().into()).payload(&[][..]);
        self.lease_producer
            .send_record(&self.settings, message)
            .await
            .inspect_err(|_| self.invalidate_topic_check(&topic))
    }

    async fn fetch_offset_ranges(
        &self,
        partitions: &[Partition],
    ) -> Result<Vec<Range<Offset>>, LogError> {
        let metadata = Arc::clone(&self.metadata);
        let partitions = partitions.to_vec();
        run_blocking(move || metadata.fetch_offset_ranges(&partitions)).await
    }

    fn read_records(&self, role: ReaderRole, starts: Vec<(Partition, Offset)>) -> RecordStream {
        match self.get_consumer(role) {
            Ok(consumer) => consumer.subscribe_from(starts),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    fn join_group(
        &self,
        group: &ConsumerGroup,
        address: Option<&str>,
    ) -> Result<Membership, LogError> {
        member::join_group(&self.settings, group, address, self.members.token())
    }

    async fn close_log(&self) {
        self.members.close();
        self.members.wait().await;
    }

    fn publish_progress(&self, role: ReaderRole, next_offsets: &[(Partition, Offset)]) {
        if let Ok(consumer) = self.get_consumer(role) {
            consumer.commit_offsets(next_offsets.to_vec());
        }
    }
}

pub fn get_lease_topic(log_topic: &str) -> String {
    format!("{log_topic}.leases")
}
