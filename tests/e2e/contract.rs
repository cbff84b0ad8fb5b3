//! Response bodies and errors of the endpoints that actors serve. `domain` tests the rules.

use crate::support::*;

test_on_both_backends![
    sale_response_has_default_settings,
    order_response_has_snapshot_and_payments,
    each_rejection_has_its_status_and_code,
    invalid_input_is_rejected_with_its_cause,
    buyer_paginates_own_orders,
    sold_out_cache_is_never_stale,
];

fn remove_timestamps(mut object: Value, fields: &[&str]) -> Value {
    for field in fields {
        let time = object.as_object_mut().unwrap().remove(*field).unwrap();
        assert!(
            time.as_str().unwrap().parse::<jiff::Timestamp>().is_ok()
                && time.as_str().unwrap().ends_with('Z')
        );
    }
    object
}

async fn sale_response_has_default_settings(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(100, json!({"price": 9.9})).await;
    let expected = json!({
        "id": "mug", "state": "open", "name": "Mug", "price": "9.90", "currency": "CNY", "product": null,
        "stock": {"total": 100, "available": 100, "reserved": 0, "sold": 0},
        "starts_at": null, "ends_at": null, "paused": false,
        "limit_per_user": 1, "hold_seconds": 900, "max_abandoned": 3,
        "rate_limit": {"requests": 5, "per_seconds": 5}, "public": false, "gated": false,
        "order_count": 0, "waitlist": false, "offer_seconds": 3600, "raffle": null,
        "max_per_order": null, "archived": false,
    });
    assert_eq!(
        remove_timestamps(
            client.send_get("/v1/sales/mug").await.expect_status(200),
            &["created_at", "server_time"]
        ),
        expected
    );
    client.send_get("/v1/sales/Mug").await.expect_error(404, "not_found");

    let edited =
        client.patch_sale(json!({"paused": true, "rate_limit": null})).await.expect_status(200);
    assert_eq!(
        json!([edited["state"], edited["rate_limit"], edited["limit_per_user"]]),
        json!(["paused", null, 1])
    );
}

async fn order_response_has_snapshot_and_payments(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    let product = r#"{"id":12345678901234567890123,"名":"杯"}"#;
    let body = format!(
        r#"{{"name":"Mug","price":990,"currency":"JPY","stock":9,"limit_per_user":2,"product":{product}}}"#
    );
    client.send_request("PUT", "/v1/sales/mug", body).await.expect_status(201);
    let order = client
        .with_buyer("安娜")
        .send_post("/v1/sales/mug/orders", json!({"quantity": 2, "expected_price": "990"}))
        .await
        .expect_status(201);
    let expected = json!({
        "order_no": order["order_no"], "sale": "mug", "user": "安娜", "quantity": 2, "unit_price": "990",
        "amount": "1980", "currency": "JPY", "status": "reserved", "paid_at": null, "refunded_at": null,
        "lines": [{"quantity": 2, "unit_price": "990", "amount": "1980", "refunded_quantity": 0}],
        "metadata": null, "refunded_quantity": 0, "refunded_amount": "0",
    });
    assert_eq!(remove_timestamps(order.clone(), &["created_at", "expires_at"]), expected);

    client
        .patch_sale(json!({"name": "Cup", "price": "5", "product": null}))
        .await
        .expect_status(200);
    let expires_at = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1))
        .round(jiff::Unit::Second)
        .unwrap()
        .to_string();
    assert_eq!(
        client
            .post_order_action(&order, "extend", json!({"expires_at": expires_at}))
            .await
            .expect_status(200)["expires_at"],
        expires_at
    );
    let paid = client
        .post_order_action(&order, "payments", json!({"payment_id": 42, "amount_minor": 1980}))
        .await
        .expect_status(200);
    assert_eq!(
        json!([paid["payment_id"], paid["outcome"], paid["reason"], paid["order"]["status"]]),
        json!(["42", "confirmed", null, "paid"])
    );
    client.pay_order(&order, "a/b c").await;
    assert!(
        client
            .post_order_action(&order, "payments/a%2Fb%20c/settle", json!({}))
            .await
            .expect_status(200)["settled_at"]
            .is_string()
    );

    deployment.kill_and_restart().await;
    let response = client.get_order(&order).await;
    assert_contains(
        &response.text,
        &format!(r#""snapshot":{{"name":"Mug","price":"990","product":{product}}}"#),
    );
    assert_eq!(response.json["paid_at"], paid["received_at"]);
    assert_eq!(response.json["payments"][1]["reason"], "already_paid");
    let snapshot = "SELECT name, product FROM orders JOIN sale_revisions USING (tenant, sale_id, revision) WHERE amount = '1980'";
    deployment.wait_for_rows(snapshot, &[format!("Mug|{product}")]).await;
}

