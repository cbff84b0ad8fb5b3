//! Copying a stopped server's data dir, Kafka records and MySQL tables to files and back.

use std::{fs, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    producer::{FutureProducer, FutureRecord},
};

use crate::support::*;

const DATA_FILES: [&str; 4] =
    ["log-identity.json", "log.sqlite", "orders.sqlite", "orders.sqlite-wal"];
/// The file, the suffix of the topic's name, the partition count and the cleanup policy.
const TOPICS: [(&str, &str, i32, &str); 2] =
    [("log.jsonl", "", 16, "delete"), ("outbox.jsonl", ".outbox", 1, "compact")];

/// The partition, the key, and the value in Base64.
type RecordLine = (i32, Option<String>, Option<String>);

fn copy_data_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for name in DATA_FILES.into_iter().filter(|name| from.join(name).exists()) {
        fs::copy(from.join(name), to.join(name)).unwrap();
    }
}

fn make_kafka_config() -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", get_kafka_brokers());
    config
}

pub async fn export_storage(deployment: &Deployment, directory: &Path) {
    copy_data_files(&deployment.get_data_path(""), directory);
    if !deployment.is_on_kafka() {
        return;
    }
    for (file, suffix, partition_count, _) in TOPICS {
        let topic = format!("{}{suffix}", deployment.settings["TOPIC"]);
        fs::write(directory.join(file), dump_topic(&topic, partition_count)).unwrap();
    }
    fs::write(directory.join("mysql.sql"), dump_mysql(deployment).await).unwrap();
}

fn dump_topic(topic: &str, partition_count: i32) -> String {
    let consumer: BaseConsumer =
        make_kafka_config().set("group.id", make_unique_name()).create().unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(topic, 0, partition_count - 1);
    partitions.set_all_offsets(Offset::Beginning).unwrap();
    consumer.assign(&partitions).unwrap();
    let read_line = |_| {
        let message = consumer.poll(TEST_TIMEOUT).unwrap().unwrap();
        let key = message.key().map(|key| String::from_utf8_lossy(key).into());
        let line: RecordLine =
            (message.partition(), key, message.payload().map(|payload| STANDARD.encode(payload)));
        serde_json::to_string(&line).unwrap() + "\n"
    };
    (0..KafkaAdmin::connect_to(&get_kafka_brokers()).count_records(topic, partition_count))
        .map(read_line)
        .collect()
}

async fn dump_mysql(deployment: &Deployment) -> String {
    let mut statements = Vec::new();
    let list_tables =
        async |table_type: &str| {
            deployment.query_sql(&format!(
            "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() \
             AND table_type = '{table_type}' ORDER BY 1"
        )).await
        };
    for table in list_tables("BASE TABLE").await {
        let definition = deployment.query_sql(&format!("SHOW CREATE TABLE {table}")).await.concat();
        statements.push(definition.split_once('|').unwrap().1.to_owned());
        let columns = deployment.query_sql(&format!(
            "SELECT column_name, data_type FROM information_schema.columns WHERE table_schema = DATABASE() \
             AND table_name = '{table}' AND extra NOT LIKE '%VIRTUAL%' ORDER BY ordinal_position"
        )).await;
        let describe_column = |column: &String| match column.split_once('|').unwrap() {
            (name, "blob") => (format!("`{name}`"), format!("CONCAT('0x', HEX(`{name}`))")),
            (name, _) => (format!("`{name}`"), format!("QUOTE(`{name}`)")),
        };
        let (names, literals): (Vec<_>, Vec<_>) = columns.iter().map(describe_column).unzip();
        let rows = deployment
            .query_sql(&format!("SELECT CONCAT_WS(', ', {}) FROM {table}", literals.join(", ")))
            .await;
        statements.extend(
            rows.iter()
                .map(|row| format!("INSERT INTO {table} ({}) VALUES ({row})", names.join(", "))),
        );
    }
    for view in list_tables("VIEW").await {
        let definition = deployment.query_sql(&format!("SHOW CREATE VIEW {view}")).await.concat();
        statements.push(definition.split('|').nth(1).unwrap().to_owned());
    }
    statements.join(";\n") + ";\n"
}

pub async fn import_storage(deployment: &Deployment, directory: &Path) {
    copy_data_files(directory, &deployment.get_data_path(""));
    if !deployment.is_on_kafka() {
        return;
    }
    let producer: FutureProducer =
        make_kafka_config().set("enable.idempotence", "true").create().unwrap();
    for (file, suffix, partition_count, cleanup_policy) in TOPICS {
        let topic = format!("{}{suffix}", deployment.settings["TOPIC"]);
        let settings =
            [("cleanup.policy", cleanup_policy), ("retention.ms", "-1"), ("flush.messages", "1")];
        KafkaAdmin::connect_to(&get_kafka_brokers())
            .create_topic(&topic, partition_count, &settings)
            .await;
        for line in fs::read_to_string(directory.join(file)).unwrap().lines() {
            let (partition, key, value): RecordLine = serde_json::from_str(line).unwrap();
            let value = value.map(|value| STANDARD.decode(value).unwrap());
            let record = FutureRecord {
                key: key.as_ref(),
                payload: value.as_ref(),
                ..FutureRecord::to(&topic).partition(partition)
            };
            producer.send(record, TEST_TIMEOUT).await.unwrap();
        }
    }

    let mut server = Deployment::new_embedded();
    let database = &deployment.settings["TOPIC"];
    server
        .set_variable("DATABASE", &get_mysql_url())
        .query_sql(&format!("CREATE DATABASE {database}"))
        .await;
    let mut dump = fs::read_to_string(directory.join("mysql.sql")).unwrap();
    if deployment.query_sql("SELECT version()").await[0].contains("MariaDB") {
        dump = dump
            .replace("utf8mb4_0900_bin", "utf8mb4_nopad_bin")
            .replace("utf8mb4_0900_ai_ci", "utf8mb4_general_ci");
    }
    deployment.query_sql(&dump).await;
}
