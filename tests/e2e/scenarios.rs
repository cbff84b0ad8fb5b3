//! Regression scenarios for bugs that are known from other inventory systems.

use crate::support::*;

test_on_both_backends![
    two_hundred_buyers_do_not_oversell,
    ten_thousand_buyers_do_not_oversell,
    concurrent_orders_lose_no_update,
    rejection_reserves_no_stock,
    holds_expire_after_a_restart_with_no_traffic,
    late_payment_for_a_resold_unit_records_one_refund_due,
    late_payment_takes_available_stock_within_the_buyer_limit,
    two_crashes_under_load_lose_and_duplicate_no_order,
    twenty_callbacks_for_one_payment_sell_one_unit,
    repeated_refund_restocks_once,
    repeated_put_and_restock_keep_sold_units,
    time_with_utc_offset_is_normalized_in_api_and_sql,
    max_abandoned_blocks_only_the_abandoning_buyer,
];

async fn assert_sellout_is_exact(deployment: &mut Deployment, buyers: usize) {
    let client = deployment.start_server().await;
    client.create_sale(100, json!({})).await;
    let replies =
        run_concurrently(buyers, 200, async |buyer| client.place_order(&format!("u{buyer}")).await)
            .await;
    let (accepted, rejected): (Vec<TestResponse>, Vec<TestResponse>) =
        replies.into_iter().partition(|reply| reply.status == 201);
    assert_eq!(accepted.len(), 100);
    rejected.into_iter().for_each(|reply| drop(reply.expect_error(409, "sold_out")));

    let assert_retries_succeed = async || {
        for TestResponse { json: order, .. } in &accepted {
            assert_eq!(
                client.place_order(order["user"].as_str().unwrap()).await.expect_status(200),
                *order
            );
        }
    };
    assert_retries_succeed().await;

    let mut order_numbers: Vec<&str> =
        accepted.iter().map(|reply| reply.json["order_no"].as_str().unwrap()).collect();
    order_numbers.sort_unstable();
    for new_data_dir in if deployment.is_on_kafka() { &[false, true][..] } else { &[false] } {
        if *new_data_dir {
            deployment.use_new_data_dir();
        }
        deployment.kill_and_restart().await;
        assert_eq!(client.get_units().await, [0, 100, 0]);
        assert_retries_succeed().await;
        deployment
            .wait_for_rows("SELECT order_no FROM orders ORDER BY order_no", &order_numbers)
            .await;
    }
}

async fn two_hundred_buyers_do_not_oversell(deployment: &mut Deployment) {
    assert_sellout_is_exact(deployment, 200).await;
}

async fn ten_thousand_buyers_do_not_oversell(deployment: &mut Deployment) {
    assert_sellout_is_exact(deployment, 10_000).await;
}

async fn concurrent_orders_lose_no_update(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(100, json!({})).await;
    run_concurrently(20, 20, async |buyer| {
        client.place_order(&format!("u{buyer}")).await.expect_status(201)
    })
    .await;
    assert_eq!(client.get_units().await, [80, 20, 0]);

    client.put_sale("tee", 3, json!({})).await.expect_status(201);
    let paid = run_concurrently(5, 5, async |buyer| {
        let response = client
            .with_buyer(&format!("u{buyer}"))
            .send_post("/v1/sales/tee/orders", json!({}))
            .await;
        response.status == 201
            && client.pay_order(&response.json, &format!("p{buyer}")).await["outcome"]
                == "confirmed"
    });
    assert_eq!(paid.await.into_iter().filter(|&paid| paid).count(), 3);
    assert_eq!(client.get_units_of("tee").await, [0, 0, 3]);
}

async fn rejection_reserves_no_stock(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(3, json!({})).await;
    let statuses = run_concurrently(10, 10, async |key| {
        client.with_idempotency_key(&format!("k{key}")).place_order("ana").await.status
    })
    .await;
    assert_eq!(statuses.iter().filter(|&&status| status == 201).count(), 1);
    assert!(statuses.iter().all(|status| [201, 409, 429].contains(status)), "{statuses:?}");
    client.place_order("bo").await.expect_status(201);
    client.place_order("cy").await.expect_status(201);
    deployment
        .wait_for_rows("SELECT user_id FROM orders ORDER BY user_id", &["ana", "bo", "cy"])
        .await;
}

async fn holds_expire_after_a_restart_with_no_traffic(deployment: &mut Deployment) {
    let client = deployment.set_variable("GRACE_SECONDS", "1").start_server().await;
    client.create_sale(2, json!({"hold_seconds": 2})).await;
    client.place_order("ana").await.expect_status(201);
    let last_order = client.place_order("bo").await.expect_status(201);
    deployment.kill_server();
    wait_until_past(&last_order["expires_at"]).await;

    deployment.start_server().await;
    deployment.wait_for_rows("SELECT status FROM orders", &["expired", "expired"]).await;
    deployment.kill_and_restart().await;
    assert_eq!(client.get_units().await, [2, 0, 0]);
    assert_eq!(
        deployment
            .query_sql(
                "SELECT available FROM stock_ledger WHERE cause = 'expired' ORDER BY sequence"
            )
            .await,
        ["1", "2"]
    );
}

/// Creates a sale and returns its first order once it has expired. Later orders get a 900 s hold.
async fn create_expired_order(client: &TestClient, stock: u64) -> Value {
    client.create_sale(stock, json!({"hold_seconds": 1})).await;
    let order = client.place_order("ana").await.expect_status(201);
    client.patch_sale(json!({"hold_seconds": 900})).await.expect_status(200);
    client.wait_for_status(&order, "expired").await;
    order
}

