//! Webhook retries, throttling and checkpoints, against receivers that are slow or fail.

use std::time::{Duration, Instant};

use crate::support::*;

async fn start_with_webhook(deployment: &mut Deployment, table: &str) -> TestClient {
    deployment.kill_server();
    deployment.write_config(&format!("tenants.default.webhooks = [{table}]")).start_server().await
}

async fn place_orders(client: &TestClient, prefix: &str, count: usize) {
    run_concurrently(count, 30, async |index| {
        client.place_order(&format!("{prefix}{index}")).await.expect_status(201)
    })
    .await;
}

fn is_poisoned(event: &Value) -> bool {
    event["data"]["user"].as_str().is_some_and(|user| user.starts_with("poison"))
}

/// The checkpoint of the partition of the sale `mug`.
async fn wait_for_checkpoint(deployment: &Deployment, expected: &str) {
    let sql =
        "SELECT note ->> 'events', note ->> 'pending' FROM notes WHERE key LIKE 'position/%/4'";
    let command = format!("sqlite3 {} \"{sql}\"", deployment.get_data_path("log.sqlite").display());
    wait_until_equal(format!("{expected}\n"), async || deployment.run_shell(&command).await).await;
}

#[tokio::test]
async fn events_that_always_get_503_block_no_others_and_become_dead_letters() {
    let mut deployment = Deployment::new_embedded();
    let receiver = MockReceiver::new_started().await;
    receiver.respond_with(|event| if is_poisoned(event) { 503 } else { 200 });
    let client =
        start_with_webhook(&mut deployment, &receiver.format_webhook(", max_rejections = 1")).await;
    client.create_sale(1000, json!({})).await;
    place_orders(&client, "poison", 300).await;
    place_orders(&client, "buyer", 5).await;
    receiver.wait_for_events(6).await;
    wait_until_equal(Some(300.0), async || client.get_metric("seckill_outbox_dead_letters ").await)
        .await;
}

#[tokio::test]
async fn failing_events_block_no_others_even_if_none_was_ever_accepted() {
    let mut deployment = Deployment::new_embedded();
    let receiver = MockReceiver::new_started().await;
    receiver.respond_with(|event| if event["data"]["user"] == "ana" { 200 } else { 503 });
    let client = start_with_webhook(&mut deployment, &receiver.format_webhook("")).await;
    client.create_sale(1000, json!({})).await;
    place_orders(&client, "poison", 280).await;
    client.place_order("ana").await.expect_status(201);
    assert_eq!(receiver.wait_for_events(1).await[0]["data"]["user"], "ana");
}

#[tokio::test]
#[ignore = "needs sqlite3: use tests/run"]
async fn restart_or_new_url_resends_only_the_pending_event() {
    let mut deployment = Deployment::new_embedded();
    let receiver = MockReceiver::new_started().await;
    let moved = MockReceiver::new_started().await;
    receiver.respond_with(|event| if is_poisoned(event) { 429 } else { 200 });
    let client = start_with_webhook(&mut deployment, &receiver.format_webhook("")).await;
    client.create_sale(1000, json!({})).await;
    place_orders(&client, "poison", 1).await;
    place_orders(&client, "buyer", 400).await;
    wait_for_checkpoint(&deployment, "402|[[2,2]]").await;

    start_with_webhook(&mut deployment, &moved.format_webhook(""))
        .await
        .place_order("ana")
        .await
        .expect_status(201);
    wait_for_checkpoint(&deployment, "403|").await;
    let users = Vec::from_iter(
        moved.wait_for_events(2).await.into_iter().map(|mut event| event["data"]["user"].take()),
    );
    assert_eq!(users, ["poison0", "ana"]);
}

#[tokio::test]
async fn concurrency_grows_for_a_slow_receiver_up_to_max_concurrency() {
    let mut deployment = Deployment::new_embedded();
    let adaptive = MockReceiver::new_started().await;
    let limited = MockReceiver::new_started().await;
    let client = deployment.start_server().await;
    client.create_sale(1000, json!({})).await;
    place_orders(&client, "buyer", 400).await;
    adaptive.set_delay(Duration::from_millis(50));
    limited.set_delay(Duration::from_millis(5));
    start_with_webhook(
        &mut deployment,
        &[adaptive.format_webhook(""), limited.format_webhook(", max_concurrency = 2")].join(","),
    )
    .await;
    tokio::join!(adaptive.wait_for_events(401), limited.wait_for_events(401));
    assert!(adaptive.get_peak_concurrency() > 16);
    assert_eq!(limited.get_peak_concurrency(), 2);
}

