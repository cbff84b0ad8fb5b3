//! Ids and settings whose edge cases show only through HTTP.

use crate::support::*;

#[tokio::test]
async fn gating_a_sale_does_not_break_a_winners_retry() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    client.create_sale(1, json!({"waitlist": true})).await;
    let ana = client.with_credential(&deployment.sign_token("ana").await);
    let bo = client.with_credential(&deployment.sign_token("bo").await).with_idempotency_key("k");
    let order = ana.with_idempotency_key("k").place_order("ana").await.expect_status(201);
    let entry = bo.send_post("/v1/sales/mug/entries", json!({})).await.expect_status(201);
    client.patch_sale(json!({"gated": true})).await.expect_status(200);

    assert_eq!(ana.with_idempotency_key("k").place_order("ana").await.expect_status(200), order);
    assert_eq!(ana.place_order("ana").await.expect_status(200), order);
    assert_eq!(bo.send_post("/v1/sales/mug/entries", json!({})).await.expect_status(200), entry);
    ana.with_idempotency_key("other").place_order("ana").await.expect_error(403, "forbidden");
    ana.send_post("/v1/sales/mug/entries", json!({})).await.expect_error(403, "forbidden");
}

#[tokio::test]
async fn waitlist_can_be_disabled_after_its_raffle() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    client.create_sale(1, json!({"raffle": {"draws_at": "2099-01-01T00:00:00Z"}})).await;
    for buyer in ["ana", "bo"] {
        client
            .with_buyer(buyer)
            .send_post("/v1/sales/mug/entries", json!({}))
            .await
            .expect_status(201);
    }
    client
        .patch_sale(json!({"waitlist": false}))
        .await
        .expect_invalid("before the raffle is drawn");
    client
        .patch_sale(json!({"raffle": {"draws_at": "2020-01-01T00:00:00Z"}}))
        .await
        .expect_status(200);
    client.patch_sale(json!({"waitlist": false})).await.expect_status(200);
    assert_eq!(
        client.patch_sale(json!({"name": "Cup"})).await.expect_status(200)["waitlist"],
        false
    );
    deployment
        .wait_for_rows("SELECT status FROM entries ORDER BY status", &["closed", "served"])
        .await;
    deployment.run_command(&["audit"]).await.expect_success();
}

#[tokio::test]
async fn payment_ids_that_urls_normalize_can_be_settled() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    client.create_sale(1, json!({})).await;
    let order = client.place_order("ana").await.expect_status(201);
    client.pay_order(&order, "first").await;
    for (payment_id, in_path) in [(".", "%2E"), ("..", ".."), ("a/../b", "a%2F..%2Fb")] {
        client.pay_order(&order, payment_id).await;
        let settled = client
            .post_order_action(&order, &format!("payments/{in_path}/settle"), json!({}))
            .await
            .expect_status(200);
        assert!(
            settled["payment_id"] == payment_id && settled["settled_at"].is_string(),
            "{settled}"
        );
    }
}

#[tokio::test]
async fn amount_minor_in_stripes_units_is_rejected_and_not_recorded() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    for (currency, iso_minor, stripe_minor) in
        [("ISK", 500, 50_000), ("UGX", 500, 50_000), ("MGA", 50_000, 500)]
    {
        client
            .put_sale(currency, 2, json!({"price": "500", "currency": currency}))
            .await
            .expect_status(201);
        let path = format!("/v1/sales/{currency}/orders");
        let order = client.with_buyer("ana").send_post(&path, json!({})).await.expect_status(201);
        let rejection = client
            .post_order_action(
                &order,
                "payments",
                json!({"payment_id": "p", "amount_minor": stripe_minor}),
            )
            .await;
        rejection.expect_invalid("send `amount` instead");
        let paid = client
            .post_order_action(&order, "payments", json!({"payment_id": "p", "amount": "500"}))
            .await
            .expect_status(200);
        assert_eq!(
            (&paid["outcome"], paid["order"]["payments"].as_array().unwrap().len()),
            (&json!("confirmed"), 1)
        );

        let order = client.with_buyer("bo").send_post(&path, json!({})).await.expect_status(201);
        let paid = client
            .post_order_action(
                &order,
                "payments",
                json!({"payment_id": "q", "amount_minor": iso_minor}),
            )
            .await;
        assert_eq!(paid.expect_status(200)["outcome"], "confirmed");
    }
}
