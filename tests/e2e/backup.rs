//! The manual's backup commands, and the files that a clean stop leaves.

use crate::support::*;

#[tokio::test]
#[ignore = "needs sqlite3: use tests/run"]
async fn backup_command_can_be_repeated_and_a_clean_stop_leaves_complete_files() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.unset_variable("DATA_DIR").start_server().await;
    client.create_sale(9, json!({})).await;
    let backup = read_code_block("docs/promises.md", "## Backup and restore", "sh");
    for buyer in ["ana", "bo"] {
        client.place_order(buyer).await.expect_status(201);
        client.send_get("/v1/orders").await.expect_status(200);
        deployment.run_shell(&backup).await;
    }
    deployment.stop_server().await.expect_success();
    assert!(!deployment.run_shell("ls seckill-data").await.contains("-wal"));
    let count_copied_orders =
        "cp seckill-data/orders.sqlite copy && sqlite3 copy 'SELECT count(*) FROM orders'";
    assert_eq!(deployment.run_shell(count_copied_orders).await, "2\n");

    deployment.run_shell("mkdir restored && cp backup.sqlite restored/log.sqlite").await;
    assert_eq!(
        deployment.set_variable("DATA_DIR", "restored").start_server().await.get_units().await,
        [7, 2, 0]
    );
}
