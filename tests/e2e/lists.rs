//! The list endpoints, which read the SQL projection.

use crate::support::*;

test_on_both_backends![
    pagination_returns_each_order_once_with_the_actors_fields,
    ids_are_compared_byte_for_byte,
    ledger_lists_each_movement_with_its_balance,
    settled_refund_is_excluded_from_refunds_due,
    listed_sales_match_the_actors_responses,
];

pub async fn fetch_all_pages(client: &TestClient, first_path: &str) -> Vec<Value> {
    let mut items = Vec::new();
    let mut path = first_path.to_owned();
    loop {
        let page = client.send_get(&path).await.expect_status(200);
        items.extend(page["data"].as_array().unwrap().clone());
        let Some(next) = page["next"].as_str() else { return items };
        path = format!("{first_path}&after={next}");
    }
}

async fn fetch_column(client: &TestClient, list: &str, field: &str) -> Value {
    fetch_all_pages(client, list).await.into_iter().map(|mut item| item[field].take()).collect()
}

async fn pagination_returns_each_order_once_with_the_actors_fields(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(150, json!({})).await;
    client.put_sale("tee", 1, json!({})).await.expect_status(201);
    let mut orders = run_concurrently(150, 50, async |buyer| {
        client.place_order(&format!("u{buyer}")).await.expect_status(201)
    })
    .await;
    orders.sort_by_key(|order| order["order_no"].to_string());
    for order in orders.iter_mut().step_by(4) {
        client.post_order_action(order, "cancel", json!({})).await.expect_status(200);
        order["status"] = json!("cancelled");
    }
    let tee = client
        .with_buyer("u7")
        .send_post("/v1/sales/tee/orders", json!({}))
        .await
        .expect_status(201);
    client.pay_order(&tee, "p").await;
    deployment.wait_for_rows("SELECT count(*), count(paid_at) FROM orders", &["151|1"]).await;
    deployment
        .wait_for_rows("SELECT count(*) FROM orders WHERE status = 'cancelled'", &["38"])
        .await;

    assert_eq!(fetch_all_pages(&client, "/v1/orders?sale=mug&limit=7").await, orders);
    assert_eq!(
        client.send_get("/v1/orders?limit=&after=&from=&status=").await.expect_status(200)["data"]
            .as_array()
            .unwrap()
            .len(),
        100
    );
    assert_eq!(
        fetch_column(&client, "/v1/orders?user=u7&limit=1", "sale").await,
        json!(["mug", "tee"])
    );
    assert_eq!(
        fetch_column(&client, "/v1/orders?status=paid", "order_no").await,
        json!([tee["order_no"]])
    );
    assert_eq!(
        fetch_column(&client, "/v1/orders?status=paid&sale=mug&user=u7", "order_no").await,
        json!([])
    );

    let split_time = orders[75]["created_at"].as_str().unwrap();
    let split_index = orders.iter().position(|order| order["created_at"] == split_time).unwrap();
    assert_eq!(
        fetch_all_pages(&client, &format!("/v1/orders?sale=mug&to={split_time}")).await,
        orders[..split_index]
    );
    assert_eq!(
        fetch_all_pages(&client, &format!("/v1/orders?sale=mug&limit=9&from={split_time}")).await,
        orders[split_index..]
    );

    for (query, cause) in [
        ("limit=0", "limit"),
        ("user=", "user"),
        ("limit=1001", "limit: must be from 1 to 1000"),
        ("after=x", "after"),
        ("status=lost", "status: must be one of reserved"),
        ("from=2027-03-01T10:00:00+08:00", "%2B"),
        ("outcome=confirmed", "outcome"),
        ("buyer=u7", "buyer"),
    ] {
        client.send_get(&format!("/v1/orders?{query}")).await.expect_invalid(cause);
    }
}

async fn ids_are_compared_byte_for_byte(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(20, json!({})).await;
    let buyers = [
        "ana",
        "Ana",
        "aná",
        "ana\u{301}",
        "😀",
        "😁",
        "007",
        "7",
        "'; DROP TABLE orders; --",
        "a\\%",
    ];
    for buyer in buyers {
        let order = client
            .with_credential(&deployment.sign_token(buyer).await)
            .send_post("/v1/sales/mug/orders", json!({}))
            .await
            .expect_status(201);
        assert_eq!(order["user"], buyer);
    }
    let order = client.place_order("payer").await.expect_status(201);
    let payment_ids = ["p", "P", "p ", "p\0"];
    for id in payment_ids {
        assert_eq!(client.pay_order(&order, id).await["repeat"], false);
    }
    deployment.wait_for_rows("SELECT count(*) FROM payments", &["4"]).await;

    let mut listed = fetch_column(&client, "/v1/payments?limit=1", "payment_id").await;
    listed
        .as_array_mut()
        .unwrap()
        .sort_by_key(|id| payment_ids.iter().position(|known| id == known));
    assert_eq!(listed, json!(payment_ids));
    for buyer in buyers {
        let list = format!(
            "/v1/orders?user={}",
            form_urlencoded::byte_serialize(buyer.as_bytes()).collect::<String>()
        );
        assert_eq!(fetch_column(&client, &list, "user").await, json!([buyer]));
    }
}

