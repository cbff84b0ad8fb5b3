//! Settings, secrets, health checks, metrics and shutdown.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::*;

test_on_both_backends![
    graceful_shutdown_under_load_projects_every_order,
    metrics_reflect_sale_activity
];

fn write_config(deployment: &mut Deployment, toml: &str) {
    fs::write(deployment.directory.path().join("seckill.toml"), toml).unwrap();
    deployment.set_variable("CONFIG", "seckill.toml");
}

#[tokio::test]
async fn secrets_are_generated_once_and_kept_private() {
    let mut deployment = Deployment::new_embedded();
    deployment
        .unset_variable("ADMIN_KEY")
        .unset_variable("JWT_SECRET")
        .set_variable("LOG_LEVEL", "trace");
    deployment.run_command(&["token", "--user", "ana"]).await.expect_failure("SECKILL_JWT_SECRET");
    let client = deployment.start_server().await;
    let [key, secret] = ["admin-key", "jwt-secret"].map(|name| {
        assert_eq!(
            fs::metadata(deployment.get_data_path(name)).unwrap().permissions().mode() & 0o777,
            0o600
        );
        fs::read_to_string(deployment.get_data_path(name)).unwrap().trim().to_owned()
    });
    client.with_credential(&key).create_sale(1, json!({})).await;
    let token = deployment.sign_token("ana").await;

    let ProcessOutput { stdout, stderr, .. } = deployment.stop_server().await;
    assert_contains(&stdout, deployment.get_data_path("admin-key").to_str().unwrap());
    assert!(
        [&key, &secret].iter().all(|secret| !stdout.contains(*secret) && !stderr.contains(*secret))
    );
    deployment.start_server().await;
    client.with_credential(&token).place_order("ana").await.expect_status(201);
    assert_eq!(client.with_credential(&key).get_units().await, [0, 1, 0]);
}

#[tokio::test]
async fn flag_overrides_variable_which_overrides_file() {
    let mut deployment = Deployment::new_embedded();
    let key = deployment.settings["ADMIN_KEY"].clone();
    write_config(
        &mut deployment,
        &format!(
            "data_dir = 'of-file'\nno_project = true\nadmin_key = ['{key}', '{}']",
            "k".repeat(16)
        ),
    );
    deployment.unset_variable("ADMIN_KEY").set_variable("DATA_DIR", "of-variable");
    let read_log_path_line = async |mut server: Process| server.wait_for_line("log.sqlite").await;
    assert_contains(
        &read_log_path_line(deployment.spawn_command(&["serve", "--data-dir", "of-flag"])).await,
        "of-flag/",
    );
    assert_contains(
        &read_log_path_line(deployment.spawn_command(&["serve"])).await,
        "of-variable/",
    );
    assert_contains(
        &read_log_path_line(deployment.unset_variable("DATA_DIR").spawn_command(&["serve"])).await,
        "of-file/",
    );
    deployment.start_server().await.create_sale(1, json!({})).await;
}

#[tokio::test]
async fn example_config_is_valid_with_every_line_uncommented() {
    let mut deployment = Deployment::new_embedded();
    let example = include_str!("../../config/seckill.toml");
    for text in [example.to_owned(), example.replace("\n#: ", "\n")] {
        write_config(&mut deployment, &text);
        assert_eq!(deployment.sign_token("ana").await.split('.').count(), 3);
    }
}

#[tokio::test]
async fn invalid_setting_is_reported_without_its_secret() {
    for (toml, cause) in [
        ("listne = 'x'", "unknown key `listne`"),
        ("data-dir = 'x'", "write it as `data_dir`"),
        ("[tenant.acme]\njwt_secret = 'hush'", "unknown key `tenant`"),
        ("\nadmin_key = \"hush", "line 2"),
        ("grace_seconds = 'soon'", "--grace-seconds"),
        ("admin_key = 'hush'", "SECKILL_ADMIN_KEY (admin_key) must be 16 characters or more"),
        ("jwt_secret = 'hush-hush-hush-hush'", "32 characters or more"),
        ("database = 'postgres://u:hush@127.0.0.1/db'", "--database must look like mysql://"),
        ("database = 'mysql://127.0.0.1:1/hush@127.0.0.1/db'", "percent-encoded"),
        ("kafka = '127.0.0.1:1'", "set SECKILL_ADMIN_KEY"),
        ("kafka = '127.0.0.1:1'\ntopic = 'a b'", "--topic"),
        ("kafka = '127.0.0.1:1'\n[librdkafka]\nacks = 1", "acks is seckill's own"),
        ("kafka = '127.0.0.1:1'\n[librdkafka]\nsasl.pasword = 'hush'", "sasl.pasword"),
    ] {
        let mut deployment = Deployment::new_embedded();
        write_config(deployment.unset_variable("ADMIN_KEY").unset_variable("JWT_SECRET"), toml);
        assert!(
            !deployment.run_command(&["serve"]).await.expect_failure(cause).contains("hush"),
            "{toml}"
        );
    }
    let mut deployment = Deployment::new_embedded();
    deployment
        .run_command(&["serve", "--kafka", "127.0.0.1:1", "--listen", "0.0.0.0:0"])
        .await
        .expect_failure("--advertise");
    deployment.run_command(&["token"]).await.expect_failure("--user or --machine");
    deployment
        .run_command(&["token", "--user", "ana", "--tenant", "acme"])
        .await
        .expect_failure("no tenant acme");
    write_config(
        deployment.set_variable("DATABASE", "mysql://u:hush@127.0.0.1/a"),
        "database = 'mysql://u:hush@127.0.0.1/b'",
    );
    assert!(!deployment.run_command(&["serve", "--help"]).await.expect_success().contains("hush"));
}

