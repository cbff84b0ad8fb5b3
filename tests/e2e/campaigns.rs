//! Groups and variants: their windows, limits and counters, and edits of them.

use crate::support::*;

fn make_campaign() -> Value {
    json!({
        "groups": [{"id": "shoe", "name": "Runner", "limit_per_user": 2}, {"id": "venue", "stock": 10}],
        "variants": [
            {"id": "shoe-42", "group": "shoe", "stock": 3, "limit_per_user": 1},
            {"id": "shoe-43", "group": "shoe", "stock": 3},
            {"id": "adult", "group": "venue", "price": "80"},
            {"id": "child", "group": "venue", "price": "40", "max_units": 3},
            {"id": "cup", "name": "Cup", "product": {"sku": "00417"}, "price": "9.90", "stock": 100},
        ],
    })
}

#[tokio::test]
async fn sale_shows_its_groups_and_variants_and_counts_each_counter_once() {
    let (mut deployment, client) = start_campaign(make_campaign()).await;
    client.buy_units("ana", json!({"variant": "child"})).await;
    client.reserve_cart("bo", &[("adult", 2), ("cup", 1)]).await;
    assert_eq!(client.get_units().await, [112, 3, 1]);
    let unset_fields = json!({
        "name": null, "product": null, "starts_at": null, "ends_at": null, "paused": false,
        "limit_per_user": null, "state": "open",
    });
    for fields in [
        json!({"id": "shoe", "name": "Runner", "limit_per_user": 2, "stock": null}),
        json!({"id": "venue", "stock": {"total": 10, "available": 7, "reserved": 2, "sold": 1}}),
        json!({
            "id": "child", "group": "venue", "price": "40.00", "max_units": 3,
            "stock": {"total": 3, "available": 2, "reserved": 0, "sold": 1},
        }),
        json!({
            "id": "shoe-43", "group": "shoe", "price": "10.00", "max_units": null,
            "stock": {"total": 3, "available": 3, "reserved": 0, "sold": 0},
        }),
    ] {
        let listing = client.get_listing(fields["id"].as_str().unwrap()).await;
        assert_eq!(listing, merge_fields(unset_fields.clone(), fields));
    }
    assert_eq!(client.get_listing_units("adult").await, [7, 2, 0]);

    deployment.restart_and_audit().await;
    let sale = client.put_campaign(make_campaign()).await.expect_status(200);
    assert_fields(
        &client.wait_for_list("/v1/sales", 1).await[0],
        json!({"stock": sale["stock"], "groups": sale["groups"], "variants": sale["variants"]}),
    );
    let mut other_settings = make_campaign();
    other_settings["groups"][1]["stock"] = json!(11);
    client.put_campaign(other_settings).await.expect_error(409, "already_exists");
}

#[tokio::test]
async fn windows_and_pauses_of_sale_group_and_variant_all_apply() {
    let (_deployment, client) = start_campaign(make_campaign()).await;
    let reset = json!({"starts_at": null, "ends_at": null, "paused": false});
    for (edit, state, code) in [
        (json!({"starts_at": FUTURE_TIME}), "scheduled", "not_started"),
        (json!({"ends_at": PAST_TIME}), "ended", "ended"),
        (json!({"paused": true}), "paused", "paused"),
    ] {
        // The list and id of what is edited, and how many of `shoe-42`, `shoe`, and `cup` it closes.
        for (target, closed_count) in
            [(Some(("variants", "shoe-42")), 1), (Some(("groups", "shoe")), 2), (None, 3)]
        {
            let apply_edit = async |fields: &Value| {
                let patch = match target {
                    Some((list, id)) => {
                        json!({list: [merge_fields(json!({"id": id}), fields.clone())]})
                    }
                    None => fields.clone(),
                };
                client.patch_sale(patch).await.expect_status(200);
            };
            apply_edit(&edit).await;
            for (index, id) in ["shoe-42", "shoe", "cup"].into_iter().enumerate() {
                let expected_state = if index < closed_count { state } else { "open" };
                assert_eq!(
                    client.get_listing(id).await["state"],
                    expected_state,
                    "{id} after {target:?}"
                );
            }
            let response = client.post_cart("ana", &[("cup", 1), ("shoe-42", 1)]).await;
            assert_eq!(response.headers.contains_key("retry-after"), code == "not_started");
            response.expect_rejection(code, target.map(|_| "shoe-42"));
            apply_edit(&reset).await;
        }
    }
    assert_eq!(client.get_units().await, [116, 0, 0]);
    client.reserve_cart("ana", &[("cup", 1), ("shoe-42", 1)]).await;
}

