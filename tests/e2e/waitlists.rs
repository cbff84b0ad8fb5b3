//! The queue of a counter: kept units, entry prices, entries with lines, and eligibility.

use crate::support::*;

/// A waitlist for a venue of `stock` seats, of which at most one is for a child.
fn make_concert(stock: u64) -> Value {
    json!({
        "waitlist": true,
        "groups": [{"id": "venue", "stock": stock}],
        "variants": [
            {"id": "adult", "group": "venue", "price": "80"},
            {"id": "child", "group": "venue", "price": "40", "max_units": 1},
            {"id": "shirt", "stock": 0},
        ],
    })
}

#[tokio::test]
async fn units_that_return_one_at_a_time_are_kept_for_a_pair() {
    let (mut deployment, client) = start_campaign(json!({"stock": 2, "waitlist": true})).await;
    let first_order = client.place_order("ana").await.expect_status(201);
    let second_order = client.place_order("bo").await.expect_status(201);
    client.post_entry("pair", json!({"quantity": 2})).await.expect_status(201);
    client.post_entry("single", json!({})).await.expect_status(201);

    client.expire_order(&first_order).await;
    deployment.restart_and_audit().await;
    client.place_order("newcomer").await.expect_error(409, "sold_out");
    assert_eq!(client.post_entry("newcomer", json!({})).await.expect_status(201)["position"], 3);
    assert_eq!(client.pay_order(&first_order, "late").await["reason"], "expired");
    assert_eq!(client.get_units().await, [1, 1, 0]);

    client.cancel_order(&second_order).await;
    assert_eq!(client.get_served_order("pair").await["quantity"], 2);
    assert_fields(&client.get_entry("single").await, json!({"status": "waiting", "position": 1}));
    deployment.restart_and_audit().await;
}

#[tokio::test]
async fn pair_is_skipped_once_no_hold_with_a_deadline_can_fill_it() {
    for hold_seconds in [Some(900), None] {
        let (mut deployment, client) = start_campaign(json!({"stock": 2, "waitlist": true})).await;
        let returned_order = client.place_order("ana").await.expect_status(201);
        client.patch_sale(json!({"hold_seconds": hold_seconds})).await.expect_status(200);
        let kept_order = client.place_order("bo").await.expect_status(201);
        client.post_entry("pair", json!({"quantity": 2})).await.expect_status(201);
        client.post_entry("single", json!({})).await.expect_status(201);
        client.cancel_order(&returned_order).await;
        if hold_seconds.is_some() {
            assert_eq!(client.get_entry("single").await["status"], "waiting");
            client.pay_order(&kept_order, "p").await;
        }
        assert_eq!(client.get_served_order("single").await["quantity"], 1);
        assert_fields(&client.get_entry("pair").await, json!({"status": "waiting", "position": 1}));
        deployment.restart_and_audit().await;
    }
}

#[tokio::test]
async fn raffle_winner_pays_the_lower_of_the_entry_price_and_the_current_price() {
    let (mut deployment, client) = start_campaign(json!({
        "price": "9.90", "raffle": {"draws_at": FUTURE_TIME},
        "variants": [{"id": "raised", "stock": 1}, {"id": "lowered", "stock": 1, "price": "50"}],
    }))
    .await;
    let make_entry = |variant, price| json!({"variant": variant, "expected_price": price});
    let response = client.post_entry("ana", make_entry("raised", "9.00")).await;
    assert_eq!(response.expect_rejection("price_changed", Some("raised"))["price"], "9.90");
    client.post_entry("ana", make_entry("raised", "9.90")).await.expect_status(201);
    client.post_entry("bo", json!({"variant": "lowered"})).await.expect_status(201);
    let prices = json!({"price": "99.00", "variants": [{"id": "lowered", "price": "30"}]});
    client.patch_sale(prices).await.expect_status(200);
    deployment.restart_and_audit().await;
    client.post_entry("ana", make_entry("raised", "9.90")).await.expect_status(200);

    client.patch_sale(json!({"raffle": {"draws_at": PAST_TIME}})).await.expect_status(200);
    for (buyer, price) in [("ana", "9.90"), ("bo", "30.00")] {
        let order = client.get_served_order(buyer).await;
        assert_fields(&order, json!({"unit_price": price, "amount": price}));
        let payment =
            client.post_payment(&order, json!({"payment_id": buyer, "amount": price})).await;
        assert_eq!(payment.expect_status(200)["outcome"], "confirmed");
    }
    deployment.restart_and_audit().await;
}