#[tokio::test]
async fn retry_after_delays_the_retry() {
    for status in [429, 503] {
        let mut deployment = Deployment::new_embedded();
        let receiver = MockReceiver::new_started().await;
        receiver.respond_with(move |_| status);
        receiver.set_retry_after("3");
        let client = start_with_webhook(&mut deployment, &receiver.format_webhook("")).await;
        let started_at = Instant::now();
        client.create_sale(1, json!({})).await;
        wait_until_equal(true, async || receiver.list_requests().len() >= 2).await;
        assert!(started_at.elapsed() >= Duration::from_secs(3));
    }
}

#[tokio::test]
async fn gone_disables_the_webhook_until_the_next_start_and_loses_nothing() {
    let mut deployment = Deployment::new_embedded();
    let gone = MockReceiver::new_started().await;
    let healthy = MockReceiver::new_started().await;
    gone.respond_with(|_| 410);
    let tables =
        [gone.format_webhook(", name = 'gone', max_rejections = 1"), healthy.format_webhook("")]
            .join(",");
    let client = start_with_webhook(&mut deployment, &tables).await;
    client.create_sale(9, json!({})).await;
    let labels = r#"{tenant="default",destination="gone"}"#;
    wait_until_equal(Some(1.0), async || {
        client.get_metric(&format!("seckill_outbox_disabled{labels}")).await
    })
    .await;
    place_orders(&client, "buyer", 3).await;
    let events = healthy.wait_for_events(4).await;
    wait_until_equal(true, async || {
        client.get_metric(&format!("seckill_outbox_lag_seconds{labels}")).await >= Some(2.0)
    })
    .await;
    assert_eq!(gone.list_requests().len(), 1);

    gone.respond_with(|_| 200);
    deployment.kill_and_restart().await;
    assert_eq!(gone.wait_for_events(4).await, events);
}

#[tokio::test]
async fn dead_letter_keeps_the_response_and_a_slow_retry_is_delivered_once() {
    let mut deployment = Deployment::new_embedded();
    let receiver = MockReceiver::new_started().await;
    receiver.respond_with(|_| 422);
    receiver.set_body(&json!({"error": "unknown sku"}));
    let client =
        start_with_webhook(&mut deployment, &receiver.format_webhook(", max_rejections = 1")).await;
    client.create_sale(1, json!({})).await;
    wait_until_equal(Some(1.0), async || client.get_metric("seckill_outbox_dead_letters ").await)
        .await;
    let letter = client.send_get("/v1/dead-letters").await.expect_status(200)["data"][0].take();
    assert_eq!(letter["response_body"], r#"{"error":"unknown sku"}"#);

    receiver.respond_with(|_| 200);
    // Longer than the released timeout of 10 s, and than three API calls.
    receiver.set_delay(Duration::from_secs(11));
    let retry = format!("/v1/dead-letters/{}/retry", letter["id"].as_str().unwrap());
    client.send_post(&retry, json!({})).await.expect_error(503, "outcome_unknown");
    for _ in 0..2 {
        assert_eq!(
            client.send_with_retries("POST", &retry, json!({})).await.expect_status(200)["status"],
            "delivered"
        );
    }
    assert_eq!((receiver.list_requests().len(), receiver.get_peak_concurrency()), (2, 1));
    assert!(!deployment.stop_server().await.stderr.contains("unknown sku"));
}

#[tokio::test]
#[ignore = "needs sqlite3: use tests/run"]
async fn webhook_added_after_the_last_was_removed_gets_every_event() {
    let mut deployment = Deployment::new_embedded();
    let removed = MockReceiver::new_started().await;
    let added = MockReceiver::new_started().await;
    start_with_webhook(&mut deployment, &removed.format_webhook(""))
        .await
        .create_sale(1, json!({}))
        .await;
    wait_for_checkpoint(&deployment, "1|").await;
    start_with_webhook(&mut deployment, "").await;
    start_with_webhook(&mut deployment, &added.format_webhook("")).await;
    assert_eq!(added.wait_for_events(1).await[0]["type"], "sale.created");
}
