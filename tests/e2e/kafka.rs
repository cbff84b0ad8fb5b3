//! Kafka-specific behaviour: topic settings, consumer groups and TLS.

use std::fs;

use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    admin::{AdminOptions, ResourceSpecifier},
    consumer::{BaseConsumer, Consumer},
};

use crate::support::*;

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn topic_has_unlimited_retention_and_projector_commits_offsets() {
    let mut deployment = Deployment::new_on_services();
    deployment.start_server().await.create_sale(1, json!({})).await;
    let topic = deployment.settings["TOPIC"].clone();
    let admin = KafkaAdmin::connect_to(&get_kafka_brokers());
    let described =
        admin.0.describe_configs(&[ResourceSpecifier::Topic(&topic)], &AdminOptions::new()).await;
    let configs = described.unwrap().remove(0).unwrap();
    let get_value = |name| configs.get(name).unwrap().value.clone().unwrap();
    assert_eq!(
        ["retention.ms", "retention.bytes", "cleanup.policy"].map(get_value),
        ["-1", "-1", "delete"]
    );
    assert!(get_value("flush.messages") == "1" || get_value("min.insync.replicas") == "2");

    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", get_kafka_brokers())
        .set("group.id", format!("{topic}.projector"));
    let consumer: BaseConsumer = config.create().unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(&topic, 0, 15);
    let sum_committed_offsets = async || {
        let offsets =
            consumer.committed_offsets(partitions.clone(), TEST_TIMEOUT).ok()?.to_topic_map();
        offsets.into_values().map(Offset::to_raw).sum::<Option<i64>>()
    };
    // 16 claims and the sale's creation. The group may form late, so edits force further batches,
    // each of which commits the offsets of all partitions.
    let mut record_count = 17;
    wait_until(async || {
        if sum_committed_offsets().await >= Some(17) {
            return Ok(());
        }
        record_count += 1;
        Err(deployment.client.patch_sale(json!({"name": record_count.to_string()})).await)
    })
    .await;
    deployment.remove_resources().await;
}

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn unsafe_topic_settings_are_rejected_with_a_fix_command() {
    let safe_settings = [("retention.ms", "-1"), ("flush.messages", "1")];
    for (partitions, settings, cause) in [
        (16, &[][..], "--add-config retention.ms=-1,flush.messages=1"),
        (
            16,
            &[safe_settings[0], safe_settings[1], ("cleanup.policy", "compact")],
            "cleanup.policy=compact. Fix it with: kafka-configs.sh",
        ),
        (
            16,
            &[safe_settings[0], safe_settings[1], ("retention.bytes", "1000000")],
            "--add-config retention.bytes=-1",
        ),
        (
            16,
            &[safe_settings[0], safe_settings[1], ("unclean.leader.election.enable", "true")],
            "unclean.leader.election.enable=false",
        ),
        (
            16,
            &[safe_settings[0], safe_settings[1], ("max.message.bytes", "100000")],
            "max.message.bytes=100000",
        ),
        (3, &safe_settings, "has 3 partitions, and must have exactly 16"),
    ] {
        let deployment = Deployment::new_on_services();
        KafkaAdmin::connect_to(&get_kafka_brokers())
            .create_topic(&deployment.settings["TOPIC"], partitions, settings)
            .await;
        deployment.run_command(&["serve"]).await.expect_failure(cause);
        deployment.remove_resources().await;
    }
}

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn without_a_jwt_secret_no_token_is_accepted() {
    let mut deployment = Deployment::new_on_services();
    let token = deployment.sign_token("ana").await;
    let client = deployment.unset_variable("JWT_SECRET").start_server().await;
    client
        .with_credential(&token)
        .send_get("/v1/sales/mug")
        .await
        .expect_error(401, "unauthenticated");
    assert!(!deployment.get_data_path("jwt-secret").exists());
    deployment.remove_resources().await;
}

#[tokio::test]
#[ignore = "needs Kafka and openssl: use tests/run"]
async fn tls_and_scram_settings_reach_the_broker() {
    let mut deployment = Deployment::new_embedded();
    let mut broker = DedicatedService::new_kafka();
    deployment.create_certificate(deployment.directory.path()).await;
    let [key, certificate] = ["key.pem", "cert.pem"]
        .map(|name| fs::read_to_string(deployment.directory.path().join(name)).unwrap());
    let store = broker.directory.path().join("store.pem");
    fs::write(&store, key + &certificate).unwrap();
    let properties = format!(
        "listener.security.protocol.map=CLIENT:SASL_SSL,CONTROLLER:PLAINTEXT
         sasl.enabled.mechanisms=SCRAM-SHA-512
         sasl.mechanism.inter.broker.protocol=SCRAM-SHA-512
         listener.name.client.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username=shop password=hush;
         ssl.keystore.type=PEM\nssl.keystore.location={0}\nssl.truststore.type=PEM\nssl.truststore.location={1}",
        store.display(),
        deployment.directory.path().join("cert.pem").display(),
    );
    fs::write(broker.directory.path().join("extra.properties"), properties).unwrap();
    broker.add_arguments(&["--add-scram", "SCRAM-SHA-512=[name=shop,password=hush]"]);
    broker.start_service().await;

    let settings =
        "[librdkafka]\nsecurity.protocol = 'SASL_SSL'\n'sasl.mechanism' = 'SCRAM-SHA-512'
                    sasl.username = 'shop'\nsasl.password = 'wrong'\nssl.ca.location = 'cert.pem'";
    fs::write(deployment.directory.path().join("seckill.toml"), settings).unwrap();
    deployment
        .set_variable("KAFKA", &broker.get_address())
        .set_variable("CONFIG", "seckill.toml")
        .set_variable("LOG_LEVEL", "trace");
    deployment.spawn_command(&["serve"]).wait_for_line("Authentication failed").await;

    let client = deployment.set_variable("LIBRDKAFKA_SASL_PASSWORD", "hush").start_server().await;
    client.create_sale(1, json!({})).await;
    client.place_order("ana").await.expect_status(201);
    deployment.wait_for_rows("SELECT user_id FROM orders", &["ana"]).await;
    assert!(!deployment.stop_server().await.stderr.contains("hush"));

    // Without `ssl.ca.location`, the certificate is verified against the system's CAs.
    deployment.write_config(&settings.replace("ssl.ca.location = 'cert.pem'", ""));
    deployment.environment.extend([("SSL_CERT_FILE", None), ("SSL_CERT_DIR", None)]);
    deployment.spawn_command(&["serve"]).wait_for_line("certificate verify failed").await;
    let script = r#"mount --bind cert.pem /etc/ssl/certs/ca-certificates.crt && "$0" audit"#;
    deployment.spawn_in_mount_namespace(script).wait_for_exit().await.expect_success();
}
