//! A cluster on one topic, without faults. `failover` covers the faults.

use crate::support::*;

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn any_node_serves_requests_and_a_join_moves_only_the_new_assignment() {
    let mut cluster = TestCluster::from_first_node(Deployment::new_on_services(), 3);
    // During a key rotation, nodes sign with different keys.
    let old = cluster.nodes[0].settings["ADMIN_KEY"].clone();
    let new = make_unique_name();
    cluster.nodes[0].set_variable("ADMIN_KEY", &format!("{old},{new}"));
    cluster.nodes[1].set_variable("ADMIN_KEY", &format!("{new},{old}"));
    cluster.nodes[2].set_variable("ADMIN_KEY", &format!("{new},{old}"));
    let joining_node = cluster.nodes.pop().unwrap();
    cluster.start_nodes().await;
    let before = cluster.wait_until_balanced().await;
    let address = cluster.nodes.push_mut(joining_node).start_server().await.get_address();
    let after = cluster.wait_until_balanced().await;
    assert!(before.iter().zip(&after).all(|(old, new)| old == new || *new == address));

    let leader = cluster.find_leader().await;
    let local = &cluster.nodes[leader].client;
    let remote = cluster.get_other_client(leader);
    remote.put_campaign(json!({"stock": 1})).await.expect_status(201);
    remote.send_request("DELETE", "/v1/sales/mug", "").await.expect_status(204);
    let sale = remote.create_sale(100, json!({"product": {"list_price": 59.10}})).await;
    assert_eq!(
        local.send_get("/v1/sales/mug").await.expect_status(200)["product"],
        sale["product"]
    );
    let responses = run_concurrently(300, 100, async |buyer| {
        cluster.balancer.place_order(&buyer.to_string()).await
    })
    .await;
    let count_responses =
        |status| responses.iter().filter(|response| response.status == status).count();
    assert_eq!((count_responses(201), count_responses(409)), (100, 200));

    let order = &responses.iter().find(|response| response.status == 201).unwrap().json;
    let buyer =
        remote.with_credential(&cluster.nodes[0].sign_token(order["user"].as_str().unwrap()).await);
    assert_eq!(
        buyer
            .send_post("/v1/sales/mug/orders", json!({"expected_price": "9.9"}))
            .await
            .expect_status(200),
        *order
    );
    remote.with_buyer("stranger").get_order(order).await.expect_error(404, "not_found");
    remote.patch_sale(json!({"price": "1.001"})).await.expect_invalid("price");
    remote.patch_sale(json!({"name": "x".repeat(1_048_000)})).await.expect_invalid("name");
    remote
        .patch_sale(json!({"variants": vec![json!({"id": 1}); 116_000]}))
        .await
        .expect_invalid("variants");
    let paid = remote
        .post_order_action(order, "payments", json!({"payment_id": "p", "amount": "9.90"}))
        .await
        .expect_status(200);
    assert_eq!(local.get_order(order).await.expect_status(200), paid["order"]);
    assert!(remote.get_metric("seckill_forwarded_calls_total").await > Some(5.0));
    assert_eq!(remote.get_metric(r#"seckill_nodes{state="up"}"#).await, Some(3.0));

    wait_until_equal(0, async || remote.send_get("/v1/cluster").await.json["lag"].take()).await;
    cluster.nodes[0].wait_for_rows("SELECT count(*) FROM orders", &["100"]).await;
    buyer.send_get("/v1/cluster").await.expect_error(403, "forbidden");
    for node in &cluster.nodes {
        let get_assigned_count =
            async || node.client.get_metric("seckill_projection_partitions").await;
        wait_until_equal(true, async || matches!(get_assigned_count().await, Some(5.0 | 6.0)))
            .await;
    }
    for node in &cluster.nodes {
        run_campaign(&node.client).await;
    }
    cluster.nodes[0].wait_for_rows("SELECT count(*) FROM refunds", &["3"]).await;
    run_forwarded_batches(remote, local).await;
    wait_until_equal(0, async || remote.send_get("/v1/cluster").await.json["lag"].take()).await;
    cluster.nodes[0].run_command(&["audit"]).await.expect_success();
    cluster.nodes.remove(0).remove_resources().await;
}

/// `local` leads the sale `mug`, so `remote` forwards these batches, each in two parts.
async fn run_forwarded_batches(remote: &TestClient, local: &TestClient) {
    remote.change_stock(json!({"delta": 1050})).await.expect_status(200);
    let make_request = |index| make_order_request("mug", format!("batch-{index}"));
    let mut requests = Vec::from_iter((0..1100).map(make_request));
    requests.push(make_order_request("missing", "ana"));
    let results = remote.execute_batch("orders", &requests).await;
    assert_eq!(
        count_outcome_runs(&results),
        [("created", 1050), ("sold_out", 50), ("not_found", 1)]
    );
    for (result, local_result) in results.iter().zip(local.execute_batch("orders", &requests).await)
    {
        assert_eq!(result["body"], local_result["body"]);
    }

    let requests =
        Vec::from_iter(results[..1050].iter().map(|result| make_payment_request(&result["body"])));
    let results = remote.execute_batch("payments", &requests).await;
    assert_eq!(count_outcome_runs(&results), [("ok", 1050)]);
    let order = &results[1049]["body"]["order"];
    assert_eq!(local.get_order(order).await.expect_status(200), *order);
    assert_eq!(local.get_units().await, [0, 99, 1051]);
}

/// Orders, pays and partly refunds a cart of the sale `concert`. At most one node leads that sale,
/// so the others forward these calls.
async fn run_campaign(client: &TestClient) {
    let settings = json!({
        "name": "Concert", "price": "80", "currency": "EUR", "limit_per_user": null,
        "groups": [{"id": "venue", "stock": 20}],
        "variants": [
            {"id": "adult", "group": "venue"},
            {"id": "child", "group": "venue", "price": "40", "limit_per_user": 2},
        ],
    });
    let created = client.send_request("PUT", "/v1/sales/concert", settings.to_string()).await;
    assert!(matches!(created.status, 200 | 201), "{}", created.text);
    let [available_before, _, sold_before] = client.get_units_of("concert").await;

    let buyer = client.with_buyer(&make_unique_name());
    let post_cart = async |child_count| {
        let cart = make_cart(&[("adult", 1), ("child", child_count)]);
        let body = merge_fields(cart, json!({"metadata": {"row": 7}}));
        buyer.send_post("/v1/sales/concert/orders", body).await
    };
    post_cart(3).await.expect_rejection("limit_reached", Some("child"));
    let order = post_cart(2).await.expect_status(201);
    let payment = json!({"payment_id": order["order_no"], "amount": "165", "extra_amount": "5"});
    assert_fields(
        &client.post_payment(&order, payment).await.expect_status(200),
        json!({"outcome": "confirmed", "extra_amount": "5.00"}),
    );
    let refund =
        merge_fields(make_cart(&[("child", 1)]), json!({"refund_id": "r", "restock": true}));
    assert_fields(
        &client.post_refund(&order, refund).await.expect_status(200),
        json!({"status": "paid", "refunded_amount": "40.00", "metadata": {"row": 7}}),
    );
    assert_eq!(client.get_units_of("concert").await, [available_before - 2, 0, sold_before + 2]);
}

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn mismatched_admin_key_or_duplicate_address_is_logged() {
    let mut first = Deployment::new_on_services();
    let client = first.start_server().await;
    client.send_get("/v1/cluster/link").await.expect_error(401, "unauthenticated");

    let mut wrong_key_node = first.make_second_node();
    let mut process =
        wrong_key_node.set_variable("ADMIN_KEY", &make_unique_name()).spawn_command(&["serve"]);
    process.wait_for_line("it has another admin key or topic").await;
    drop(process);

    let _duplicate_address_node = first
        .make_second_node()
        .set_variable("ADVERTISE", &client.get_address())
        .spawn_command(&["serve"]);
    first.get_server().wait_for_line("give each node its own --advertise").await;
    first.remove_resources().await;
}

#[tokio::test]
async fn embedded_server_is_a_single_node_cluster() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    let nodes = json!([{"address": client.get_address(), "state": "up", "leads": 16}]);
    assert_eq!(client.send_get("/v1/cluster").await.expect_status(200)["nodes"], nodes);
    client.without_credential().send_get("/v1/cluster").await.expect_error(401, "unauthenticated");
}
