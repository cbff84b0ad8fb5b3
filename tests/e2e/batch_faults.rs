//! Batches under concurrency, overload, a blocked log and `kill -9`.

use std::{cell::Cell, collections::BTreeSet, ops::Range};

use sqlx::{Connection, SqliteConnection};

use crate::support::*;

test_on_both_backends![kill_during_batches_loses_and_duplicates_no_order];

fn make_order_requests(buyers: Range<usize>) -> Vec<Value> {
    buyers.map(|buyer| make_order_request("mug", buyer)).collect()
}

/// Blocks every commit of the embedded log until the returned connection is closed.
async fn lock_log(deployment: &Deployment) -> SqliteConnection {
    let path = deployment.get_data_path("log.sqlite");
    let mut connection = SqliteConnection::connect(path.to_str().unwrap()).await.unwrap();
    sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut connection).await.unwrap();
    connection
}

/// Resends the whole batch until no result is a 503.
async fn place_orders_with_retries(client: &TestClient, requests: &[Value]) -> Vec<Value> {
    wait_until(async || {
        let body = json!({"requests": requests});
        let results =
            client.send_with_retries("POST", "/v1/batch/orders", body).await.expect_results();
        match results.iter().find(|result| result["status"] == 503) {
            Some(result) => Err(result.to_string()),
            None => Ok(results),
        }
    })
    .await
}

#[tokio::test]
async fn concurrent_batches_and_single_orders_do_not_oversell() {
    let (mut deployment, client) = start_campaign(json!({"stock": 1000})).await;
    // Adjacent batches share half of their requests.
    let batches = run_concurrently(12, 12, async |index| {
        client.execute_batch("orders", &make_order_requests(index * 100..index * 100 + 200)).await
    });
    let single_orders = run_concurrently(100, 10, async |buyer| {
        client.place_order(&format!("single-{buyer}")).await
    });
    let (batches, responses) = tokio::join!(batches, single_orders);

    let single_results =
        responses.iter().map(|response| json!({"status": response.status, "body": response.json}));
    let results = Vec::from_iter(batches.into_iter().flatten().chain(single_results));
    let (accepted, rejected): (Vec<_>, Vec<_>) =
        results.into_iter().partition(|result| result["body"]["order_no"].is_string());
    assert_eq!(count_outcome_runs(&rejected), [("sold_out", rejected.len())]);
    assert_eq!(accepted.iter().filter(|result| result["status"] == 201).count(), 1000);
    for field in ["order_no", "user"] {
        let values =
            BTreeSet::from_iter(accepted.iter().map(|result| result["body"][field].as_str()));
        assert_eq!(values.len(), 1000, "distinct values of {field}");
    }
    assert_eq!(client.get_units().await, [0, 1000, 0]);
    deployment.restart_and_audit().await;
}

#[tokio::test]
async fn exhausted_budget_of_order_batches_rejects_no_payment_or_single_order() {
    let (deployment, client) = start_campaign(json!({"stock": 2})).await;
    let order = client.place_order("ana").await.expect_status(201);
    client.pay_order(&order, order["order_no"].as_str().unwrap()).await;
    // In another partition than `mug`.
    client.put_sale("cap", 1_000_000, json!({})).await.expect_status(201);

    // These calls change nothing, so they are admitted and completed while the log is blocked.
    let send_other_calls = async || {
        let payment = json!({"payment_id": order["order_no"]});
        assert_eq!(client.post_payment(&order, payment).await.expect_status(200)["repeat"], true);
        let results = client.execute_batch("payments", &[make_payment_request(&order)]).await;
        assert_eq!(results[0]["body"]["repeat"], true, "{results:?}");
        client
            .post_order("bo", json!({"quantity": 2}))
            .await
            .expect_error(409, "insufficient_stock");
    };
    // A partition rejects all calls once a commit has taken 2 s, so a slow attempt is repeated.
    wait_until(async || run_with_exhausted_budget(&deployment, &send_other_calls).await).await;
}

