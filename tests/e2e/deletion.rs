//! Deleting and archiving sales and draws.

use crate::support::*;

test_on_both_backends![deleted_sale_leaves_sql_and_its_id_can_be_reused];

async fn send_delete(client: &TestClient, path: &str) -> TestResponse {
    client.send_request("DELETE", path, "").await
}

async fn deleted_sale_leaves_sql_and_its_id_can_be_reused(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    send_delete(&client, "/v1/sales/mug").await.expect_error(404, "not_found");
    let settings = json!({
        "public": true, "groups": [{"id": "venue", "stock": 5}],
        "variants": [{"id": "adult", "group": "venue"}, {"id": "cup", "stock": 1}],
    });
    client.put_campaign(settings).await.expect_status(201);
    let keyed_client = client.with_idempotency_key("k");
    let stock_change = json!({"group": "venue", "delta": 1});
    keyed_client.send_post("/v1/sales/mug/stock", stock_change).await.expect_status(200);
    client.post_cart("ana", &[("cup", 2)]).await.expect_error(409, "insufficient_stock");
    client.wait_for_list("/v1/sales", 1).await;

    for _ in 0..2 {
        let response = send_delete(&client, "/v1/sales/mug").await;
        assert_eq!((response.status, &*response.text), (204, ""));
        for response in [
            client.send_get("/v1/sales/mug").await,
            client.patch_sale(json!({"name": "Cup"})).await,
            client.change_stock(json!({"variant": "cup", "delta": 1})).await,
            client.post_cart("ana", &[("cup", 1)]).await,
            client.post_entry("ana", json!({"variant": "cup"})).await,
            client.with_buyer("ana").send_get("/v1/sales/mug/orders/mine").await,
        ] {
            response.expect_error(404, "not_found");
        }
        let anonymous_response = client.without_credential().send_get("/v1/sales/mug").await;
        anonymous_response.expect_error(401, "unauthenticated");
        deployment.kill_and_restart().await;
    }
    for table in ["sales", "stock", "variants", "sale_revisions", "stock_ledger"] {
        deployment.wait_for_rows(&format!("SELECT count(*) FROM {table}"), &["0"]).await;
    }
    client.send_get("/v1/sales/mug/ledger").await.expect_error(404, "not_found");

    // The new sale has another currency and no variants, and knows none of the old keys.
    client.create_sale(3, json!({"currency": "USD"})).await;
    keyed_client.send_post("/v1/sales/mug/stock", json!({"delta": 2})).await.expect_status(200);
    let order = client.buy_units("ana", json!({})).await;
    assert_fields(&order, json!({"currency": "USD", "snapshot": {"name": "Mug"}}));
    deployment.restart_and_audit().await;
    assert_eq!(client.get_units().await, [4, 0, 1]);
    let select_order =
        "SELECT revision, name FROM orders JOIN sale_revisions USING (tenant, sale_id, revision)";
    deployment.wait_for_rows(select_order, &["0|Mug"]).await;
}

#[tokio::test]
async fn sale_that_ever_had_an_order_or_an_entry_cannot_be_deleted() {
    let (_deployment, client) = start_campaign(json!({"stock": 0, "waitlist": true})).await;
    client.post_entry("ana", json!({})).await.expect_status(201);
    send_delete(&client.with_buyer("ana"), "/v1/sales/mug/entries/mine").await.expect_status(200);
    send_delete(&client, "/v1/sales/mug").await.expect_error(409, "sale_in_use");

    client.put_sale("tee", 1, json!({})).await.expect_status(201);
    let response = client.with_buyer("ana").send_post("/v1/sales/tee/orders", json!({})).await;
    client.cancel_order(&response.expect_status(201)).await;
    send_delete(&client, "/v1/sales/tee").await.expect_error(409, "sale_in_use");
    assert_eq!(client.get_units_of("tee").await, [1, 0, 0]);
}

#[tokio::test]
async fn exactly_one_of_a_concurrent_deletion_and_order_succeeds() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await.with_buyer("ana");
    run_concurrently(30, 10, async |index| {
        client.put_sale(&index.to_string(), 1, json!({})).await.expect_status(201);
        let [sale_path, orders_path] =
            ["", "/orders"].map(|suffix| format!("/v1/sales/{index}{suffix}"));
        let (deletion, order) = tokio::join!(
            send_delete(&client, &sale_path),
            client.send_post(&orders_path, json!({}))
        );
        let statuses = (deletion.status, order.status);
        assert!(matches!(statuses, (204, 404) | (409, 201)), "{deletion:?} {order:?}");
    })
    .await;
    deployment.run_command(&["audit"]).await.expect_success();
}

#[tokio::test]
async fn deleted_draw_loses_its_codes_and_a_draw_with_a_result_stays() {
    let (mut deployment, client) = start_campaign(json!({"stock": 1})).await;
    let slots = json!([{"id": "a", "prize": "Pin", "stock": 2}]);
    client.create_draw(slots.clone(), &["OLD"]).await;
    client.wait_for_list("/v1/draws", 1).await;
    for _ in 0..2 {
        send_delete(&client, "/v1/draws/lucky").await.expect_status(204);
    }
    client.redeem_code("ana", "OLD").await.expect_error(404, "not_found");
    client.wait_for_list("/v1/draws", 0).await;

    client.create_draw(slots, &["NEW"]).await;
    deployment.restart_and_audit().await;
    client.redeem_code("ana", "OLD").await.expect_error(404, "unknown_code");
    client.redeem_code("ana", "NEW").await.expect_status(201);
    send_delete(&client, "/v1/draws/lucky").await.expect_error(409, "sale_in_use");
}

#[tokio::test]
async fn archived_sale_or_draw_is_paused_and_hidden_from_its_list() {
    let (mut deployment, client) = start_campaign(json!({"stock": 2})).await;
    client.create_draw(json!([{"id": "a", "prize": "Pin", "stock": 1}]), &["A1"]).await;
    let order = client.place_order("ana").await.expect_status(201);
    let items = [("/v1/sales", "mug"), ("/v1/draws", "lucky")];
    let patch_item = async |(list, id): (&str, &str), body: Value| {
        client.send_request("PATCH", &format!("{list}/{id}"), body.to_string()).await
    };
    for item @ (list, id) in items {
        client.wait_for_list(list, 1).await;
        let expected = json!({"id": id, "archived": true, "paused": true, "state": "paused"});
        assert_fields(&patch_item(item, json!({"archived": true})).await.json, expected.clone());
        client.wait_for_list(list, 0).await;
        assert_fields(
            &client.wait_for_list(&format!("{list}?archived=true"), 1).await[0],
            expected,
        );
        client.send_get(&format!("{list}?archived=maybe")).await.expect_invalid("archived");
        patch_item(item, json!({"paused": false})).await.expect_invalid("archived");
    }

    deployment.restart_and_audit().await;
    client.place_order("bo").await.expect_error(409, "paused");
    client.redeem_code("bo", "A1").await.expect_error(409, "paused");
    assert_eq!(client.pay_order(&order, "p").await["outcome"], "confirmed");
    for item @ (list, _) in items {
        assert_eq!(patch_item(item, json!({"archived": false})).await.json["state"], "paused");
        client.wait_for_list(list, 1).await;
        client.wait_for_list(&format!("{list}?archived=true"), 1).await;
        assert_eq!(patch_item(item, json!({"paused": false})).await.json["state"], "open");
    }
}
