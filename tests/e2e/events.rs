//! Webhooks, verified by the Standard Webhooks project's own library, and the events topic.

use std::{fs, path::Path};

use crate::support::*;

test_on_both_backends![
    every_event_type_is_signed_and_delivered_only_to_its_tenant,
    rejections_beyond_the_delivery_window_do_not_block_other_events,
    unavailable_receiver_catches_up_and_blocks_no_other_receiver,
    repeatedly_rejected_event_becomes_a_retryable_dead_letter,
];

const OTHER_KEY: &str = "the-key-of-another-tenant";

async fn every_event_type_is_signed_and_delivered_only_to_its_tenant(deployment: &mut Deployment) {
    let default_receiver = MockReceiver::new_started().await;
    let other_receiver = MockReceiver::new_started().await;
    deployment.write_config(&format!(
        "[tenants.default]\nwebhooks = [{}]\n[tenants.other]\nwebhooks = [{}]\nkeys = [{{ secret = '{OTHER_KEY}', role = 'manage' }}]",
        default_receiver.format_webhook(""),
        other_receiver.format_webhook("")
    ));
    let client = deployment.start_server().await;
    client
        .create_sale(1, json!({"waitlist": true, "offer_seconds": 1, "product": {"id": 7}}))
        .await;
    let ana = client.place_order("ana").await.expect_status(201);
    client.patch_sale(json!({"name": "Cup"})).await.expect_status(200);
    client.pay_order(&ana, "right").await;
    client.pay_order(&ana, "twice").await;
    client.with_buyer("bo").send_post("/v1/sales/mug/entries", json!({})).await.expect_status(201);
    client.post_order_action(&ana, "refund", json!({"restock": true})).await.expect_status(200);
    wait_until_equal([1, 0, 0], async || client.get_units().await).await;
    client
        .post_order_action(&client.place_order("cy").await.expect_status(201), "cancel", json!({}))
        .await
        .expect_status(200);

    let events = default_receiver.wait_for_events(15).await;
    let expected = "sale.created order.reserved sale.sold_out sale.updated order.paid payment.refund_due order.refunded \
                    order.reserved entry.served order.expired sale.back_in_stock order.reserved sale.sold_out \
                    order.cancelled sale.back_in_stock";
    assert_eq!(list_event_types(&events).join(" "), expected);
    assert!(events.is_sorted_by(|a, b| a["sequence"].as_u64() < b["sequence"].as_u64()));
    let mut refunded = client.get_order(&ana).await.expect_status(200);
    let fields = refunded.as_object_mut().unwrap();
    fields.remove("payments");
    let mut refunds = fields.remove("refunds").unwrap();
    refunded["refund"] = refunds[0].take();
    assert_eq!((&events[6]["data"], &refunded["snapshot"]["name"]), (&refunded, &json!("Mug")));
    assert_eq!(
        (&events[2]["data"]["stock"]["available"], &events[5]["data"]["reason"]),
        (&json!(0), &json!("already_paid"))
    );

    let other = client.with_credential(OTHER_KEY);
    other
        .create_draw(json!([{"id": "a", "prize": "Pin", "stock": 1}]), &["SPENT-1", "UNSPENT-2"])
        .await;
    let result = other.redeem_code("di", "SPENT-1").await.expect_status(201);
    for (step, body) in
        [("dispense", json!({})), ("report", json!({"ok": false})), ("report", json!({"ok": true}))]
    {
        other
            .send_post(
                &format!("/v1/results/{}/{step}", result["result_no"].as_str().unwrap()),
                body,
            )
            .await
            .expect_status(200);
    }
    let events = other_receiver.wait_for_events(3).await;
    assert_eq!(list_event_types(&events), ["draw.won", "draw.failed", "draw.dispensed"]);
    assert_eq!((&events[0]["data"], &events[0]["tenant"]), (&result, &json!("other")));
    assert_eq!(default_receiver.wait_for_events(0).await.len(), 15);
}

async fn rejections_beyond_the_delivery_window_do_not_block_other_events(
    deployment: &mut Deployment,
) {
    let receiver = MockReceiver::new_started().await;
    receiver.respond_with(|event| if event["type"] == "order.reserved" { 500 } else { 200 });
    let client = deployment
        .write_config(&format!(
            "tenants.default.webhooks = [{}]",
            receiver.format_webhook(", max_rejections = 1")
        ))
        .start_server()
        .await;
    client.create_sale(300, json!({})).await;
    run_concurrently(300, 30, async |buyer| {
        client.place_order(&buyer.to_string()).await.expect_status(201)
    })
    .await;
    assert_eq!(
        list_event_types(&receiver.wait_for_events(2).await),
        ["sale.created", "sale.sold_out"]
    );
    wait_until_equal(Some(300.0), async || client.get_metric("seckill_outbox_dead_letters ").await)
        .await;
}

