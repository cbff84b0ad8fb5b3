//! Variants, waitlists and raffles.

use crate::support::*;

test_on_both_backends![
    cancelled_offer_is_not_repeated_and_waitlist_survives_a_kill,
    raffle_due_during_downtime_is_drawn_once,
];

const ENTRIES: &str = "/v1/sales/mug/entries";

async fn cancelled_offer_is_not_repeated_and_waitlist_survives_a_kill(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(1, json!({})).await;
    let join_waitlist = async |buyer| client.with_buyer(buyer).send_post(ENTRIES, json!({})).await;
    join_waitlist("a").await.expect_error(409, "no_waitlist");
    client.patch_sale(json!({"waitlist": true})).await.expect_status(200);
    let first = client.place_order("first").await.expect_status(201);
    for (position, buyer) in (1..).zip(["bot", "a", "b"]) {
        assert_eq!(join_waitlist(buyer).await.expect_status(201)["position"], position);
    }
    assert_eq!(
        client
            .with_buyer("bot")
            .send_request("DELETE", &format!("{ENTRIES}/mine"), "")
            .await
            .expect_status(200)["status"],
        "left"
    );
    deployment.kill_and_restart().await;
    assert_eq!(join_waitlist("b").await.expect_status(200)["position"], 2);

    client.post_order_action(&first, "cancel", json!({})).await.expect_status(200);
    client
        .post_order_action(&client.get_entry("a").await, "cancel", json!({}))
        .await
        .expect_status(200);
    client.place_order("c").await.expect_error(409, "sold_out");
    assert_eq!(join_waitlist("c").await.expect_status(201)["position"], 1);
    assert_eq!(
        client.get_order(&client.get_entry("b").await).await.expect_status(200)["status"],
        "reserved"
    );

    client.patch_sale(json!({"ends_at": "2020-01-01T00:00:00Z"})).await.expect_status(200);
    let rows = ["bot|left", "a|served", "b|served", "c|closed"];
    deployment.wait_for_rows("SELECT user_id, status FROM entries ORDER BY entry_no", &rows).await;
    assert_eq!(
        client.send_get(&format!("{ENTRIES}?status=closed")).await.expect_status(200)["data"],
        json!([client.get_entry("c").await])
    );
    deployment.run_command(&["audit"]).await.expect_success();
}

async fn raffle_due_during_downtime_is_drawn_once(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    let sale = json!({
        "name": "Sneaker", "price": "99", "currency": "EUR", "raffle": {"draws_at": "2099-01-01T00:00:00Z"},
        "variants": [{"id": 42, "stock": 2}, {"id": "43", "stock": 3, "price": "109.50"}],
    });
    for status in [201, 200] {
        client.send_request("PUT", "/v1/sales/mug", sale.to_string()).await.expect_status(status);
    }
    client
        .with_buyer("bot")
        .send_post("/v1/sales/mug/orders", json!({"variant": "42"}))
        .await
        .expect_error(409, "raffle_pending");
    client
        .with_buyer("bot")
        .send_post(ENTRIES, json!({"variant": "44"}))
        .await
        .expect_invalid("variant");
    run_concurrently(40, 8, async |buyer| {
        let entry = client
            .with_buyer(&buyer.to_string())
            .send_post(ENTRIES, json!({"variant": 42 + buyer % 2}))
            .await
            .expect_status(201);
        assert_eq!((&entry["status"], &entry["position"]), (&json!("waiting"), &Value::Null));
    })
    .await;
    let draws_at = json!((jiff::Timestamp::now() + jiff::SignedDuration::from_secs(1)).to_string());
    client.patch_sale(json!({"raffle": {"draws_at": draws_at}})).await.expect_status(200);
    deployment.kill_server();
    wait_until_past(&draws_at).await;

    deployment.start_server().await;
    let count_winners = "SELECT variant, count(*) FROM orders GROUP BY variant ORDER BY variant";
    deployment.wait_for_rows(count_winners, &["42|2", "43|3"]).await;
    let get_entries = async || {
        run_concurrently(40, 8, async |buyer| client.get_entry(&buyer.to_string()).await).await
    };
    let drawn = get_entries().await;
    deployment.kill_and_restart().await;
    assert_eq!(get_entries().await, drawn);

    let next_buyer = drawn
        .iter()
        .find(|entry| entry["variant"] == "43" && entry["position"] == 1)
        .unwrap()["user"]
        .as_str()
        .unwrap();
    let sale = client
        .with_idempotency_key("k")
        .send_post("/v1/sales/mug/stock", json!({"variant": "43", "delta": 1}))
        .await
        .expect_status(200);
    assert_eq!(
        (&sale["variants"][1]["stock"]["reserved"], &sale["waiting"]),
        (&json!(4), &json!(34))
    );
    let order = client.get_order(&client.get_entry(next_buyer).await).await.expect_status(200);
    assert_eq!(
        (&order["amount"], &order["snapshot"]["price"]),
        (&json!("109.50"), &json!("109.50"))
    );

    deployment.wait_for_rows(count_winners, &["42|2", "43|4"]).await;
    let listed = &client.send_get("/v1/sales").await.expect_status(200)["data"][0];
    assert_eq!((&listed["variants"], &listed["drawn"]), (&sale["variants"], &sale["drawn"]));
    let ledger = client.send_get("/v1/sales/mug/ledger").await.expect_status(200)["data"].take();
    assert_eq!((&ledger[1]["variant"], &ledger[1]["quantity"]), (&json!("43"), &json!(3)));
    deployment.run_command(&["audit"]).await.expect_success();
}
