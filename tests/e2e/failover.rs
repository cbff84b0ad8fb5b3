//! Three nodes under load from retrying clients, through each kind of fault. With
//! `SECKILL_TEST_PRELOAD_ORDERS=1000000` and `--nocapture`, these tests print the manual's
//! failover times.

use std::{env, fs, process::Command};

use rustix::process::Signal;

use crate::support::*;

/// Pays `order` through another node, then asserts that `old_leader` responds to a read with 503
/// or the paid order.
async fn assert_not_stale(
    cluster: &TestCluster,
    load: &BackgroundLoad,
    old_leader: usize,
    order: &Value,
    resume_old_leader: impl AsyncFnOnce(),
) {
    let path = format!("/v1/orders/{}/payments", order["order_no"].as_str().unwrap());
    let paid = cluster
        .get_other_client(old_leader)
        .send_with_retries("POST", &path, json!({"payment_id": order["order_no"]}))
        .await
        .expect_status(200);
    load.track_order(&paid["order"]);
    let (response, ()) =
        tokio::join!(cluster.nodes[old_leader].client.get_order(order), resume_old_leader());
    assert!(response.status == 503 || response.json["status"] == "paid", "{response:?}");
}

#[tokio::test]
#[ignore = "needs Kafka and MySQL: use tests/run"]
async fn leader_kill_suspension_and_rolling_restart_lose_no_data() {
    let mut cluster = TestCluster::from_first_node(Deployment::new_on_services(), 3);
    cluster.start_nodes().await;
    let load = BackgroundLoad::start(&cluster.balancer).await;
    cluster.wait_for_recovery(&load, "no fault").await;

    let leader = cluster.find_leader().await;
    cluster.nodes[leader].kill_server();
    cluster.wait_until_replaced(leader).await;
    cluster.wait_for_recovery(&load, "kill -9").await;
    cluster.nodes[leader].start_server().await;
    cluster.wait_until_balanced().await;

    let leader = cluster.find_leader().await;
    cluster.wait_for_recovery(&load, "a node joining").await;
    let order = cluster.place_tracked_order(&load, "ana").await;
    cluster.exclude_from_balancer(Some(leader));
    cluster.nodes[leader].get_server().send_signal(Signal::STOP);
    cluster.wait_until_replaced(leader).await;
    let server = cluster.nodes[leader].server.as_ref().unwrap();
    assert_not_stale(&cluster, &load, leader, &order, async || {
        cluster.exclude_from_balancer(None);
        // After this round trip, the read is queued in the suspended node's socket.
        cluster.get_other_client(leader).get_units().await;
        server.send_signal(Signal::CONT);
    })
    .await;
    cluster.wait_until_balanced().await;
    cluster.wait_for_recovery(&load, "frozen").await;

    for index in 0..3 {
        let output = cluster.nodes[index].stop_server().await;
        assert_contains(&output.stderr, "handed over");
        assert!(!output.stderr.contains("stopping before"), "{}", output.stderr);
        output.expect_success();
        let leaderless =
            cluster.get_other_client(index).get_metric("seckill_partitions_leaderless");
        assert!(leaderless.await < Some(5.0), "the stopped node's partitions have no new leader");
        cluster.nodes[index].start_server().await;
        cluster.exclude_from_balancer(None);
    }
    cluster.wait_until_balanced().await;
    cluster.wait_for_recovery(&load, "a rolling restart").await;
    load.stop_and_verify(&cluster.nodes[0]).await;
    cluster.nodes.remove(0).remove_resources().await;
}

#[tokio::test]
#[ignore = "needs Kafka: use tests/run"]
async fn broker_kill_loses_no_data() {
    let mut first = Deployment::new_embedded();
    let mut brokers = DedicatedService::start_three_brokers().await;
    let addresses = Vec::from_iter(brokers.iter().map(DedicatedService::get_address)).join(",");
    first.set_variable("KAFKA", &addresses).set_variable("TOPIC", "log");
    let mut cluster = TestCluster::from_first_node(first, 3);
    cluster.start_nodes().await;
    let load = BackgroundLoad::start(&cluster.balancer).await;
    cluster.wait_for_recovery(&load, "no fault").await;

    let metadata = KafkaAdmin::connect_to(&addresses)
        .0
        .inner()
        .fetch_metadata(Some("log"), TEST_TIMEOUT)
        .unwrap();
    let mug_partition =
        metadata.topics()[0].partitions().iter().find(|partition| partition.id() == 4).unwrap();
    assert_eq!(mug_partition.replicas().len(), 3);
    brokers[mug_partition.leader() as usize - 1].kill_service();
    cluster.wait_for_recovery(&load, "the loss of a broker").await;
    cluster.wait_until_balanced().await;
    load.stop_and_verify(&cluster.nodes[0]).await;
}

