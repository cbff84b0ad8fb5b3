//! Limits on requests in flight, connections, slow clients and input size.

use std::cell::Cell;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::*;

test_on_both_backends![overload_rejects_orders_but_not_payments_or_cancellations];

const HEALTH_CHECK: &str = "GET /healthz HTTP/1.1\r\nHost: shop\r\n\r\n";

async fn connect_and_send(client: &TestClient, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(client.get_address()).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

/// Returns the bytes of one read, or an empty string if the server has closed the connection.
async fn read_chunk(stream: &mut TcpStream) -> String {
    let mut bytes = [0; 1024];
    let length =
        tokio::time::timeout(TEST_TIMEOUT, stream.read(&mut bytes)).await.unwrap().unwrap_or(0);
    String::from_utf8_lossy(&bytes[..length]).into()
}

async fn overload_rejects_orders_but_not_payments_or_cancellations(deployment: &mut Deployment) {
    let client = deployment.set_variable("MAX_IN_FLIGHT", "2").start_server().await;
    client.create_sale(1_000_000, json!({})).await;
    let initial_orders = run_concurrently(40, 1, async |buyer| {
        client.place_order(&format!("early-{buyer}")).await.expect_status(201)
    })
    .await;

    let accepted_count = Cell::new(0);
    let rejected_count = Cell::new(0);
    let is_done = Cell::new(false);
    let load = run_concurrently(64, 64, async |worker| {
        for attempt in (0..).take_while(|_| !is_done.get()) {
            let reply = client.place_order(&format!("u{worker}-{attempt}")).await;
            let count = if reply.status == 201 { &accepted_count } else { &rejected_count };
            count.set(count.get() + 1);
            if reply.status != 201 {
                assert_eq!(reply.headers["retry-after"], "1");
                reply.expect_error(503, "overloaded");
            }
        }
    });
    let priority_requests = async {
        wait_until_equal(true, async || rejected_count.get() > 100).await;
        for pair in initial_orders.chunks(2) {
            client.pay_order(&pair[0], &make_unique_name()).await;
            client
                .with_buyer(pair[1]["user"].as_str().unwrap())
                .post_order_action(&pair[1], "cancel", json!({}))
                .await
                .expect_status(200);
        }
        is_done.set(true);
    };
    tokio::join!(load, priority_requests);
    assert_eq!(
        client.get_units().await[1..],
        [accepted_count.get(), 20],
        "a rejected order reserved a unit"
    );
}

#[tokio::test]
#[ignore = "needs a limit of over 10,000 open files: use tests/run"]
async fn ten_thousand_connections_stay_open() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let mut deployment = Deployment::new_embedded();
    let client = deployment.set_variable("IDLE_TIMEOUT_SECONDS", "600").start_server().await;
    let mut streams =
        run_concurrently(10_000, 100, async |_| connect_and_send(&client, HEALTH_CHECK).await)
            .await;
    for stream in &mut streams {
        assert_contains(&read_chunk(stream).await, "200 OK");
    }
    client.create_sale(1, json!({})).await;
    for stream in &mut streams {
        stream.write_all(HEALTH_CHECK.as_bytes()).await.unwrap();
        assert_contains(&read_chunk(stream).await, "200 OK");
    }
}

#[tokio::test]
async fn idle_and_busy_connections_are_evicted_at_max_connections() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment
        .set_variable("MAX_CONNECTIONS", "8")
        .set_variable("IDLE_TIMEOUT_SECONDS", "3600")
        .start_server()
        .await;
    let _idle =
        run_concurrently(8, 1, async |_| connect_and_send(&client, HEALTH_CHECK).await).await;
    assert_contains(
        &read_chunk(&mut connect_and_send(&client, HEALTH_CHECK).await).await,
        "200 OK",
    );

    let is_done = Cell::new(false);
    let busy = run_concurrently(8, 8, async |_| {
        while !is_done.get() {
            client.send_get("/healthz").await;
        }
    });
    let new_connections = async {
        for _ in 0..20 {
            assert_contains(
                &read_chunk(&mut connect_and_send(&client, HEALTH_CHECK).await).await,
                "200 OK",
            );
        }
        is_done.set(true);
    };
    tokio::join!(busy, new_connections);
}

#[tokio::test]
async fn idle_or_slow_clients_are_disconnected() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.set_variable("IDLE_TIMEOUT_SECONDS", "4").start_server().await;
    let head = format!(
        "PUT /v1/sales/mug HTTP/1.1\r\nAuthorization: Bearer {}\r\nContent-Length: 99\r\n\r\n{{",
        deployment.settings["ADMIN_KEY"]
    );
    let request_prefixes = ["", "GET /healthz HTT", &head];
    let final_responses = run_concurrently(3, 3, async |index| {
        read_chunk(&mut connect_and_send(&client, request_prefixes[index]).await).await
    });
    let write_without_reading = async {
        let mut stream = connect_and_send(&client, "").await;
        let requests = HEALTH_CHECK.repeat(1000);
        while tokio::time::timeout(TEST_TIMEOUT, stream.write_all(requests.as_bytes()))
            .await
            .unwrap()
            .is_ok()
        {}
    };
    let (final_responses, ()) = tokio::join!(final_responses, write_without_reading);
    assert_eq!(final_responses[..2], ["", ""]);
    assert_contains(&final_responses[2], "request_timeout");
}