async fn late_payment_for_a_resold_unit_records_one_refund_due(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    let expired_order = create_expired_order(&client, 1).await;
    let resold_order = client.place_order("bo").await.expect_status(201);
    for repeat in [false, true] {
        let paid = client.pay_order(&expired_order, "p").await;
        assert_eq!(
            json!([paid["outcome"], paid["reason"], paid["repeat"]]),
            json!(["refund_due", "expired", repeat])
        );
    }
    assert_eq!(client.get_order(&resold_order).await.expect_status(200)["status"], "reserved");

    deployment
        .wait_for_rows(
            "SELECT payment_id, outcome, reason FROM payments",
            &["p|refund_due|expired"],
        )
        .await;
    let refunds_due =
        client.send_get("/v1/payments?outcome=refund_due").await.expect_status(200)["data"].take();
    assert_eq!(
        json!([refunds_due[0]["order_no"], refunds_due[0]["amount"], refunds_due[1]]),
        json!([expired_order["order_no"], "9.90", null])
    );
}

async fn late_payment_takes_available_stock_within_the_buyer_limit(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    let expired_order = create_expired_order(&client, 5).await;
    let newer_order = client.place_order("ana").await.expect_status(201);
    assert_eq!(client.pay_order(&expired_order, "at-the-limit").await["outcome"], "refund_due");
    client.post_order_action(&newer_order, "cancel", json!({})).await.expect_status(200);
    assert_eq!(client.pay_order(&expired_order, "below-the-limit").await["outcome"], "confirmed");
    assert_eq!(client.get_units().await, [4, 0, 1]);
}

async fn two_crashes_under_load_lose_and_duplicate_no_order(deployment: &mut Deployment) {
    let load = BackgroundLoad::start(&deployment.start_server().await).await;
    for _ in 0..2 {
        load.wait_for_more_orders(200).await;
        deployment.kill_and_restart().await;
    }
    load.wait_for_more_orders(200).await;
    assert!(load.stop_and_verify(deployment).await >= 400);
}

async fn twenty_callbacks_for_one_payment_sell_one_unit(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(5, json!({})).await;
    let order = client.place_order("ana").await.expect_status(201);
    let payments = run_concurrently(20, 20, async |_| client.pay_order(&order, "p").await).await;
    assert!(payments.iter().all(|payment| payment["outcome"] == "confirmed"));
    assert_eq!(payments.iter().filter(|payment| payment["repeat"] == false).count(), 1);
    assert_eq!(client.get_units().await, [4, 0, 1]);
}

async fn repeated_refund_restocks_once(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(115, json!({"limit_per_user": null})).await;
    let order = client
        .with_buyer("ana")
        .send_post("/v1/sales/mug/orders", json!({"quantity": 15}))
        .await
        .expect_status(201);
    client.pay_order(&order, "p").await;
    for _ in 0..2 {
        assert_eq!(
            client
                .post_order_action(&order, "refund", json!({"restock": true}))
                .await
                .expect_status(200)["status"],
            "refunded"
        );
    }
    client.post_order_action(&order, "cancel", json!({})).await.expect_error(409, "order_paid");
    assert_eq!(client.get_units().await, [115, 0, 0]);
}

async fn repeated_put_and_restock_keep_sold_units(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(10, json!({})).await;
    run_concurrently(4, 4, async |buyer| client.buy_units(&format!("u{buyer}"), json!({})).await)
        .await;
    assert_eq!(
        client.put_sale("mug", 10, json!({})).await.expect_status(200)["stock"]["available"],
        6
    );
    for _ in 0..2 {
        let sale = client
            .with_idempotency_key("more")
            .send_post("/v1/sales/mug/stock", json!({"delta": 5}))
            .await
            .expect_status(200);
        assert_eq!(sale["stock"]["available"], 11);
        deployment.kill_and_restart().await;
    }
}

async fn time_with_utc_offset_is_normalized_in_api_and_sql(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    let sale = client.create_sale(1, json!({"starts_at": "2099-03-01T10:00:00+08:00"})).await;
    assert_eq!(sale["starts_at"], "2099-03-01T02:00:00Z");
    deployment.wait_for_rows("SELECT starts_at FROM sales", &["2099-03-01 02:00:00.000"]).await;
    assert_eq!(
        client.send_get("/v1/sales").await.expect_status(200)["data"][0]["starts_at"],
        sale["starts_at"]
    );

    let utc_plus_8 = jiff::tz::offset(8);
    let starts_at = jiff::Timestamp::now() + jiff::SignedDuration::from_mins(30);
    client
        .patch_sale(json!({"starts_at": starts_at.display_with_offset(utc_plus_8).to_string()}))
        .await
        .expect_status(200);
    let response = client.place_order("ana").await;
    let retry_after_seconds: u64 =
        response.headers["retry-after"].to_str().unwrap().parse().unwrap();
    assert!((1700..=1800).contains(&retry_after_seconds), "{retry_after_seconds}");
    response.expect_error(409, "not_started");
    client
        .patch_sale(
            json!({"starts_at": jiff::Timestamp::now().display_with_offset(utc_plus_8).to_string()}),
        )
        .await
        .expect_status(200);
    client.place_order("ana").await.expect_status(201);
}

async fn max_abandoned_blocks_only_the_abandoning_buyer(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(1, json!({"hold_seconds": 1})).await;
    for _ in 0..3 {
        client
            .wait_for_status(&client.place_order("ana").await.expect_status(201), "expired")
            .await;
    }
    client.place_order("ana").await.expect_error(409, "too_many_abandoned");
    client.place_order("bo").await.expect_status(201);
}