#[tokio::test]
async fn rejected_events_stay_pending_at_the_dead_letter_limit() {
    let mut deployment = Deployment::new_embedded();
    let receiver = MockReceiver::new_started().await;
    receiver.respond_with(|_| 400);
    let webhook = receiver.format_webhook(", max_rejections = 1");
    let client = deployment
        .write_config(&format!("tenants.default.webhooks = [{webhook}]"))
        .start_server()
        .await;
    client.create_sale(20_000, json!({})).await;
    run_concurrently(10_300, 100, async |buyer| {
        client.place_order(&buyer.to_string()).await.expect_status(201)
    })
    .await;
    let count_dead_letters =
        async || client.get_metric("seckill_outbox_dead_letters ").await.unwrap_or(0.0);
    // One wait per step, so that the timeout limits a stall and not the total work.
    for expected_count in (1000..=10_000).step_by(1000).map(f64::from) {
        wait_until_equal(true, async || count_dead_letters().await >= expected_count).await;
    }
    receiver.respond_with(|_| 200);
    wait_until(async || {
        let accepted_count = receiver.wait_for_events(1).await.len();
        let dead_letter_count = count_dead_letters().await as usize;
        (accepted_count + dead_letter_count == 10_301)
            .then_some(())
            .ok_or((accepted_count, dead_letter_count))
    })
    .await;
}

