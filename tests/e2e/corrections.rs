//! Payment ids, extra amounts, forgiveness, code revocation and folding, and PHP's empty body.

use crate::support::*;

#[tokio::test]
async fn payment_id_confirms_only_one_order_of_a_sale() {
    let (mut deployment, client) = start_campaign(json!({"stock": 9, "limit_per_user": 2})).await;
    let expired_order = client.place_order("ana").await.expect_status(201);
    client.expire_order(&expired_order).await;
    let newer_order = client.place_order("ana").await.expect_status(201);
    assert_eq!(client.pay_order(&expired_order, "txn-1").await["outcome"], "confirmed");
    assert_eq!(client.pay_order(&expired_order, "txn-2").await["outcome"], "refund_due");

    for payment_id in ["txn-1", "txn-2"] {
        let response = client.post_payment(&newer_order, json!({"payment_id": payment_id})).await;
        let problem = response.expect_error(409, "payment_id_used");
        assert_eq!(problem["order_no"], expired_order["order_no"]);
        deployment.restart_and_audit().await;
    }
    assert_fields(
        &client.get_order(&newer_order).await.expect_status(200),
        json!({"status": "reserved", "payments": []}),
    );
    assert_eq!(client.pay_order(&expired_order, "txn-1").await["repeat"], true);

    client.put_sale("tee", 1, json!({})).await.expect_status(201);
    let other_order = client.with_buyer("ana").send_post("/v1/sales/tee/orders", json!({})).await;
    assert_eq!(client.pay_order(&other_order.json, "txn-1").await["outcome"], "confirmed");
}

#[tokio::test]
async fn concurrent_payments_with_one_id_confirm_one_order() {
    let (_deployment, client) = start_campaign(json!({"stock": 20})).await;
    let orders = run_concurrently(20, 20, async |buyer| {
        client.place_order(&buyer.to_string()).await.expect_status(201)
    })
    .await;
    let responses = run_concurrently(20, 20, async |index| {
        client.post_payment(&orders[index], json!({"payment_id": "txn-1"})).await
    })
    .await;
    let (accepted, rejected): (Vec<_>, Vec<_>) =
        responses.into_iter().partition(|response| response.status == 200);
    assert_eq!(accepted.len(), 1);
    for response in rejected {
        let problem = response.expect_error(409, "payment_id_used");
        assert_eq!(problem["order_no"], accepted[0].json["order"]["order_no"]);
    }
    assert_eq!(client.get_units().await, [0, 19, 1]);
}

#[tokio::test]
async fn split_payment_requires_the_flag_on_every_order() {
    let (mut deployment, client) = start_campaign(json!({"stock": 9})).await;
    let orders = run_concurrently(4, 1, async |buyer| {
        client.place_order(&buyer.to_string()).await.expect_status(201)
    })
    .await;
    let post_share = async |index: usize, payment_id: &str, is_split: bool| {
        let body = json!({"payment_id": payment_id, "amount": "10.00", "split": is_split});
        client.post_payment(&orders[index], body).await
    };
    for index in [0, 1] {
        assert_fields(
            &post_share(index, "shared", true).await.expect_status(200),
            json!({"outcome": "confirmed", "split": true, "repeat": false}),
        );
    }
    assert_eq!(post_share(2, "whole", false).await.expect_status(200)["split"], false);
    deployment.restart_and_audit().await;
    post_share(3, "shared", false).await.expect_error(409, "payment_id_used");
    post_share(3, "whole", true).await.expect_error(409, "payment_id_used");
    assert_eq!(post_share(3, "shared", true).await.expect_status(200)["outcome"], "confirmed");
}

