//! The results, ordering and limits of batches. `batch_faults` covers concurrency and faults.

use crate::support::*;

const OTHER_KEY: &str = "the-key-of-another-tenant";

/// Sends a request of a batch as a single call, and returns the response in the form of a result.
async fn send_single_call(client: &TestClient, request: &Value) -> Value {
    let mut body = request.as_object().unwrap().clone();
    let mut take_field = |name| body.remove(name).map(|value| value.as_str().unwrap().to_owned());
    let mut client = client.clone();
    for (field, header) in [("user", "seckill-user"), ("idempotency_key", "idempotency-key")] {
        if let Some(value) = take_field(field) {
            client = client.with_header(header, &value);
        }
    }
    let path = match take_field("sale") {
        Some(sale) => format!("/v1/sales/{sale}/orders"),
        None => format!("/v1/orders/{}/payments", take_field("order_no").unwrap()),
    };
    let response = client.send_post(&path, body.into()).await;
    let mut result = json!({"status": response.status, "body": response.json});
    if let Some(seconds) = response.headers.get("retry-after") {
        result["retry_after"] = seconds.to_str().unwrap().parse::<u64>().unwrap().into();
    }
    result
}

/// Each case is a request that changes nothing, and its expected outcome. Returns the results.
async fn assert_equal_to_single_calls(
    client: &TestClient,
    kind: &str,
    cases: &[(Value, &str)],
) -> Vec<Value> {
    let requests = Vec::from_iter(cases.iter().map(|(request, _)| request.clone()));
    let send_single_calls = async || {
        run_concurrently(requests.len(), 8, async |index| {
            send_single_call(client, &requests[index]).await
        })
        .await
    };
    // `retry_after` decreases each second, so the batch is sent between two equal sets of responses.
    let (results, expected_results) = wait_until(async || {
        let expected_results = send_single_calls().await;
        let results = client.execute_batch(kind, &requests).await;
        let is_stable = send_single_calls().await == expected_results;
        is_stable.then_some((results, expected_results)).ok_or("the single responses changed")
    })
    .await;
    for (index, (request, outcome)) in cases.iter().enumerate() {
        assert_eq!(results[index], expected_results[index], "{request}");
        assert_eq!(count_outcome_runs(&results[index..=index]), [(*outcome, 1)], "{request}");
    }
    results
}

#[tokio::test]
async fn order_results_equal_single_responses() {
    let (_deployment, client) = start_campaign(json!({"stock": 3, "limit_per_user": 2})).await;
    let rate_limit = json!({"requests": 1, "per_seconds": 3600});
    for (sale, stock, settings) in [
        ("later", 1, json!({"starts_at": FUTURE_TIME, "rate_limit": null})),
        ("empty", 0, json!({"rate_limit": null})),
        ("limited", 5, json!({"rate_limit": rate_limit, "limit_per_user": null})),
        ("gated", 1, json!({"gated": true})),
    ] {
        client.put_sale(sale, stock, settings).await.expect_status(201);
    }
    let make_request = |buyer, fields| merge_fields(make_order_request("mug", buyer), fields);
    let keyed_request = make_request("ana", json!({"quantity": 2, "metadata": {"row": 7}}));
    let new_requests = [
        keyed_request.clone(),
        make_order_request("limited", "bo"),
        make_order_request("gated", "bo"),
    ];
    let created_results = client.execute_batch("orders", &new_requests).await;
    assert_eq!(count_outcome_runs(&created_results), [("created", 3)]);

    let cases = [
        (keyed_request, "ok"),
        (json!({"sale": "mug", "user": "ana", "quantity": 2}), "ok"),
        (json!({"sale": "mug", "user": "ana"}), "unpaid_order_exists"),
        (make_request("ana", json!({"quantity": 1})), "idempotency_mismatch"),
        (make_request("ana", json!({"idempotency_key": "second"})), "limit_reached"),
        (make_request("cy", json!({"quantity": 2})), "insufficient_stock"),
        (make_request("cy", json!({"expected_price": 9.99})), "price_changed"),
        (make_request("cy", json!({"quantity": 0})), "invalid"),
        (make_request("cy", json!({"quantity": "one"})), "invalid"),
        (make_request("cy", json!({"variant": "red"})), "invalid"),
        (make_request("cy", json!({"lines": []})), "invalid"),
        (make_request("cy", json!({"lines": [{}], "quantity": 1})), "invalid"),
        (make_request("cy", json!({"metadata": {"text": "x".repeat(1024)}})), "invalid"),
        (make_request("cy", json!({"expected_price": "ten"})), "invalid"),
        (make_order_request("missing", "cy"), "not_found"),
        (make_order_request("-invalid-id", "cy"), "not_found"),
        (make_order_request("empty", "cy"), "sold_out"),
        (make_order_request("later", "cy"), "not_started"),
        (json!({"sale": "limited", "user": "bo", "idempotency_key": "second"}), "rate_limited"),
    ];
    let results = assert_equal_to_single_calls(&client, "orders", &cases).await;
    assert_eq!(created_results[0], json!({"status": 201, "body": results[0]["body"]}));
    assert_eq!(results.iter().filter(|result| result["retry_after"].is_u64()).count(), 2);
    assert_eq!(client.get_units().await, [1, 2, 0]);
}