#[tokio::test]
async fn offer_without_a_deadline_never_expires() {
    let (mut deployment, client) = start_campaign(json!({
        "stock": 0, "price": 0, "waitlist": true, "hold_seconds": null, "offer_seconds": null,
    }))
    .await;
    client.post_entry("ana", json!({})).await.expect_status(201);
    let sale = client.change_stock(json!({"delta": 1})).await.expect_status(200);
    assert_fields(&sale, json!({"offer_seconds": null}));
    deployment.restart_and_audit().await;
    assert_fields(
        &client.get_served_order("ana").await,
        json!({"status": "reserved", "amount": "0.00", "expires_at": null}),
    );
}

#[tokio::test]
async fn served_order_inherits_the_lines_and_metadata_of_its_entry() {
    let (mut deployment, client) = start_campaign(make_concert(3)).await;
    let order = client.buy_units("ana", json!({"variant": "adult", "quantity": 3})).await;
    let two_counters = make_cart(&[("adult", 1), ("shirt", 1)]);
    client.post_entry("bo", two_counters).await.expect_invalid("lines");
    client.post_entry("cy", json!({"variant": "shirt"})).await.expect_status(201);
    let cart = make_cart(&[("adult", 1), ("child", 1)]);
    let body = merge_fields(cart.clone(), json!({"metadata": {"seat": "aisle"}}));
    let entry = client.post_entry("bo", body).await.expect_status(201);
    let expected = json!({
        "variant": null, "quantity": 2, "lines": cart["lines"], "metadata": {"seat": "aisle"},
    });
    assert_fields(&entry, merge_fields(expected.clone(), json!({"position": 1})));
    let reversed_cart = make_cart(&[("child", 1), ("adult", 1)]);
    assert_eq!(client.post_entry("bo", reversed_cart).await.expect_status(200), entry);
    client.post_entry("bo", make_cart(&[("adult", 2)])).await.expect_error(409, "entry_exists");
    let single_entry = client.post_entry("di", json!({"variant": "adult"})).await;
    assert_eq!(single_entry.expect_status(201)["position"], 2);

    let prices = json!([{"id": "adult", "price": "90"}, {"id": "child", "price": "30"}]);
    client.patch_sale(json!({"variants": prices})).await.expect_status(200);
    deployment.restart_and_audit().await;
    let refund = json!({"refund_id": "r", "quantity": 2, "restock": true});
    client.post_refund(&order, refund).await.expect_status(200);
    let served_order = client.get_served_order("bo").await;
    assert_fields(&served_order, expected.clone());
    assert_fields(
        &served_order,
        json!({"amount": "110.00", "lines": [{"unit_price": "80.00"}, {"unit_price": "30.00"}]}),
    );
    assert_eq!(client.get_listing_units("venue").await, [0, 2, 1]);
    assert_fields(
        &client.wait_for_list("/v1/sales/mug/entries?status=served", 1).await[0],
        expected,
    );
    deployment.restart_and_audit().await;
}

