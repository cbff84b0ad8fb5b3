//! Refunds of some of an order's units and money, and the list of refunds.

use crate::support::*;

/// Sells a cart of two adult seats, two child seats and a cup, for 250.00.
async fn start_with_paid_cart() -> (Deployment, TestClient, Value) {
    let (deployment, client) = start_campaign(json!({
        "groups": [{"id": "venue", "stock": 4}],
        "variants": [
            {"id": "adult", "group": "venue", "price": "80"},
            {"id": "child", "group": "venue", "price": "40", "max_units": 2},
            {"id": "cup", "stock": 1},
            {"id": "shirt", "stock": 1},
        ],
    }))
    .await;
    let order = client.buy_units("ana", make_cart(&[("adult", 2), ("child", 2), ("cup", 1)])).await;
    (deployment, client, order)
}

fn make_line_refund(refund_id: &str, lines: &[(&str, u32)], restock: bool) -> Value {
    merge_fields(make_cart(lines), json!({"refund_id": refund_id, "restock": restock}))
}

#[tokio::test]
async fn order_stays_paid_until_its_last_unit_is_refunded() {
    let (mut deployment, client) = start_campaign(json!({"stock": 9, "limit_per_user": 4})).await;
    let order = client.buy_units("ana", json!({"quantity": 4})).await;
    client.place_order("ana").await.expect_error(409, "limit_reached");
    let refund = json!({"refund_id": "first", "quantity": 1, "restock": true});
    assert_fields(
        &client.post_refund(&order, refund).await.expect_status(200),
        json!({
            "status": "paid", "quantity": 4, "amount": "40.00", "refunded_at": null,
            "refunded_quantity": 1, "refunded_amount": "10.00", "lines": [{"refunded_quantity": 1}],
            "refunds": [{
                "refund_no": 0, "refund_id": "first", "quantity": 1, "amount": "10.00",
                "currency": "CNY", "restock": true, "lines": [{"quantity": 1}],
            }],
        }),
    );
    assert_eq!(client.get_units().await, [6, 0, 3]);
    deployment.restart_and_audit().await;
    client.post_order("ana", json!({"quantity": 2})).await.expect_error(409, "limit_reached");
    client.place_order("ana").await.expect_status(201);

    for _ in 0..2 {
        let refunded =
            client.post_refund(&order, json!({"restock": false})).await.expect_status(200);
        assert_fields(
            &refunded,
            json!({
                "status": "refunded", "refunded_quantity": 4, "refunded_amount": "40.00",
                "refunded_at": refunded["refunds"][1]["created_at"].as_str().unwrap(),
                "refunds": [{}, {"refund_no": 1, "refund_id": null, "quantity": 3, "amount": "30.00"}],
            }),
        );
        assert_eq!(client.get_units().await, [5, 1, 0]);
    }
    deployment.restart_and_audit().await;
}

#[tokio::test]
async fn cart_is_refunded_by_line_at_the_price_that_was_paid() {
    let (mut deployment, client, order) = start_with_paid_cart().await;
    client
        .patch_sale(json!({"variants": [{"id": "child", "price": "1"}]}))
        .await
        .expect_status(200);
    let refund = make_line_refund("restocked", &[("cup", 1), ("child", 1)], true);
    assert_fields(
        &client.post_refund(&order, refund).await.expect_status(200),
        json!({"status": "paid", "refunded_quantity": 2, "refunded_amount": "50.00", "lines": [
            {"refunded_quantity": 0}, {"refunded_quantity": 1}, {"refunded_quantity": 1},
        ]}),
    );
    client
        .post_refund(&order, make_line_refund("lost", &[("adult", 1)], false))
        .await
        .expect_status(200);
    assert_eq!(client.get_listing_units("venue").await, [1, 0, 2]);
    client.reserve_cart("bo", &[("child", 1), ("cup", 1)]).await;
    deployment.restart_and_audit().await;

    let refunded = client.post_refund(&order, json!({"restock": true})).await.expect_status(200);
    assert_fields(
        &refunded["refunds"][2],
        json!({"amount": "120.00", "lines": make_cart(&[("adult", 1), ("child", 1)])["lines"]}),
    );
    assert_eq!(client.get_listing_units("venue").await, [2, 1, 0]);
    deployment.restart_and_audit().await;
}

