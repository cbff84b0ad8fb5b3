//! The SQL tables of campaigns, carts, refunds and deletions, and the lists that read them.

use seckill::projection::Table;

use crate::{lists::fetch_all_pages, support::*};

test_on_both_backends![
    order_lines_cover_carts_and_plain_orders,
    shared_counter_has_one_stock_row_and_one_ledger_row_per_cart,
    variant_revisions_keep_each_orders_price_and_name,
    each_refund_has_a_row_and_causes_no_drift,
    lists_match_the_actors_responses,
    lists_tolerate_missing_rows,
    largest_sale_and_carts_are_projected,
    page_of_sales_ends_early_at_20000_variants,
    deletion_removes_rows_and_dead_letters,
    recreation_gives_the_same_rows_in_one_batch_and_over_existing_rows,
    foreign_key_that_prevents_a_deletion_does_not_stop_the_projector,
    rebuild_recreates_any_dropped_table,
];

/// `adult` and `child` share the counter of `venue`, and `cap` and `mug` have their own.
fn make_settings() -> Value {
    json!({
        "groups": [{"id": "gifts", "name": "Gifts"}, {"id": "venue", "stock": 20, "product": {"hall": 1}}],
        "variants": [
            {"id": "mug", "name": "Mug", "product": {"sku": "00417"}, "stock": 9, "group": "gifts"},
            {"id": "child", "group": "venue", "price": "40.00", "max_units": 5},
            {"id": "adult", "group": "venue", "price": "80.00"},
            {"id": "cap", "stock": 3, "limit_per_user": 2, "starts_at": PAST_TIME, "ends_at": FUTURE_TIME},
        ],
    })
}

async fn start_with_campaign(deployment: &mut Deployment) -> TestClient {
    let client = deployment.start_server().await;
    client.put_campaign(make_settings()).await.expect_status(201);
    client
}

/// Creates a draw, and a campaign with a cart that has two refunds.
async fn create_history(deployment: &mut Deployment) -> TestClient {
    let client = start_with_campaign(deployment).await;
    client.create_draw(json!([{"id": "a", "prize": "Pin", "stock": 5}]), &["code-1"]).await;
    let cart = client.buy_units("ana", make_cart(&[("adult", 2), ("mug", 1)])).await;
    let refund =
        json!({"refund_id": "r", "restock": true, "lines": [{"variant": "mug", "quantity": 1}]});
    client.post_refund(&cart, refund).await.expect_status(200);
    client.post_refund(&cart, json!({"refund_id": "s", "amount": "1"})).await.expect_status(200);
    deployment.wait_for_rows("SELECT count(*) FROM refunds", &["2"]).await;
    deployment.wait_for_rows("SELECT count(*) FROM draws", &["1"]).await;
    client
}

async fn dump_tables(deployment: &Deployment) -> Vec<String> {
    let mut rows = Vec::new();
    for table in Table::PROJECTED {
        let key = table.get_key_columns().join(", ");
        let sql = format!("SELECT '{table}', {table}.* FROM {table} ORDER BY {key}");
        rows.extend(deployment.query_sql(&sql).await);
    }
    rows
}

/// Stops the server, whose projector must have caught up.
pub async fn assert_rebuild_changes_no_row(deployment: &mut Deployment) {
    deployment.stop_server().await.expect_success();
    let rows = dump_tables(deployment).await;
    deployment.run_command(&["audit"]).await.expect_success();
    deployment.run_command(&["project", "--rebuild"]).await.expect_success();
    assert_eq!(rows, dump_tables(deployment).await);
}

/// The amount in cents, which both dialects print alike.
fn format_cents(column: &str) -> String {
    format!("CAST(round({column} * 100) AS SIGNED INTEGER)")
}

