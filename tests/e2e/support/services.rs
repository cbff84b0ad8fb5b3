//! The shared Kafka and MySQL servers, and dedicated instances that a test may kill.

use std::{env, net::TcpListener, path::Path, process::Command};

use rdkafka::{
    ClientConfig,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    client::DefaultClientContext,
};
use tempfile::TempDir;

use super::{
    process::Process,
    wait::{TEST_TIMEOUT, wait_until_equal},
};

pub fn get_kafka_brokers() -> String {
    env::var("SECKILL_TEST_KAFKA").expect("`tests/services up` prints SECKILL_TEST_KAFKA")
}

pub fn get_mysql_url() -> String {
    env::var("SECKILL_TEST_MYSQL").expect("`tests/services up` prints SECKILL_TEST_MYSQL")
}

pub fn make_unique_name() -> String {
    format!("seckill_test_{:016x}", rand::random::<u64>())
}

pub struct KafkaAdmin(pub AdminClient<DefaultClientContext>);

impl KafkaAdmin {
    pub fn connect_to(brokers: &str) -> Self {
        Self(ClientConfig::new().set("bootstrap.servers", brokers).create().unwrap())
    }

    pub async fn create_topic(&self, name: &str, partition_count: i32, settings: &[(&str, &str)]) {
        let topic = NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(name, partition_count, TopicReplication::Fixed(1))
        };
        self.0.create_topics([&topic], &AdminOptions::new()).await.unwrap().remove(0).unwrap();
        self.wait_for_partitions(name, partition_count as usize).await;
    }

    pub async fn delete_topic(&self, name: &str) {
        self.0.delete_topics(&[name], &AdminOptions::new()).await.unwrap();
        self.wait_for_partitions(name, 0).await;
    }

    pub fn count_records(&self, topic: &str, partition_count: i32) -> i64 {
        let get_end_offset =
            |partition| self.0.inner().fetch_watermarks(topic, partition, TEST_TIMEOUT).unwrap().1;
        (0..partition_count).map(get_end_offset).sum()
    }

    async fn wait_for_partitions(&self, name: &str, partition_count: usize) {
        wait_until_equal(partition_count, async || {
            let metadata = self.0.inner().fetch_metadata(None, TEST_TIMEOUT).unwrap();
            metadata
                .topics()
                .iter()
                .find(|topic| topic.name() == name)
                .map_or(0, |topic| topic.partitions().len())
        })
        .await;
    }
}

pub struct DedicatedService {
    process: Option<Process>,
    port: u16,
    command: Command,
    ready_marker: &'static str,
    pub directory: TempDir,
}

/// Returns a free port below the ephemeral range, so that no outgoing connection takes it while
/// its server is down.
pub fn find_stable_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| rand::random_range(10_000..32_000));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

impl DedicatedService {
    pub fn new_kafka() -> Self {
        let mut broker = Self::new("kafka/broker", "run", "Kafka Server started");
        broker.command.arg(find_stable_port().to_string());
        broker
    }

    pub async fn start_three_brokers() -> [Self; 3] {
        let ports = [(); 3].map(|()| find_stable_port());
        let voters = (1..).zip(ports).map(|(id, port)| format!("{id}@127.0.0.1:{port}"));
        let voters = Vec::from_iter(voters).join(",");
        let mut brokers = std::array::from_fn(|index| {
            let mut broker = Self::new("kafka/broker", "run", "Kafka Server started");
            let command = broker.command.arg(ports[index].to_string());
            command.env("BROKER_ID", (index + 1).to_string()).env("BROKER_VOTERS", &voters);
            broker
        });
        futures_util::future::join_all(brokers.iter_mut().map(Self::start_service)).await;
        brokers
    }

    pub fn new_mysql() -> Self {
        Self::new("tests/services", "mysql", "ready for connections")
    }

    fn new(script: &str, subcommand: &str, ready_marker: &'static str) -> Self {
        let directory = TempDir::new().unwrap();
        let port = find_stable_port();
        let mut command = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(script));
        command.arg(subcommand).arg(directory.path()).arg(port.to_string());
        Self { process: None, port, command, ready_marker, directory }
    }

    pub fn add_arguments(&mut self, arguments: &[&str]) {
        self.command.args(arguments);
    }

    pub fn get_address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn get_mysql_url(&self) -> String {
        format!("mysql://seckill:seckill-test@{}/shop", self.get_address())
    }

    pub async fn start_service(&mut self) {
        self.kill_service();
        self.process
            .insert(Process::spawn(&mut self.command))
            .wait_for_line(self.ready_marker)
            .await;
    }

    pub fn send_signal(&self, signal: rustix::process::Signal) {
        self.process.as_ref().unwrap().send_signal(signal);
    }

    pub fn kill_service(&mut self) {
        self.process = None;
    }
}