#[tokio::test]
async fn sold_out_campaign_still_rejects_by_variant_and_opens_a_later_time_slot() {
    let (_deployment, client) = start_campaign(json!({
        "variants": [{"id": "early", "stock": 1}, {"id": "late", "stock": 0, "starts_at": FUTURE_TIME}],
    }))
    .await;
    let order = client.reserve_cart("ana", &[("early", 1)]).await;
    // Repeated, since the first `sold_out` may populate the sold-out cache.
    for _ in 0..3 {
        let response = client.post_order("bo", json!({"variant": "early"})).await;
        assert_eq!(response.expect_rejection("sold_out", Some("early"))["may_return"], true);
        let response = client.post_order("bo", json!({"variant": "late"})).await;
        response.expect_rejection("not_started", Some("late"));
        let response = client.post_cart("bo", &[("early", 1), ("late", 1)]).await;
        response.expect_rejection("not_started", Some("late"));
        client
            .post_cart("bo", &[("early", 1), ("none", 1)])
            .await
            .expect_invalid("lines[1].variant");
    }
    client.cancel_order(&order).await;
    client.change_stock(json!({"variant": "late", "delta": 1})).await.expect_status(200);
    let time = format_time_after(300);
    let windows = json!([{"id": "early", "ends_at": time}, {"id": "late", "starts_at": time}]);
    client.patch_sale(json!({"variants": windows})).await.expect_status(200);
    wait_until_equal("open", async || client.get_listing("late").await["state"].take()).await;
    client.post_cart("bo", &[("early", 1)]).await.expect_rejection("ended", Some("early"));
    client.reserve_cart("bo", &[("late", 1)]).await;
}

#[tokio::test]
async fn paused_variant_is_not_sold_when_its_hold_expires() {
    let variants = json!([{"id": "S", "stock": 1}, {"id": "M", "stock": 1}]);
    let (mut deployment, client) = start_campaign(json!({"variants": variants})).await;
    let order = client.reserve_cart("ana", &[("S", 1)]).await;
    client.patch_sale(json!({"variants": [{"id": "S", "paused": true}]})).await.expect_status(200);
    client.expire_order(&order).await;
    deployment.restart_and_audit().await;
    client.post_cart("bo", &[("S", 1)]).await.expect_rejection("paused", Some("S"));
    client.reserve_cart("bo", &[("M", 1)]).await;
}

#[tokio::test]
async fn limits_of_sale_group_and_variant_all_apply_across_orders() {
    let settings = merge_fields(make_campaign(), json!({"limit_per_user": 4, "max_per_order": 3}));
    let (mut deployment, client) = start_campaign(settings).await;
    let expect_limit = async |lines: &[(&str, u32)], variant| {
        client.post_cart("ana", lines).await.expect_rejection("limit_reached", variant);
    };
    expect_limit(&[("cup", 2), ("adult", 2)], None).await;
    expect_limit(&[("cup", 1), ("shoe-42", 2)], Some("shoe-42")).await;
    expect_limit(&[("shoe-43", 2), ("shoe-42", 1)], Some("shoe-42")).await;
    expect_limit(&[("shoe-42", 1), ("shoe-43", 2)], Some("shoe-43")).await;

    client.buy_units("ana", json!({"variant": "shoe-42"})).await;
    let held_order = client.reserve_cart("ana", &[("shoe-43", 1), ("cup", 1)]).await;
    deployment.restart_and_audit().await;
    expect_limit(&[("shoe-43", 1)], Some("shoe-43")).await;
    expect_limit(&[("cup", 1), ("adult", 1)], None).await;
    client.cancel_order(&held_order).await;
    expect_limit(&[("shoe-42", 1)], Some("shoe-42")).await;
    client.reserve_cart("ana", &[("shoe-43", 1), ("adult", 2)]).await;
    client.reserve_cart("bo", &[("shoe-42", 1)]).await;
}

