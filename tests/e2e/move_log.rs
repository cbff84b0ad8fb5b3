//! `seckill move-log`: migration of an embedded log to Kafka.

use std::{collections::BTreeMap, fs};

use seckill::event_log::{
    EventLog, IfMissing, Partition, Transfer,
    kafka::{self, KafkaLog},
    sqlite::SqliteLog,
};

use crate::support::*;

/// Leaves the topic in the state of a `move-log` that was killed after copying 8 partitions.
async fn simulate_interrupted_move(deployment: &Deployment) {
    let brokers = get_kafka_brokers();
    let topic = deployment.settings["TOPIC"].clone();
    let settings = kafka::KafkaSettings { brokers, topic, user_properties: BTreeMap::new() };
    let target = KafkaLog::open(&settings, IfMissing::Create).await.unwrap().unwrap();
    let source = SqliteLog::open_read_only(&deployment.get_data_path("log.sqlite")).unwrap();
    for partition in Partition::list_all() {
        let mut transfer = Transfer::prepare_copy(&source, &target, partition).await.unwrap();
        transfer.start_copy().await.unwrap();
        if partition.get_number() < 8 {
            transfer.copy_frames(drop).await.unwrap();
        }
    }
    source.close_log().await;
}

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn interrupted_move_resumes_and_keeps_every_order_and_position() {
    let mut deployment = Deployment::new_on_services();
    let brokers = get_kafka_brokers();
    let client = deployment.unset_variable("KAFKA").start_server().await;
    let load = BackgroundLoad::start(&client).await;
    load.wait_for_more_orders(200).await;
    // These edits exceed the size of one copied frame.
    let product = json!({"text": "x".repeat(4000)});
    for edit in 0..150 {
        client
            .patch_sale(json!({"name": edit.to_string(), "product": product}))
            .await
            .expect_status(200);
    }
    let order = client.with_idempotency_key("k").place_order("ana").await.expect_status(201);
    load.track_order(&order);
    let move_arguments = ["move-log", "--kafka", &brokers];
    deployment.run_command(&move_arguments).await.expect_failure("stop the server first");
    deployment.kill_server();

    simulate_interrupted_move(&deployment).await;
    let mut premature_node = deployment.make_second_node();
    premature_node
        .set_variable("KAFKA", &brokers)
        .unset_variable("DATABASE")
        .run_command(&["serve"])
        .await
        .expect_failure("unfinished copy");
    let move_process = deployment.spawn_command(&move_arguments);
    wait_until_equal(true, async || deployment.get_data_path("moved-to-topic").exists()).await;
    drop(move_process);
    deployment.run_command(&["serve"]).await.expect_failure("has moved to the Kafka topic");
    for _ in 0..2 {
        assert_contains(&deployment.run_command(&move_arguments).await.expect_success(), "moved");
    }
    let count_positions =
        "SELECT count(*) FROM log_positions WHERE backend = 'kafka' AND next_offset >= 3";
    assert_eq!(deployment.query_sql(count_positions).await, ["16"]);
    assert_contains(
        &deployment.run_command(&["audit", "--json", "--kafka", &brokers]).await.expect_success(),
        r#""records_not_projected": 0"#,
    );

    deployment.set_variable("KAFKA", &brokers).start_server().await;
    assert_eq!(client.with_idempotency_key("k").place_order("ana").await.expect_status(200), order);
    load.wait_for_more_orders(100).await;
    load.stop_and_verify(&deployment).await;
    deployment.stop_server().await.expect_success();
    deployment.run_command(&move_arguments).await.expect_success();
    deployment.run_command(&["audit"]).await.expect_success();
    deployment
        .run_command(&["move-log", "--topic", "other"])
        .await
        .expect_failure("has moved, to the topic");

    fs::remove_file(deployment.get_data_path("log-identity.json")).unwrap();
    let admin = KafkaAdmin::connect_to(&brokers);
    let safe_settings = [("retention.ms", "-1"), ("flush.messages", "1")];
    admin.delete_topic(&deployment.settings["TOPIC"]).await;
    admin.create_topic(&deployment.settings["TOPIC"], 16, &safe_settings).await;
    deployment
        .run_command(&move_arguments)
        .await
        .expect_failure("a second copy would sell everything again");
    deployment
        .unset_variable("KAFKA")
        .unset_variable("DATABASE")
        .run_command(&["serve"])
        .await
        .expect_failure("set --kafka");
    deployment.set_variable("KAFKA", &brokers).set_variable(
        "DATABASE",
        &Deployment::make_database_url(&premature_node.settings["TOPIC"]),
    );
    deployment.remove_resources().await;
}

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn move_into_another_deployments_topic_changes_nothing() {
    let mut deployment = Deployment::new_embedded();
    let mut other = Deployment::new_on_services();
    other.start_server().await;
    deployment.start_server().await.create_sale(1, json!({})).await;
    deployment.stop_server().await.expect_success();
    deployment.run_command(&["move-log"]).await.expect_failure("--kafka");
    let move_arguments =
        ["move-log", "--kafka", &get_kafka_brokers(), "--topic", &other.settings["TOPIC"]];
    deployment
        .run_command(&move_arguments)
        .await
        .expect_failure("records that are not from this log");
    deployment.start_server().await.place_order("ana").await.expect_status(201);
    other.run_command(&["audit"]).await.expect_success();
    other.remove_resources().await;
}