#[tokio::test]
async fn payment_results_equal_single_responses() {
    let mut deployment = Deployment::new_embedded();
    let config = format!("tenants.other.keys = [{{ secret = '{OTHER_KEY}', role = 'manage' }}]");
    let client = deployment.write_config(&config).start_server().await;
    let other_client = client.with_credential(OTHER_KEY);
    other_client.create_sale(1, json!({})).await;
    let other_order = other_client.place_order("ana").await.expect_status(201);
    client.create_sale(2, json!({})).await;
    let order = client.place_order("ana").await.expect_status(201);
    let unpaid_order = client.place_order("bo").await.expect_status(201);

    let make_request = |fields| merge_fields(make_payment_request(&unpaid_order), fields);
    let payment = merge_fields(make_payment_request(&order), json!({"amount": 9.90}));
    let underpayment = make_request(json!({"payment_id": "short", "amount_minor": 1}));
    let new_results =
        client.execute_batch("payments", &[payment.clone(), underpayment.clone()]).await;
    assert_fields(
        &json!(new_results),
        json!([
            {"status": 200, "body": {"outcome": "confirmed", "repeat": false}},
            {"status": 200, "body": {"reason": "amount_mismatch", "repeat": false}},
        ]),
    );

    let cases = [
        (payment, "ok"),
        (underpayment, "ok"),
        (make_request(json!({"payment_id": order["order_no"]})), "payment_id_used"),
        (make_request(json!({"payment_id": ""})), "invalid"),
        (make_request(json!({"amount": "9.901"})), "invalid"),
        (make_request(json!({"amount": "9.90", "amount_minor": 990})), "invalid"),
        (make_request(json!({"currency": "mugs"})), "invalid"),
        (json!({"order_no": unpaid_order["order_no"]}), "invalid"),
        (make_request(json!({"order_no": "invalid"})), "not_found"),
        (make_payment_request(&other_order), "not_found"),
    ];
    let results = assert_equal_to_single_calls(&client, "payments", &cases).await;
    for (new_result, repeat_result) in new_results.iter().zip(&results) {
        let expected_body = merge_fields(new_result["body"].clone(), json!({"repeat": true}));
        assert_eq!(repeat_result["body"], expected_body);
    }
    assert_eq!(client.get_units().await, [0, 1, 1]);
    assert_eq!(other_client.get_units().await, [0, 1, 0]);
}

