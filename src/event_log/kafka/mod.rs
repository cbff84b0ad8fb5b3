//! The log on a Kafka topic. No other module uses rdkafka.

mod admin;
mod client;
mod consumer;
mod log;
mod member;
mod metadata;
mod producer;
mod services;
mod topic_settings;

pub use self::{
    client::{KafkaSettings, check_topic_name},
    log::{KafkaLog, get_lease_topic},
    services::get_metadata_topic,
};
