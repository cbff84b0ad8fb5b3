//! Processes killed (SIGKILL) and suspended (SIGSTOP) under load from retrying clients.

use std::{collections::HashMap, env, fs, time::Duration};

use rustix::process::Signal;

use crate::support::*;

test_on_both_backends![
    repeated_kills_lose_no_data,
    projector_kills_during_a_batch_lose_and_duplicate_no_row,
    hold_due_during_downtime_gets_a_grace_period,
];

/// `SECKILL_TEST_KILLS` sets the number of kills: 4 by default, 100 for a long run.
async fn repeated_kills_lose_no_data(deployment: &mut Deployment) {
    let kill_count: usize =
        env::var("SECKILL_TEST_KILLS").map_or(4, |kill_count| kill_count.parse().unwrap());
    let load = BackgroundLoad::start(&deployment.start_server().await).await;
    for kill_index in 0..kill_count {
        load.wait_for_more_orders(10 + kill_index % 7 * 10).await;
        if kill_index % 4 == 3 {
            // An extra kill during startup, at a varying point of the replay and the claims.
            deployment.kill_server();
            deployment.attach_server(deployment.spawn_command(&["serve"])).await;
            tokio::time::sleep(Duration::from_millis(kill_index as u64 * 37 % 400)).await;
        }
        deployment.kill_and_restart().await;
    }
    println!(
        "{kill_count} kills under load, {} more while starting, {} orders",
        kill_count / 4,
        load.stop_and_verify(deployment).await
    );
}

async fn projector_kills_during_a_batch_lose_and_duplicate_no_row(deployment: &mut Deployment) {
    let load =
        BackgroundLoad::start(&deployment.set_variable("NO_PROJECT", "1").start_server().await)
            .await;
    deployment.wait_for_rows("SELECT count(*) FROM log_positions", &["16"]).await;
    let lock_positions = match deployment.is_on_kafka() {
        true => "SELECT * FROM log_positions FOR UPDATE NOWAIT",
        false => "PRAGMA busy_timeout = 0; BEGIN IMMEDIATE; COMMIT",
    };
    for _ in 0..3 {
        let initial_count = deployment.query_sql("SELECT count(*) FROM orders").await;
        let projector = deployment.spawn_command(&["project"]);
        wait_until_equal(true, async || {
            deployment.query_sql("SELECT count(*) FROM orders").await != initial_count
        })
        .await;
        // If `log_positions` is locked while the projector is suspended, it is in a transaction.
        wait_until_equal(true, async || {
            projector.send_signal(Signal::STOP);
            let is_in_batch = deployment.try_query_sql(lock_positions).await.is_err();
            projector.send_signal(if is_in_batch { Signal::KILL } else { Signal::CONT });
            is_in_batch
        })
        .await;
    }
    let projectors =
        [deployment.spawn_command(&["project"]), deployment.spawn_command(&["project"])];
    load.wait_for_more_orders(1000).await;
    load.stop_and_verify(deployment).await;
    for projector in projectors {
        projector.send_signal(Signal::TERM);
        projector.wait_for_exit().await.expect_success();
    }
}

/// Reserves both units of a sale, calls `outage`, and returns once both holds are past
/// `expires_at`.
async fn expire_holds_during(client: &TestClient, outage: impl FnOnce()) -> [Value; 2] {
    client.create_sale(2, json!({"hold_seconds": 5})).await;
    let orders = [
        client.place_order("ana").await.expect_status(201),
        client.place_order("bo").await.expect_status(201),
    ];
    outage();
    wait_until_past(&orders[1]["expires_at"]).await;
    orders
}

async fn assert_grace_period(client: &TestClient, [paid, unpaid]: [Value; 2]) {
    client
        .with_buyer("cy")
        .send_with_retries("POST", "/v1/sales/mug/orders", json!({}))
        .await
        .expect_error(409, "sold_out");
    assert_eq!(client.pay_order(&paid, "queued-callback").await["outcome"], "confirmed");
    assert_eq!(client.get_units().await, [0, 1, 1]);
    client.wait_for_status(&unpaid, "expired").await;
}

async fn hold_due_during_downtime_gets_a_grace_period(deployment: &mut Deployment) {
    let client = deployment.start_server().await;
    let orders = expire_holds_during(&client, || deployment.kill_server()).await;
    assert_grace_period(&deployment.start_server().await, orders).await;
}

#[tokio::test]
async fn hold_due_during_suspension_gets_a_grace_period() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    let orders =
        expire_holds_during(&client, || deployment.get_server().send_signal(Signal::STOP)).await;
    deployment.get_server().send_signal(Signal::CONT);
    assert_grace_period(&client, orders).await;
}

