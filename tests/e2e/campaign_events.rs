//! The events of variants, carts, partial refunds and deletion.

use std::collections::HashSet;

use crate::support::*;

async fn start_with_webhook(settings: Value) -> (Deployment, TestClient, MockReceiver) {
    let mut deployment = Deployment::new_embedded();
    let receiver = MockReceiver::new_started().await;
    let config = format!("tenants.default.webhooks = [{}]", receiver.format_webhook(""));
    let client = deployment.write_config(&config).start_server().await;
    client.put_campaign(settings).await.expect_status(201);
    (deployment, client, receiver)
}

/// Asserts the events in `sequence` order, each as its type and, for a variant's event, `:` and the
/// variant's id. Also asserts that no two share an `id` or a `sequence`.
async fn expect_events(receiver: &MockReceiver, expected: &str) -> Vec<Value> {
    let expected = Vec::from_iter(expected.split_whitespace());
    let events = receiver.wait_for_events(expected.len()).await;
    let labels = list_event_types(&events).into_iter().zip(&events).map(|(event_type, event)| {
        match event["data"]["id"].as_str().filter(|_| event_type.starts_with("variant.")) {
            Some(variant) => format!("{event_type}:{variant}"),
            None => event_type.to_owned(),
        }
    });
    assert_eq!(Vec::from_iter(labels), expected);
    assert!(events.is_sorted_by(|a, b| a["sequence"].as_u64() < b["sequence"].as_u64()));
    let ids: HashSet<_> = events.iter().map(|event| &event["id"]).collect();
    assert_eq!(ids.len(), events.len());
    events
}

#[tokio::test]
async fn each_variant_and_the_sale_report_selling_out_and_restocking() {
    let variants = json!([{"id": "S", "stock": 1}, {"id": "M", "stock": 1}]);
    let (_deployment, client, receiver) = start_with_webhook(json!({"variants": variants})).await;
    let order = client.reserve_cart("ana", &[("S", 1)]).await;
    client.reserve_cart("bo", &[("M", 1)]).await;
    client.cancel_order(&order).await;
    let restocked_variant = client.get_listing("S").await;
    client.change_stock(json!({"variant": "M", "delta": 1})).await.expect_status(200);
    client.reserve_cart("cy", &[("S", 1), ("M", 1)]).await;

    let events = expect_events(
        &receiver,
        "sale.created order.reserved variant.sold_out:S order.reserved variant.sold_out:M sale.sold_out
         order.cancelled variant.back_in_stock:S sale.back_in_stock sale.updated variant.back_in_stock:M
         order.reserved variant.sold_out:S variant.sold_out:M sale.sold_out",
    )
    .await;
    assert_eq!(events[7]["data"], merge_fields(restocked_variant, json!({"sale": "mug"})));
    assert_fields(&events[8]["data"], json!({"id": "mug", "stock": {"available": 1}}));
}

#[tokio::test]
async fn variants_of_a_shared_counter_sell_out_by_max_units_or_with_the_counter() {
    let (_deployment, client, receiver) = start_with_webhook(json!({
        "groups": [{"id": "venue", "stock": 3}],
        "variants": [{"id": "adult", "group": "venue"}, {"id": "child", "group": "venue", "max_units": 1}],
    }))
    .await;
    client.reserve_cart("ana", &[("child", 1)]).await;
    client
        .patch_sale(json!({"variants": [{"id": "child", "max_units": 2}]}))
        .await
        .expect_status(200);
    let order = client.reserve_cart("bo", &[("adult", 2)]).await;
    client.cancel_order(&order).await;
    expect_events(
        &receiver,
        "sale.created order.reserved variant.sold_out:child sale.updated variant.back_in_stock:child
         order.reserved variant.sold_out:adult variant.sold_out:child sale.sold_out
         order.cancelled variant.back_in_stock:adult variant.back_in_stock:child sale.back_in_stock",
    )
    .await;
}