#[tokio::test]
async fn invalid_request_fails_only_its_result_and_names_the_cause() {
    let (_deployment, client) = start_campaign(json!({"stock": 1})).await;
    let make_request = |fields| merge_fields(make_order_request("mug", "ana"), fields);
    let cases = [
        (json!({"user": "ana"}), "missing field `sale`"),
        (json!({"sale": "mug"}), "missing field `user`"),
        (make_request(json!({"user": " ana"})), "user: "),
        (make_request(json!({"user": "x".repeat(129)})), "user: "),
        (make_request(json!({"idempotency_key": ""})), "idempotency_key: "),
        (make_request(json!({"colour": "red"})), "unknown field `colour`"),
        (json!(null), "must be a JSON object"),
        (json!(["mug", "ana"]), "must be a JSON object"),
    ];
    let mut requests = Vec::from_iter(cases.iter().map(|(request, _)| request.clone()));
    requests.push(json!({"sale": "mug", "user": 42}));
    let results = client.execute_batch("orders", &requests).await;
    assert_eq!(count_outcome_runs(&results), [("invalid", cases.len()), ("created", 1)]);
    for (result, (_, cause)) in results.iter().zip(&cases) {
        assert_contains(result["body"]["detail"].as_str().unwrap(), cause);
    }
    assert_eq!(results[cases.len()]["body"]["user"], "42");

    let requests =
        [json!({"payment_id": "p"}), make_payment_request(&results[cases.len()]["body"])];
    let results = client.execute_batch("payments", &requests).await;
    assert_eq!(count_outcome_runs(&results), [("invalid", 1), ("ok", 1)]);
    assert_contains(results[0]["body"]["detail"].as_str().unwrap(), "missing field `order_no`");
}

