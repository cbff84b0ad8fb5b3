//! The SQL projection is derived from the log, so it may lag, be unavailable or be dropped.

use crate::support::*;

test_on_both_backends![
    standalone_projector_populates_the_database,
    dropped_database_is_rebuilt,
    corrupt_database_stops_only_the_projector
];

async fn standalone_projector_populates_the_database(deployment: &mut Deployment) {
    let client = deployment.set_variable("NO_PROJECT", "true").start_server().await;
    client.create_sale(5, json!({})).await;
    let order = client.place_order("ana").await.expect_status(201);
    assert_eq!(client.send_get("/v1/orders").await.expect_status(200)["data"], json!([]));

    let projector = deployment.spawn_command(&["project"]);
    deployment.wait_for_rows("SELECT status FROM orders", &["reserved"]).await;
    client.pay_order(&order, "p").await;
    deployment.wait_for_rows("SELECT status FROM orders", &["paid"]).await;
    projector.send_signal(rustix::process::Signal::TERM);
    projector.wait_for_exit().await.expect_success();
}

async fn dropped_database_is_rebuilt(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(5, json!({})).await;
    client.pay_order(&client.place_order("ana").await.expect_status(201), "p").await;
    deployment.wait_for_rows("SELECT status FROM orders", &["paid"]).await;
    let expected_rows = deployment.query_sql("SELECT * FROM orders").await;

    deployment.drop_database().await;
    deployment.wait_for_rows("SELECT * FROM orders", &expected_rows).await;
    deployment.kill_server();
    deployment.drop_database().await;
    deployment.start_server().await;
    deployment.wait_for_rows("SELECT * FROM orders", &expected_rows).await;
}

async fn corrupt_database_stops_only_the_projector(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(5, json!({})).await;
    deployment.wait_for_rows("SELECT count(*) FROM sales", &["1"]).await;
    deployment.query_sql("UPDATE log_positions SET next_offset = next_offset + 1000").await;
    deployment.get_server().wait_for_line("`project --rebuild` refills it").await;
    client.place_order("ana").await.expect_status(201);
    deployment.run_command(&["project", "--rebuild"]).await.expect_success();
    client.place_order("bo").await.expect_status(201);
    deployment.wait_for_rows("SELECT count(*) FROM orders", &["2"]).await;
}

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn orders_succeed_while_mysql_is_down_at_startup_or_under_load() {
    let mut deployment = Deployment::new_embedded();
    let mut mysql = DedicatedService::new_mysql();
    let client = deployment.set_variable("DATABASE", &mysql.get_mysql_url()).start_server().await;
    let load = BackgroundLoad::start(&client).await;
    for _ in 0..2 {
        mysql.kill_service();
        load.wait_for_more_orders(200).await;
        client.send_get("/v1/orders").await.expect_error(503, "unavailable");
        client.send_get("/readyz").await.expect_status(200);
        wait_until_equal(true, async || {
            client.get_metric("seckill_projection_lag_seconds").await > Some(0.5)
        })
        .await;

        mysql.start_service().await;
        wait_until_equal(Some(1.0), async || client.get_metric("seckill_projection_up").await)
            .await;
    }
    load.stop_and_verify(&deployment).await;
    client.send_get("/v1/orders").await.expect_status(200);
    assert!(
        !deployment.stop_server().await.stderr.contains("seckill-test"),
        "the password was logged"
    );
}

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn interrupted_migration_is_rerun() {
    let mut deployment = Deployment::new_on_services();
    deployment.start_server().await;
    deployment.wait_for_rows("SELECT count(*) FROM log_positions", &["16"]).await;
    deployment.kill_server();
    deployment.query_sql("DROP TABLE orders; UPDATE _sqlx_migrations SET success = FALSE WHERE description = 'orders'").await;
    deployment.start_server().await;
    deployment.wait_for_rows("SELECT count(*) FROM orders", &["0"]).await;
    deployment.remove_resources().await;
}