#[tokio::test]
async fn second_server_cannot_share_a_data_dir_or_port() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    deployment.run_command(&["serve"]).await.expect_failure("in use by another `seckill serve`");
    deployment
        .make_second_node()
        .run_command(&["serve", "--listen", &client.get_address()])
        .await
        .expect_failure("cannot listen on");
    client.create_sale(1, json!({})).await;
}

#[tokio::test]
async fn log_format_can_be_json() {
    let mut deployment = Deployment::new_embedded();
    deployment.set_variable("LOG_FORMAT", "json").start_server().await;
    let lines = deployment.stop_server().await.stderr;
    let messages: Vec<Value> = lines
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["message"].take())
        .collect();
    assert_eq!(messages, ["listening for the API", "ready", "stopping"]);
}

async fn graceful_shutdown_under_load_projects_every_order(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(1_000_000, json!({})).await;
    let load = run_concurrently(32, 32, async |worker| {
        let mut order_count = 0;
        loop {
            match client.place_order(&format!("u{worker}-{order_count}")).await {
                TestResponse { status: 0, .. } => return order_count,
                reply => drop(reply.expect_status(201)),
            }
            order_count += 1;
        }
    });
    let stop = async {
        wait_until_equal(true, async || client.get_units().await[1] > 300).await;
        deployment.stop_server().await.expect_success();
    };
    let order_count: u64 = tokio::join!(load, stop).0.into_iter().sum();
    // The counts are equal only if every committed order also got its response.
    assert_eq!(
        deployment.query_sql("SELECT count(*) FROM orders").await,
        [order_count.to_string()]
    );
    assert_eq!(deployment.start_server().await.get_units().await[1], order_count);
}

async fn metrics_reflect_sale_activity(deployment: &mut Deployment) {
    let client = deployment.set_variable("METRICS_LISTEN", "127.0.0.1:0").start_server().await;
    client.without_credential().send_get("/healthz").await.expect_status(200);
    client.without_credential().send_request("HEAD", "/readyz", "").await.expect_status(200);
    client.create_sale(2, json!({})).await;
    run_concurrently(5, 5, async |buyer| client.place_order(&format!("u{buyer}")).await).await;

    let metrics_client = TestClient::new("").without_credential();
    metrics_client.set_addresses(
        deployment
            .get_server()
            .wait_for_line("listening for metrics")
            .await
            .split("address=")
            .nth(1)
            .map(Into::into),
    );
    metrics_client.send_get("/v1/sales/mug").await.expect_error(404, "not_found");
    let route = r#"route="POST /v1/sales/{sale}/orders""#;
    let stock = r#"seckill_stock_units{tenant="default",sale="mug",part="reserved"}"#;
    for (series, value) in [
        (format!(r#"seckill_answers_total{{{route},outcome="created"}}"#).as_str(), 2.0),
        (&format!(r#"seckill_answers_total{{{route},outcome="sold_out"}}"#), 3.0),
        (&format!("seckill_request_seconds_count{{{route}}}"), 5.0),
        (stock, 2.0),
        ("seckill_frame_events_sum", 3.0),
        (r#"seckill_queue_depth{lane="crowd"}"#, 0.0),
        ("seckill_partitions_led", 16.0),
        ("seckill_projection_lag_records", 0.0),
        ("seckill_projection_lag_seconds", 0.0),
    ] {
        wait_until_equal(Some(value), async || metrics_client.get_metric(series).await).await;
    }
    for series in
        ["seckill_commit_seconds_sum", "seckill_frame_bytes_sum", "seckill_replay_seconds"]
    {
        assert!(client.get_metric(series).await > Some(0.0), "{series}");
    }
    let frame_count = client.get_metric("seckill_frame_events_count").await;
    let lease_expires_at =
        json!((jiff::Timestamp::now() + jiff::SignedDuration::from_secs(1)).to_string());
    wait_until_past(&lease_expires_at).await;
    assert_eq!(
        client.get_metric("seckill_frame_events_count").await,
        frame_count,
        "a scrape wrote to the log"
    );
    client.patch_sale(json!({"ends_at": "2020-01-01T00:00:00Z"})).await.expect_status(200);
    wait_until_equal(None, async || client.get_metric(stock).await).await;
}