/// Fills the budget of order batches with batches for the sale `cap`, and runs `action`. Returns
/// `Err` unless the budget was exhausted throughout.
async fn run_with_exhausted_budget(
    deployment: &Deployment,
    action: impl AsyncFn(),
) -> Result<(), String> {
    let client = deployment.client.with_minimal_results();
    let [_, reserved_before, _] = client.get_units_of("cap").await;
    // 32 bodies with this padding fit the budget of 32 MiB.
    let padding = " ".repeat(1_040_000);
    let completed_count = Cell::new(0);
    let log_lock = lock_log(deployment).await;
    let batches = run_concurrently(33, 33, async |_| {
        let request = make_order_request("cap", make_unique_name());
        let body = format!(r#"{{"requests": [{request}{padding}]}}"#);
        let response = client.send_request("POST", "/v1/batch/orders", body).await;
        completed_count.update(|count| count + 1);
        response
    });
    let run_action = async {
        wait_until_equal(true, async || completed_count.get() > 0).await;
        action().await;
        let completed_count = completed_count.get();
        log_lock.close().await.unwrap();
        completed_count
    };
    let (responses, completed_count) = tokio::join!(batches, run_action);
    let (accepted, mut rejected): (Vec<_>, Vec<_>) =
        responses.into_iter().partition(|response| response.status == 200);
    let results =
        Vec::from_iter(accepted.into_iter().map(|response| response.expect_results().remove(0)));
    let outcome_runs = count_outcome_runs(&results);
    if completed_count > 1 || outcome_runs != [("created", 32)] {
        return Err(format!(
            "{completed_count} batches completed early; outcomes: {outcome_runs:?}"
        ));
    }
    let rejection = rejected.remove(0);
    assert_eq!(rejection.headers["retry-after"], "1");
    rejection.expect_error(503, "overloaded");
    assert_eq!(client.get_units_of("cap").await[1], reserved_before + 32);
    Ok(())
}

#[tokio::test]
async fn requests_after_an_unconfirmed_part_are_unavailable() {
    let (deployment, client) = start_campaign(json!({"stock": 2000})).await;
    let requests = make_order_requests(0..1100);
    let log_lock = lock_log(&deployment).await;
    let results = client.execute_batch("orders", &requests).await;
    log_lock.close().await.unwrap();
    assert_eq!(count_outcome_runs(&results), [("outcome_unknown", 1024), ("unavailable", 76)]);
    assert_fields(&results[1024], json!({"status": 503, "retry_after": 1}));

    let unavailable_results = place_orders_with_retries(&client, &requests[1024..]).await;
    assert_eq!(count_outcome_runs(&unavailable_results), [("created", 76)]);
    place_orders_with_retries(&client, &requests).await;
    assert_eq!(client.get_units().await, [900, 1100, 0]);
}

async fn kill_during_batches_loses_and_duplicates_no_order(deployment: &mut Deployment) {
    const BATCH_SIZE: usize = 1100;
    const STOCK: usize = 1_000_000;
    let client = deployment.start_server().await.with_minimal_results();
    client.put_campaign(json!({"stock": STOCK})).await.expect_status(201);
    let make_batch = |index| make_order_requests(index * BATCH_SIZE..(index + 1) * BATCH_SIZE);

    let (sent_count, acknowledged_count) = (Cell::new(0), Cell::new(0));
    let load = run_concurrently(3, 3, async |_| {
        let mut acknowledged_batches = Vec::new();
        loop {
            let batch_index = sent_count.replace(sent_count.get() + 1);
            let response = client.post_batch("orders", &make_batch(batch_index)).await;
            if response.status == 0 {
                return acknowledged_batches;
            }
            let results = response.expect_results();
            acknowledged_count.update(|count| count + usize::from(results[0]["status"] == 201));
            acknowledged_batches.push((batch_index, results));
        }
    });
    let kill = async {
        let series = r#"seckill_queue_depth{lane="batch_orders"}"#;
        wait_until_equal(true, async || {
            acknowledged_count.get() >= 2 && client.get_metric(series).await > Some(0.0)
        })
        .await;
        deployment.kill_server();
    };
    let (acknowledged_batches, ()) = tokio::join!(load, kill);
    deployment.start_server().await;

    let retried_batches = run_concurrently(sent_count.get(), 1, async |batch_index| {
        place_orders_with_retries(&client, &make_batch(batch_index)).await
    })
    .await;
    for (batch_index, results) in acknowledged_batches.into_iter().flatten() {
        for (result, retried_result) in results.iter().zip(&retried_batches[batch_index]) {
            if result["status"] != 503 {
                assert_eq!(*retried_result, json!({"status": 200, "body": result["body"]}));
            }
        }
    }
    let order_count = sent_count.get() * BATCH_SIZE;
    assert_eq!(
        client.get_units().await,
        [STOCK - order_count, order_count, 0].map(|units| units as u64)
    );
    let sql = "SELECT count(*), count(DISTINCT user_id) FROM orders";
    deployment.wait_for_rows(sql, &[format!("{order_count}|{order_count}")]).await;
    deployment.run_command(&["audit"]).await.expect_success();
}