#[tokio::test]
async fn extra_amount_and_currency_decide_the_outcome_and_are_stored() {
    let (mut deployment, client) = start_campaign(json!({"stock": 20})).await;
    let cases = [
        (json!({}), ["10.00", "0.00", "CNY"], None),
        (json!({"amount": "14.50", "extra_amount": 4.5}), ["14.50", "4.50", "CNY"], None),
        (json!({"amount_minor": 1450, "extra_amount_minor": 450}), ["14.50", "4.50", "CNY"], None),
        (json!({"extra_amount": "2", "currency": "cny"}), ["12.00", "2.00", "CNY"], None),
        (json!({"amount": "14.50"}), ["14.50", "0.00", "CNY"], Some("amount_mismatch")),
        (
            json!({"amount": 10, "extra_amount": 1}),
            ["10.00", "1.00", "CNY"],
            Some("amount_mismatch"),
        ),
        (
            json!({"amount": 10, "currency": "USD"}),
            ["10.00", "0.00", "USD"],
            Some("currency_mismatch"),
        ),
        (
            json!({"amount_minor": 1000, "currency": "JPY"}),
            ["1000", "0", "JPY"],
            Some("currency_mismatch"),
        ),
    ];
    let mut recorded = Vec::new();
    for (index, (fields, [amount, extra_amount, currency], reason)) in cases.into_iter().enumerate()
    {
        let order = client.place_order(&index.to_string()).await.expect_status(201);
        let body = merge_fields(json!({"payment_id": index}), fields);
        let payment = client.post_payment(&order, body).await.expect_status(200);
        let expected = json!({
            "amount": amount, "extra_amount": extra_amount, "currency": currency, "reason": reason,
            "outcome": if reason.is_some() { "refund_due" } else { "confirmed" },
        });
        assert_fields(&payment, expected.clone());
        assert_eq!(payment["order"]["status"], if reason.is_some() { "reserved" } else { "paid" });
        recorded.push((order, expected));
    }

    deployment.restart_and_audit().await;
    for (order, expected) in &recorded {
        assert_fields(&client.get_order(order).await.json, json!({"payments": [expected]}));
    }
    let listed = client.wait_for_list("/v1/payments", recorded.len()).await;
    assert_fields(&listed, recorded.iter().map(|(_, expected)| expected.clone()).collect());

    let corrected_amount = json!({"payment_id": 4, "amount": "14.50", "extra_amount": "4.50"});
    let payment = client.post_payment(&recorded[4].0, corrected_amount).await.expect_status(200);
    assert_eq!(payment["outcome"], "confirmed");
    let corrected_currency = json!({"payment_id": 6, "amount": 10, "currency": "CNY"});
    assert_fields(
        &client.post_payment(&recorded[6].0, corrected_currency).await.expect_status(200),
        json!({"reason": "currency_mismatch", "repeat": true}),
    );
}

#[tokio::test]
async fn invalid_payment_names_its_field_and_is_not_recorded() {
    let (_deployment, client) = start_campaign(json!({"stock": 1})).await;
    let order = client.place_order("ana").await.expect_status(201);
    for (fields, cause) in [
        (json!({"amount": 10, "extra_amount": 11}), "extra_amount"),
        (json!({"extra_amount": -1}), "extra_amount"),
        (json!({"extra_amount": "0.001"}), "extra_amount"),
        (json!({"extra_amount": 1, "extra_amount_minor": 100}), "extra_amount_minor"),
        (json!({"extra_amount_minor": u64::MAX}), "extra_amount_minor"),
        (json!({"extra_amount_minor": 10_u64.pow(18)}), "extra_amount"),
        (json!({"currency": "RMB"}), "currency"),
        (json!({"split": "yes"}), "split"),
    ] {
        let body = merge_fields(json!({"payment_id": "p"}), fields);
        client.post_payment(&order, body).await.expect_invalid(cause);
    }
    assert_eq!(client.get_order(&order).await.expect_status(200)["payments"], json!([]));
}

#[tokio::test]
async fn forgiving_expired_and_cancelled_orders_unblocks_the_buyer() {
    let (mut deployment, client) = start_campaign(json!({"stock": 1, "max_abandoned": 3})).await;
    let mut orders = Vec::new();
    for _ in 0..3 {
        client
            .expire_order(orders.push_mut(client.place_order("ana").await.expect_status(201)))
            .await;
    }
    let forgive_order = async |order: &Value| {
        client.post_order_action(order, "cancel", json!({"forgive": true})).await.expect_status(200)
    };
    client.cancel_order(&orders[0]).await;
    let buyer = client.with_credential(&deployment.sign_token("ana").await);
    let response = buyer.post_order_action(&orders[0], "cancel", json!({"forgive": true})).await;
    response.expect_error(403, "forbidden");
    client.place_order("ana").await.expect_error(409, "too_many_abandoned");

    for order in orders.iter().chain(&orders) {
        assert_eq!(forgive_order(order).await["status"], "expired");
    }
    deployment.restart_and_audit().await;
    // Each repeat above forgave nothing more, so exactly three cancellations block the buyer again.
    for order in &mut orders {
        *order = client.place_order("ana").await.expect_status(201);
        client.cancel_order(order).await;
    }
    client.place_order("ana").await.expect_error(409, "too_many_abandoned");
    assert_eq!(forgive_order(&orders[0]).await["status"], "cancelled");
    client.place_order("ana").await.expect_status(201);
}