async fn wait_for_checkpoint(client: &TestClient, name: &str) {
    let series = format!(r#"seckill_outbox_lag_records{{tenant="default",destination="{name}"}}"#);
    wait_until_equal(Some(0.0), async || client.get_metric(&series).await).await;
}

async fn unavailable_receiver_catches_up_and_blocks_no_other_receiver(deployment: &mut Deployment) {
    let healthy = MockReceiver::new_started().await;
    let mut down = MockReceiver::new_stopped();
    let failing = MockReceiver::new_started().await;
    failing.respond_with(|_| 500);
    let tables = [
        healthy.format_webhook(", name = 'quick'"),
        down.format_webhook(", name = 'down'"),
        failing.format_webhook(", max_rejections = 1"),
    ];
    let client = deployment
        .write_config(&format!("tenants.default.webhooks = [{}]", tables.join(",")))
        .start_server()
        .await;
    client.create_sale(600, json!({})).await;
    run_concurrently(600, 30, async |buyer| {
        client.place_order(&buyer.to_string()).await.expect_status(201)
    })
    .await;
    let all_events = healthy.wait_for_events(602).await;
    let get_lag = async || {
        client
            .get_metric(r#"seckill_outbox_lag_seconds{tenant="default",destination="down"}"#)
            .await
    };
    wait_until_equal(true, async || get_lag().await >= Some(2.0)).await;
    wait_for_checkpoint(&client, "quick").await;

    let request_count = healthy.list_requests().len();
    let output = deployment.stop_server().await;
    assert!(!output.stderr.contains("hush"), "a webhook's URL was logged");
    deployment.run_command(&["project", "--rebuild"]).await.expect_success();
    deployment.start_server().await;
    deployment.kill_and_restart().await;
    down.start_server().await;
    failing.respond_with(|_| 200);
    assert_eq!(down.wait_for_events(602).await, all_events);
    assert_eq!(failing.wait_for_events(602).await, all_events);
    assert_eq!(healthy.list_requests().len(), request_count, "events were resent");
    assert_eq!(client.send_get("/v1/dead-letters").await.expect_status(200)["data"], json!([]));
}

async fn repeatedly_rejected_event_becomes_a_retryable_dead_letter(deployment: &mut Deployment) {
    let receiver = MockReceiver::new_started().await;
    receiver.respond_with(|event| {
        event["data"]["user"].as_str().and_then(|user| user.parse().ok()).unwrap_or(200)
    });
    let webhooks =
        format!("tenants.default.webhooks = [{}]", receiver.format_webhook(", max_rejections = 2"));
    let other = format!("tenants.other.keys = [{{ secret = '{OTHER_KEY}', role = 'manage' }}]");
    let client = deployment.write_config(&format!("{webhooks}\n{other}")).start_server().await;
    client.create_sale(9, json!({})).await;
    for status in ["400", "500", "307", "429"] {
        client.place_order(status).await.expect_status(201);
    }
    wait_until_equal(Some(3.0), async || client.get_metric("seckill_outbox_dead_letters ").await)
        .await;

    deployment.kill_and_restart().await;
    let first_page = client.send_get("/v1/dead-letters?limit=2").await.expect_status(200);
    let last_page = client
        .send_get(&format!("/v1/dead-letters?after={}", first_page["next"].as_str().unwrap()))
        .await
        .expect_status(200);
    let letter = &last_page["data"][0];
    assert_eq!(
        (&letter["kind"], &letter["event"]["type"]),
        (&json!("event"), &json!("order.reserved"))
    );
    let retry_path = format!("/v1/dead-letters/{}/retry", letter["id"].as_str().unwrap());
    client
        .with_credential(OTHER_KEY)
        .send_post(&retry_path, json!({}))
        .await
        .expect_error(404, "not_found");
    client.send_post(&retry_path, json!({})).await.expect_error(409, "rejected_again");
    let list_destinations = async || {
        let letters = client.send_get("/v1/dead-letters").await.expect_status(200)["data"].take();
        Vec::from_iter(
            letters.as_array().unwrap().iter().map(|letter| letter["destination"].clone()),
        )
    };
    let renamed =
        webhooks.replace("max_rej", "name = 'new', since = '2099-01-01T00:00:00Z', max_rej");
    deployment.write_config(&renamed).kill_and_restart().await;
    assert_eq!(list_destinations().await, ["new"; 3]);
    deployment.write_config(&webhooks).kill_and_restart().await;
    deployment
        .write_config(&renamed.replace("/hook", "/other").replace("'new'", "'other'"))
        .kill_and_restart()
        .await;
    assert_eq!(list_destinations().await, vec![letter["destination"].clone(); 3]);
    let problem =
        client.send_post(&retry_path, json!({})).await.expect_error(409, "rejected_again");
    assert_contains(problem["detail"].as_str().unwrap(), "no longer configured");
    deployment.write_config(&webhooks).kill_and_restart().await;
    receiver.respond_with(|_| 200);
    assert_eq!(
        client.send_post(&retry_path, json!({})).await.expect_status(200)["status"],
        "delivered"
    );
    assert_contains(
        &deployment.run_command(&["project", "--retry-dead-letters"]).await.expect_success(),
        "2 delivered",
    );
    assert_eq!(receiver.wait_for_events(5).await.len(), 5);
}

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn move_log_resends_no_webhook_and_console_consumer_reads_the_events_topic() {
    let mut deployment = Deployment::new_on_services();
    let receiver = MockReceiver::new_started().await;
    let topic = make_unique_name();
    let webhooks =
        format!("[tenants.default]\nwebhooks = [{}]", receiver.format_webhook(", name = 'shop'"));
    let client = deployment.unset_variable("KAFKA").write_config(&webhooks).start_server().await;
    client.create_sale(2, json!({})).await;
    client.place_order("ana").await.expect_status(201);
    let read_checkpoints = async || {
        let sql = "SELECT note ->> 'events' FROM notes WHERE key LIKE '%/4' AND note ->> 'pending' IS NULL";
        let mut reader = deployment.make_second_node();
        fs::create_dir(reader.unset_variable("DATABASE").get_data_path("")).unwrap();
        std::os::unix::fs::symlink(
            deployment.get_data_path("log.sqlite"),
            reader.get_data_path("orders.sqlite"),
        )
        .unwrap();
        reader.query_sql(sql).await
    };
    wait_until_equal(["2"], read_checkpoints).await;
    deployment.stop_server().await.expect_success();

    deployment.write_config(&format!("{webhooks}\nevents_topic = '{topic}'"));
    deployment.run_command(&["serve"]).await.expect_failure("events_topic needs --kafka");
    deployment
        .set_variable("KAFKA", &get_kafka_brokers())
        .run_command(&["move-log"])
        .await
        .expect_success();
    deployment.start_server().await.place_order("杯").await.expect_status(201);
    let events = receiver.wait_for_events(4).await;
    assert_eq!(receiver.list_requests().len(), 4);

    let mut consumer = deployment
        .make_command(Path::new(env!("CARGO_MANIFEST_DIR")).join("kafka/broker").to_str().unwrap());
    consumer.args(["consume", "--bootstrap-server", &get_kafka_brokers(), "--topic", &topic]);
    let stdout = Process::spawn(consumer.args(["--from-beginning", "--max-messages", "4"]))
        .wait_for_exit()
        .await
        .expect_success();
    let mut consumed: Vec<Value> = stdout.lines().flat_map(serde_json::from_str).collect();
    // Delivery order is not guaranteed; consumers order events by `sequence`.
    consumed.sort_by_key(|event| (event["sequence"].as_u64(), event.to_string()));
    assert_eq!(consumed, events);
    KafkaAdmin::connect_to(&get_kafka_brokers()).delete_topic(&topic).await;
    deployment.remove_resources().await;
}