#[tokio::test]
async fn server_survives_file_descriptor_exhaustion() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    let load = BackgroundLoad::start(&client).await;
    load.wait_for_more_orders(50).await;
    let descriptor_limit = Rlimit { current: Some(100), maximum: Some(100) };
    prlimit(
        Pid::from_raw(deployment.get_server().get_id().cast_signed()),
        Resource::Nofile,
        descriptor_limit,
    )
    .unwrap();

    let idle_connections =
        run_concurrently(200, 1, async |_| connect_and_send(&client, "").await).await;
    deployment.get_server().wait_for_line("cannot accept a connection").await;
    deployment.get_server().wait_for_line("cannot write").await;
    load.wait_for_more_orders(50).await;
    drop(idle_connections);
    assert_contains(
        &read_chunk(&mut connect_and_send(&client, HEALTH_CHECK).await).await,
        "200 OK",
    );
    load.stop_and_verify(&deployment).await;
}

#[tokio::test]
async fn oversized_input_is_rejected_with_its_cause_under_a_memory_limit() {
    let mut deployment = Deployment::new_embedded();
    let mut capped = deployment.set_variable("THREADS", "1").make_command("sh");
    capped.args(["-c", r#"ulimit -d 400000 && exec "$0" serve"#, env!("CARGO_BIN_EXE_seckill")]);
    let client = deployment.attach_server(Process::spawn(&mut capped)).await;
    deployment.get_server().wait_for_line("seckill is ready").await;
    client.create_sale(1, json!({})).await;
    let order = client.place_order("ana").await.expect_status(201);

    let long_text = "x".repeat(1_000_000);
    let digits = "9".repeat(1_000_000);
    let make_nested_body =
        |depth| format!(r#"{{"product": {{"a": {}{}}}}}"#, "[".repeat(depth), "]".repeat(depth));
    for (body, cause) in [
        (make_nested_body(32), "nested at most 32 deep"),
        (make_nested_body(500_000), "at most 4 KiB"),
        (format!(r#"{{"name": "{long_text}"}}"#), "1 to 200 characters"),
        (format!(r#"{{"price": {digits}}}"#), "at most 28 digits"),
        (format!(r#"{{"price": "0.{digits}"}}"#), "at most 28 digits"),
        (r#"{"price": 1e999999999999}"#.into(), "at most 28 digits"),
        (r#"{"price": 10000000000.01}"#.into(), "from 0 to 10000000000.00"),
        (format!(r#"{{"hold_seconds": {digits}}}"#), "hold_seconds"),
        (format!(r#"{{"ends_at": "{long_text}"}}"#), "RFC 3339"),
        (format!(r#"{{"{long_text}": 1}}"#), "unknown field"),
    ] {
        let reply = client.send_request("PATCH", "/v1/sales/mug", body).await;
        assert!(reply.text.len() < 1000);
        reply.expect_invalid(cause);
    }
    client.send_request("PATCH", "/v1/sales/mug", make_nested_body(31)).await.expect_status(200);
    client
        .send_request("PATCH", "/v1/sales/mug", "[".repeat(1_000_000))
        .await
        .expect_error(400, "malformed");
    client
        .with_buyer("bo")
        .send_post("/v1/sales/mug/orders", json!({"quantity": u32::MAX}))
        .await
        .expect_invalid("from 1 to 1000000");
    client
        .with_idempotency_key("k")
        .send_post("/v1/sales/mug/stock", json!({"delta": i64::MAX}))
        .await
        .expect_invalid("past 1000000000000000");
    client
        .with_idempotency_key("k")
        .send_post("/v1/sales/mug/stock", json!({"delta": 1, "reason": long_text}))
        .await
        .expect_invalid("500 characters");
    client
        .post_order_action(&order, "payments", json!({"payment_id": long_text}))
        .await
        .expect_invalid("128 bytes");
    client
        .post_order_action(&order, "payments", json!({"payment_id": 1, "amount_minor": u64::MAX}))
        .await
        .expect_invalid("amount_minor: must be from");
    client
        .post_order_action(&order, "extend", json!({"expires_at": "9999-01-01T00:00:00Z"}))
        .await
        .expect_invalid("at most a year");
    client
        .with_header("cookie", &long_text[..17_000])
        .send_get("/v1/sales/mug")
        .await
        .expect_error(431, "headers_too_large");
    client
        .send_get(&format!("/v1/orders?user={}", &long_text[..17_000]))
        .await
        .expect_error(431, "headers_too_large");

    client
        .send_request("PATCH", "/v1/sales/mug", " ".repeat(10 << 20))
        .await
        .expect_error(413, "too_large");

    // Each body is one byte short of its `Content-Length`. Together they exceed the memory limit.
    let head = format!(
        "PATCH /v1/sales/mug HTTP/1.1\r\nAuthorization: Bearer {}\r\nContent-Length: 1048576\r\n\r\n",
        deployment.settings["ADMIN_KEY"]
    );
    let incomplete_body = vec![b' '; (1 << 20) - 1];
    let responses = run_concurrently(500, 500, async |_| {
        let mut stream = connect_and_send(&client, &head).await;
        stream.write_all(&incomplete_body).await.ok();
        read_chunk(&mut stream).await
    });
    let (responses, paid) = tokio::join!(responses, client.pay_order(&order, "p"));
    assert!(
        responses.iter().any(|response| response.contains("too many large bodies"))
            && paid["outcome"] == "confirmed"
    );
    assert_eq!(client.get_units().await, [0, 0, 1]);
}