#[tokio::test]
#[ignore = "needs Kafka: use tests/run"]
async fn orders_stop_and_resume_when_the_broker_is_absent_killed_or_suspended() {
    let mut deployment = Deployment::new_embedded();
    let mut broker = DedicatedService::new_kafka();
    let server = deployment.set_variable("KAFKA", &broker.get_address()).spawn_command(&["serve"]);
    let client = deployment.attach_server(server).await;
    let wait_for_readyz = async |status: u16| {
        wait_until_equal(status, async || client.send_get("/readyz").await.status).await
    };
    client.send_get("/healthz").await.expect_status(200);
    client.place_order("early").await.expect_error(503, "unavailable");
    broker.start_service().await;
    wait_for_readyz(200).await;

    let load = BackgroundLoad::start(&client).await;
    for signal in [Signal::KILL, Signal::STOP] {
        load.wait_for_more_orders(100).await;
        broker.send_signal(signal);
        wait_for_readyz(503).await;
        // An order is rejected with `unavailable` immediately, without being queued.
        let rejection = wait_until(async || {
            match client
                .with_buyer("probe")
                .send_post("/v1/sales/mug/orders", json!({"quantity": 2}))
                .await
            {
                rejection if rejection.json["code"] == "unavailable" => Ok(rejection),
                other => Err(other),
            }
        });
        assert_eq!(rejection.await.headers["retry-after"], "1");
        run_concurrently(500, 100, async |buyer| {
            client.place_order(&format!("u{buyer}")).await.expect_error(503, "unavailable")
        })
        .await;
        assert!(
            client.get_metric(r#"seckill_queue_depth{lane="crowd"}"#).await.unwrap() < 100.0,
            "rejected orders were queued"
        );
        if signal == Signal::KILL {
            broker.start_service().await
        } else {
            broker.send_signal(Signal::CONT)
        }
        wait_for_readyz(200).await;
    }
    load.wait_for_more_orders(100).await;
    load.stop_and_verify(&deployment).await;

    // With no traffic, only the append of the expiry can detect that the broker is unreachable.
    let mut idle = deployment.make_second_node();
    let client = idle.set_variable("TOPIC", "idle").start_server().await;
    let orders = expire_holds_during(&client, || broker.send_signal(Signal::STOP)).await;
    idle.get_server().wait_for_line("not selling until the log is reachable").await;
    broker.send_signal(Signal::CONT);
    assert_grace_period(&client, orders).await;

    // An idle server also detects the outage, so its first order gets `unavailable` and not
    // `outcome_unknown`.
    broker.kill_service();
    wait_until_equal(Some(0.0), async || client.get_metric("seckill_partitions_led").await).await;
    client.place_order("first").await.expect_error(503, "unavailable");
}

/// `kill -9` leaves the page cache intact, so only a system call trace can show a missing fsync.
#[tokio::test]
#[ignore = "needs strace: use tests/run"]
async fn each_201_follows_the_fsync_of_its_order() {
    let mut deployment = Deployment::new_embedded();
    let mut strace = deployment.make_command("strace");
    strace.args(
        "-D -f -y -s 70000 -o trace -e trace=pwrite64,write,writev,sendto,fsync,fdatasync"
            .split(' '),
    );
    let client = deployment
        .attach_server(Process::spawn(strace.args([env!("CARGO_BIN_EXE_seckill"), "serve"])))
        .await;
    deployment.get_server().wait_for_line("seckill is ready").await;
    client.create_sale(1000, json!({})).await;
    run_concurrently(400, 8, async |buyer| {
        client.place_order(&format!("<buyer-{buyer}>")).await.expect_status(201)
    })
    .await;
    let exit_line = format!("{} +++ exited", deployment.get_server().get_id());
    deployment.stop_server().await.expect_success();
    let trace = wait_until(async || {
        let trace = fs::read_to_string(deployment.directory.path().join("trace")).unwrap();
        let last_line =
            trace.lines().last().unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
        if last_line.starts_with(&exit_line) { Ok(trace) } else { Err("strace is still writing") }
    });
    assert_eq!(count_synced_acknowledgements(&trace.await), 400);
}

fn count_synced_acknowledgements(trace: &str) -> usize {
    let parse_buyers = |line: &'_ str| -> Vec<String> {
        line.split("<buyer-")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once('>')?.0.to_owned()))
            .collect()
    };
    let mut written = Vec::new();
    let mut synced_count = 0;
    let mut acknowledged_count = 0;
    // For each thread, the length of `written` when its current fsync started.
    let mut syncing = HashMap::new();
    for line in trace.lines() {
        let thread = line.split(' ').next().unwrap();
        let is_wal_call = line.contains("log.sqlite-wal>");
        if is_wal_call && line.contains("pwrite64(") {
            written.extend(parse_buyers(line));
        } else if is_wal_call && line.contains("sync(") {
            syncing.insert(thread, written.len());
        } else if line.contains("HTTP/1.1 201") {
            for buyer in parse_buyers(line) {
                assert!(
                    written[..synced_count].contains(&buyer),
                    "buyer {buyer} got a 201 before the fsync"
                );
                acknowledged_count += 1;
            }
        }
        if line.contains("sync") && line.ends_with("= 0") {
            synced_count = synced_count.max(syncing.remove(thread).unwrap_or(0));
        }
    }
    acknowledged_count
}