const BROKER_IP: &str = "10.77.0.1";

fn get_node_address(node: usize) -> String {
    format!("10.77.{}.2", node + 1)
}

async fn run_shell(script: &str) {
    Process::spawn(Command::new("sh").args(["-ec", script])).wait_for_exit().await.expect_success();
}

/// Adds or deletes routes that drop packets from `node` to `addresses`. `action` is `add` or `del`.
async fn change_blackhole_routes(action: &str, node: usize, addresses: &[String]) {
    for address in addresses {
        run_shell(&format!("ip -n node{node} route {action} blackhole {address}")).await;
    }
}

/// Re-executes itself in a new network namespace, which hosts the router, the broker and the
/// clients.
#[tokio::test]
#[ignore = "needs Kafka, unshare and ip: use tests/run"]
async fn leader_isolation_from_kafka_or_peers_loses_no_data() {
    if env::var_os("IN_OWN_NETWORK").is_some() {
        return run_network_partitions().await;
    }
    let mut unshare = Command::new("unshare");
    unshare.args("--map-root-user --net --mount --pid --kill-child --mount-proc".split(' '));
    unshare.arg(env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    unshare.env("PATH", env::var("PATH").unwrap() + ":/usr/sbin:/sbin");
    let output = unshare
        .args(["--exact", "--ignored", "--nocapture"])
        .env("IN_OWN_NETWORK", "1")
        .output()
        .unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    println!("{stdout}{stderr}");
    assert_contains(&stdout, "1 passed");
}

async fn run_network_partitions() {
    run_shell(&format!(
        "mount -t tmpfs tmpfs /run; echo 1 >/proc/sys/net/ipv4/ip_forward
         ip link set lo up; ip address add {BROKER_IP} dev lo
         for node in 0 1 2; do
           net=10.77.$((node + 1)); ip netns add node$node
           ip link add to$node type veth peer name eth netns node$node
           ip address add $net.1/24 dev to$node; ip link set to$node up
           ip -n node$node address add $net.2/24 dev eth; ip -n node$node link set eth up
           ip -n node$node route add default via $net.1
         done"
    ))
    .await;
    let mut first = Deployment::new_embedded();
    let mut broker = DedicatedService::new_kafka();
    let address = broker.get_address().replace("127.0.0.1", BROKER_IP);
    let properties = format!(
        "listeners=CLIENT://{address},CONTROLLER://127.0.0.1:9093\ncontroller.quorum.voters=1@127.0.0.1:9093"
    );
    fs::write(broker.directory.path().join("extra.properties"), properties).unwrap();
    broker.start_service().await;
    first.set_variable("KAFKA", &address);
    let mut cluster = TestCluster::from_first_node(first, 3);
    for (index, node) in cluster.nodes.iter_mut().enumerate() {
        node.set_variable("LISTEN", &format!("{}:8080", get_node_address(index))).namespace =
            Some(format!("node{index}"));
    }
    cluster.start_nodes().await;
    let load = BackgroundLoad::start(&cluster.balancer).await;
    cluster.wait_for_recovery(&load, "no fault").await;

    let leader = cluster.find_leader().await;
    let order = cluster.place_tracked_order(&load, "ana").await;
    change_blackhole_routes("add", leader, &[BROKER_IP.into()]).await;
    cluster.wait_until_replaced(leader).await;
    assert_not_stale(&cluster, &load, leader, &order, async || {}).await;
    let isolated_client = &cluster.nodes[leader].client;
    wait_until_equal(503, async || isolated_client.send_get("/readyz").await.status).await;
    isolated_client.wait_for_status(&order, "paid").await;
    cluster.wait_for_recovery(&load, "cut off from Kafka").await;
    change_blackhole_routes("del", leader, &[BROKER_IP.into()]).await;

    let leader = cluster.find_leader().await;
    let order = cluster.place_tracked_order(&load, "bo").await;
    let peers: Vec<String> = (0..3).filter(|&node| node != leader).map(get_node_address).collect();
    change_blackhole_routes("add", leader, &peers).await;
    let count_unreachable = async || {
        cluster.get_other_client(leader).get_metric(r#"seckill_nodes{state="unreachable"}"#).await
    };
    wait_until_equal(Some(1.0), count_unreachable).await;
    cluster
        .get_other_client(leader)
        .post_order_action(&order, "cancel", json!({}))
        .await
        .expect_error(503, "unavailable");
    cluster.nodes[leader].client.wait_for_status(&order, "reserved").await;
    cluster.wait_for_recovery(&load, "cut off from its peers").await;
    change_blackhole_routes("del", leader, &peers).await;

    cluster.wait_until_balanced().await;
    load.stop_and_verify(&cluster.nodes[leader]).await;
}