#[tokio::test]
async fn units_for_the_waitlist_are_not_reported_as_back_in_stock() {
    let settings = json!({"waitlist": true, "variants": [{"id": "S", "stock": 2}]});
    let (_deployment, client, receiver) = start_with_webhook(settings).await;
    let first_order = client.reserve_cart("ana", &[("S", 1)]).await;
    let second_order = client.reserve_cart("bo", &[("S", 1)]).await;
    let entry = json!({"variant": "S", "quantity": 2, "metadata": {"source": "app"}});
    client.post_entry("pair", entry).await.expect_status(201);
    client.cancel_order(&first_order).await;
    client.cancel_order(&second_order).await;
    client.cancel_order(&client.get_served_order("pair").await).await;

    let events = expect_events(
        &receiver,
        "sale.created order.reserved order.reserved variant.sold_out:S sale.sold_out
         order.cancelled order.cancelled order.reserved entry.served
         order.cancelled variant.back_in_stock:S sale.back_in_stock",
    )
    .await;
    for event in &events[7..9] {
        assert_fields(&event["data"], json!({"quantity": 2, "metadata": {"source": "app"}}));
    }
}

#[tokio::test]
async fn kept_units_are_back_in_stock_once_the_entry_leaves() {
    let (_deployment, client, receiver) =
        start_with_webhook(json!({"stock": 2, "waitlist": true})).await;
    let order = client.place_order("ana").await.expect_status(201);
    client.place_order("bo").await.expect_status(201);
    client.post_entry("pair", json!({"quantity": 2})).await.expect_status(201);
    client.cancel_order(&order).await;
    client.patch_sale(json!({"name": "Kept"})).await.expect_status(200);
    let pair = client.with_buyer("pair");
    pair.send_request("DELETE", "/v1/sales/mug/entries/mine", "").await.expect_status(200);
    client.place_order("cy").await.expect_status(201);
    client.patch_sale(json!({"name": "Sold"})).await.expect_status(200);
    expect_events(
        &receiver,
        "sale.created order.reserved order.reserved sale.sold_out order.cancelled sale.updated
         sale.back_in_stock order.reserved sale.sold_out sale.updated",
    )
    .await;
}

#[tokio::test]
async fn each_refund_sends_one_event_and_forgiving_sends_none() {
    let variants = json!([{"id": "S", "stock": 9}, {"id": "M", "stock": 9}]);
    let (_deployment, client, receiver) = start_with_webhook(json!({"variants": variants})).await;
    let cancelled_order = client.reserve_cart("bo", &[("S", 1)]).await;
    for forgive in [false, true] {
        let body = json!({"forgive": forgive});
        client.post_order_action(&cancelled_order, "cancel", body).await.expect_status(200);
    }
    let cart = merge_fields(make_cart(&[("S", 1), ("M", 2)]), json!({"metadata": {"gift": true}}));
    let order = client.buy_units("ana", cart).await;
    let mut expected_data = Vec::new();
    for refund in [
        json!({"refund_id": "money", "amount": 1}),
        merge_fields(make_cart(&[("M", 1)]), json!({"refund_id": "unit", "restock": true})),
        json!({"restock": false}),
    ] {
        client.post_refund(&order, refund.clone()).await.expect_status(200);
        let mut data = client.post_refund(&order, refund).await.expect_status(200);
        let fields = data.as_object_mut().unwrap();
        fields.remove("payments");
        let last_refund = fields.remove("refunds").unwrap()[expected_data.len()].take();
        expected_data.push(merge_fields(data, json!({"refund": last_refund})));
    }

    let events = expect_events(
        &receiver,
        "sale.created order.reserved order.cancelled order.reserved order.paid
         order.partially_refunded order.partially_refunded order.refunded",
    )
    .await;
    assert_fields(&events[4]["data"], json!({"lines": order["lines"], "metadata": {"gift": true}}));
    assert_eq!(
        Vec::from_iter(events[5..].iter().map(|event| event["data"].clone())),
        expected_data
    );
}