async fn start_draw(codes: &[&str]) -> (Deployment, TestClient) {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    client.create_draw(json!([{"id": "a", "prize": "Pin", "stock": 9}]), codes).await;
    (deployment, client)
}

#[tokio::test]
async fn revoked_code_stays_unknown_after_it_is_added_again() {
    let (mut deployment, client) = start_draw(&["LEAKED", "SPENT", "VALID"]).await;
    let post_codes = async |path: &str, codes: Value| {
        client.send_post(&format!("/v1/draws/lucky/{path}"), json!({"codes": codes})).await
    };
    let result = client.redeem_code("ana", "SPENT").await.expect_status(201);
    post_codes("codes/revoke", json!(["VALID", " "])).await.expect_invalid("codes[1]");
    post_codes("codes/revoke", json!(vec!["VALID"; 2001])).await.expect_invalid("codes");
    for _ in 0..2 {
        assert_eq!(
            post_codes("codes/revoke", json!([" leaked", "SPENT", "LATER"]))
                .await
                .expect_status(200),
            json!({"revoked": 1, "used": 1, "unknown": 1})
        );
    }
    assert_eq!(client.send_get("/v1/draws/lucky").await.expect_status(200)["code_count"], 2);
    assert_fields(
        &post_codes("codes", json!(["LEAKED", "SPENT", "VALID", "LATER"])).await.expect_status(200),
        json!({"added": 1, "duplicates": 3}),
    );

    deployment.kill_and_restart().await;
    client.redeem_code("bo", "LEAKED").await.expect_error(404, "unknown_code");
    assert_eq!(client.redeem_code("ana", "SPENT").await.expect_status(200), result);
    for code in ["VALID", "LATER"] {
        client.redeem_code("bo", code).await.expect_status(201);
    }
    deployment.run_command(&["audit"]).await.expect_success();
}

#[tokio::test]
async fn codes_are_compared_under_nfkc_case_folding() {
    let spellings = [
        ("GRÜN-7", "grün-7", "GRU\u{308}N-7"),
        ("STRASSE", "straße", "Strasse"),
        ("AB12", "ａｂ１２", "ab12"),
        ("ΣΟΦΟΣ", "σοφος", "σοφοσ"),
    ];
    let (_deployment, client) = start_draw(&spellings.map(|(added, ..)| added)).await;
    for (added, typed, retyped) in spellings {
        assert_fields(
            &client.send_post("/v1/draws/lucky/codes", json!({"codes": [retyped]})).await.json,
            json!({"added": 0, "duplicates": 1}),
        );
        client.redeem_code(added, typed).await.expect_status(201);
        client.redeem_code("other", retyped).await.expect_error(409, "code_used");
    }
    client.redeem_code("ana", "GRUN-7").await.expect_error(404, "unknown_code");
}

#[tokio::test]
async fn empty_array_is_an_empty_object() {
    let (_deployment, client) = start_campaign(json!({"stock": 2})).await;
    let order = client.post_order("ana", json!([])).await.expect_status(201);
    let cancelled = client.post_order_action(&order, "cancel", json!([])).await.expect_status(200);
    assert_eq!(cancelled["status"], "cancelled");
    client.send_request("PATCH", "/v1/sales/mug", " [ ]\n").await.expect_status(200);
    client.post_payment(&order, json!([])).await.expect_invalid("payment_id");
    let order = client.post_order("ana", json!({"metadata": []})).await.expect_status(201);
    assert_eq!(order["metadata"], json!({}));
}
