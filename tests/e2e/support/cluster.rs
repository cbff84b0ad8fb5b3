//! Several nodes on one topic, and a client that simulates a load balancer.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{
    background_load::BackgroundLoad, client::TestClient, deployment::Deployment, wait::wait_until,
};

/// The partition of the sale `mug`.
const MUG_PARTITION: usize = 4;

pub struct TestCluster {
    pub nodes: Vec<Deployment>,
    pub balancer: TestClient,
}

impl TestCluster {
    pub fn from_first_node(first: Deployment, node_count: usize) -> Self {
        let balancer = TestClient::new(&first.settings["ADMIN_KEY"]);
        let others: Vec<Deployment> = (1..node_count).map(|_| first.make_second_node()).collect();
        Self { nodes: [first].into_iter().chain(others).collect(), balancer }
    }

    /// Starts all nodes concurrently, and waits until the partitions are balanced.
    pub async fn start_nodes(&mut self) {
        join_all(self.nodes.iter_mut().map(Deployment::start_server)).await;
        self.wait_until_balanced().await;
    }

    /// Routes `balancer` to every running node except `excluded_index`.
    pub fn exclude_from_balancer(&self, excluded_index: Option<usize>) {
        let running = self.nodes.iter().enumerate().filter(|(_, node)| node.server.is_some());
        let included = running.filter(|(index, _)| Some(*index) != excluded_index);
        self.balancer.set_addresses(included.map(|(_, node)| node.client.get_address()));
    }

    /// Waits until the running nodes agree on a balanced assignment. Returns each partition's leader.
    pub async fn wait_until_balanced(&self) -> Vec<Value> {
        let running: Vec<&Deployment> =
            self.nodes.iter().filter(|node| node.server.is_some()).collect();
        let fetch_leaders = async |node: &Deployment| {
            let view = node.client.send_get("/v1/cluster").await.expect_status(200);
            let nodes = view["nodes"].as_array().unwrap();
            let partitions = view["partitions"].as_array().unwrap();
            let is_balanced =
                |node: &Value| node["leads"].as_u64() >= Some(16 / running.len() as u64);
            let is_settled = |partition: &Value| {
                partition["leader"].is_string() && partition["leader"] == partition["assigned_to"]
            };
            match nodes.len() == running.len()
                && nodes.iter().all(is_balanced)
                && partitions.iter().all(is_settled)
            {
                true => Ok(Vec::from_iter(
                    partitions.iter().map(|partition| partition["leader"].clone()),
                )),
                false => Err(view.to_string()),
            }
        };
        let leaders = wait_until(async || {
            let leaders = fetch_leaders(running[0]).await?;
            for node in &running[1..] {
                if fetch_leaders(node).await? != leaders {
                    return Err("the nodes report different leaders".into());
                }
            }
            Ok::<_, String>(leaders)
        })
        .await;
        self.exclude_from_balancer(None);
        leaders
    }

    /// Returns the index of the node that leads `MUG_PARTITION`.
    pub async fn find_leader(&self) -> usize {
        let leader = self.wait_until_balanced().await.remove(MUG_PARTITION);
        let is_leader =
            |node: &Deployment| node.server.is_some() && leader == node.client.get_address();
        self.nodes.iter().position(is_leader).unwrap()
    }

    pub fn get_other_client(&self, index: usize) -> &TestClient {
        &self.nodes[(index + 1) % self.nodes.len()].client
    }

    /// Waits until node `index + 1` reports a leader of `MUG_PARTITION` other than node `index`.
    pub async fn wait_until_replaced(&self, index: usize) {
        wait_until(async || {
            let view =
                self.get_other_client(index).send_get("/v1/cluster").await.expect_status(200);
            let leader = &view["partitions"][MUG_PARTITION]["leader"];
            let is_replaced = leader.is_string() && *leader != self.nodes[index].settings["LISTEN"];
            is_replaced.then_some(()).ok_or_else(|| leader.clone())
        })
        .await;
    }

    /// Waits for 100 more orders after `fault`, and prints the longest gap between responses.
    pub async fn wait_for_recovery(&self, load: &BackgroundLoad, fault: &str) {
        load.wait_for_more_orders(100).await;
        let pause = load.take_longest_pause();
        println!("{fault}: the longest pause of a sale was {pause:.2?}");
    }

    /// Places an unpaid order of `mug`, and includes it in the final verification of `load`.
    pub async fn place_tracked_order(&self, load: &BackgroundLoad, buyer: &str) -> Value {
        let response = self
            .balancer
            .with_buyer(buyer)
            .send_with_retries("POST", "/v1/sales/mug/orders", json!({}))
            .await;
        load.track_order(&response.json);
        response.json
    }
}