#[tokio::test]
async fn sequence_rises_across_deletion_restart_and_re_creation() {
    let (mut deployment, client, receiver) = start_with_webhook(json!({"stock": 5})).await;
    client.patch_sale(json!({"name": "Typo"})).await.expect_status(200);
    client.create_draw(json!([{"id": "a", "prize": "Pin", "stock": 1}]), &["A1"]).await;
    for path in ["/v1/draws/lucky", "/v1/sales/mug", "/v1/sales/mug"] {
        client.send_request("DELETE", path, "").await.expect_status(204);
    }
    deployment.kill_and_restart().await;
    client.put_campaign(json!({"variants": [{"id": "S", "stock": 1}]})).await.expect_status(201);
    client.reserve_cart("ana", &[("S", 1)]).await;

    let events = expect_events(
        &receiver,
        "sale.created sale.updated sale.deleted
         sale.created order.reserved variant.sold_out:S sale.sold_out",
    )
    .await;
    assert_fields(&events[2]["data"], json!({"id": "mug", "name": "Typo", "stock": {"total": 5}}));
    assert_eq!(events[4]["data"]["snapshot"]["name"], "Campaign");
}

#[tokio::test]
async fn sale_event_over_900_000_bytes_omits_variants_and_groups() {
    let group_id = "g".repeat(64);
    let make_variant = |index| {
        let product = json!({"text": "x".repeat(200)});
        json!({"id": format!("variant-{index}"), "group": group_id, "stock": 1, "product": product})
    };
    let groups = json!([{"id": group_id}]);
    let settings =
        json!({"groups": groups, "variants": Vec::from_iter((0..100).map(make_variant))});
    let (_deployment, client, receiver) = start_with_webhook(settings).await;
    let patch = json!({"variants": Vec::from_iter((100..2000).map(make_variant))});
    let response = client.patch_sale(patch).await;
    assert!(response.status == 200 && response.text.len() > 900_000, "{}", response.text.len());

    let events = expect_events(&receiver, "sale.created sale.updated").await;
    assert_eq!(events[0]["data"]["variants"].as_array().unwrap().len(), 100);
    let sale = &events[1]["data"];
    assert_eq!(sale["stock"]["total"], 2000);
    assert_eq!((sale.get("variants"), sale.get("groups")), (None, None));
}

#[tokio::test]
async fn units_of_a_paused_variant_are_back_in_stock_only_when_it_resumes() {
    let variants = json!([{"id": "S", "stock": 1}]);
    let (_deployment, client, receiver) = start_with_webhook(json!({"variants": variants})).await;
    let make_pause = |paused| json!({"variants": [{"id": "S", "paused": paused}]});
    let order = client.reserve_cart("ana", &[("S", 1)]).await;
    client.patch_sale(make_pause(true)).await.expect_status(200);
    client.cancel_order(&order).await;
    client.patch_sale(make_pause(false)).await.expect_status(200);
    expect_events(
        &receiver,
        "sale.created order.reserved variant.sold_out:S sale.sold_out sale.updated order.cancelled
         sale.updated variant.back_in_stock:S sale.back_in_stock",
    )
    .await;
}

#[tokio::test]
async fn paused_sale_is_not_back_in_stock_and_opening_it_is_no_restock() {
    let settings = json!({"paused": true, "variants": [{"id": "S", "stock": 1}]});
    let (_deployment, client, receiver) = start_with_webhook(settings).await;
    client.patch_sale(json!({"paused": false})).await.expect_status(200);
    let order = client.reserve_cart("ana", &[("S", 1)]).await;
    client.patch_sale(json!({"paused": true})).await.expect_status(200);
    client.cancel_order(&order).await;
    client.patch_sale(json!({"name": "Renamed"})).await.expect_status(200);
    expect_events(
        &receiver,
        "sale.created sale.updated order.reserved variant.sold_out:S sale.sold_out sale.updated
         order.cancelled sale.updated",
    )
    .await;
}
