//! A history with every kind of event and no pending deadline, and the server's responses.

use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Serialize, Deserialize)]
pub struct Recording {
    /// Reads, and repeats of keyed writes.
    pub responses: Vec<(Request, Value)>,
    /// What the webhook was sent.
    pub events: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub path: String,
    /// A POST has one, and the buyer `ana` and the idempotency key `k`.
    body: Option<Value>,
}

impl Request {
    pub async fn send(&self, client: &TestClient) -> TestResponse {
        match &self.body {
            Some(body) => {
                client
                    .with_buyer("ana")
                    .with_idempotency_key("k")
                    .send_post(&self.path, body.clone())
                    .await
            }
            None => client.send_get(&self.path).await,
        }
    }
}

pub fn sort_events(mut events: Vec<Value>) -> Vec<Value> {
    events.sort_by_key(|event| event["id"].to_string());
    events.dedup();
    events
}

fn make_keyed_writes() -> Vec<Request> {
    let writes = [
        ("sales/mug/orders", json!({})),
        ("sales/mug/stock", json!({"delta": 5, "reason": "found"})),
        ("sales/drop/entries", json!({"variant": "42"})),
        ("draws/lucky/stock", json!({"slot": "a", "delta": 2})),
        ("draws/lucky/codes", json!({"count": 2})),
        ("draws/lucky/redemptions", json!({"code": "spent-1"})),
    ];
    Vec::from(writes.map(|(path, body)| Request { path: format!("/v1/{path}"), body: Some(body) }))
}

pub async fn record_scenario(deployment: &mut Deployment) -> Recording {
    let receiver = MockReceiver::new_started().await;
    receiver.respond_with(|event| if event["data"]["user"] == "rejected" { 400 } else { 200 });
    let webhook = receiver.format_webhook(", name = 'shop', max_rejections = 1");
    let client = deployment
        .write_config(&format!("tenants.default.webhooks = [{webhook}]"))
        .set_variable("GRACE_SECONDS", "0")
        .start_server()
        .await;
    client.create_sale(20, json!({"product": {"sku": "杯"}, "hold_seconds": null})).await;
    let drop_sale = json!({
        "name": "Runner", "price": "129", "currency": "JPY", "raffle": {"draws_at": "2099-01-01T00:00:00Z"},
        "variants": [{"id": "42", "stock": 1, "price": "139"}],
    });
    client.send_request("PUT", "/v1/sales/drop", drop_sale.to_string()).await.expect_status(201);
    client
        .create_draw(
            json!([{"id": "a", "prize": "Pin", "stock": 5, "weight": 2}]),
            &["spent-1", "spent-2", "unspent", "revoked"],
        )
        .await;
    let mut requests = make_keyed_writes();
    for request in &requests {
        assert!(matches!(request.send(&client).await.status, 200 | 201));
    }
    let mut paths = run_order_history(&client).await;
    run_waitlist_history(&client).await;
    paths.push(run_campaign_history(&client).await);
    paths.push(run_draw_history(&client).await);

    let lists = [
        "sales",
        "orders",
        "payments",
        "payments?settled=true",
        "refunds",
        "sales/mug/ledger",
        "sales/fair/ledger",
        "sales/fair/entries",
        "sales/drop/entries",
        "draws",
        "draws/lucky/results",
        "dead-letters",
    ];
    paths.extend(
        lists
            .into_iter()
            .chain(["sales/mug", "sales/drop", "sales/fair", "draws/lucky"])
            .map(|path| format!("/v1/{path}")),
    );
    requests.extend(paths.into_iter().map(|path| Request { path, body: None }));
    deployment
        .wait_for_rows("SELECT count(*) FROM draw_results WHERE status = 'dispensed'", &["1"])
        .await;
    wait_for_checkpoints(deployment, &receiver).await;
    let mut responses = Vec::new();
    for request in requests {
        let response = request.send(&client).await.expect_status(200);
        responses.push((request, response));
    }
    deployment.stop_server().await.expect_success();
    Recording {
        responses,
        events: sort_events(
            receiver.list_requests().into_iter().map(|request| request.0).collect(),
        ),
    }
}

/// Nothing reports a saved checkpoint, but the lag is sampled less often than checkpoints are
/// saved.
async fn wait_for_checkpoints(deployment: &Deployment, receiver: &MockReceiver) {
    wait_until_equal(true, async || {
        receiver.list_requests().iter().any(|request| request.0["type"] == "draw.dispensed")
    })
    .await;
    wait_until_equal(Some(1.0), async || {
        deployment.client.get_metric("seckill_outbox_dead_letters ").await
    })
    .await;
    for series in ["seckill_outbox_lag_records", "seckill_projection_lag_records"] {
        wait_until_equal(Some(0.0), async || deployment.client.get_metric(series).await).await;
    }
    wait_until_past(&json!(
        (jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2)).to_string()
    ))
    .await;
}

