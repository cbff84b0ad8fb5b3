//! Data written by the released binary loads completely. `tests/fixtures/README.md` describes the
//! files.

mod migration;
mod scenario;
mod storage;

use std::path::{Path, PathBuf};

use self::scenario::Recording;
use crate::support::*;

test_on_both_backends![
    format_1_fixture_loads_completely,
    data_of_this_build_loads_completely,
    rebuild_migrates_a_format_1_database_that_lacks_a_table
];

fn get_backend_directory(deployment: &Deployment, root: &Path) -> PathBuf {
    root.join(if deployment.is_on_kafka() { "kafka" } else { "embedded" })
}

fn get_format_1_directory(deployment: &Deployment) -> PathBuf {
    let root = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1"));
    get_backend_directory(deployment, root)
}

async fn format_1_fixture_loads_completely(deployment: &mut Deployment) {
    check_fixture(deployment, &get_format_1_directory(deployment)).await;

    // The release accepted the buyer id `a `, which no header can carry.
    let entry = deployment
        .client
        .send_request("DELETE", "/v1/sales/drop/entries/mine?user=a%20", "")
        .await
        .expect_status(200);
    assert_eq!((&entry["user"], &entry["status"]), (&json!("a "), &json!("left")));
    assert_eq!(
        deployment
            .client
            .with_buyer("a")
            .send_get("/v1/sales/drop/entries/mine")
            .await
            .expect_status(200)["status"],
        "waiting"
    );
}

/// Also writes the fixtures, if `SECKILL_TEST_FIXTURE_OUTPUT` names a directory.
async fn data_of_this_build_loads_completely(deployment: &mut Deployment) {
    let mut source = if deployment.is_on_kafka() {
        Deployment::new_on_services()
    } else {
        Deployment::new_embedded()
    };
    let output = std::env::var_os("SECKILL_TEST_FIXTURE_OUTPUT");
    let root = output.map_or_else(|| deployment.directory.path().join("fixture"), PathBuf::from);
    let directory = get_backend_directory(deployment, &root);
    let recording = scenario::record_scenario(&mut source).await;
    storage::export_storage(&source, &directory).await;
    std::fs::write(directory.join("recording.json"), serde_json::to_string(&recording).unwrap())
        .unwrap();
    if source.is_on_kafka() {
        source.remove_resources().await;
    }
    check_fixture(deployment, &directory).await;
}

/// Later versions may add fields.
#[track_caller]
fn assert_includes(actual: &Value, expected: &Value) {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            let fields = fields.iter().filter(|(name, _)| *name != "server_time");
            fields.for_each(|(name, value)| assert_includes(&actual[name], value));
        }
        (Value::Array(items), Value::Array(expected_items))
            if items.len() == expected_items.len() =>
        {
            items.iter().zip(expected_items).for_each(|(item, value)| assert_includes(item, value));
        }
        _ => assert_eq!(actual, expected),
    }
}

async fn check_fixture(deployment: &mut Deployment, directory: &Path) {
    let recording = std::fs::read_to_string(directory.join("recording.json")).unwrap();
    let Recording { responses, events } = serde_json::from_str(&recording).unwrap();
    storage::import_storage(deployment, directory).await;
    let existing = MockReceiver::new_started().await;
    let added = MockReceiver::new_started().await;
    let webhooks =
        [existing.format_webhook(", name = 'shop'"), added.format_webhook(", name = 'added'")]
            .join(",");
    let client = deployment
        .write_config(&format!("tenants.default.webhooks = [{webhooks}]"))
        .start_server()
        .await;
    wait_until_equal(Some(1.0), async || client.get_metric("seckill_projection_up").await).await;
    for (request, expected) in &responses {
        let mut actual = request.send(&client).await.expect_status(200);
        let mut expected = expected.clone();
        if request.path == "/v1/dead-letters" {
            // The text of an error is not part of the contract.
            for letters in [&mut actual, &mut expected] {
                letters["data"][0]["error"].take();
            }
        }
        assert_includes(&actual, &expected);
    }
    assert_includes(
        &json!(scenario::sort_events(added.wait_for_events(events.len()).await)),
        &json!(events),
    );
    deployment.run_command(&["audit"]).await.expect_success();

    let order = client.place_order("newcomer").await.expect_status(201);
    let new_event = existing.wait_for_events(1).await.remove(0);
    assert_eq!(new_event["data"]["order_no"], order["order_no"]);
    assert!(events.iter().all(|event| event["sequence"].as_u64() < new_event["sequence"].as_u64()
        || event["data"]["sale"] != "mug"));
    let letter = client.send_get("/v1/dead-letters").await.expect_status(200)["data"][0].take();
    client
        .send_post(&format!("/v1/dead-letters/{}/retry", letter["id"].as_str().unwrap()), json!({}))
        .await
        .expect_status(200);
    assert_eq!(existing.list_requests().len(), 2, "a webhook was resent");
    client.redeem_code("newcomer", "unspent").await.expect_status(201);
    client.redeem_code("newcomer", "spent-1").await.expect_error(409, "code_used");

    deployment.kill_and_restart().await;
    assert_eq!(client.place_order("newcomer").await.expect_status(200), order);
    deployment.run_command(&["project", "--rebuild"]).await.expect_success();
    deployment.run_command(&["audit"]).await.expect_success();
}

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn move_log_keeps_the_event_ids_of_both_formats() {
    let mut deployment = Deployment::new_embedded();
    let mut target = Deployment::new_on_services();
    let before = MockReceiver::new_started().await;
    let after = MockReceiver::new_started().await;
    storage::import_storage(&deployment, &get_format_1_directory(&deployment)).await;
    let client = deployment
        .write_config(&format!(
            "tenants.default.webhooks = [{}]",
            before.format_webhook(", name = 'before'")
        ))
        .start_server()
        .await;
    client.place_order("newcomer").await.expect_status(201);
    wait_until_equal(true, async || {
        before.list_requests().iter().any(|request| request.0["data"]["user"] == "newcomer")
    })
    .await;
    wait_until_equal(Some(0.0), async || client.get_metric("seckill_outbox_lag_records").await)
        .await;
    deployment.stop_server().await.expect_success();

    target
        .unset_variable("DATABASE")
        .set_variable("DATA_DIR", &deployment.settings["DATA_DIR"])
        .run_command(&["move-log"])
        .await
        .expect_success();
    target
        .write_config(&format!(
            "tenants.default.webhooks = [{}]",
            after.format_webhook(", name = 'after'")
        ))
        .start_server()
        .await;
    let events = before.wait_for_events(1).await;
    assert_eq!(after.wait_for_events(events.len()).await, events);
    target.remove_resources().await;
}

async fn rebuild_migrates_a_format_1_database_that_lacks_a_table(deployment: &mut Deployment) {
    storage::import_storage(deployment, &get_format_1_directory(deployment)).await;
    deployment.query_sql("DROP TABLE payments").await;
    deployment.run_command(&["project", "--rebuild"]).await.expect_success();
    assert_eq!(
        deployment.query_sql("SELECT count(*) FROM payments WHERE is_settled = 1").await,
        ["2"]
    );
    deployment.run_command(&["audit"]).await.expect_success();
}