#[tokio::test]
async fn money_and_units_are_refunded_independently() {
    let (mut deployment, client) = start_campaign(json!({"stock": 6})).await;
    let expect_refund = async |order: &Value, body: Value, expected: Value| {
        let refunded = client.post_refund(order, body).await.expect_status(200);
        let totals =
            ["status", "refunded_quantity", "refunded_amount"].map(|field| &refunded[field]);
        assert_eq!(json!(totals), expected);
    };
    let order = client.post_order("ana", json!({"quantity": 3})).await.expect_status(201);
    client
        .post_payment(&order, json!({"payment_id": "p", "extra_amount": 5}))
        .await
        .expect_status(200);
    let response = client.post_refund(&order, json!({"refund_id": "a", "amount": "30.01"})).await;
    response.expect_error(409, "refund_exceeds_order");
    expect_refund(&order, json!({"refund_id": "a", "amount": 25}), json!(["paid", 0, "25.00"]))
        .await;
    assert_eq!(client.get_units().await, [3, 0, 3]);
    let one_unit = json!({"refund_id": "b", "quantity": 1, "restock": true});
    expect_refund(&order, one_unit, json!(["paid", 1, "30.00"])).await;
    expect_refund(&order, json!({"restock": true}), json!(["refunded", 3, "30.00"])).await;

    let order = client.buy_units("bo", json!({"quantity": 2})).await;
    let with_fee = json!({"refund_id": "a", "quantity": 2, "amount": 15, "restock": true});
    expect_refund(&order, with_fee, json!(["refunded", 2, "15.00"])).await;
    expect_refund(&order, json!({"refund_id": "b", "amount": 2}), json!(["refunded", 2, "17.00"]))
        .await;
    expect_refund(&order, json!({"restock": true}), json!(["refunded", 2, "20.00"])).await;
    assert_eq!(client.get_units().await, [6, 0, 0]);
    deployment.restart_and_audit().await;
}

#[tokio::test]
async fn refund_id_makes_concurrent_and_later_retries_idempotent() {
    let (mut deployment, client, order) = start_with_paid_cart().await;
    let refund = make_line_refund("r", &[("adult", 1)], true);
    let responses = run_concurrently(20, 20, async |_| {
        client.post_refund(&order, refund.clone()).await.expect_status(200)
    })
    .await;
    assert!(responses.iter().all(|response| response["refunded_quantity"] == 1));

    deployment.restart_and_audit().await;
    for difference in [
        json!({"restock": false}),
        json!({"amount": "79"}),
        make_cart(&[("adult", 2)]),
        make_cart(&[("child", 1)]),
    ] {
        let response = client.post_refund(&order, merge_fields(refund.clone(), difference)).await;
        response.expect_error(422, "idempotency_mismatch");
    }
    let refunded = client.post_refund(&order, json!({"restock": true})).await.expect_status(200);
    assert_eq!(client.post_refund(&order, refund).await.expect_status(200), refunded);
    assert_eq!(client.get_units().await, [6, 0, 0]);
}

#[tokio::test]
async fn concurrent_refunds_never_exceed_the_order() {
    let (mut deployment, client) = start_campaign(json!({"stock": 5})).await;
    let order = client.buy_units("ana", json!({"quantity": 5})).await;
    let mut responses = run_concurrently(20, 20, async |index| {
        client
            .post_refund(&order, json!({"refund_id": index, "quantity": 1, "restock": true}))
            .await
    })
    .await;
    responses.retain(|response| response.status != 200);
    assert_eq!(responses.len(), 15);
    for response in responses {
        response.expect_error(409, "refund_exceeds_order");
    }
    assert_eq!(client.get_units().await, [5, 0, 0]);
    deployment.restart_and_audit().await;
}