#[tokio::test]
async fn group_limit_counts_earlier_orders_after_it_is_added_or_a_variant_moves() {
    let (mut deployment, client) = start_campaign(make_campaign()).await;
    client.reserve_cart("ana", &[("cup", 2), ("adult", 1)]).await;
    let edit = json!({
        "groups": [{"id": "venue", "limit_per_user": 1}], "variants": [{"id": "cup", "group": "shoe"}],
    });
    client.patch_sale(edit).await.expect_status(200);
    for variant in ["child", "shoe-43"] {
        client
            .post_cart("ana", &[(variant, 1)])
            .await
            .expect_rejection("limit_reached", Some(variant));
        deployment.restart_and_audit().await;
    }
    client.patch_sale(json!({"variants": [{"id": "cup", "group": null}]})).await.expect_status(200);
    client.reserve_cart("ana", &[("shoe-43", 2)]).await;
    deployment.restart_and_audit().await;
}

#[tokio::test]
async fn variants_share_their_groups_counter_up_to_max_units() {
    let (mut deployment, client) = start_campaign(make_campaign()).await;
    let response = client.post_cart("ana", &[("adult", 8), ("child", 3)]).await;
    response.expect_rejection("insufficient_stock", Some("child"));
    client.buy_units("ana", json!({"variant": "child", "quantity": 2})).await;
    let response = client.post_cart("bo", &[("child", 2)]).await;
    assert_eq!(response.expect_rejection("insufficient_stock", Some("child"))["available"], 1);
    let held_order = client.reserve_cart("bo", &[("child", 1), ("adult", 1)]).await;
    client.post_cart("cy", &[("child", 1)]).await.expect_rejection("sold_out", Some("child"));
    client.reserve_cart("cy", &[("adult", 6)]).await;
    client.post_cart("di", &[("adult", 1)]).await.expect_rejection("sold_out", Some("adult"));

    client.cancel_order(&held_order).await;
    assert_eq!(client.get_listing_units("child").await, [1, 0, 2]);
    let lowered_cap = json!({"variants": [{"id": "child", "max_units": 1}]});
    client.patch_sale(lowered_cap).await.expect_status(200);
    assert_eq!(client.get_listing_units("child").await, [0, 0, 2]);
    client.post_cart("di", &[("child", 1)]).await.expect_rejection("sold_out", Some("child"));
    let cleared_cap = json!({"variants": [{"id": "child", "max_units": null}]});
    client.patch_sale(cleared_cap).await.expect_status(200);
    client.reserve_cart("di", &[("child", 2)]).await;
    deployment.restart_and_audit().await;
}

#[tokio::test]
async fn stock_change_and_ledger_name_the_group_of_a_shared_counter() {
    let (mut deployment, client) = start_campaign(make_campaign()).await;
    for (body, cause) in [
        (json!({"variant": "adult", "delta": 1}), "variant"),
        (json!({"group": "shoe", "delta": 1}), "group"),
        (json!({"group": "none", "delta": 1}), "group"),
        (json!({"group": "venue", "variant": "cup", "delta": 1}), "group"),
        (json!({"delta": 1}), "variant"),
    ] {
        client.change_stock(body).await.expect_invalid(cause);
    }
    let response = client.change_stock(json!({"group": "venue", "delta": -11})).await;
    response.expect_error(409, "insufficient_stock");
    let retrying_client = client.with_idempotency_key("more");
    for _ in 0..2 {
        let body = json!({"group": "venue", "delta": 5});
        retrying_client.send_post("/v1/sales/mug/stock", body).await.expect_status(200);
    }
    client.reserve_cart("ana", &[("adult", 2), ("cup", 1), ("child", 1)]).await;

    let ledger = client.wait_for_list("/v1/sales/mug/ledger", 7).await;
    let list_movements = |field: &str, id: &str| -> Value {
        let rows = ledger.as_array().unwrap().iter().filter(|row| row[field] == id);
        rows.map(|row| json!([row["cause"], row["delta"], row["balance"]["available"]])).collect()
    };
    assert_eq!(
        list_movements("group", "venue"),
        json!([["created", 10, 10], ["adjusted", 5, 15], ["reserved", -3, 12]])
    );
    assert_eq!(
        list_movements("variant", "cup"),
        json!([["created", 100, 100], ["reserved", -1, 99]])
    );
    deployment.restart_and_audit().await;
}

