//! The orders database in production setups: TLS, grants, failovers and operator-defined indexes.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::support::*;

test_on_both_backends![
    unique_index_makes_a_dead_letter_and_changes_no_other_row,
    rebuild_recreates_dropped_tables_with_later_migrations
];

async fn unique_index_makes_a_dead_letter_and_changes_no_other_row(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(9, json!({"limit_per_user": null})).await;
    client.with_idempotency_key("1").place_order("ana").await.expect_status(201);
    deployment.wait_for_rows("SELECT count(*) FROM orders", &["1"]).await;
    deployment.query_sql("CREATE UNIQUE INDEX one_each ON orders (user_id)").await;
    deployment.query_sql("CREATE UNIQUE INDEX one_cause ON stock_ledger (cause)").await;
    client
        .pay_order(
            &client.with_idempotency_key("2").place_order("ana").await.expect_status(201),
            "p",
        )
        .await;

    let count_dead_letters = "SELECT table_name, count(*) FROM dead_letters WHERE lower(error) LIKE '%unique%' GROUP BY 1 ORDER BY 1";
    deployment.wait_for_rows(count_dead_letters, &["orders|2", "stock_ledger|1"]).await;
    assert_eq!(deployment.query_sql("SELECT status FROM orders").await, ["reserved"]);
}

async fn rebuild_recreates_dropped_tables_with_later_migrations(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(1, json!({})).await;
    client.pay_order(&client.place_order("ana").await.expect_status(201), "p").await;
    deployment.stop_server().await.expect_success();
    for corruption in
        ["SELECT 1", "DROP TABLE payments", "DROP TABLE log_positions", "DELETE FROM log_positions"]
    {
        deployment.query_sql(corruption).await;
        deployment.run_command(&["project", "--rebuild"]).await.expect_success();
        assert_eq!(
            deployment.query_sql("SELECT payment_id, is_settled FROM payments").await,
            ["p|0"],
            "{corruption}"
        );
    }
    deployment.run_command(&["audit"]).await.expect_success();
}

fn make_deployment_with_mysql() -> Deployment {
    let mut deployment = Deployment::new_embedded();
    deployment.set_variable("DATABASE", &Deployment::make_database_url(&make_unique_name()));
    deployment
}

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn migration_that_took_effect_before_a_crash_counts_as_applied() {
    let mut deployment = make_deployment_with_mysql();
    deployment.start_server().await.create_sale(1, json!({})).await;
    deployment.stop_server().await.expect_success();
    deployment.query_sql("DELETE FROM _sqlx_migrations WHERE version > 17; UPDATE _sqlx_migrations SET success = FALSE WHERE version = 17").await;
    deployment.start_server().await.place_order("ana").await.expect_status(201);
    deployment.wait_for_rows("SELECT user_id FROM orders", &["ana"]).await;
    assert_eq!(
        deployment
            .query_sql(
                "SELECT count(*) FROM _sqlx_migrations WHERE success AND version BETWEEN 17 AND 19"
            )
            .await,
        ["3"]
    );
    deployment.kill_server();
    deployment.drop_database().await;
}

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn account_without_ddl_rights_projects_and_rebuilds_a_current_schema() {
    let mut deployment = Deployment::new_embedded();
    let mut mysql = DedicatedService::new_mysql();
    mysql.start_service().await;
    deployment
        .set_variable("DATABASE", &mysql.get_mysql_url())
        .start_server()
        .await
        .create_sale(1, json!({}))
        .await;
    deployment.stop_server().await.expect_success();
    deployment.query_sql("CREATE USER app@'127.0.0.1' IDENTIFIED BY 'dml'; GRANT SELECT, INSERT, UPDATE, DELETE ON shop.* TO app@'127.0.0.1'").await;

    deployment.set_variable(
        "DATABASE",
        &mysql.get_mysql_url().replace("seckill:seckill-test", "app:dml"),
    );
    deployment.start_server().await.place_order("ana").await.expect_status(201);
    deployment.wait_for_rows("SELECT user_id FROM orders", &["ana"]).await;
    deployment.run_command(&["project", "--rebuild"]).await.expect_success();
}

#[tokio::test]
#[ignore = "needs MySQL and openssl: use tests/run"]
async fn certificate_is_checked_against_the_given_ca() {
    let mut deployment = Deployment::new_embedded();
    let mut mysql = DedicatedService::new_mysql();
    deployment.create_certificate(mysql.directory.path()).await;
    deployment.create_certificate(deployment.directory.path()).await;
    let [certificate, key] =
        ["cert.pem", "key.pem"].map(|name| mysql.directory.path().join(name).display().to_string());
    mysql.add_arguments(&[&format!("--ssl-cert={certificate}"), &format!("--ssl-key={key}")]);
    mysql.start_service().await;
    let url = mysql.get_mysql_url();

    deployment.set_variable("DATABASE", &format!("{url}?ssl_mode=verify_identity"));
    deployment.run_command(&["serve"]).await.expect_failure("unknown parameter \"ssl_mode\"");
    let client =
        deployment.set_variable("DATABASE", &format!("{url}?ssl-ca=cert.pem")).start_server().await;
    assert_contains(
        &deployment.get_server().wait_for_line("certificate verify failed").await,
        "ssl-mode=required",
    );
    client.send_get("/v1/orders").await.expect_error(503, "unavailable");
    deployment
        .set_variable("DATABASE", &format!("{url}?ssl-ca={certificate}"))
        .kill_and_restart()
        .await;
    client.send_get("/v1/orders").await.expect_status(200);
}

/// Like a DNS name or a proxy, it sends new connections to `target` and leaves open ones alone.
async fn start_proxy(target: Arc<Mutex<String>>) -> (String, AbortOnDropHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let task = tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let target = target.lock().clone();
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(target).await?)
                    .await
            });
        }
    });
    (address, AbortOnDropHandle::new(task))
}

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn projector_and_lists_leave_a_demoted_primary() {
    let mut deployment = Deployment::new_embedded();
    let mut old_primary = DedicatedService::new_mysql();
    let mut new_primary = DedicatedService::new_mysql();
    tokio::join!(old_primary.start_service(), new_primary.start_service());
    let target = Arc::new(Mutex::new(old_primary.get_address()));
    let (address, _proxy) = start_proxy(Arc::clone(&target)).await;
    let client = deployment
        .set_variable(
            "DATABASE",
            &old_primary.get_mysql_url().replace(&old_primary.get_address(), &address),
        )
        .start_server()
        .await;
    client.create_sale(9, json!({})).await;
    client.place_order("ana").await.expect_status(201);
    let count_listed =
        async || client.send_get("/v1/orders").await.json["data"].as_array().map(Vec::len);
    wait_until_equal(Some(1), count_listed).await;

    deployment
        .query_sql("SET GLOBAL read_only = ON /*!50708 , GLOBAL super_read_only = ON */")
        .await;
    *target.lock() = new_primary.get_address();
    client.place_order("bo").await.expect_status(201);
    deployment.wait_for_rows("SELECT count(*) FROM orders", &["2"]).await;
    wait_until_equal(Some(2), count_listed).await;
}
