//! A corrupt, missing, outdated or foreign log stops the server, which never starts with empty
//! state.

use std::{fs, path::Path};

use rdkafka::{Offset, TopicPartitionList, admin::AdminOptions};
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use crate::support::*;

/// Runs a verified background load, then kills the server.
async fn run_load_and_kill(deployment: &mut Deployment) {
    let load = BackgroundLoad::start(&deployment.start_server().await).await;
    load.wait_for_more_orders(50).await;
    load.stop_and_verify(deployment).await;
    deployment.kill_server();
}

async fn execute_on_file(path: &Path, sql: &str) {
    let mut connection = SqliteConnection::connect(path.to_str().unwrap()).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
}

fn remove_log(deployment: &Deployment) {
    for name in ["log.sqlite", "log.sqlite-wal", "log.sqlite-shm"] {
        fs::remove_file(deployment.get_data_path(name)).ok();
    }
}

async fn assert_startup_fails(deployment: &Deployment, cause: &str) {
    let output = deployment.run_command(&["serve"]).await;
    assert_eq!(output.stdout, "", "the server printed its ready message");
    output.expect_failure(cause);
}

#[tokio::test]
async fn corrupt_record_is_reported_and_never_skipped() {
    for (corruption, cause) in [
        (
            "UPDATE records SET bytes = CAST(x'01' || bytes AS BLOB)",
            "partition 4, offset 1: the record's checksum is wrong",
        ),
        ("DELETE FROM records", "partition 4, offset 1: the record is missing"),
    ] {
        let mut deployment = Deployment::new_embedded();
        run_load_and_kill(&mut deployment).await;
        execute_on_file(
            &deployment.get_data_path("log.sqlite"),
            &format!("{corruption} WHERE address = (4 << 48) + 1"),
        )
        .await;
        assert_startup_fails(&deployment, cause).await;
        deployment
            .run_command(&["project", "--rebuild"])
            .await
            .expect_failure("nothing was deleted");
        assert_ne!(deployment.query_sql("SELECT count(*) FROM orders").await, ["0"]);
        let audit = deployment.run_command(&["audit"]).await;
        assert_eq!(audit.code, Some(2));
        assert_contains(&audit.stdout, cause);
    }
}

