//! A payment succeeds while logging, large responses, lists or the disk are exhausted.

use std::process::{Child, Stdio};

use sqlx::{Connection, MySqlConnection};
use tokio::{io::AsyncWriteExt, net::TcpSocket};

use crate::support::*;

const OTHER_KEY: &str = "the-key-of-another-tenant";

test_on_both_backends![every_payment_filter_uses_an_index];

fn configure_other_tenant(deployment: &mut Deployment) -> &mut Deployment {
    deployment.write_config(&format!(
        "tenants.other.keys = [{{ secret = '{OTHER_KEY}', role = 'manage' }}]"
    ))
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn full_output_pipe_blocks_nothing_and_repeated_errors_are_rate_limited() {
    let mut deployment = Deployment::new_embedded();
    let address = format!("127.0.0.1:{}", find_stable_port());
    deployment
        .set_variable("LISTEN", &address)
        .set_variable("DATABASE", &get_mysql_url().replace("seckill-test", "wrong"));
    let (_unread, pipe) = std::io::pipe().unwrap();
    let capacity = rustix::pipe::fcntl_getpipe_size(&pipe).unwrap();
    std::io::Write::write_all(&mut &pipe, &vec![b'\n'; capacity]).unwrap();
    let mut command = deployment.make_command(env!("CARGO_BIN_EXE_seckill"));
    command.arg("serve").stdin(Stdio::null()).stdout(pipe.try_clone().unwrap()).stderr(pipe);
    let mut server = KillOnDrop(command.spawn().unwrap());
    let client = deployment.client.clone();
    client.set_addresses([address]);
    client.send_with_retries("GET", "/readyz", json!({})).await.expect_status(200);

    client.create_sale(1, json!({})).await;
    let order = client.place_order("ana").await.expect_status(201);
    run_concurrently(300, 4, async |_| {
        client.send_get("/v1/orders").await.expect_error(503, "unavailable")
    })
    .await;
    assert_eq!(client.pay_order(&order, "p").await["outcome"], "confirmed");
    let series = r#"seckill_log_lines_dropped_total{cause="rate_limited"}"#;
    wait_until_equal(true, async || client.get_metric(series).await > Some(0.0)).await;

    rustix::process::kill_process(
        rustix::process::Pid::from_child(&server.0),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    assert!(
        wait_until(async || server.0.try_wait().unwrap().ok_or("the server is still running"))
            .await
            .success()
    );
}

#[tokio::test]
async fn unread_responses_exhaust_only_their_own_budget_and_time_out() {
    let mut deployment = Deployment::new_embedded();
    let client = configure_other_tenant(&mut deployment).start_server().await;
    let other = client.with_credential(OTHER_KEY);
    // A list of about 8 MB, which is more than a socket buffers.
    let settings = json!({"product": {"text": "x".repeat(4000)}, "variants": Vec::from_iter((0..400).map(|id| json!({"id": format!("{id:064}"), "stock": 1})))});
    let mut sale = json!({"name": "Mug", "price": "1", "currency": "USD"});
    sale.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    run_concurrently(120, 8, async |id| {
        client
            .send_request("PUT", &format!("/v1/sales/{id}"), sale.to_string())
            .await
            .expect_status(201)
    })
    .await;
    other.send_request("PUT", "/v1/sales/large", sale.to_string()).await.expect_status(201);
    client.create_sale(1, json!({})).await;
    let order = client.place_order("ana").await.expect_status(201);
    deployment.wait_for_rows("SELECT count(*) FROM orders", &["1"]).await;

    let request = format!(
        "GET /v1/sales?limit=1000 HTTP/1.1\r\nAuthorization: {}\r\n\r\n",
        client.get_authorization()
    );
    let mut unread_streams = Vec::new();
    wait_until(async || {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(4096).unwrap();
        let stream = unread_streams
            .push_mut(socket.connect(client.get_address().parse().unwrap()).await.unwrap());
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.readable().await.unwrap();
        let mut status_line = [0; 12];
        stream.peek(&mut status_line).await.unwrap();
        (status_line == *b"HTTP/1.1 503").then_some(()).ok_or("the budget is not exhausted")
    })
    .await;
    assert_eq!(client.pay_order(&order, "p").await["outcome"], "confirmed");
    other.send_get("/v1/sales/large").await.expect_status(200);
    client.with_buyer("ana").send_get("/v1/sales/0").await.expect_status(200);
    client.send_with_retries("GET", "/v1/sales?limit=1000", json!({})).await.expect_status(200);
}

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn blocked_lists_of_one_tenant_leave_connections_for_another() {
    let mut deployment = Deployment::new_on_services();
    let client = configure_other_tenant(&mut deployment).start_server().await;
    deployment
        .wait_for_rows("SELECT count(*) FROM log_positions WHERE next_offset > 0", &["16"])
        .await;
    let mut lock_holder = MySqlConnection::connect(&deployment.settings["DATABASE"]).await.unwrap();
    sqlx::raw_sql("LOCK TABLES draws WRITE").execute(&mut lock_holder).await.unwrap();
    // These time out, and their statements keep their connections.
    run_concurrently(20, 20, async |_| {
        client.send_get("/v1/draws").await.expect_error(503, "unavailable")
    })
    .await;
    client.with_credential(OTHER_KEY).send_get("/v1/orders").await.expect_status(200);
    lock_holder.close().await.unwrap();
    client.send_with_retries("GET", "/v1/draws", json!({})).await.expect_status(200);
    deployment.remove_resources().await;
}

async fn every_payment_filter_uses_an_index(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    client.create_sale(1, json!({})).await;
    let order = client.place_order("ana").await.expect_status(201);
    for payment_id in ["1-confirmed", "2-settled", "3-due"] {
        client.pay_order(&order, payment_id).await;
    }
    client
        .post_order_action(&order, "payments/2-settled/settle", json!({}))
        .await
        .expect_status(200);
    deployment
        .wait_for_rows("SELECT payment_id FROM payments WHERE is_settled = 1", &["2-settled"])
        .await;
    for (query, expected) in [
        ("", "123"),
        ("settled=true", "2"),
        ("settled=false", "13"),
        ("outcome=confirmed", "1"),
        ("outcome=confirmed&settled=true", ""),
        ("outcome=refund_due", "3"),
        ("outcome=refund_due&settled=true", "2"),
    ] {
        let payments =
            client.send_get(&format!("/v1/payments?{query}")).await.expect_status(200)["data"]
                .take();
        let ids = payments
            .as_array()
            .unwrap()
            .iter()
            .map(|payment| &payment["payment_id"].as_str().unwrap()[..1]);
        assert_eq!(String::from_iter(ids), expected, "{query}");
    }
    let (explain, hint, expected) = match deployment.is_on_kafka() {
        true => ("EXPLAIN FORMAT=JSON", "FORCE INDEX (payments_by_state)", "\"is_settled\""),
        false => ("EXPLAIN QUERY PLAN", "INDEXED BY payments_by_state", "is_settled=?"),
    };
    let plan = deployment.query_sql(&format!(
        "{explain} SELECT amount FROM payments {hint} WHERE tenant = 'default' AND outcome = 'refund_due' \
         AND is_settled = 1 ORDER BY received_at, order_no, payment_id LIMIT 101"
    )).await.concat();
    assert!(plan.contains(expected) || plan.contains("is_settled = 1)"), "{plan}");
    assert!(
        !["TEMP B-TREE", "Sort", "\"using_filesort\": true"]
            .iter()
            .any(|sort_step| plan.contains(sort_step)),
        "{plan}"
    );
}

#[tokio::test]
async fn projector_pauses_before_the_disk_is_full_and_resumes() {
    let mut deployment = Deployment::new_embedded();
    let script = r#"mkdir disk && mount -t tmpfs -o size=64m tmpfs disk && head -c 50m /dev/zero >disk/filler || exit 9
                    (until [ -e free-space ]; do sleep 0.1; done; rm disk/filler) &
                    "$0" serve --data-dir disk"#;
    let client = deployment.attach_server(deployment.spawn_in_mount_namespace(script)).await;
    deployment.get_server().wait_for_line("seckill is ready").await;
    deployment.get_server().wait_for_line("the disk is nearly full").await;
    assert_eq!(client.get_metric("seckill_projection_disk_low").await, Some(1.0));
    client.create_sale(1, json!({})).await;
    client.pay_order(&client.place_order("ana").await.expect_status(201), "p").await;
    assert_eq!(client.send_get("/v1/orders").await.expect_status(200)["data"], json!([]));

    std::fs::write(deployment.directory.path().join("free-space"), "").unwrap();
    wait_until_equal("paid", async || {
        client.send_get("/v1/orders").await.json["data"][0]["status"].clone()
    })
    .await;
    assert_eq!(client.get_metric("seckill_projection_disk_low").await, Some(0.0));
}