async fn each_rejection_has_its_status_and_code(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    let post_order =
        async |client: TestClient, body| client.send_post("/v1/sales/mug/orders", body).await;
    client.place_order("ana").await.expect_error(404, "not_found");
    client
        .create_sale(
            2,
            json!({"limit_per_user": 2, "rate_limit": {"requests": 2, "per_seconds": 3600}}),
        )
        .await;
    client.put_sale("mug", 3, json!({})).await.expect_error(409, "already_exists");

    let order = client.with_idempotency_key("k").place_order("ana").await.expect_status(201);
    post_order(client.with_buyer("ana").with_idempotency_key("k"), json!({"quantity": 2}))
        .await
        .expect_error(422, "idempotency_mismatch");
    assert_eq!(
        post_order(client.with_buyer("ana"), json!({"quantity": 2}))
            .await
            .expect_error(409, "unpaid_order_exists")["order_no"],
        order["order_no"]
    );
    post_order(client.with_buyer("ana").with_idempotency_key("l"), json!({"quantity": 2}))
        .await
        .expect_error(409, "limit_reached");
    let limited = client.with_idempotency_key("m").place_order("ana").await;
    assert!(
        (1700..=1800)
            .contains(&limited.headers["retry-after"].to_str().unwrap().parse::<u64>().unwrap())
    );
    limited.expect_error(429, "rate_limited");

    assert_eq!(
        post_order(client.with_buyer("bo"), json!({"quantity": 2}))
            .await
            .expect_error(409, "insufficient_stock")["available"],
        1
    );
    assert_eq!(
        post_order(client.with_buyer("bo"), json!({"expected_price": 9}))
            .await
            .expect_error(409, "price_changed")["price"],
        "9.90"
    );
    client
        .with_idempotency_key("s")
        .send_post("/v1/sales/mug/stock", json!({"delta": -2}))
        .await
        .expect_error(409, "insufficient_stock");
    client
        .with_idempotency_key("s")
        .send_post("/v1/sales/mug/stock", json!({"delta": -1}))
        .await
        .expect_status(200);
    assert_eq!(client.place_order("cy").await.expect_error(409, "sold_out")["may_return"], true);

    client
        .post_order_action(&order, "refund", json!({"restock": true}))
        .await
        .expect_error(409, "order_not_paid");
    client.pay_order(&order, "p").await;
    client
        .post_order_action(&order, "extend", json!({"expires_at": "2099-01-01T00:00:00Z"}))
        .await
        .expect_error(409, "order_not_reserved");
    client
        .post_order_action(&order, "payments/p/settle", json!({}))
        .await
        .expect_error(409, "no_refund_due");
    assert_eq!(client.place_order("cy").await.expect_error(409, "sold_out")["may_return"], false);

    client.patch_sale(json!({"paused": true})).await.expect_status(200);
    client.place_order("di").await.expect_error(409, "paused");
    client.patch_sale(json!({"ends_at": "2020-01-01T00:00:00Z"})).await.expect_status(200);
    client.place_order("di").await.expect_error(409, "ended");
}

async fn invalid_input_is_rejected_with_its_cause(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    for (settings, cause) in [
        (json!({"colour": "red"}), "colour"),
        (json!({"name": " "}), "name"),
        (json!({"name": null}), "name"),
        (json!({"price": "9.999"}), "price: CNY has 2 decimal places"),
        (json!({"price": -1}), "price"),
        (json!({"currency": "RMB"}), "currency"),
        (json!({"stock": -1}), "stock"),
        (json!({"stock": 1.5}), "stock"),
        (json!({"stock": u64::MAX}), "stock: must be from 0 to 1000000000000000"),
        (json!({"starts_at": "2027-03-01T10:00:00"}), "starts_at: has no UTC offset"),
        (json!({"hold_seconds": 0}), "hold_seconds: must be from 1 to 31622400"),
        (json!({"limit_per_user": 0}), "limit_per_user"),
        (json!({"rate_limit": {"requests": 1}}), "per_seconds"),
        (json!({"rate_limit": {"requests": 0, "per_seconds": 1}}), "rate_limit.requests"),
        (json!({"product": [1]}), "product: must be a JSON object"),
        (json!({"product": {"text": "x".repeat(4096)}}), "product: must be at most 4 KiB"),
        (json!({"public": null}), "public"),
        (json!({"variants": [{"id": "a", "stock": 1}]}), "stock"),
        (json!({"waitlist": false, "raffle": {"draws_at": "2099-01-01T00:00:00Z"}}), "waitlist"),
    ] {
        client.put_sale("mug", 1, settings).await.expect_invalid(cause);
    }
    client.send_request("PUT", "/v1/sales/mug", "").await.expect_invalid("name: is required");
    client.put_sale("-mug", 1, json!({})).await.expect_invalid("sale id");
    client.create_sale(1, json!({"public": false, "gated": false})).await;
    client.patch_sale(json!({"stock": 5})).await.expect_invalid("stock");
    client.patch_sale(json!({"currency": "USD"})).await.expect_invalid("currency");
    client
        .patch_sale(json!({"variants": [{"id": "a", "stock": 1}]}))
        .await
        .expect_invalid("variants");
    client
        .send_post("/v1/sales/mug/stock", json!({"delta": 1}))
        .await
        .expect_invalid("Idempotency-Key");

    let ana = client.with_buyer("ana");
    let orders = "/v1/sales/mug/orders";
    for body in [&b"{"[..], b"quantity=1", b"{} x", b"{\"extra\": 1", b"{\"a\": \"\xff\"}"] {
        ana.send_request("POST", orders, body).await.expect_error(400, "malformed");
    }
    ana.send_post(orders, json!([1, null])).await.expect_invalid("JSON object");
    ana.send_post(orders, json!({"quantity": 0})).await.expect_invalid("quantity");
    ana.send_post(orders, json!({"quantity": "1"})).await.expect_invalid("quantity");
    ana.send_request("POST", orders, " ".repeat((1 << 20) + 1))
        .await
        .expect_error(413, "too_large");
    client.send_post(orders, json!({})).await.expect_invalid("Seckill-User");
    client.place_order(&"x".repeat(129)).await.expect_invalid("Seckill-User");
    client.with_idempotency_key("").place_order("ana").await.expect_invalid("Idempotency-Key");
    assert_eq!(client.get_units().await, [1, 0, 0]);

    let order = ana.send_request("POST", orders, " ".repeat(1 << 20)).await.expect_status(201);
    client.post_order_action(&order, "refund", json!({})).await.expect_invalid("restock");
    client.post_order_action(&order, "payments", json!({})).await.expect_invalid("payment_id");
    client
        .post_order_action(&order, "payments", json!({"payment_id": "p", "amount": "9.901"}))
        .await
        .expect_invalid("amount");
    client
        .post_order_action(
            &order,
            "payments",
            json!({"payment_id": "p", "amount": 1, "amount_minor": 1}),
        )
        .await
        .expect_invalid("amount_minor");
    client.send_get("/v1/orders/NOTANORDER").await.expect_error(404, "not_found");
    client.send_get(&format!("/v1/orders/{}", "0".repeat(24))).await.expect_error(404, "not_found");
    client.send_get("/v2").await.expect_error(404, "not_found");
    let wrong_method = client.send_request("POST", "/v1/sales/mug", "").await;
    assert_eq!(wrong_method.headers["allow"], "PUT, GET, PATCH, DELETE");
    wrong_method.expect_error(405, "method_not_allowed");
}

