//! The largest sales, carts and metadata.

use std::cell::Cell;

use crate::support::*;

// Kafka limits the size of a record.
test_on_both_backends![
    largest_sale_survives_a_restart_and_anything_larger_is_rejected,
    hundreds_of_the_largest_carts_expire_at_once,
];

fn make_variants(count: usize, fields: Value) -> Value {
    (0..count).map(|index| merge_fields(json!({"id": index.to_string()}), fields.clone())).collect()
}

/// One unit of each of the first `line_count` variants, and metadata of `metadata_bytes` as JSON.
fn make_large_cart(line_count: usize, metadata_bytes: usize) -> Value {
    let lines = Vec::from_iter((0..line_count).map(|index| json!({"variant": index.to_string()})));
    json!({"lines": lines, "metadata": {"a": "x".repeat(metadata_bytes - r#"{"a":""}"#.len())}})
}

async fn largest_sale_survives_a_restart_and_anything_larger_is_rejected(
    deployment: &mut Deployment,
) {
    let groups = (0..500).map(|index| json!({"id": format!("g{index}"), "limit_per_user": 9}));
    let variants = (0..2000).map(|index| {
        let product = json!({"a": "x".repeat(180)});
        json!({"id": index.to_string(), "group": format!("g{}", index % 500), "stock": 1, "product": product})
    });
    let mut settings =
        json!({"groups": Vec::from_iter(groups), "variants": Vec::from_iter(variants)});
    // Fills the JSON up to 512 KiB, less 200 bytes for the fields that `put_campaign` adds.
    let padding_bytes = (512 * 1024 - 200 - settings.to_string().len()) / 2000;
    for variant in settings["variants"].as_array_mut().unwrap() {
        variant["product"]["a"] = json!("x".repeat(180 + padding_bytes));
    }
    let client = deployment.start_server().await;
    client.put_campaign(settings).await.expect_status(201);

    for (patch, cause) in [
        (json!({"variants": [{"id": "new", "stock": 1}]}), "variants: must be at most 2000"),
        (json!({"groups": [{"id": "new"}]}), "groups: must be at most 500"),
        (
            json!({"variants": make_variants(30, json!({"product": {"a": "x".repeat(4000)}}))}),
            "512 KiB",
        ),
    ] {
        client.patch_sale(patch).await.expect_invalid(cause);
    }
    client.post_order("ana", make_large_cart(51, 1024)).await.expect_invalid("lines");
    client.post_order("ana", make_large_cart(50, 1025)).await.expect_invalid("metadata");
    let order = client.buy_units("ana", make_large_cart(50, 1024)).await;
    assert_fields(&order, make_large_cart(50, 1024));
    client.reserve_cart("bo", &[("1999", 1)]).await;

    deployment.restart_and_audit().await;
    assert_eq!(client.get_order(&order).await.expect_status(200), order);
    assert_eq!(client.get_units().await, [1949, 1, 50]);
}

async fn hundreds_of_the_largest_carts_expire_at_once(deployment: &mut Deployment) {
    const CART_COUNT: usize = 300;
    let variants = make_variants(50, json!({"stock": CART_COUNT}));
    let client = deployment.start_server().await;
    client.put_campaign(json!({"variants": variants})).await.expect_status(201);
    let orders = run_concurrently(CART_COUNT, 20, async |buyer| {
        client.post_order(&buyer.to_string(), make_large_cart(50, 1024)).await.expect_status(201)
    })
    .await;
    assert_eq!(client.get_units().await, [0, 50 * CART_COUNT as u64, 0]);

    // Extending every hold to one deadline takes an unknown time, so the delay doubles until it suffices.
    let mut delay_milliseconds = 1000;
    wait_until(async || {
        delay_milliseconds *= 2;
        let body = json!({"expires_at": format_time_after(delay_milliseconds)});
        let statuses = run_concurrently(CART_COUNT, 20, async |index| {
            client.post_order_action(&orders[index], "extend", body.clone()).await.status
        })
        .await;
        statuses.iter().all(|status| [200, 409].contains(status)).then_some(()).ok_or(statuses)
    })
    .await;
    wait_until_equal([50 * CART_COUNT as u64, 0, 0], async || client.get_units().await).await;
    let count_orders = "SELECT status, count(*) FROM orders GROUP BY status";
    deployment.wait_for_rows(count_orders, &[format!("expired|{CART_COUNT}")]).await;
    deployment.restart_and_audit().await;
}

#[tokio::test]
async fn concurrent_reads_of_a_large_sale_are_never_stale_and_respect_public() {
    let variants = make_variants(2000, json!({"stock": 100}));
    let (_deployment, client) = start_campaign(json!({"public": true, "variants": variants})).await;
    let anonymous_client = client.without_credential();
    // More than the response budget holds, unless even the first reads are shared.
    let read_status = async |_| anonymous_client.send_get("/v1/sales/mug").await.status;
    assert_eq!(run_concurrently(64, 64, read_status).await, [200; 64]);
    let acknowledged_count = Cell::new(0);
    run_concurrently(6, 6, async |index| {
        let reader = if index.is_multiple_of(2) { &client } else { &anonymous_client };
        for _ in 0..3 {
            client.reserve_cart("ana", &[("1999", 1)]).await;
            acknowledged_count.update(|count| count + 1);
            let reserved_min = acknowledged_count.get();
            let sale = reader.get_sale().await;
            assert!(sale["variants"][1999]["stock"]["reserved"].as_u64() >= Some(reserved_min));
            assert_eq!(sale["stock"]["reserved"], sale["variants"][1999]["stock"]["reserved"]);
        }
    })
    .await;
    let response = anonymous_client.send_get("/v1/sales/mug").await;
    assert_eq!(response.headers["cache-control"], "public, max-age=1");

    client.patch_sale(json!({"public": false})).await.expect_status(200);
    run_concurrently(8, 8, async |index| {
        if index.is_multiple_of(2) {
            let response = client.send_get("/v1/sales/mug").await;
            assert!(!response.headers.contains_key("cache-control"));
            assert_eq!(response.expect_status(200)["public"], false);
        } else {
            anonymous_client.send_get("/v1/sales/mug").await.expect_error(401, "unauthenticated");
        }
    })
    .await;
}
