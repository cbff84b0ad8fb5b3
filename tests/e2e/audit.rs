//! Verification and repair of the SQL projection: audit, rebuild, dead letters and drift.

use crate::support::*;

test_on_both_backends![
    audit_reports_each_mismatched_row_and_rebuild_repairs_it,
    audit_checks_campaign_rows_and_money,
    audit_expects_no_rows_of_deleted_items,
    projection_lag_is_not_a_mismatch,
    audit_passes_under_load,
    rejected_row_becomes_a_retryable_dead_letter,
    server_reports_drift,
];

async fn run_audit(deployment: &Deployment, expected_exit_code: i32) -> Value {
    let output = deployment.run_command(&["audit", "--json"]).await;
    assert_eq!(output.code, Some(expected_exit_code), "{output:?}");
    serde_json::from_str(&output.stdout).unwrap()
}

async fn create_three_orders(deployment: &mut Deployment) -> [String; 3] {
    let client = deployment.start_server().await;
    client
        .create_sale(10, json!({"product": {"id": 1}, "ends_at": "2099-01-01T00:00:00.5Z"}))
        .await;
    let orders = run_concurrently(3, 1, async |buyer| {
        client.place_order(["ana", "bo", "cy"][buyer]).await.expect_status(201)
    })
    .await;
    client.pay_order(&orders[0], "p").await;
    deployment.wait_for_rows("SELECT sold FROM stock", &["1"]).await;
    [0, 1, 2].map(|index| orders[index]["order_no"].as_str().unwrap().to_owned())
}

