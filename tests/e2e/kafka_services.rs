//! Kafka as managed services configure it: compression, topic policies, and a log that is
//! never trimmed.

use std::fs;

use crate::support::*;

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn every_compression_codec_replays() {
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        let mut deployment = Deployment::new_on_services();
        let settings =
            [("retention.ms", "-1"), ("flush.messages", "1"), ("compression.type", codec)];
        KafkaAdmin::connect_to(&get_kafka_brokers())
            .create_topic(&deployment.settings["TOPIC"], 16, &settings)
            .await;
        let client = deployment.start_server().await;
        client.create_sale(1, json!({})).await;
        let order = client.place_order("ana").await.expect_status(201);
        deployment.kill_and_restart().await;
        assert_eq!(client.place_order("ana").await.expect_status(200), order, "{codec}");
        deployment.remove_resources().await;
    }
}

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn outbox_topic_without_compaction_is_rejected() {
    let mut deployment = Deployment::new_on_services();
    let receiver = MockReceiver::new_started().await;
    KafkaAdmin::connect_to(&get_kafka_brokers())
        .create_topic(&format!("{}.outbox", deployment.settings["TOPIC"]), 1, &[])
        .await;
    deployment
        .write_config(&format!("tenants.default.webhooks = [{}]", receiver.format_webhook("")));
    for command in ["serve", "project"] {
        deployment
            .run_command(&[command])
            .await
            .expect_failure("--add-config cleanup.policy=compact");
    }
    deployment.remove_resources().await;
}

#[tokio::test]
#[ignore = "needs Kafka: use tests/run"]
async fn topics_are_created_within_the_brokers_policy_or_the_rejection_is_reported() {
    let mut deployment = Deployment::new_embedded();
    let mut broker = DedicatedService::new_kafka();
    let root = env!("CARGO_MANIFEST_DIR");
    let plugins = broker.directory.path().join("plugins");
    deployment.run_shell(&format!(
        r#"javac -Xlint:all,-path -Werror -proc:none -cp "$({root}/kafka/broker fetch)/*" -d {} {root}/tests/e2e/ManagedServicePolicy.java"#,
        plugins.display()
    ))
    .await;
    fs::write(
        broker.directory.path().join("extra.properties"),
        "create.topic.policy.class.name=ManagedServicePolicy",
    )
    .unwrap();
    broker.start_service().await;
    deployment
        .set_variable("KAFKA", &broker.get_address())
        .set_variable("LISTEN", &format!("127.0.0.1:{}", find_stable_port()));

    for (service, rejected_setting) in
        [("confluent", "segment.bytes=1048576"), ("msk", "unclean.leader.election.enable=false")]
    {
        let receiver = MockReceiver::new_started().await;
        deployment.set_variable("TOPIC", service).use_new_data_dir();
        deployment
            .write_config(&format!("tenants.default.webhooks = [{}]", receiver.format_webhook("")));
        let client = deployment.start_server().await;
        deployment.get_server().wait_for_line(&format!("policy refuses {rejected_setting}")).await;
        client.create_sale(2, json!({})).await;
        receiver.wait_for_events(1).await;
        let admin = KafkaAdmin::connect_to(&broker.get_address());
        wait_until_equal(true, async || admin.count_records(&format!("{service}.outbox"), 1) >= 3)
            .await;
        deployment.kill_and_restart().await;
        client.place_order("ana").await.expect_status(201);
        receiver.wait_for_events(2).await;
        assert_eq!(receiver.list_requests().len(), 2, "an event was resent");
        deployment.kill_server();
    }
    deployment.set_variable("TOPIC", "aliyun").use_new_data_dir();
    deployment
        .run_command(&["serve"])
        .await
        .expect_failure("policy refuses retention.ms=-1, so this service cannot hold it");
    deployment
        .set_variable("TOPIC", "locked")
        .run_command(&["serve"])
        .await
        .expect_failure("policy refuses to create topic locked");
}

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn reads_renew_the_lease_without_growing_the_log() {
    let mut deployment = Deployment::new_on_services();
    let client = deployment.start_server().await.without_credential();
    let admin = KafkaAdmin::connect_to(&get_kafka_brokers());
    let topic = deployment.settings["TOPIC"].clone();
    let count_renewals = || admin.count_records(&format!("{topic}.leases"), 16);
    wait_until_equal(true, async || {
        client.send_get("/v1/sales/missing").await.status == 401 && count_renewals() >= 6
    })
    .await;
    // Sixteen claims, a frame that confirms the counter, and frames for renewals that timed out.
    assert!(admin.count_records(&topic, 16) - 16 <= count_renewals() / 2);
    deployment.remove_resources().await;
}