async fn ledger_lists_each_movement_with_its_balance(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.send_get("/v1/sales/mug/ledger").await.expect_error(404, "not_found");
    client.create_sale(10, json!({})).await;
    let ana = client.place_order("ana").await.expect_status(201);
    let bo = client.place_order("bo").await.expect_status(201);
    client.pay_order(&ana, "p").await;
    client.pay_order(&ana, "moves no stock").await;
    client.post_order_action(&bo, "cancel", json!({})).await.expect_status(200);
    client.post_order_action(&ana, "refund", json!({"restock": false})).await.expect_status(200);
    for key in ["a", "b", "c"] {
        client
            .with_idempotency_key(key)
            .send_post("/v1/sales/mug/stock", json!({"delta": -2, "reason": "破损"}))
            .await
            .expect_status(200);
    }
    deployment
        .wait_for_rows("SELECT total, available, reserved, sold FROM stock", &["3|3|0|0"])
        .await;

    let ledger = fetch_all_pages(&client, "/v1/sales/mug/ledger?limit=1").await;
    let summarize_row = |row: &Value| {
        json!([
            row["cause"],
            row["delta"],
            row["balance"]["total"],
            row["balance"]["available"],
            row["balance"]["sold"]
        ])
    };
    let expected = json!([
        ["created", 10, 10, 10, 0],
        ["reserved", -1, 10, 9, 0],
        ["reserved", -1, 10, 8, 0],
        ["paid", 0, 10, 8, 1],
        ["cancelled", 1, 10, 9, 1],
        ["refunded", 0, 9, 9, 0],
        ["adjusted", -2, 7, 7, 0],
        ["adjusted", -2, 5, 5, 0],
        ["adjusted", -2, 3, 3, 0],
    ]);
    assert_eq!(ledger.iter().map(summarize_row).collect::<Value>(), expected);
    assert_eq!(
        json!([ledger[4]["order_no"], ledger[6]["reason"]]),
        json!([bo["order_no"], "破损"])
    );
}

async fn settled_refund_is_excluded_from_refunds_due(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(1, json!({})).await;
    let order = client.place_order("ana").await.expect_status(201);
    client
        .post_order_action(&order, "payments", json!({"payment_id": "a", "amount": "0.99"}))
        .await
        .expect_status(200);
    client
        .post_order_action(&order, "payments", json!({"payment_id": "a", "amount": "9.90"}))
        .await
        .expect_status(200);
    client.pay_order(&order, "b").await;
    client.pay_order(&order, "c").await;
    client.post_order_action(&order, "payments/b/settle", json!({})).await.expect_status(200);
    deployment
        .wait_for_rows("SELECT payment_id FROM payments WHERE settled_at IS NOT NULL", &["b"])
        .await;

    assert_eq!(
        fetch_column(&client, "/v1/payments?outcome=refund_due", "payment_id").await,
        json!(["c"])
    );
    assert_eq!(
        fetch_column(&client, "/v1/payments?outcome=refund_due&settled=true", "payment_id").await,
        json!(["b"])
    );
    assert_eq!(
        fetch_column(&client, "/v1/payments?outcome=confirmed", "amount").await,
        json!(["9.90"])
    );
}

async fn listed_sales_match_the_actors_responses(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    let extremes = json!({
        "name": "😀".repeat(200), "price": "100000000.0000", "currency": "CLF", "product": {"id": "sku-1"},
        "starts_at": "1970-01-01T00:00:00Z", "ends_at": "9999-12-30T00:00:00Z", "limit_per_user": 1_000_000_000,
    });
    client.put_sale("Mug", 1_000_000_000_000_000, extremes).await.expect_status(201);
    client
        .with_buyer("ana")
        .send_post("/v1/sales/Mug/orders", json!({"quantity": 1_000_000}))
        .await
        .expect_status(201);
    client.create_sale(5, json!({"hold_seconds": null, "rate_limit": null})).await;
    client.patch_sale(json!({"paused": true})).await.expect_status(200);
    deployment.wait_for_rows("SELECT revision FROM sales ORDER BY revision", &["0", "1"]).await;
    deployment.wait_for_rows("SELECT count(*) FROM orders", &["1"]).await;

    for mut listed in fetch_all_pages(&client, "/v1/sales?limit=1").await {
        let from_actor = client
            .send_get(&format!("/v1/sales/{}", listed["id"].as_str().unwrap()))
            .await
            .expect_status(200);
        for live_field in ["server_time", "order_count"] {
            listed[live_field] = from_actor[live_field].clone();
        }
        assert_eq!(listed, from_actor);
    }
    assert_eq!(fetch_column(&client, "/v1/sales?limit=1", "id").await, json!(["Mug", "mug"]));
    assert_eq!(
        fetch_column(&client, "/v1/orders?limit=1", "amount").await,
        json!(["100000000000000.0000"])
    );
}
