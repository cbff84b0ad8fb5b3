//! Orders with several lines, and their metadata.

use crate::support::*;

test_on_both_backends![
    concurrent_carts_in_opposite_line_order_respect_stock_and_the_campaign_limit
];

fn make_campaign() -> Value {
    json!({
        "groups": [{"id": "venue", "stock": 4}],
        "variants": [
            {"id": "adult", "group": "venue", "price": "80"},
            {"id": "child", "group": "venue", "price": "40", "max_units": 2},
            {"id": "cup", "stock": 2},
        ],
    })
}

#[tokio::test]
async fn cart_has_one_order_number_hold_and_payment() {
    let (mut deployment, client) = start_campaign(make_campaign()).await;
    let lines =
        json!([{"variant": "cup"}, {"variant": "child", "quantity": 2, "expected_price": 40}]);
    let order = client.post_order("ana", json!({"lines": lines})).await.expect_status(201);
    assert_fields(
        &order,
        json!({"variant": null, "unit_price": null, "quantity": 3, "amount": "90.00", "lines": [
            {"variant": "cup", "quantity": 1, "unit_price": "10.00", "amount": "10.00"},
            {"variant": "child", "quantity": 2, "unit_price": "40.00", "amount": "80.00"},
        ]}),
    );
    let single_line_order = client.reserve_cart("bo", &[("adult", 2)]).await;
    assert_fields(&single_line_order, json!({"variant": "adult", "unit_price": "80.00"}));
    assert_eq!(client.wait_for_list("/v1/orders", 2).await, json!([order, single_line_order]));

    let payment = client.post_payment(&order, json!({"payment_id": "p", "amount": 90})).await;
    assert_eq!(payment.expect_status(200)["outcome"], "confirmed");
    assert_eq!(client.get_listing_units("cup").await, [1, 0, 1]);
    assert_eq!(client.get_listing_units("venue").await, [0, 2, 2]);
    deployment.restart_and_audit().await;
}

#[tokio::test]
async fn rejected_cart_names_the_variant_and_takes_no_line() {
    let (_deployment, client) = start_campaign(make_campaign()).await;
    let response = client.post_cart("ana", &[("adult", 1), ("cup", 3)]).await;
    assert_eq!(response.expect_rejection("insufficient_stock", Some("cup"))["available"], 2);
    let response = client.post_cart("ana", &[("child", 2), ("cup", 1), ("adult", 3)]).await;
    response.expect_rejection("insufficient_stock", Some("adult"));
    // Every line's price is checked before any line's stock.
    let lines =
        json!([{"variant": "cup", "quantity": 3}, {"variant": "adult", "expected_price": 79}]);
    let response = client.post_order("ana", json!({"lines": lines})).await;
    assert_eq!(response.expect_rejection("price_changed", Some("adult"))["price"], "80.00");
    client.reserve_cart("bo", &[("cup", 2)]).await;
    let response = client.post_cart("ana", &[("adult", 1), ("cup", 1)]).await;
    assert_eq!(response.expect_rejection("sold_out", Some("cup"))["may_return"], true);
    assert_fields(&client.get_sale().await, json!({"order_count": 1, "stock": {"available": 4}}));
}

#[tokio::test]
async fn invalid_cart_names_its_field_and_takes_no_line() {
    let (_deployment, client) = start_campaign(make_campaign()).await;
    client.patch_sale(json!({"waitlist": true})).await.expect_status(200);
    let line = json!({"variant": "adult"});
    for (body, cause) in [
        (json!({"lines": []}), "lines"),
        (json!({"lines": [line], "variant": "cup"}), "lines"),
        (json!({"lines": [line], "quantity": 1}), "lines"),
        (json!({"lines": [line], "expected_price": 80}), "lines"),
        (json!({"lines": [line, line]}), "lines[1].variant"),
        (json!({"lines": [line, {"variant": "none"}]}), "lines[1].variant"),
        (json!({"lines": [line, {"variant": "venue"}]}), "lines[1].variant"),
        (json!({"lines": [line, {"quantity": 1}]}), "variant"),
        (json!({"lines": [line, {"variant": "child", "quantity": 0}]}), "lines[1].quantity"),
        (json!({"lines": [line, {"variant": "child", "colour": "red"}]}), "colour"),
        (make_cart(&[("adult", 600_000), ("child", 600_000)]), "1000000"),
        (make_cart(&[("adult", u32::MAX), ("child", 2)]), "1000000"),
        (json!({"variant": "adult", "metadata": "text"}), "metadata"),
        (json!({"variant": "adult", "metadata": [1]}), "metadata"),
    ] {
        client.post_order("ana", body.clone()).await.expect_invalid(cause);
        client.post_entry("ana", body).await.expect_invalid(cause);
    }
    assert_fields(&client.get_sale().await, json!({"order_count": 0, "stock": {"available": 6}}));
}

