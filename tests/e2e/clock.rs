//! Steps of the system clock, made with libfaketime.

use std::fs;

use jiff::{SignedDuration, Timestamp};

use crate::support::*;

async fn preload_faketime(deployment: &mut Deployment, offset: &str) {
    let library = deployment.run_shell("faketime -m -f +0 printenv LD_PRELOAD").await;
    set_clock_offset(deployment, offset);
    let variables = [
        ("LD_PRELOAD", library.trim()),
        ("FAKETIME_TIMESTAMP_FILE", "clock-offset"),
        ("FAKETIME_NO_CACHE", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ];
    deployment.environment.extend(variables.map(|(name, value)| (name, Some(value.into()))));
}

fn set_clock_offset(deployment: &Deployment, offset: &str) {
    let [temporary, path] =
        ["clock-offset.new", "clock-offset"].map(|name| deployment.directory.path().join(name));
    fs::write(&temporary, offset).unwrap();
    fs::rename(temporary, path).unwrap();
}

fn format_time_in(hours: i64) -> String {
    (Timestamp::now() + SignedDuration::from_hours(hours)).to_string()
}

fn get_hours_until(time: &Value) -> i64 {
    time.as_str().unwrap().parse::<Timestamp>().unwrap().duration_since(Timestamp::now()).as_hours()
}

async fn wait_for_ignored_step(client: &TestClient, expected_days: f64) {
    let get_days = async || {
        client
            .get_metric("seckill_clock_step_seconds")
            .await
            .map(|seconds| (seconds / 86_400.0).round())
    };
    wait_until_equal(Some(expected_days), get_days).await;
}

#[tokio::test]
#[ignore = "needs libfaketime: use tests/run"]
async fn large_step_decides_nothing_until_the_operator_accepts_it() {
    let mut deployment = Deployment::new_embedded();
    let token = deployment.sign_token("bo").await;
    preload_faketime(deployment.set_variable("GRACE_SECONDS", "0"), "+0").await;
    let client = deployment.start_server().await;
    client.create_sale(9, json!({"ends_at": format_time_in(24), "limit_per_user": null})).await;
    client
        .put_sale("tee", 1, json!({"raffle": {"draws_at": format_time_in(24)}}))
        .await
        .expect_status(201);
    let reserved_order = client.place_order("ana").await.expect_status(201);

    for (offset, days) in [("+365d", 365.0), ("-365d", -365.0), ("+0", 0.0)] {
        set_clock_offset(&deployment, offset);
        wait_for_ignored_step(&client, days).await;
        let order = client
            .with_credential(&token)
            .with_idempotency_key(offset)
            .place_order("bo")
            .await
            .expect_status(201);
        assert_eq!(get_hours_until(&order["expires_at"]), 0);
        assert_eq!(
            client.get_order(&reserved_order).await.expect_status(200)["status"],
            "reserved"
        );
        client
            .with_buyer("ana")
            .send_post("/v1/sales/tee/orders", json!({}))
            .await
            .expect_error(409, "raffle_pending");
    }
    deployment.get_server().wait_for_line("POST /v1/clock/reset").await;

    set_clock_offset(&deployment, "+2d");
    wait_for_ignored_step(&client, 2.0).await;
    let reset = client.send_post("/v1/clock/reset", json!({})).await.expect_status(200);
    assert_eq!((get_hours_until(&reset["server_time"]), &reset["reset_count"]), (47, &json!(0)));
    client.place_order("cy").await.expect_error(409, "ended");
    client.wait_for_status(&reserved_order, "expired").await;
    wait_for_ignored_step(&client, 0.0).await;
}

#[tokio::test]
#[ignore = "needs libfaketime: use tests/run"]
async fn reset_repairs_items_and_holds_that_were_dated_in_the_future() {
    let mut deployment = Deployment::new_embedded();
    preload_faketime(&mut deployment, "+365d").await;
    let client = deployment.start_server().await;
    client.create_sale(900, json!({"hold_seconds": 9000})).await;
    // More holds than one timer step can correct.
    let orders = run_concurrently(300, 30, async |buyer| {
        client.place_order(&buyer.to_string()).await.expect_status(201)
    })
    .await;
    client.patch_sale(json!({"ends_at": format_time_in(24)})).await.expect_status(200);
    client.create_draw(json!([{"id": "a", "prize": "Pin", "stock": 1}]), &["A1"]).await;

    deployment.environment.clear();
    deployment.kill_and_restart().await;
    deployment.get_server().wait_for_line("dated in the future").await;
    assert_eq!(client.get_metric("seckill_clock_items_ahead").await, Some(2.0));
    client.place_order("ana").await.expect_error(409, "ended");

    assert_eq!(
        client.send_post("/v1/clock/reset", json!({})).await.expect_status(200)["reset_count"],
        2
    );
    deployment.kill_and_restart().await;
    assert_eq!(
        get_hours_until(&client.place_order("ana").await.expect_status(201)["created_at"]),
        0
    );
    assert_eq!(
        get_hours_until(&client.redeem_code("ana", "A1").await.expect_status(201)["created_at"]),
        0
    );
    deployment
        .wait_for_rows(
            "SELECT count(*) FROM orders WHERE expires_at < datetime('now', '+3 hours')",
            &["301"],
        )
        .await;
    assert_eq!(
        get_hours_until(&client.get_order(&orders[0]).await.expect_status(200)["expires_at"]),
        2
    );
    assert_eq!(client.get_metric("seckill_clock_items_ahead").await, Some(0.0));
    assert_eq!(
        client.send_post("/v1/clock/reset", json!({})).await.expect_status(200)["reset_count"],
        0
    );
    deployment.run_command(&["audit"]).await.expect_success();
}