async fn buyer_paginates_own_orders(deployment: &mut Deployment) {
    let client = deployment.set_variable("NO_PROJECT", "1").start_server().await;
    client.create_sale(9, json!({"limit_per_user": null})).await;
    let mut orders = Vec::new();
    for key in ["a", "b", "c"] {
        orders.push(client.with_idempotency_key(key).place_order("ana").await.expect_status(201));
        client.with_idempotency_key(key).place_order("bo").await.expect_status(201);
    }
    let ana = client.with_buyer("ana");
    let own_orders_path = "/v1/sales/mug/orders/mine";
    assert_eq!(
        ana.send_get(own_orders_path).await.expect_status(200),
        json!({"data": orders, "next": null})
    );
    let first_page = ana.send_get(&format!("{own_orders_path}?limit=2")).await.expect_status(200);
    let next_page_path =
        format!("{own_orders_path}?after={}", first_page["next"].as_str().unwrap());
    assert_eq!(
        ana.send_get(&next_page_path).await.expect_status(200),
        json!({"data": [orders[2]], "next": null})
    );
    client.with_buyer("bo").send_get(&next_page_path).await.expect_invalid("after");
    assert_eq!(
        client.with_buyer("cy").send_get(own_orders_path).await.expect_status(200)["data"],
        json!([])
    );
}

async fn sold_out_cache_is_never_stale(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(1, json!({"rate_limit": {"requests": 1000, "per_seconds": 1}})).await;
    // The first rejection populates the sold-out cache, and the others are cache hits.
    let expect_sold_out = async || {
        run_concurrently(3, 1, async |_| {
            client.place_order("late").await.expect_error(409, "sold_out")
        })
        .await
        .remove(2)
    };
    let order = client.place_order("ana").await.expect_status(201);
    expect_sold_out().await;
    client.post_order_action(&order, "cancel", json!({})).await.expect_status(200);
    let order = client.place_order("bo").await.expect_status(201);
    assert_eq!(expect_sold_out().await["may_return"], true);
    assert_eq!(client.place_order("bo").await.expect_status(200), order);
    client.pay_order(&order, "p").await;
    assert_eq!(expect_sold_out().await["may_return"], false);
    client
        .with_idempotency_key("k")
        .send_post("/v1/sales/mug/stock", json!({"delta": 1}))
        .await
        .expect_status(200);
    client.place_order("cy").await.expect_status(201);
    expect_sold_out().await;
    client.patch_sale(json!({"paused": true})).await.expect_status(200);
    client.place_order("late").await.expect_error(409, "paused");

    let ends_at =
        json!((jiff::Timestamp::now() + jiff::SignedDuration::from_millis(500)).to_string());
    client.patch_sale(json!({"paused": false, "ends_at": ends_at})).await.expect_status(200);
    client.place_order("late").await.expect_status(409);
    wait_until_past(&ends_at).await;
    client.place_order("late").await.expect_error(409, "ended");
}