/// Returns each order's path.
async fn run_order_history(client: &TestClient) -> Vec<String> {
    let buyers = ["refunded", "written-off", "cancelled", "expired", "paid-late", "rejected"];
    let orders = run_concurrently(6, 1, async |index| {
        client.place_order(buyers[index]).await.expect_status(201)
    })
    .await;
    client.patch_sale(json!({"name": "Cup", "price": "12.00"})).await.expect_status(200);
    for (order, restock) in [(&orders[0], true), (&orders[1], false)] {
        let [short_id, full_id, second_id] =
            ["short", "full", "twice"].map(|name| format!("{name}-{restock}"));
        client
            .post_payment(order, json!({"payment_id": short_id, "amount": "1"}))
            .await
            .expect_status(200);
        client.pay_order(order, &full_id).await;
        client.pay_order(order, &second_id).await;
        client
            .post_order_action(order, &format!("payments/{second_id}/settle"), json!({}))
            .await
            .expect_status(200);
        client
            .post_order_action(order, "refund", json!({"restock": restock}))
            .await
            .expect_status(200);
    }
    client.post_order_action(&orders[2], "cancel", json!({})).await.expect_status(200);
    client.pay_order(&orders[2], "after-cancel").await;
    for order in &orders[3..5] {
        let expires_at = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2);
        client
            .post_order_action(order, "extend", json!({"expires_at": expires_at.to_string()}))
            .await
            .expect_status(200);
    }
    client.wait_for_status(&orders[4], "expired").await;
    assert_eq!(client.pay_order(&orders[4], "late").await["outcome"], "confirmed");
    orders
        .iter()
        .map(|order| format!("/v1/orders/{}", order["order_no"].as_str().unwrap()))
        .collect()
}

async fn run_waitlist_history(client: &TestClient) {
    let patch_sale = async |settings: Value| {
        client
            .send_request("PATCH", "/v1/sales/drop", settings.to_string())
            .await
            .expect_status(200)
    };
    let join_waitlist = async |caller: TestClient| {
        caller.send_post("/v1/sales/drop/entries", json!({"variant": "42"})).await
    };
    patch_sale(json!({"raffle": {"draws_at": "2020-01-01T00:00:00Z"}, "variants": [{"id": "43", "stock": 1}]})).await;
    client
        .pay_order(
            &client
                .with_buyer("ana")
                .send_get("/v1/sales/drop/entries/mine")
                .await
                .expect_status(200),
            "raffle",
        )
        .await;
    for buyer in ["left", "closed"] {
        join_waitlist(client.with_buyer(buyer)).await.expect_status(201);
    }
    client
        .with_buyer("left")
        .send_request("DELETE", "/v1/sales/drop/entries/mine", "")
        .await
        .expect_status(200);
    patch_sale(json!({"ends_at": "2020-01-02T00:00:00Z"})).await;
    wait_until_equal("closed", async || {
        client.with_buyer("closed").send_get("/v1/sales/drop/entries/mine").await.json["status"]
            .take()
    })
    .await;
    patch_sale(json!({"ends_at": null})).await;
    join_waitlist(client.with_buyer("a")).await.expect_status(201);
}

/// Returns a cart's path.
async fn run_campaign_history(client: &TestClient) -> String {
    let sale = json!({
        "name": "Fair", "price": "10.00", "currency": "CNY", "limit_per_user": 4, "max_per_order": 3,
        "hold_seconds": null, "waitlist": true, "offer_seconds": null,
        "groups": [{"id": "venue", "name": "Hall", "stock": 3}],
        "variants": [
            {"id": "adult", "group": "venue", "product": {"age": 18}},
            {"id": "child", "group": "venue", "price": "4.00", "max_units": 2},
        ],
    });
    client.send_request("PUT", "/v1/sales/fair", sale.to_string()).await.expect_status(201);
    client.send_request("DELETE", "/v1/sales/fair", "").await.expect_status(204);
    client.send_request("PUT", "/v1/sales/fair", sale.to_string()).await.expect_status(201);

    let post_cart = async |buyer: &str, list: &str, adult_count: u32| {
        let cart = make_cart(&[("adult", adult_count), ("child", 1)]);
        let body = merge_fields(cart, json!({"metadata": {"buyer": buyer}}));
        let path = format!("/v1/sales/fair/{list}");
        client.with_buyer(buyer).send_post(&path, body).await.expect_status(201)
    };
    let forgiven_order = post_cart("forgiven", "orders", 1).await;
    for body in [json!({}), json!({"forgive": true})] {
        client.post_order_action(&forgiven_order, "cancel", body).await.expect_status(200);
    }
    let order = post_cart("family", "orders", 2).await;
    post_cart("waiting", "entries", 1).await;
    let lines = json!([{"variant": "adult", "quantity": 1}]);
    for (action, body) in [
        ("payments", json!({"payment_id": "yen", "amount": "24", "currency": "JPY"})),
        ("payments", json!({"payment_id": "shipped", "extra_amount": "5.00", "split": true})),
        ("refund", json!({"refund_id": "units", "lines": lines, "restock": true})),
        ("refund", json!({"refund_id": "money", "amount": "1.00"})),
    ] {
        client.post_order_action(&order, action, body).await.expect_status(200);
    }
    format!("/v1/orders/{}", order["order_no"].as_str().unwrap())
}

/// Returns a result's path.
async fn run_draw_history(client: &TestClient) -> String {
    client
        .send_post("/v1/draws/lucky/codes/revoke", json!({"codes": ["revoked"]}))
        .await
        .expect_status(200);
    let result = client.redeem_code("bo", "spent-2").await.expect_status(201);
    client
        .send_request(
            "PATCH",
            "/v1/draws/lucky",
            json!({"slots": [{"id": "b", "prize": "Cap", "stock": 1, "weight": 1}]}).to_string(),
        )
        .await
        .expect_status(200);
    let path = format!("/v1/results/{}", result["result_no"].as_str().unwrap());
    for (action, body) in
        [("dispense", json!({})), ("report", json!({"ok": false})), ("report", json!({"ok": true}))]
    {
        client
            .with_idempotency_key("k")
            .send_post(&format!("{path}/{action}"), body)
            .await
            .expect_status(200);
    }
    path
}