async fn order_lines_cover_carts_and_plain_orders(deployment: &mut Deployment) {
    let client = start_with_campaign(deployment).await;
    client.buy_units("ana", make_cart(&[("mug", 2), ("adult", 1)])).await;
    client
        .buy_units("bo", json!({"variant": "mug", "quantity": 3, "metadata": {"to": "杭州"}}))
        .await;
    let (unit_price, amount) = (format_cents("unit_price"), format_cents("amount"));
    deployment
        .wait_for_rows(
            &format!(
                "SELECT user_id, line_no, variant, quantity, {unit_price}, {amount}, status
                 FROM order_lines ORDER BY 1, 2"
            ),
            &[
                "ana|0|mug|2|1000|2000|paid",
                "ana|1|adult|1|8000|8000|paid",
                "bo|0|mug|3|1000|3000|paid",
            ],
        )
        .await;
    assert_eq!(
        deployment
            .query_sql(&format!(
                "SELECT variant, quantity, {unit_price}, {amount}, metadata FROM orders ORDER BY user_id"
            ))
            .await,
        ["NULL|3|NULL|10000|NULL", r#"mug|3|1000|3000|{"to":"杭州"}"#]
    );
    assert_eq!(deployment.query_sql("SELECT count(*) FROM cart_lines").await, ["2"]);
    assert_eq!(
        deployment.query_sql(&read_code_block("docs/sql.md", "paid for and kept", "sql")).await,
        ["adult|NULL|1", "mug|Mug|5"]
    );
}

async fn shared_counter_has_one_stock_row_and_one_ledger_row_per_cart(deployment: &mut Deployment) {
    let client = start_with_campaign(deployment).await;
    client.buy_units("ana", make_cart(&[("adult", 2), ("cap", 1), ("child", 3)])).await;
    client.reserve_cart("bo", &[("child", 1)]).await;
    deployment
        .wait_for_rows(
            "SELECT variant, group_id, total, available FROM variants
             JOIN stock USING (tenant, sale_id, counter) ORDER BY variant_no",
            &["mug|gifts|9|9", "child|venue|20|14", "adult|venue|20|14", "cap|NULL|3|2"],
        )
        .await;
    assert_eq!(deployment.query_sql("SELECT count(*), sum(total) FROM stock").await, ["3|32"]);
    assert_eq!(
        deployment.query_sql("SELECT variant, reserved, sold FROM variant_stock ORDER BY 1").await,
        ["adult|0|2", "child|1|3"]
    );

    let ledger = fetch_all_pages(&client, "/v1/sales/mug/ledger?limit=1").await;
    let summarize_row = |row: &Value| {
        json!([row["cause"], row["group"], row["variant"], row["quantity"], row["delta"]])
    };
    let expected = json!([
        ["created", "venue", null, 20, 20],
        ["created", null, "mug", 9, 9],
        ["created", null, "cap", 3, 3],
        ["reserved", "venue", null, 5, -5],
        ["reserved", null, "cap", 1, -1],
        ["paid", "venue", null, 5, 0],
        ["paid", null, "cap", 1, 0],
        ["reserved", "venue", null, 1, -1],
    ]);
    assert_eq!(ledger.iter().map(summarize_row).collect::<Value>(), expected);
}

async fn variant_revisions_keep_each_orders_price_and_name(deployment: &mut Deployment) {
    let client = start_with_campaign(deployment).await;
    client.reserve_cart("ana", &[("mug", 1), ("adult", 1)]).await;
    let variants =
        json!([{"id": "mug", "name": "Cup", "group": null}, {"id": "adult", "price": "70.00"}]);
    client.patch_sale(json!({"price": "12.00", "variants": variants})).await.expect_status(200);
    client.reserve_cart("bo", &[("mug", 1), ("adult", 1)]).await;
    deployment
        .wait_for_rows(
            &format!(
                "SELECT user_id, variant, name, group_id, {}, price = unit_price FROM order_lines
                 JOIN variant_revisions USING (tenant, sale_id, revision, variant) ORDER BY 1, line_no",
                format_cents("price")
            ),
            &[
                "ana|mug|Mug|gifts|1000|1",
                "ana|adult|NULL|venue|8000|1",
                "bo|mug|Cup|NULL|1200|1",
                "bo|adult|NULL|venue|7000|1",
            ],
        )
        .await;
}

async fn each_refund_has_a_row_and_causes_no_drift(deployment: &mut Deployment) {
    let client = start_with_campaign(deployment.set_variable("RECONCILE_SECONDS", "1")).await;
    let cart = client.buy_units("ana", make_cart(&[("adult", 2), ("mug", 3)])).await;
    let plain_order = client.buy_units("bo", json!({"variant": "cap"})).await;
    let lines = json!([{"variant": "mug", "quantity": 2}]);
    client
        .post_refund(&cart, json!({"refund_id": "units", "restock": false, "lines": lines}))
        .await
        .expect_status(200);
    // More than ten, since `refund_no` must sort as a number.
    for index in 1..12 {
        let refund = json!({"refund_id": format!("money-{index}"), "amount": "0.50"});
        client.post_refund(&cart, refund).await.expect_status(200);
    }
    client.post_refund(&plain_order, json!({"restock": true})).await.expect_status(200);

    deployment
        .wait_for_rows(
            &format!(
                "SELECT status, refunded_quantity, {} FROM orders ORDER BY user_id",
                format_cents("refunded_amount")
            ),
            &["paid|2|2550", "refunded|1|1000"],
        )
        .await;
    assert_eq!(
        deployment
            .query_sql("SELECT refunded_quantity FROM order_lines ORDER BY user_id, line_no")
            .await,
        ["0", "2", "1"]
    );
    assert_eq!(
        deployment
            .query_sql("SELECT quantity, delta FROM stock_ledger WHERE cause = 'refunded' ORDER BY sequence")
            .await,
        ["2|0", "1|1"]
    );
    let mut expected_refunds = Vec::new();
    for order in [&cart, &plain_order] {
        let order = client.get_order(order).await.expect_status(200);
        let owner = json!({"order_no": order["order_no"], "sale": "mug", "user": order["user"]});
        let refunds = order["refunds"].as_array().unwrap().iter().cloned();
        expected_refunds.extend(refunds.map(|refund| merge_fields(refund, owner.clone())));
    }
    assert_eq!(expected_refunds.len(), 13);
    for path in ["/v1/refunds?limit=1", "/v1/refunds?sale=mug&limit=5"] {
        assert_eq!(fetch_all_pages(&client, path).await, expected_refunds, "{path}");
    }
    assert_eq!(client.send_get("/v1/refunds?sale=tee").await.expect_status(200)["data"], json!([]));

    let count_comparisons =
        async || client.get_metric("seckill_reconciliations_total").await.unwrap_or(0.0);
    let comparison_count = count_comparisons().await;
    wait_until_equal(true, async || count_comparisons().await >= comparison_count + 2.0).await;
    assert_eq!(client.get_metric("seckill_drift_units").await, Some(0.0));
    assert_rebuild_changes_no_row(deployment).await;
}

/// Compares each field of `listed`, except those that only the actor knows.
#[track_caller]
fn assert_listed_fields(listed: &Value, from_actor: &Value) {
    let live_fields = ["server_time", "order_count", "waiting", "waiting_count", "position"];
    for (name, value) in listed.as_object().unwrap() {
        if !live_fields.contains(&name.as_str()) {
            assert_eq!(value, &from_actor[name], "{name}");
        }
    }
}

async fn lists_match_the_actors_responses(deployment: &mut Deployment) {
    let client = start_with_campaign(deployment).await;
    // The counter of `lounge` is numbered after those of the existing variants.
    let patch = json!({
        "waitlist": true, "offer_seconds": null, "max_per_order": 6,
        "groups": [{"id": "lounge", "stock": 2}, {"id": "gifts", "paused": true, "limit_per_user": 4}],
        "variants": [{"id": "sofa", "group": "lounge"}, {"id": "chair", "group": "lounge"}],
    });
    client.patch_sale(patch).await.expect_status(200);
    let metadata = json!({"metadata": {"note": "礼物"}});
    let cart = merge_fields(make_cart(&[("child", 2), ("sofa", 2)]), metadata.clone());
    let order = client.post_new_order("ana", cart).await.expect_status(201);
    let entry = merge_fields(make_cart(&[("sofa", 1), ("chair", 1)]), metadata);
    client.post_entry("bo", entry).await.expect_status(201);
    client.post_entry("cy", json!({"variant": "chair", "quantity": 2})).await.expect_status(201);
    let mut payments = Vec::new();
    for body in [
        json!({"payment_id": "a", "amount": "1000", "currency": "JPY"}),
        json!({"payment_id": "b", "extra_amount": "5.50", "split": true}),
    ] {
        payments.push(client.post_payment(&order, body).await.expect_status(200));
    }

    let listed_payments = client.wait_for_list("/v1/payments", 2).await;
    assert_eq!(listed_payments[0]["reason"], "currency_mismatch");
    for (listed, from_actor) in listed_payments.as_array().unwrap().iter().zip(payments) {
        for field in ["amount", "extra_amount", "currency", "split", "outcome"] {
            assert_eq!(listed[field], from_actor[field], "{field}");
        }
    }
    let listed_order = &client.wait_for_list("/v1/orders", 1).await[0];
    assert_eq!(listed_order["lines"][1]["variant"], "sofa");
    assert_listed_fields(listed_order, &client.get_order(&order).await.expect_status(200));
    let listed_entries = client.wait_for_list("/v1/sales/mug/entries", 2).await;
    assert_eq!(listed_entries[0]["lines"][1]["variant"], "chair");
    assert_listed_fields(&listed_entries[0], &client.get_entry("bo").await);
    assert_listed_fields(&listed_entries[1], &client.get_entry("cy").await);
    let listed_sale = &client.wait_for_list("/v1/sales", 1).await[0];
    assert_eq!(listed_sale["groups"][2]["stock"]["sold"], 2);
    assert_listed_fields(listed_sale, &client.get_sale().await);

    client.create_draw(json!([{"id": "a", "prize": "Pin", "stock": 5}]), &["code-1"]).await;
    for (list, id) in [("sales", "mug"), ("draws", "lucky")] {
        client.wait_for_list(&format!("/v1/{list}"), 1).await;
        let body = json!({"archived": true}).to_string();
        client.send_request("PATCH", &format!("/v1/{list}/{id}"), body).await.expect_status(200);
        client.wait_for_list(&format!("/v1/{list}"), 0).await;
        let archived = client.wait_for_list(&format!("/v1/{list}?archived=true"), 1).await;
        assert_eq!(archived[0]["archived"], true);
    }
}

async fn lists_tolerate_missing_rows(deployment: &mut Deployment) {
    let client = create_history(deployment).await;
    client.reserve_cart("bo", &[("cap", 1)]).await;
    client.wait_for_list("/v1/orders", 2).await;
    deployment
        .query_sql(
            "DELETE FROM variant_groups WHERE group_id = 'gifts';
             DELETE FROM variants WHERE variant = 'child';
             DELETE FROM stock WHERE counter = 1;
             DELETE FROM cart_lines WHERE line_no = 1",
        )
        .await;

    let sale = &client.wait_for_list("/v1/sales", 1).await[0];
    let summarize_variant = |variant: &Value| {
        let stock = &variant["stock"];
        json!([
            variant["id"],
            variant["group"],
            stock["available"],
            stock["reserved"],
            stock["sold"]
        ])
    };
    assert_eq!(
        sale["variants"].as_array().unwrap().iter().map(summarize_variant).collect::<Value>(),
        json!([["mug", null, 0, 0, 0], ["adult", "venue", 18, 0, 2], ["cap", null, 2, 1, 0]])
    );
    let orders = fetch_all_pages(&client, "/v1/orders?limit=1").await;
    assert_eq!(Value::from_iter(orders.iter().map(|order| order["user"].clone())), json!(["bo"]));
}

async fn largest_sale_and_carts_are_projected(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    let groups = (0..500).map(|index| json!({"id": format!("g{index}"), "stock": 100}));
    let ids = Vec::from_iter((0..2000).map(|index| format!("v{index}")));
    let variants = ids.iter().enumerate().map(|(index, id)| {
        json!({"id": id, "group": format!("g{}", index % 500), "product": {"text": "x".repeat(150)}})
    });
    let settings =
        json!({"groups": Value::from_iter(groups), "variants": Value::from_iter(variants)});
    client.put_campaign(settings).await.expect_status(201);
    for chunk in ids.chunks(50) {
        client.reserve_cart("ana", &Vec::from_iter(chunk.iter().map(|id| (id.as_str(), 1)))).await;
    }
    deployment
        .wait_for_rows("SELECT count(*), sum(quantity) FROM order_lines", &["2000|2000"])
        .await;
    assert_listed_fields(&client.wait_for_list("/v1/sales", 1).await[0], &client.get_sale().await);
    assert_eq!(client.wait_for_list("/v1/orders", 40).await[39]["lines"][49]["variant"], "v1999");
    assert_rebuild_changes_no_row(deployment).await;
}

async fn delete_item(client: &TestClient, path: &str) {
    client.send_request("DELETE", path, "").await.expect_status(204);
}

async fn deletion_removes_rows_and_dead_letters(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    // A draw may have the id of a sale.
    client.put_sale("lucky", 1, json!({"product": {"sale_id": "mug"}})).await.expect_status(201);
    deployment.wait_for_rows("SELECT count(*) FROM sales", &["1"]).await;
    deployment.query_sql("CREATE UNIQUE INDEX one_currency ON sale_revisions (currency)").await;
    let body = json!({"paused": true}).to_string();
    client.send_request("PATCH", "/v1/sales/lucky", body).await.expect_status(200);
    deployment.wait_for_rows("SELECT count(*) FROM dead_letters", &["1"]).await;
    let expected_rows = dump_tables(deployment).await;

    client.put_campaign(make_settings()).await.expect_status(201);
    client.create_draw(json!([{"id": "a", "prize": "Pin", "stock": 5}]), &["code-1"]).await;
    deployment.wait_for_rows("SELECT count(*) FROM dead_letters", &["2"]).await;
    deployment.wait_for_rows("SELECT count(*) FROM draws", &["1"]).await;
    delete_item(&client, "/v1/sales/mug").await;
    delete_item(&client, "/v1/draws/lucky").await;
    wait_until_equal(expected_rows, async || dump_tables(deployment).await).await;
    assert_eq!(client.wait_for_list("/v1/dead-letters", 1).await[0]["row"]["sale_id"], "lucky");
}

async fn recreation_gives_the_same_rows_in_one_batch_and_over_existing_rows(
    deployment: &mut Deployment,
) {
    let client = start_with_campaign(deployment).await;
    client.put_sale("tee", 7, json!({})).await.expect_status(201);
    client.patch_sale(json!({"price": "11.00"})).await.expect_status(200);
    deployment.wait_for_rows("SELECT count(*) FROM variant_revisions", &["8"]).await;
    delete_item(&client, "/v1/sales/mug").await;
    let settings =
        json!({"currency": "JPY", "price": "500", "variants": [{"id": "cap", "stock": 2}]});
    client.put_campaign(settings).await.expect_status(201);
    client.reserve_cart("ana", &[("cap", 1)]).await;
    deployment
        .wait_for_rows(
            "SELECT sale_id, currency, available FROM sales JOIN stock USING (tenant, sale_id) ORDER BY 1",
            &["mug|JPY|1", "tee|CNY|7"],
        )
        .await;
    assert_eq!(
        deployment.query_sql("SELECT revision, variant FROM variant_revisions").await,
        ["0|cap"]
    );
    // A rebuild reads this history in one batch.
    assert_rebuild_changes_no_row(deployment).await;

    let expected_rows = dump_tables(deployment).await;
    deployment
        .query_sql(
            "UPDATE log_positions SET backend = NULL, log_identity = NULL, owner = NULL,
             next_seq = 0, next_offset = 0, last_checksum = 0",
        )
        .await;
    deployment.start_server().await;
    wait_until_equal(Some(0.0), async || client.get_metric("seckill_projection_lag_records").await)
        .await;
    deployment.wait_for_rows("SELECT min(next_offset) > 0 FROM log_positions", &["1"]).await;
    assert_eq!(dump_tables(deployment).await, expected_rows);
}

async fn foreign_key_that_prevents_a_deletion_does_not_stop_the_projector(
    deployment: &mut Deployment,
) {
    let client = start_with_campaign(deployment).await;
    deployment.wait_for_rows("SELECT count(*) FROM sales", &["1"]).await;
    let add_foreign_key = match deployment.is_on_kafka() {
        true => {
            "CREATE TABLE banners AS SELECT tenant, sale_id FROM sales;
             ALTER TABLE banners ADD FOREIGN KEY (tenant, sale_id) REFERENCES sales (tenant, sale_id)"
        }
        false => {
            "CREATE TABLE banners (tenant, sale_id, FOREIGN KEY (tenant, sale_id) REFERENCES sales);
             INSERT INTO banners SELECT tenant, sale_id FROM sales"
        }
    };
    deployment.query_sql(add_foreign_key).await;
    delete_item(&client, "/v1/sales/mug").await;
    deployment.get_server().wait_for_line("could not be removed").await;
    client.put_sale("tee", 7, json!({})).await.expect_status(201);
    deployment.wait_for_rows("SELECT sale_id FROM stock", &["tee"]).await;
    let audit = deployment.run_command(&["audit"]).await;
    assert_contains(&audit.stdout, r#"sale_id="mug": it is in SQL, and not in the log"#);
}

async fn rebuild_recreates_any_dropped_table(deployment: &mut Deployment) {
    create_history(deployment).await;
    deployment.stop_server().await.expect_success();
    let expected_rows = dump_tables(deployment).await;
    let drop_all_tables = Table::PROJECTED.map(|table| format!("DROP TABLE {table};")).concat();
    for corruption in
        ["DROP VIEW order_lines", "DROP TABLE orders", "DROP TABLE variants", &drop_all_tables]
    {
        deployment.query_sql(corruption).await;
        deployment.run_command(&["project", "--rebuild"]).await.expect_success();
        assert_eq!(dump_tables(deployment).await, expected_rows, "{corruption}");
        assert_eq!(deployment.query_sql("SELECT count(*) FROM order_lines").await, ["2"]);
    }
}

/// MySQL commits each DDL statement before the migration is recorded.
#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn rerunning_the_migrations_changes_no_row() {
    let mut deployment = Deployment::new_on_services();
    let client = create_history(&mut deployment).await;
    client.patch_sale(json!({"price": "11.00"})).await.expect_status(200);
    let sale = json!({"name": "Tee", "price": "1", "currency": "CNY", "variants": [{"id": "xl", "stock": 1}]});
    client.send_request("PUT", "/v1/sales/tee", sale.to_string()).await.expect_status(201);
    deployment.wait_for_rows("SELECT count(*) FROM variant_revisions", &["9"]).await;
    delete_item(&client, "/v1/sales/tee").await;
    deployment.wait_for_rows("SELECT count(*) FROM variant_revisions", &["8"]).await;
    deployment.stop_server().await.expect_success();
    let expected_rows = dump_tables(&deployment).await;

    deployment.query_sql("DELETE FROM _sqlx_migrations WHERE version > 19").await;
    deployment.start_server().await;
    wait_until_equal(Some(1.0), async || client.get_metric("seckill_projection_up").await).await;
    assert_eq!(dump_tables(&deployment).await, expected_rows);
    deployment.remove_resources().await;
}

async fn page_of_sales_ends_early_at_20000_variants(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    let variants = Vec::from_iter((0..2000).map(|id| json!({"id": id, "stock": 1})));
    let sale = json!({"name": "Large", "price": "1", "currency": "EUR", "variants": variants});
    for sale_id in 0..11 {
        client
            .send_with_retries("PUT", &format!("/v1/sales/{sale_id}"), sale.clone())
            .await
            .expect_status(201);
    }
    deployment.wait_for_rows("SELECT count(*) FROM sales", &["11"]).await;
    let first_page = client.send_get("/v1/sales").await.expect_status(200);
    let next_path = format!("/v1/sales?after={}", first_page["next"].as_str().unwrap());
    let second_page = client.send_get(&next_path).await.expect_status(200);
    let count_sales = |page: &Value| page["data"].as_array().unwrap().len();
    assert_eq!((count_sales(&first_page), count_sales(&second_page)), (10, 1));
    assert_eq!(second_page["next"], Value::Null);
}