#[tokio::test]
async fn patch_merges_by_id_and_orders_keep_their_snapshot() {
    let (mut deployment, client) = start_campaign(make_campaign()).await;
    let order = client.reserve_cart("ana", &[("cup", 1), ("adult", 1)]).await;
    let patch = json!({
        "groups": [{"id": "balcony", "stock": 2}, {"id": "shoe", "limit_per_user": null}],
        "variants": [
            {"id": "box", "group": "balcony"},
            {"id": "cup", "name": "Beaker", "product": null, "price": null},
            {"id": "senior", "group": "venue"},
        ],
    });
    for _ in 0..2 {
        assert_fields(
            &client.patch_sale(patch.clone()).await.expect_status(200),
            json!({"groups": [
                {"id": "shoe", "name": "Runner", "limit_per_user": null},
                {"id": "venue"},
                {"id": "balcony"},
            ]}),
        );
    }
    assert_fields(
        &client.get_listing("cup").await,
        json!({"name": "Beaker", "product": null, "price": "10.00", "stock": {"total": 100}}),
    );
    client.reserve_cart("bo", &[("box", 2), ("senior", 9)]).await;
    assert_eq!(client.get_units().await, [105, 13, 0]);

    deployment.restart_and_audit().await;
    assert_fields(
        &client.get_order(&order).await.expect_status(200),
        json!({"amount": "89.90", "snapshot": {"name": "Campaign", "price": "10.00", "variants": [
            {"id": "cup", "name": "Cup", "product": {"sku": "00417"}, "group": null},
            {"id": "adult", "name": null, "product": null, "group": "venue"},
        ]}}),
    );
}

#[tokio::test]
async fn invalid_settings_name_their_field_and_change_nothing() {
    let (_deployment, client) = start_campaign(make_campaign()).await;
    let read_sale = async || merge_fields(client.get_sale().await, json!({"server_time": null}));
    let original_sale = read_sale().await;
    let invalid_variants = [
        (json!({"id": "new", "group": "none", "stock": 1}), "group: `none`"),
        (json!({"id": "valid", "stock": 1}), "id: is listed twice"),
        (json!({"id": "new"}), "stock"),
        (json!({"id": "new", "group": "venue", "stock": 1}), "stock"),
        (json!({"id": "new", "group": "shoe", "stock": 1, "max_units": 1}), "max_units"),
        (json!({"id": "new", "stock": 10_u64.pow(15)}), "stock"),
        (json!({"id": "cup", "group": "venue"}), "group"),
        (json!({"id": "adult", "group": null}), "group"),
        (json!({"id": "cup", "price": "1.001"}), "price"),
        (json!({"id": "cup", "name": " "}), "name"),
        (json!({"id": "cup", "product": "text"}), "product"),
        (json!({"id": "cup", "limit_per_user": 0}), "limit_per_user"),
        (json!({"id": "cup", "starts_at": FUTURE_TIME, "ends_at": PAST_TIME}), "ends_at"),
        (json!({"id": "cup", "colour": "red"}), "colour"),
    ];
    let invalid_groups = [
        (json!({"id": "valid"}), "id: is listed twice"),
        (json!({"id": "shoe", "stock": 1}), "stock"),
        (json!({"id": "venue", "stock": 11}), "stock"),
        (json!({"id": "new", "limit_per_user": 0}), "limit_per_user"),
        (json!({"id": "new", "price": "1"}), "price"),
    ];
    for (list, rows) in [("variants", &invalid_variants[..]), ("groups", &invalid_groups)] {
        for (row, cause) in rows {
            let patch = json!({"name": "Renamed", list: [{"id": "valid", "stock": 1}, row]});
            client.patch_sale(patch).await.expect_invalid(&format!("{list}[1].{cause}"));
        }
    }
    client.patch_sale(json!({"max_per_order": 0})).await.expect_invalid("max_per_order");
    assert_eq!(read_sale().await, original_sale);

    client.put_sale("tee", 1, json!({"groups": [{"id": "a"}]})).await.expect_invalid("groups");
    client.send_get("/v1/sales/tee").await.expect_error(404, "not_found");
}