#[tokio::test]
async fn missing_empty_or_foreign_embedded_log_is_rejected() {
    let mut deployment = Deployment::new_embedded();
    let mut other = Deployment::new_embedded();
    other.start_server().await;
    other.stop_server().await.expect_success();
    run_load_and_kill(&mut deployment).await;

    for name in ["log.sqlite-wal", "log.sqlite"] {
        deployment.start_server().await;
        fs::copy(deployment.get_data_path(name), deployment.get_data_path("copy")).unwrap();
        fs::rename(deployment.get_data_path("copy"), deployment.get_data_path(name)).unwrap();
        deployment
            .wait_for_exit()
            .await
            .expect_failure(&format!("{name} has been deleted or replaced"));
    }
    remove_log(&deployment);
    assert_startup_fails(&deployment, "the log is missing").await;
    fs::write(deployment.get_data_path("log.sqlite"), "").unwrap();
    assert_startup_fails(&deployment, "the log is shorter than it was").await;
    remove_log(&deployment);
    fs::write(deployment.get_data_path("log.sqlite"), "not a database".repeat(100)).unwrap();
    assert_startup_fails(&deployment, "file is not a database").await;
    fs::copy(other.get_data_path("log.sqlite"), deployment.get_data_path("log.sqlite")).unwrap();
    assert_startup_fails(&deployment, "belongs to a different log").await;

    // The log identity in the orders database is enough to detect the mismatch.
    fs::remove_file(deployment.get_data_path("log-identity.json")).unwrap();
    assert_startup_fails(&deployment, "orders.sqlite belongs to a different log").await;
    remove_log(&deployment);
    assert_startup_fails(&deployment, "the log is missing").await;
}

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn mismatched_data_dir_topic_or_database_is_rejected() {
    let mut deployment = Deployment::new_on_services();
    let mut other = Deployment::new_on_services();
    let mut embedded = Deployment::new_embedded();
    for deployment in [&mut deployment, &mut other, &mut embedded] {
        run_load_and_kill(deployment).await;
    }
    for (setting, value, cause) in [
        ("DATABASE", &*other.settings["DATABASE"], "belongs to a different log"),
        ("DATA_DIR", &other.settings["DATA_DIR"], "belongs to a different log"),
        ("TOPIC", &other.settings["TOPIC"], "belongs to a different log"),
        ("TOPIC", &make_unique_name(), "the log is missing"),
        (
            "DATA_DIR",
            &embedded.settings["DATA_DIR"],
            "belongs to an embedded log, but --kafka is set",
        ),
    ] {
        assert_startup_fails(deployment.make_second_node().set_variable(setting, value), cause)
            .await;
    }
    assert_startup_fails(
        deployment.make_second_node().unset_variable("KAFKA"),
        "belongs to a log on Kafka, but --kafka is not set",
    )
    .await;
    let mut projector = deployment.make_second_node();
    projector
        .set_variable("DATABASE", &other.settings["DATABASE"])
        .run_command(&["project"])
        .await
        .expect_failure("different log");

    for deployment in [deployment, other] {
        deployment.run_command(&["audit"]).await.expect_success();
        deployment.remove_resources().await;
    }
}

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn topic_truncated_or_deleted_under_load_stops_the_server() {
    let admin = KafkaAdmin::connect_to(&get_kafka_brokers());
    let mut deployment = Deployment::new_on_services();
    let load = BackgroundLoad::start(&deployment.start_server().await).await;
    load.wait_for_more_orders(50).await;
    let mut truncation_offsets = TopicPartitionList::new();
    truncation_offsets
        .add_partition_offset(&deployment.settings["TOPIC"], 4, Offset::Offset(2))
        .unwrap();
    admin.0.delete_records(&truncation_offsets, &AdminOptions::new()).await.unwrap();
    let cause = "the log is cut at its head: partition 4 has lost its first 2 records";
    deployment.wait_for_exit().await.expect_failure(cause);
    drop(load);
    assert_startup_fails(deployment.make_second_node().unset_variable("DATABASE"), cause).await;
    deployment.run_command(&["project", "--rebuild"]).await.expect_failure("nothing was deleted");
    deployment.remove_resources().await;

    let mut deployment = Deployment::new_on_services();
    let load = BackgroundLoad::start(&deployment.start_server().await).await;
    load.wait_for_more_orders(50).await;
    deployment.wait_for_rows("SELECT count(*) FROM sales", &["4"]).await;
    admin.delete_topic(&deployment.settings["TOPIC"]).await;
    deployment.wait_for_exit().await.expect_failure("has been deleted");
    drop(load);
    assert_startup_fails(&deployment, "the log is missing").await;
    assert_startup_fails(&deployment.make_second_node(), "but the orders database").await;
    admin
        .create_topic(
            &deployment.settings["TOPIC"],
            16,
            &[("retention.ms", "-1"), ("flush.messages", "1")],
        )
        .await;
    assert_startup_fails(&deployment, "the log is shorter than it was").await;
    deployment.remove_resources().await;
}

#[tokio::test]
#[ignore = "needs unshare: use tests/run"]
async fn full_disk_stops_the_server_without_data_loss() {
    let mut deployment = Deployment::new_embedded();
    // The 2 MB tmpfs exists only inside the namespace, so its files are copied out afterwards.
    let script = r#"mkdir disk && mount -t tmpfs -o size=2m tmpfs disk || exit 9
                    "$0" serve --data-dir disk; code=$?; cp -r disk "$SECKILL_DATA_DIR"; exit $code"#;
    let client = deployment.attach_server(deployment.spawn_in_mount_namespace(script)).await;
    deployment.get_server().wait_for_line("seckill is ready").await;
    let load = BackgroundLoad::start(&client).await;
    deployment
        .wait_for_exit()
        .await
        .expect_failure("the embedded log has failed: database or disk is full");

    deployment.start_server().await;
    load.wait_for_more_orders(50).await;
    load.stop_and_verify(&deployment).await;
}