#[tokio::test]
async fn invalid_batch_fails_as_a_whole_and_empty_batch_succeeds() {
    let (_deployment, client) = start_campaign(json!({"stock": 1})).await;
    let request = make_order_request("mug", "ana");
    for kind in ["orders", "payments"] {
        let path = format!("/v1/batch/{kind}");
        assert_eq!(client.post_batch(kind, &[]).await.expect_status(200), json!({"results": []}));
        client.post_batch(kind, &vec![request.clone(); 4097]).await.expect_error(413, "too_large");
        let oversized_body = format!(r#"{{"requests": [{request}{}]}}"#, " ".repeat(1 << 20));
        client.send_request("POST", &path, oversized_body).await.expect_error(413, "too_large");
        let truncated_body = format!(r#"{{"requests": [{request},"#);
        client.send_request("POST", &path, truncated_body).await.expect_error(400, "malformed");
        for (caller, body, cause) in [
            (&client, json!({}), "missing field `requests`"),
            (&client, json!({"requests": request}), "requests: "),
            (&client, json!({"requests": [request], "atomic": true}), "unknown field `atomic`"),
            (&client.with_buyer("ana"), json!({"requests": [request]}), "Seckill-User"),
            (&client.with_idempotency_key("k"), json!({"requests": [request]}), "Idempotency-Key"),
        ] {
            caller.send_post(&path, body).await.expect_invalid(cause);
        }
    }
    assert_eq!(client.get_units().await, [1, 0, 0]);
}

#[tokio::test]
async fn request_sees_the_effect_of_earlier_requests_of_its_batch() {
    let (_deployment, client) = start_campaign(json!({"stock": 2, "limit_per_user": 1})).await;
    let requests = [("ana", "a"), ("ana", "a"), ("ana", "b"), ("bo", "a"), ("cy", "a")]
        .map(|(buyer, key)| json!({"sale": "mug", "user": buyer, "idempotency_key": key}));
    let results = client.execute_batch("orders", &requests).await;
    let expected_outcomes = ["created", "ok", "limit_reached", "created", "sold_out"];
    assert_eq!(count_outcome_runs(&results), expected_outcomes.map(|outcome| (outcome, 1)));
    assert_eq!(results[0]["body"], results[1]["body"]);

    let order_no = &results[0]["body"]["order_no"];
    let requests = ["p1", "p1", "p2"].map(|id| json!({"order_no": order_no, "payment_id": id}));
    assert_fields(
        &json!(client.execute_batch("payments", &requests).await),
        json!([
            {"body": {"outcome": "confirmed", "repeat": false}},
            {"body": {"outcome": "confirmed", "repeat": true}},
            {"body": {"outcome": "refund_due", "reason": "already_paid"}},
        ]),
    );
}

/// Asserts that the log has the orders of `results` in that order, and no others.
async fn assert_log_order(deployment: &Deployment, results: &[Value]) {
    let order_nos = results.iter().filter_map(|result| result["body"]["order_no"].as_str());
    let sql = "SELECT order_no FROM orders ORDER BY version";
    deployment.wait_for_rows(sql, &Vec::from_iter(order_nos)).await;
}

/// An actor decides at most 1,024 commands at a time.
#[tokio::test]
async fn batch_of_4096_orders_is_decided_in_request_order() {
    let (deployment, client) = start_campaign(json!({"stock": 2100})).await;
    let requests = Vec::from_iter((0..4096).map(|buyer| make_order_request("mug", buyer)));
    let results = client.execute_batch("orders", &requests).await;
    assert_eq!(count_outcome_runs(&results), [("created", 2100), ("sold_out", 1996)]);
    for (result, request) in results[..2100].iter().zip(&requests) {
        assert_eq!(result["body"]["user"], request["user"]);
    }
    assert_log_order(&deployment, &results).await;
}

/// The events of these carts do not fit one record.
#[tokio::test]
async fn batch_of_large_carts_is_decided_in_request_order() {
    let variant_ids = Vec::from_iter((0..50).map(|index| format!("{index:064}")));
    let variants = Vec::from_iter(variant_ids.iter().map(|id| json!({"id": id, "stock": 225})));
    let (mut deployment, client) = start_campaign(json!({"variants": variants})).await;
    let lines = Vec::from_iter(variant_ids.iter().map(|id| json!({"variant": id})));
    let cart = json!({"lines": lines, "metadata": {"text": "x".repeat(100)}});
    let make_request = |buyer| merge_fields(make_order_request("mug", buyer), cart.clone());
    let requests = Vec::from_iter((0..230).map(make_request));
    let client = client.with_minimal_results();
    let results = client.execute_batch("orders", &requests).await;
    assert_eq!(count_outcome_runs(&results), [("created", 225), ("sold_out", 5)]);
    let frame_count = client.get_metric("seckill_frame_events_count").await.unwrap();
    assert!(frame_count > 2.0, "the sale and the batch took only {frame_count} frames");
    assert_log_order(&deployment, &results).await;
    deployment.kill_and_restart().await;
    assert_eq!(client.get_units().await, [0, 225 * 50, 0]);
}

#[tokio::test]
async fn results_for_several_sales_are_in_request_order_and_counted_in_metrics() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    // Sale `n` has `n` units. There are more sales than partitions.
    for stock in 0..20 {
        client.put_sale(&stock.to_string(), stock, json!({})).await.expect_status(201);
    }
    let make_request = |index: usize| make_order_request(&(index % 20).to_string(), index);
    let requests = Vec::from_iter((0..400).map(make_request));
    let results = client.execute_batch("orders", &requests).await;
    for (index, (result, request)) in results.iter().zip(&requests).enumerate() {
        let expected_body = match index / 20 < index % 20 {
            true => json!({"sale": request["sale"], "user": request["user"]}),
            false => json!({"code": "sold_out"}),
        };
        assert_fields(&result["body"], expected_body);
    }

    let orders = results.iter().filter(|result| result["status"] == 201);
    let requests = Vec::from_iter(orders.map(|result| make_payment_request(&result["body"])));
    for (result, request) in client.execute_batch("payments", &requests).await.iter().zip(&requests)
    {
        let expected_order = json!({"order_no": request["order_no"], "status": "paid"});
        assert_fields(&result["body"]["order"], expected_order);
    }
    for (series, expected_count) in [
        (r#"seckill_batch_results_total{kind="orders",outcome="created"}"#, 190.0),
        (r#"seckill_batch_results_total{kind="orders",outcome="sold_out"}"#, 210.0),
        (r#"seckill_batch_results_total{kind="payments",outcome="ok"}"#, 190.0),
        (r#"seckill_answers_total{route="POST /v1/batch/orders",outcome="ok"}"#, 1.0),
    ] {
        assert_eq!(client.get_metric(series).await, Some(expected_count), "{series}");
    }
}

#[tokio::test]
async fn minimal_results_have_only_the_documented_fields() {
    let (_deployment, client) = start_campaign(json!({"stock": 1})).await;
    client.put_sale("later", 1, json!({"starts_at": FUTURE_TIME})).await.expect_status(201);
    let requests = [("mug", "ana"), ("mug", "bo"), ("later", "bo")]
        .map(|(sale, buyer)| make_order_request(sale, buyer));
    let results = client.with_minimal_results().execute_batch("orders", &requests).await;
    let order = client.get_order(&results[0]["body"]).await.expect_status(200);
    let minimal_order = json!({
        "order_no": order["order_no"], "status": "reserved", "amount": "10.00",
        "expires_at": order["expires_at"],
    });
    let retry_after = results[2]["retry_after"].as_u64().unwrap();
    let expected_results = [
        json!({"status": 201, "body": minimal_order}),
        json!({"status": 409, "body": {"code": "sold_out"}}),
        json!({"status": 409, "body": {"code": "not_started"}, "retry_after": retry_after}),
    ];
    assert_eq!(results, expected_results);

    for (preferences, is_minimal) in [
        ("return=minimal", true),
        (r#"respond-async, Return = "minimal"; a=b"#, true),
        ("return=representation", false),
        ("handling=minimal", false),
    ] {
        let response =
            client.with_header("prefer", preferences).post_batch("orders", &requests).await;
        let applied =
            response.headers.get("preference-applied").map(|value| value.to_str().unwrap());
        assert_eq!(applied, is_minimal.then_some("return=minimal"), "{preferences}");
        assert_eq!(
            response.expect_results()[0]["body"] == minimal_order,
            is_minimal,
            "{preferences}"
        );
    }

    let requests =
        ["p1", "p1", "p2", ""].map(|id| json!({"order_no": order["order_no"], "payment_id": id}));
    let results = client.with_minimal_results().execute_batch("payments", &requests).await;
    let expected_bodies = [
        json!({"outcome": "confirmed", "reason": null, "repeat": false}),
        json!({"outcome": "confirmed", "reason": null, "repeat": true}),
        json!({"outcome": "refund_due", "reason": "already_paid", "repeat": false}),
        json!({"code": "invalid"}),
    ];
    assert_eq!(
        Vec::from_iter(results.iter().map(|result| &result["body"])),
        expected_bodies.each_ref()
    );
}

#[tokio::test]
async fn results_beyond_16_mib_are_outcome_unknown() {
    let product = json!({"text": "x".repeat(4000)});
    let variants = ["a", "b", "c", "d"].map(|id| json!({"id": id, "stock": 1, "product": product}));
    let (_deployment, client) = start_campaign(json!({"variants": variants})).await;
    let order = client.reserve_cart("ana", &[("a", 1), ("b", 1), ("c", 1), ("d", 1)]).await;
    let requests = vec![make_payment_request(&order); 1100];
    let response = client.post_batch("payments", &requests).await;
    assert!((16 << 20..17 << 20).contains(&response.text.len()), "{} bytes", response.text.len());
    let results = response.expect_results();
    let runs = count_outcome_runs(&results);
    assert!(matches!(runs[..], [("ok", _), ("outcome_unknown", _)]), "{runs:?}");
    let results = client.with_minimal_results().execute_batch("payments", &requests).await;
    assert_eq!(count_outcome_runs(&results), [("ok", 1100)]);
}
