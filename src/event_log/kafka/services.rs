//! Metadata entries in a compacted topic, and publishing to tenants' topics.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::try_join_all;
use rdkafka::{
    Message,
    consumer::{BaseConsumer, Consumer},
    error::KafkaError,
    producer::FutureRecord,
};

use super::{
    admin::TopicSpec,
    client::{self, CONSUMER, KafkaSettings, LoggingContext, make_unavailable_error, run_blocking},
    log::KafkaLog,
    metadata::make_offset_list,
    topic_settings::SETTINGS,
};
use crate::event_log::{LogError, LogServices, MetadataChange, Partition};

const READ_TIMEOUT: Duration = Duration::from_secs(5);

#[async_trait]
impl LogServices for KafkaLog {
    async fn list_entries(&self, prefix: &str) -> Result<Vec<(String, String)>, LogError> {
        let settings = self.settings.clone();
        let name = get_metadata_topic(&self.settings.topic);
        let prefix = prefix.to_owned();
        let metadata = Arc::clone(&self.metadata);
        let permit = Arc::clone(&self.metadata_reader_permits).acquire_owned().await;
        run_blocking(move || {
            let _permit = permit;
            match metadata.fetch_layout(&name)?.exists() {
                true => read_compacted_topic(&settings, &name, &prefix),
                false => Ok(Vec::new()),
            }
        })
        .await
    }

    async fn prepare_metadata_store(&self) -> Result<(), LogError> {
        let name = get_metadata_topic(&self.settings.topic);
        let settings = Some(&SETTINGS.outbox);
        self.ensure_topic(&TopicSpec { name: &name, partition_count: Some(1), settings }).await
    }

    async fn write_entries(&self, changes: Vec<MetadataChange>) -> Result<(), LogError> {
        self.prepare_metadata_store().await?;
        let name = get_metadata_topic(&self.settings.topic);
        let writes: Vec<_> = changes
            .iter()
            .map(|(key, value)| {
                let mut record = FutureRecord::to(&name).partition(0).key(key.as_bytes());
                record.payload = value.as_deref().map(str::as_bytes);
                self.outbox_producer.send_record(&self.settings, record)
            })
            .collect();
        try_join_all(writes).await.map(drop).inspect_err(|_| self.invalidate_topic_check(&name))
    }

    async fn publish_event(&self, topic: &str, key: &str, json: &str) -> Result<(), LogError> {
        self.ensure_topic(&TopicSpec { name: topic, partition_count: None, settings: None })
            .await?;
        let record = FutureRecord::to(topic).key(key.as_bytes()).payload(json.as_bytes());
        self.outbox_producer
            .send_record(&self.settings, record)
            .await
            .map(drop)
            .inspect_err(|_| self.invalidate_topic_check(topic))
    }
}

pub fn get_metadata_topic(log_topic: &str) -> String {
    format!("{log_topic}.outbox")
}

fn read_compacted_topic(
    settings: &KafkaSettings,
    topic: &str,
    prefix: &str,
) -> Result<Vec<(String, String)>, LogError> {
    let mut config = settings.build_config(&CONSUMER);
    config.set("group.id", format!("{topic}.reader")).set("enable.partition.eof", "true");
    let consumer: BaseConsumer<LoggingContext> = client::create_client(&config)?;
    let start = [(Partition::list_all()[0], rdkafka::Offset::Beginning)];
    make_offset_list(topic, start.into_iter())
        .and_then(|offsets| consumer.assign(&offsets))
        .map_err(make_unavailable_error)?;
    let mut entries = BTreeMap::new();
    loop {
        let message = match consumer
            .poll(READ_TIMEOUT)
            .ok_or_else(|| make_unavailable_error("timed out reading the metadata entries"))?
        {
            Err(KafkaError::PartitionEOF(_)) => return Ok(entries.into_iter().collect()),
            poll_result => poll_result.map_err(make_unavailable_error)?,
        };
        let decode_text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        match (decode_text(message.key().unwrap_or_default()), message.payload()) {
            (key, _) if !key.starts_with(prefix) => None,
            (key, Some(value)) => entries.insert(key, decode_text(value)),
            (key, None) => entries.remove(&key),
        };
    }
}