/// Follows the manual's restore procedure. The caller has already replaced the log with its backup.
async fn restore_and_verify(deployment: &mut Deployment, kept_order: &Value, lost_order: &Value) {
    assert_startup_fails(deployment, "the log is shorter than it was").await;
    fs::remove_file(deployment.get_data_path("log-identity.json")).unwrap();
    assert_startup_fails(deployment, "the orders database").await;
    deployment.run_command(&["project", "--rebuild"]).await.expect_success();

    let client = deployment.start_server().await;
    assert_eq!(client.place_order("ana").await.expect_status(200), *kept_order);
    assert_ne!(
        client.place_order("cy").await.expect_status(201)["order_no"],
        lost_order["order_no"]
    );
    client
        .post_order_action(lost_order, "payments", json!({"payment_id": "p"}))
        .await
        .expect_error(404, "not_found");
    deployment.wait_for_rows("SELECT user_id FROM orders ORDER BY user_id", &["ana", "cy"]).await;
    deployment.run_command(&["audit"]).await.expect_success();
}

#[tokio::test]
async fn embedded_restore_is_explicit_and_reuses_no_order_number() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    client.create_sale(5, json!({})).await;
    let kept_order = client.place_order("ana").await.expect_status(201);
    let backup = deployment.directory.path().join("backup.sqlite");
    execute_on_file(
        &deployment.get_data_path("log.sqlite"),
        &format!("VACUUM INTO '{}'", backup.display()),
    )
    .await;
    let lost_order = client.place_order("bo").await.expect_status(201);
    deployment.stop_server().await.expect_success();
    let old_identity = fs::read(deployment.get_data_path("log-identity.json")).unwrap();

    remove_log(&deployment);
    fs::copy(backup, deployment.get_data_path("log.sqlite")).unwrap();
    restore_and_verify(&mut deployment, &kept_order, &lost_order).await;

    // The restored log has reached the length of the lost one, but its records differ.
    deployment.kill_server();
    fs::write(deployment.get_data_path("log-identity.json"), old_identity).unwrap();
    assert_startup_fails(&deployment, "the log has been rewritten").await;
}

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn kafka_restore_is_explicit_and_reuses_no_order_number() {
    let mut deployment = Deployment::new_on_services();
    let mut broker = DedicatedService::new_kafka();
    broker.start_service().await;
    let client = deployment.set_variable("KAFKA", &broker.get_address()).start_server().await;
    client.create_sale(5, json!({})).await;
    let kept_order = client.place_order("ana").await.expect_status(201);
    let run_while_stopped = async |broker: &mut DedicatedService, script: &str| {
        broker.kill_service();
        Process::spawn(
            std::process::Command::new("sh").args(["-ec", script]).current_dir(&broker.directory),
        )
        .wait_for_exit()
        .await
        .expect_success();
        broker.start_service().await;
    };
    run_while_stopped(&mut broker, "cp -a data backup").await;
    let lost_order = client
        .with_buyer("bo")
        .send_with_retries("POST", "/v1/sales/mug/orders", json!({}))
        .await
        .json;
    deployment.wait_for_rows("SELECT count(*) FROM orders", &["2"]).await;
    deployment.stop_server().await.expect_success();

    run_while_stopped(&mut broker, "rm -r data && mv backup data").await;
    restore_and_verify(&mut deployment, &kept_order, &lost_order).await;
    deployment.remove_resources().await;
}
