//! The released orders database goes through the migrations, and then equals a rebuilt one.

use super::{get_format_1_directory, storage};
use crate::{campaign_sql::assert_rebuild_changes_no_row, support::*};

test_on_both_backends![
    migrated_database_equals_a_rebuilt_one,
    migrations_keep_query_results_indexes_and_views,
    released_dead_letters_are_retryable_and_complete_the_backfill,
];

async fn start_and_wait_for_backfill(deployment: &mut Deployment) -> TestClient {
    let client = deployment.start_server().await;
    wait_until_equal(Some(1.0), async || client.get_metric("seckill_projection_up").await).await;
    assert_eq!(deployment.query_sql("SELECT sum(needs_backfill) FROM log_positions").await, ["0"]);
    client
}

async fn migrated_database_equals_a_rebuilt_one(deployment: &mut Deployment) {
    storage::import_storage(deployment, &get_format_1_directory(deployment)).await;
    let early_audit = deployment.run_command(&["audit"]).await;
    assert_eq!(early_audit.code, Some(2), "{early_audit:?}");
    assert!(early_audit.stdout.contains("has an earlier schema"), "{early_audit:?}");
    let client = start_and_wait_for_backfill(deployment).await;

    let refunds = client.wait_for_list("/v1/refunds", 2).await;
    for (refund, buyer, restock) in
        [(&refunds[0], "refunded", true), (&refunds[1], "written-off", false)]
    {
        assert_fields(
            refund,
            json!({"user": buyer, "refund_no": 0, "quantity": 1, "amount": "9.90", "restock": restock}),
        );
    }
    assert_eq!(
        deployment
            .query_sql(
                "SELECT revision, variant, CAST(price AS SIGNED INTEGER) FROM variant_revisions
                 WHERE revision < 2 ORDER BY 1, 2"
            )
            .await,
        ["0|42|139", "1|42|139", "1|43|129"]
    );
    assert_eq!(deployment.query_sql("SELECT count(*) FROM order_lines").await, ["8"]);
    assert_rebuild_changes_no_row(deployment).await;
}

async fn migrations_keep_query_results_indexes_and_views(deployment: &mut Deployment) {
    storage::import_storage(deployment, &get_format_1_directory(deployment)).await;
    deployment
        .query_sql(
            "CREATE INDEX own_variants_index ON variants (variant, counter);
             CREATE INDEX own_orders_index ON orders (unit_price);
             CREATE VIEW own_view AS
                 SELECT variant, counter, sold FROM variants JOIN stock USING (tenant, sale_id, counter)",
        )
        .await;
    let queries = [
        "SELECT order_no, user_id, amount, name, product
         FROM orders JOIN sale_revisions USING (tenant, sale_id, revision)
         WHERE tenant = 'default' AND sale_id = 'mug' AND status = 'paid'",
        "SELECT name, product, paused, starts_at, limit_per_user, variant, reserved, sold
         FROM sales JOIN variants USING (tenant, sale_id) JOIN stock USING (tenant, sale_id, counter)
         ORDER BY counter",
        "SELECT order_no, variant, unit_price, payment_id, outcome, reason
         FROM orders JOIN payments USING (order_no) ORDER BY order_no, payment_id",
        "SELECT * FROM own_view ORDER BY counter",
    ];
    let mut expected_results = Vec::new();
    for query in queries {
        expected_results.push(deployment.query_sql(query).await);
    }

    start_and_wait_for_backfill(deployment).await;
    for (query, expected_rows) in queries.into_iter().zip(expected_results) {
        assert!(!expected_rows.is_empty(), "{query}");
        assert_eq!(deployment.query_sql(query).await, expected_rows, "{query}");
    }
    let list_indexes = match deployment.is_on_kafka() {
        true => {
            "SELECT DISTINCT index_name FROM information_schema.statistics
             WHERE table_schema = DATABASE() AND index_name LIKE 'own%' ORDER BY 1"
        }
        false => "SELECT name FROM sqlite_schema WHERE name LIKE 'own%index' ORDER BY 1",
    };
    assert_eq!(
        deployment.query_sql(list_indexes).await,
        ["own_orders_index", "own_variants_index"]
    );
}

/// Moves the rows of `table` that match `condition` to `dead_letters`, as the release stores them.
async fn move_to_dead_letters(deployment: &Deployment, table: &str, condition: &str) {
    let list_columns = match deployment.is_on_kafka() {
        true => format!(
            "SELECT column_name, data_type LIKE '%int' FROM information_schema.columns
             WHERE table_schema = DATABASE() AND table_name = '{table}' AND extra = ''"
        ),
        false => format!("SELECT name, type = 'INTEGER' FROM pragma_table_info('{table}')"),
    };
    let format_field = |column: &String| match column.split_once('|').unwrap() {
        (name, "1") => format!("'{name}', {name}"),
        (name, _) => format!("'{name}', CAST({name} AS CHAR)"),
    };
    let fields = Vec::from_iter(deployment.query_sql(&list_columns).await.iter().map(format_field));
    let select_rows =
        format!("SELECT json_object({}) FROM {table} WHERE {condition}", fields.join(", "));
    let rows = deployment.query_sql(&select_rows).await;
    assert!(!rows.is_empty(), "{table}");
    for (index, content) in rows.iter().enumerate() {
        deployment
            .query_sql(&format!(
                "INSERT INTO dead_letters VALUES
                 ('{table}-{index}', 'default', '{table}', '{content}', 'rejected', 0, 0, '2027-01-01 00:00:00.000')"
            ))
            .await;
    }
    deployment.query_sql(&format!("DELETE FROM {table} WHERE {condition}")).await;
}

async fn released_dead_letters_are_retryable_and_complete_the_backfill(
    deployment: &mut Deployment,
) {
    storage::import_storage(deployment, &get_format_1_directory(deployment)).await;
    for (table, condition) in [
        ("sales", "sale_id = 'drop'"),
        ("variants", "TRUE"),
        ("orders", "user_id IN ('refunded', 'ana')"),
        ("payments", "TRUE"),
        ("stock_ledger", "cause = 'refunded'"),
        ("entries", "TRUE"),
        ("draws", "TRUE"),
    ] {
        move_to_dead_letters(deployment, table, condition).await;
    }

    let client = start_and_wait_for_backfill(deployment).await;
    for letter in
        client.send_get("/v1/dead-letters").await.expect_status(200)["data"].as_array().unwrap()
    {
        // The fixture also has a webhook's dead letter.
        if letter["table"].is_string() {
            let path = format!("/v1/dead-letters/{}/retry", letter["id"].as_str().unwrap());
            client.send_post(&path, json!({})).await.expect_status(200);
        }
    }
    assert_eq!(deployment.query_sql("SELECT count(*) FROM dead_letters").await, ["0"]);
    assert_rebuild_changes_no_row(deployment).await;
}