#[tokio::test]
async fn repeat_matches_lines_in_any_order_and_keeps_the_first_metadata() {
    let (mut deployment, client) = start_campaign(make_campaign()).await;
    let keyed_client = client.with_idempotency_key("k");
    // Sent as text, since `Value` would round the number and sort the keys.
    let metadata = r#"{"z":12345678901234567890123,"a":"杯"}"#;
    let body =
        format!(r#"{{"lines":[{{"variant":"adult"}},{{"variant":"cup"}}],"metadata":{metadata}}}"#);
    let response =
        keyed_client.with_buyer("ana").send_request("POST", "/v1/sales/mug/orders", body).await;
    assert_contains(&response.text, metadata);
    let order = response.expect_status(201);
    client
        .patch_sale(json!({"variants": [{"id": "cup", "paused": true}]}))
        .await
        .expect_status(200);
    deployment.restart_and_audit().await;

    let repeat =
        merge_fields(make_cart(&[("cup", 1), ("adult", 1)]), json!({"metadata": {"a": 2}}));
    for repeating_client in [&keyed_client, &client] {
        let response = repeating_client.post_order("ana", repeat.clone()).await;
        assert_contains(&response.text, metadata);
        assert_eq!(response.expect_status(200), order);
    }
    for lines in [&[("adult", 1)][..], &[("adult", 1), ("cup", 2)], &[("child", 1), ("cup", 1)]] {
        let response = keyed_client.post_order("ana", make_cart(lines)).await;
        response.expect_error(422, "idempotency_mismatch");
        client.post_order("ana", make_cart(lines)).await.expect_error(409, "unpaid_order_exists");
    }

    let single_line_order = keyed_client.post_order("bo", json!({"variant": "child"})).await.json;
    let response = keyed_client.post_order("bo", make_cart(&[("child", 1)])).await;
    assert_eq!(response.expect_status(200), single_line_order);
}

#[tokio::test]
async fn late_payment_takes_all_lines_or_none() {
    let (mut deployment, client) = start_campaign(make_campaign()).await;
    let group_limit = json!({"groups": [{"id": "venue", "limit_per_user": 3}]});
    client.patch_sale(group_limit).await.expect_status(200);
    let late_order = client.reserve_cart("ana", &[("adult", 1), ("child", 1), ("cup", 1)]).await;
    client.expire_order(&late_order).await;
    assert_eq!(client.get_units().await, [6, 0, 0]);

    for (cause, buyer, line) in [
        ("own counter", "bo", ("cup", 2)),
        ("shared counter", "bo", ("adult", 3)),
        ("max_units", "bo", ("child", 2)),
        ("group limit", "ana", ("adult", 2)),
    ] {
        let blocking_order = client.reserve_cart(buyer, &[line]).await;
        let units = client.get_units().await;
        assert_eq!(client.pay_order(&late_order, cause).await["reason"], "expired", "{cause}");
        assert_eq!(client.get_units().await, units, "{cause}");
        client.cancel_order(&blocking_order).await;
    }

    let edit = json!({
        "groups": [{"id": "venue", "ends_at": PAST_TIME}],
        "variants": [{"id": "cup", "paused": true, "price": "99"}],
    });
    client.patch_sale(edit).await.expect_status(200);
    assert_fields(
        &client.pay_order(&late_order, "unblocked").await,
        json!({"outcome": "confirmed", "amount": "130.00"}),
    );
    assert_eq!(client.get_listing_units("child").await, [1, 0, 1]);
    assert_eq!(client.get_units().await, [3, 0, 3]);
    deployment.restart_and_audit().await;
}

async fn concurrent_carts_in_opposite_line_order_respect_stock_and_the_campaign_limit(
    deployment: &mut Deployment,
) {
    const BUYER_COUNT: usize = 60;
    const CARTS_PER_BUYER: usize = 4;
    let client = deployment.start_server().await;
    let variants = json!([{"id": "a", "stock": 100}, {"id": "b", "stock": 150}]);
    client
        .put_campaign(json!({"limit_per_user": 5, "variants": variants}))
        .await
        .expect_status(201);
    let post_cart = async |index: usize| {
        let lines =
            if index.is_multiple_of(2) { [("a", 1), ("b", 1)] } else { [("b", 1), ("a", 1)] };
        let buyer = (index / CARTS_PER_BUYER).to_string();
        client.with_idempotency_key(&index.to_string()).post_order(&buyer, make_cart(&lines)).await
    };
    let responses = run_concurrently(BUYER_COUNT * CARTS_PER_BUYER, 100, post_cart).await;
    for buyer_responses in responses.chunks(CARTS_PER_BUYER) {
        assert!(buyer_responses.iter().filter(|response| response.status == 201).count() <= 2);
    }

    deployment.restart_and_audit().await;
    assert_eq!(client.get_listing_units("a").await, [0, 100, 0]);
    assert_eq!(client.get_listing_units("b").await, [50, 100, 0]);
    for (index, response) in responses.into_iter().enumerate() {
        match response.json["code"].as_str() {
            None => {
                assert_eq!(post_cart(index).await.expect_status(200), response.expect_status(201))
            }
            Some("limit_reached") => drop(response.expect_rejection("limit_reached", None)),
            Some(_) => drop(response.expect_rejection("sold_out", Some("a"))),
        }
    }
    let sum_lines = "SELECT variant, count(*) FROM order_lines GROUP BY variant ORDER BY variant";
    deployment.wait_for_rows(sum_lines, &["a|100", "b|100"]).await;
}