async fn audit_reports_each_mismatched_row_and_rebuild_repairs_it(deployment: &mut Deployment) {
    assert_missing_log_is_reported(deployment).await;
    let [ana, bo, cy] = create_three_orders(deployment).await;
    let report = run_audit(deployment, 0).await;
    assert_eq!(
        json!([report["verdict"], report["orders"], report["rows_compared"]]),
        json!(["agreed", 3, 12])
    );

    deployment
        .query_sql(&format!(
            "UPDATE orders SET status = 'expired', amount = '99' WHERE order_no = '{ana}';
         DELETE FROM orders WHERE order_no = '{bo}';
         UPDATE orders SET order_no = 'FORGED' WHERE order_no = '{cy}';
         UPDATE stock SET available = 8"
        ))
        .await;
    let output = deployment.run_command(&["audit"]).await;
    assert_eq!(output.code, Some(1));
    for line in [
        &format!(
            r#"orders: order_no="{ana}": amount is "99" in SQL and "9.9" in the log; status is "expired" in SQL and "paid" in the log"#
        ),
        &format!(r#"orders: order_no="{bo}": it is missing from SQL"#),
        &format!(r#"orders: order_no="{cy}": it is missing from SQL"#),
        r#"orders: order_no="FORGED": it is in SQL, and not in the log"#,
        r#"stock: tenant="default" sale_id="mug" counter="0": available is "8" in SQL and "7" in the log"#,
        "money: sale default/mug: confirmed payments of 9.9, less extras of 0 and refunds of 0, differ from the revenue of 0 in SQL",
        "differences: 6",
    ] {
        assert_contains(&output.stdout, line);
    }

    deployment.query_sql("DROP TABLE payments").await;
    assert_eq!(run_audit(deployment, 2).await["verdict"], "could_not_tell");
    deployment.run_command(&["project", "--rebuild"]).await.expect_success();
    assert_eq!(run_audit(deployment, 0).await["rows_compared"], 12);
    deployment.client.place_order("di").await.expect_status(201);
    deployment.wait_for_rows("SELECT count(*) FROM orders", &["4"]).await;
}

/// Returns the `place` of each difference, sorted.
async fn list_differing_places(deployment: &Deployment) -> Vec<String> {
    let differences = run_audit(deployment, 1).await["differences"].take();
    let places = differences.as_array().unwrap().iter().map(|difference| &difference["place"]);
    let mut places: Vec<String> = places.map(|place| place.as_str().unwrap().into()).collect();
    places.sort();
    places
}

async fn audit_checks_campaign_rows_and_money(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    let settings = json!({
        "groups": [{"id": "venue", "stock": 9}],
        "variants": [{"id": "adult", "group": "venue"}, {"id": "child", "group": "venue", "price": "4.50"}],
    });
    client.put_campaign(settings).await.expect_status(201);
    let order = client.reserve_cart("ana", &[("adult", 2), ("child", 1)]).await;
    // The second report corrects the row of the first.
    for (extra_amount, outcome) in [("0", "refund_due"), ("5.50", "confirmed")] {
        let body = json!({"payment_id": "p", "amount": "30.00", "extra_amount": extra_amount});
        assert_eq!(client.post_payment(&order, body).await.json["outcome"], outcome);
    }
    let refund = json!({"refund_id": "r", "restock": true});
    client
        .post_refund(&order, merge_fields(make_cart(&[("child", 1)]), refund))
        .await
        .expect_status(200);
    deployment.wait_for_rows("SELECT count(*) FROM refunds", &["1"]).await;
    run_audit(deployment, 0).await;

    for (corruption, expected_places) in [
        ("UPDATE payments SET extra_amount = '5.49'", &["money", "payments"][..]),
        ("DELETE FROM refunds", &["money", "refunds"]),
        ("UPDATE orders SET refunded_amount = '0'", &["money", "orders"]),
        ("UPDATE variant_stock SET sold = 7 WHERE variant = 'child'", &["variant_stock"]),
        ("DELETE FROM cart_lines WHERE variant = 'adult'", &["cart_lines"]),
    ] {
        deployment.query_sql(corruption).await;
        assert_eq!(list_differing_places(deployment).await, expected_places, "{corruption}");
        deployment.run_command(&["project", "--rebuild"]).await.expect_success();
    }
}

async fn audit_expects_no_rows_of_deleted_items(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_draw(json!([{"id": "pin", "prize": "Pin", "stock": 1}]), &["code"]).await;
    client.put_campaign(json!({"variants": [{"id": "old", "stock": 1}]})).await.expect_status(201);
    client.patch_sale(json!({"price": "11.00"})).await.expect_status(200);
    for path in ["/v1/draws/lucky", "/v1/sales/mug"] {
        client.send_request("DELETE", path, String::new()).await.expect_status(204);
    }
    client.create_sale(7, json!({})).await;
    deployment.wait_for_rows("SELECT total FROM stock", &["7"]).await;
    let report = wait_until(async || {
        let report = run_audit(deployment, 0).await;
        if report["records_not_projected"] == 0 { Ok(report) } else { Err(report) }
    })
    .await;
    assert_fields(&report, json!({"sales": 1, "draws": 0}));

    deployment
        .query_sql(
            "INSERT INTO sale_revisions (tenant, sale_id, revision, name, price, currency, created_at)
             SELECT tenant, sale_id, 1, name, price, currency, created_at FROM sale_revisions",
        )
        .await;
    assert_eq!(list_differing_places(deployment).await, ["sale_revisions"]);
}

async fn assert_missing_log_is_reported(deployment: &Deployment) {
    assert_contains(&run_audit(deployment, 2).await["obstacles"].to_string(), "the log is missing");
    deployment.run_command(&["project", "--rebuild"]).await.expect_failure("nothing was deleted");
}

async fn projection_lag_is_not_a_mismatch(deployment: &mut Deployment) {
    let [_, bo, _] = create_three_orders(deployment).await;
    deployment.set_variable("NO_PROJECT", "yes").kill_and_restart().await;
    deployment.client.pay_order(&json!({"order_no": bo}), "q").await;
    deployment.client.place_order("di").await.expect_status(201);
    let report = run_audit(deployment, 0).await;
    assert!(
        report["orders"] == 4 && report["records_not_projected"].as_u64() >= Some(2),
        "{report}"
    );
}

async fn audit_passes_under_load(deployment: &mut Deployment) {
    let load = BackgroundLoad::start(
        &deployment.set_variable("RECONCILE_SECONDS", "1").start_server().await,
    )
    .await;
    load.wait_for_more_orders(100).await;
    run_audit(deployment, 0).await;
    deployment.run_command(&["project", "--rebuild"]).await.expect_success();
    wait_until_equal(true, async || {
        deployment.client.get_metric("seckill_reconciliations_total").await >= Some(1.0)
    })
    .await;
    load.stop_and_verify(deployment).await;
    assert!(!deployment.stop_server().await.stderr.contains("SQL differs"));
}

async fn rejected_row_becomes_a_retryable_dead_letter(deployment: &mut Deployment) {
    let client = deployment.set_variable("NO_PROJECT", "on").start_server().await;
    let (add_constraint, drop_constraint) = match deployment.is_on_kafka() {
        true => (
            "ALTER TABLE orders ADD CONSTRAINT picky CHECK (user_id NOT IN ('u3', 'u17'))",
            "ALTER TABLE orders DROP CONSTRAINT picky",
        ),
        false => (
            "CREATE TRIGGER picky BEFORE INSERT ON orders WHEN NEW.user_id IN ('u3', 'u17') BEGIN SELECT RAISE(ABORT, 'picky'); END",
            "DROP TRIGGER picky",
        ),
    };
    deployment.wait_for_rows("SELECT count(*) FROM log_positions", &["16"]).await;
    deployment.query_sql(add_constraint).await;
    client.create_sale(50, json!({})).await;
    assert_contains(
        &run_audit(deployment, 2).await["obstacles"].to_string(),
        "nothing has been projected",
    );
    let orders = run_concurrently(20, 1, async |buyer| {
        client.place_order(&format!("u{buyer}")).await.expect_status(201)
    })
    .await;
    let _projector = deployment.spawn_command(&["project"]);
    deployment.wait_for_rows("SELECT count(*) FROM orders", &["18"]).await;
    wait_until_equal(Some(2.0), async || client.get_metric("seckill_dead_letters").await).await;
    assert_eq!(client.get_units().await, [30, 20, 0], "a rejected row must not release stock");

    let letters = client.send_get("/v1/dead-letters").await.expect_status(200)["data"].take();
    let letter =
        letters.as_array().unwrap().iter().find(|letter| letter["row"]["user_id"] == "u3").unwrap();
    assert!(
        letter["table"] == "orders"
            && letter["offset"].is_u64()
            && letter["error"].to_string().contains("picky"),
        "{letter}"
    );
    let retry_path = format!("/v1/dead-letters/{}/retry", letter["id"].as_str().unwrap());
    client.send_post(&retry_path, json!({})).await.expect_error(409, "rejected_again");
    deployment
        .run_command(&["project", "--retry-dead-letters"])
        .await
        .expect_failure("still rejects 2");
    assert_eq!(run_audit(deployment, 1).await["differences"].as_array().unwrap().len(), 2);

    deployment.query_sql(drop_constraint).await;
    client.pay_order(&orders[3], "p").await;
    deployment.wait_for_rows("SELECT status FROM orders WHERE user_id = 'u3'", &["paid"]).await;
    client.send_post(&retry_path, json!({})).await.expect_status(200);
    client.send_post(&retry_path, json!({})).await.expect_error(404, "not_found");
    assert_contains(
        &deployment.run_command(&["project", "--retry-dead-letters"]).await.expect_success(),
        "1 written",
    );
    run_audit(deployment, 0).await;
}

async fn server_reports_drift(deployment: &mut Deployment) {
    let [_, bo, _] = create_three_orders(deployment.set_variable("RECONCILE_SECONDS", "1")).await;
    let get_drift = async || deployment.client.get_metric("seckill_drift_units").await;
    wait_until_equal(Some(0.0), get_drift).await;
    deployment.query_sql(&format!("DELETE FROM orders WHERE order_no = '{bo}'")).await;
    wait_until_equal(Some(1.0), get_drift).await;
    deployment.query_sql("UPDATE stock SET available = available + 3").await;
    wait_until_equal(Some(4.0), get_drift).await;
}