#[tokio::test]
async fn ineligible_entry_keeps_its_position_until_an_edit_makes_it_eligible() {
    let edits = [
        (json!({"paused": true}), json!({"paused": false}), Some("paused")),
        (json!({"starts_at": FUTURE_TIME}), json!({"starts_at": null}), Some("not_started")),
        (json!({"max_units": 0}), json!({"max_units": 1}), None),
    ];
    for (blocking_edit, unblocking_edit, rejection_code) in edits {
        let (mut deployment, client) = start_campaign(make_concert(0)).await;
        let edit_child = async |edit| {
            let variant = merge_fields(json!({"id": "child"}), edit);
            client.patch_sale(json!({"variants": [variant]})).await.expect_status(200);
        };
        client.post_entry("ana", json!({"variant": "child"})).await.expect_status(201);
        client.post_entry("bo", json!({"variant": "adult"})).await.expect_status(201);
        edit_child(blocking_edit).await;
        let response = client.post_entry("cy", json!({"variant": "child"})).await;
        match rejection_code {
            Some(code) => drop(response.expect_rejection(code, Some("child"))),
            None => assert_eq!(response.expect_status(201)["position"], 3),
        }

        client.change_stock(json!({"group": "venue", "delta": 3})).await.expect_status(200);
        assert_eq!(client.get_served_order("bo").await["variant"], "adult");
        client.reserve_cart("di", &[("adult", 1)]).await;
        assert_fields(&client.get_entry("ana").await, json!({"status": "waiting", "position": 1}));
        edit_child(unblocking_edit).await;
        assert_eq!(client.get_served_order("ana").await["variant"], "child");
        deployment.restart_and_audit().await;
    }
}

#[tokio::test]
async fn timers_serve_entries_of_a_variant_that_opens_and_close_those_of_a_group_that_ends() {
    let (mut deployment, client) = start_campaign(make_concert(0)).await;
    client.post_entry("ana", json!({"variant": "shirt"})).await.expect_status(201);
    client.post_entry("bo", json!({"variant": "adult"})).await.expect_status(201);
    let time = format_time_after(500);
    let windows = json!({
        "groups": [{"id": "venue", "ends_at": time}], "variants": [{"id": "shirt", "starts_at": time}],
    });
    client.patch_sale(windows).await.expect_status(200);
    client.change_stock(json!({"variant": "shirt", "delta": 1})).await.expect_status(200);

    // SQL is polled, so that no request to the sale triggers the transitions.
    let select_entries = "SELECT user_id, status FROM entries ORDER BY entry_no";
    deployment.wait_for_rows(select_entries, &["ana|served", "bo|closed"]).await;
    let response = client.post_entry("bo", json!({"variant": "adult"})).await;
    response.expect_rejection("ended", Some("adult"));
    deployment.restart_and_audit().await;
}

#[tokio::test]
async fn entry_waits_while_its_buyer_is_at_the_campaign_limit() {
    let settings = merge_fields(make_concert(2), json!({"limit_per_user": 2}));
    let (mut deployment, client) = start_campaign(settings).await;
    client.post_entry("ana", json!({"variant": "shirt"})).await.expect_status(201);
    client.post_entry("bo", json!({"variant": "shirt"})).await.expect_status(201);
    let order = client.buy_units("ana", json!({"variant": "adult", "quantity": 2})).await;
    client.change_stock(json!({"variant": "shirt", "delta": 2})).await.expect_status(200);
    assert_eq!(client.get_served_order("bo").await["variant"], "shirt");
    assert_eq!(client.get_entry("ana").await["status"], "waiting");

    let refund = json!({"refund_id": "r", "quantity": 1, "restock": false});
    client.post_refund(&order, refund).await.expect_status(200);
    assert_eq!(client.get_served_order("ana").await["variant"], "shirt");
    deployment.restart_and_audit().await;
}

#[tokio::test]
async fn raffle_on_a_shared_counter_respects_max_units() {
    let settings = merge_fields(make_concert(8), json!({"raffle": {"draws_at": FUTURE_TIME}}));
    let (mut deployment, client) = start_campaign(settings).await;
    let response = client.post_cart("ana", &[("adult", 1), ("child", 1)]).await;
    response.expect_rejection("raffle_pending", None);
    // Only three entries ask for no child seat, so exactly one family is served whatever the seed.
    run_concurrently(20, 20, async |buyer| {
        let lines = if buyer < 3 { &[("adult", 2)][..] } else { &[("adult", 1), ("child", 1)] };
        client.post_entry(&buyer.to_string(), make_cart(lines)).await.expect_status(201)
    })
    .await;
    client.patch_sale(json!({"raffle": {"draws_at": PAST_TIME}})).await.expect_status(200);
    assert_eq!(client.get_listing_units("adult").await, [0, 7, 0]);
    assert_eq!(client.get_listing_units("child").await, [0, 1, 0]);
    assert_eq!(client.get_sale().await["waiting"], 16);
    deployment.restart_and_audit().await;
}