#[tokio::test]
async fn invalid_refund_names_its_cause_and_changes_nothing() {
    let (_deployment, client, order) = start_with_paid_cart().await;
    let make_refund = |lines: &[(&str, u32)]| make_line_refund("r", lines, true);
    let lines = make_cart(&[("cup", 1)])["lines"].take();
    for (body, cause) in [
        (json!({"amount": 1}), "refund_id"),
        (json!({"lines": lines, "restock": true}), "refund_id"),
        (json!({"lines": lines, "refund_id": "r"}), "restock"),
        (json!({"refund_id": "r"}), "restock"),
        (json!({"refund_id": "", "amount": 1}), "refund_id"),
        (json!({"refund_id": "r", "amount": 0}), "amount"),
        (json!({"refund_id": "r", "amount": -1}), "amount"),
        (json!({"refund_id": "r", "amount": "0.001"}), "amount"),
        (json!({"refund_id": "r", "quantity": 1, "restock": true}), "quantity"),
        (merge_fields(make_refund(&[("cup", 1)]), json!({"quantity": 1})), "lines"),
        (make_refund(&[]), "lines"),
        (make_refund(&[("cup", 1), ("shirt", 1)]), "lines[1].variant"),
        (make_refund(&[("adult", 1), ("adult", 1)]), "lines[1].variant"),
        (make_refund(&[("cup", 1), ("adult", 0)]), "lines[1].quantity"),
    ] {
        client.post_refund(&order, body).await.expect_invalid(cause);
    }
    for (body, cause) in [
        (make_refund(&[("cup", 1), ("adult", 3)]), "`adult`: quantity"),
        (merge_fields(make_refund(&[("cup", 1)]), json!({"amount": "250.01"})), "amount"),
    ] {
        let problem =
            client.post_refund(&order, body).await.expect_error(409, "refund_exceeds_order");
        assert_contains(problem["detail"].as_str().unwrap(), cause);
    }
    assert_eq!(client.get_order(&order).await.expect_status(200), order);
    assert_eq!(client.get_units().await, [1, 0, 5]);

    let unpaid_order = client.reserve_cart("bo", &[("shirt", 1)]).await;
    let response = client.post_refund(&unpaid_order, json!({"refund_id": "r", "amount": 1})).await;
    response.expect_error(409, "order_not_paid");
}

#[tokio::test]
async fn refunds_are_listed_and_exported_by_the_time_of_the_refund() {
    let (mut deployment, client) = start_campaign(json!({"stock": 2})).await;
    let order = client.buy_units("ana", json!({"quantity": 2})).await;
    let earlier = client.post_refund(&order, json!({"refund_id": "march", "amount": 1})).await.json;
    let period_start = wait_until(async || {
        let server_time = client.get_sale().await["server_time"].as_str().unwrap().to_owned();
        (earlier["refunds"][0]["created_at"] != server_time).then_some(server_time).ok_or(())
    })
    .await;
    let refund = json!({"refund_id": "april", "quantity": 1, "restock": true});
    let mut later = client.post_refund(&order, refund).await.expect_status(200);

    let order_fields = json!({"order_no": order["order_no"], "sale": "mug", "user": "ana"});
    let rows =
        [0, 1].map(|index| merge_fields(later["refunds"][index].take(), order_fields.clone()));
    assert_eq!(client.wait_for_list("/v1/refunds?sale=mug", 2).await, json!(rows));
    for (query, expected_rows) in [
        (format!("from={period_start}"), &rows[1..]),
        (format!("to={period_start}"), &rows[..1]),
        ("sale=tee".into(), &[]),
    ] {
        let page = client.send_get(&format!("/v1/refunds?{query}")).await.expect_status(200);
        assert_eq!(page["data"], json!(expected_rows), "{query}");
    }

    let key = deployment.settings["ADMIN_KEY"].clone();
    let url = format!("http://{}", client.get_address());
    let arguments = ["export", "refunds", "--from", &period_start, "--url", &url];
    let csv = deployment.set_variable("KEY", &key).run_command(&arguments).await.expect_success();
    assert_eq!(csv.lines().count(), 2, "{csv}");
    assert_contains(&csv, "april");
}
