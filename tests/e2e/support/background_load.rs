//! Concurrent buyers that order, pay and cancel with retries, and record each acknowledged order.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{
    client::{TestClient, run_concurrently},
    deployment::Deployment,
    preload::preload_orders,
    wait::{get_preload_order_count, wait_until_equal},
};

/// `pin` is nearly always sold out and all its orders are cancelled, so faults coincide with
/// contention for the last unit.
const SALES: [(&str, u64); 4] =
    [("mug", LARGE_STOCK), ("tee", LARGE_STOCK), ("cap", LARGE_STOCK), ("pin", 2)];
const LARGE_STOCK: u64 = 10_000_000;
const CONCURRENT_BUYERS: usize = 24;

pub struct BackgroundLoad {
    buyers: JoinSet<Vec<Value>>,
    state: Arc<LoadState>,
}

#[derive(Default)]
struct LoadState {
    started_count: AtomicUsize,
    finished_count: AtomicUsize,
    is_stopping: AtomicBool,
    /// Orders that the test created or changed directly, by order number.
    tracked_orders: Mutex<BTreeMap<String, Value>>,
    /// The time of each sale's last response to an order request.
    last_response_at: Mutex<BTreeMap<&'static str, Instant>>,
    longest_pause: Mutex<Duration>,
}

impl BackgroundLoad {
    pub async fn start(client: &TestClient) -> Self {
        for (sale, stock) in SALES {
            client.put_sale(sale, stock, json!({"hold_seconds": 86_400})).await.expect_status(201);
        }
        preload_orders(client, SALES[0].0, get_preload_order_count()).await;
        let state = Arc::<LoadState>::default();
        let buyers = (0..CONCURRENT_BUYERS)
            .map(|_| run_buyer_loop(client.clone(), Arc::clone(&state)))
            .collect();
        Self { buyers, state }
    }

    pub async fn wait_for_more_orders(&self, count: usize) {
        let get_finished_count = || self.state.finished_count.load(Ordering::Relaxed);
        let target_count = get_finished_count() + count;
        wait_until_equal(true, async || get_finished_count() >= target_count).await;
    }

    pub fn track_order(&self, order: &Value) {
        self.state
            .tracked_orders
            .lock()
            .insert(order["order_no"].as_str().unwrap().into(), order.clone());
    }

    /// Returns the longest gap between two responses of one sale since the previous call.
    pub fn take_longest_pause(&self) -> Duration {
        std::mem::take(&mut self.state.longest_pause.lock())
    }

    /// Checks the actors and SQL against every acknowledged order, and runs `audit`. Returns the
    /// number of acknowledged orders.
    pub async fn stop_and_verify(self, deployment: &Deployment) -> usize {
        self.state.is_stopping.store(true, Ordering::Relaxed);
        let mut acknowledged = self.buyers.join_all().await.concat();
        acknowledged.extend(self.state.tracked_orders.lock().values().cloned());
        let get_field = |order: &Value, field: &str| order[field].as_str().unwrap().to_owned();

        run_concurrently(acknowledged.len(), CONCURRENT_BUYERS, async |index| {
            let path = format!("/v1/orders/{}", get_field(&acknowledged[index], "order_no"));
            let order = deployment
                .client
                .send_with_retries("GET", &path, json!({}))
                .await
                .expect_status(200);
            assert_eq!(
                (&order["user"], &order["status"]),
                (&acknowledged[index]["user"], &acknowledged[index]["status"])
            );
        })
        .await;
        for (sale, stock) in SALES {
            let count_orders = |status| {
                acknowledged
                    .iter()
                    .filter(|order| order["sale"] == sale && order["status"] == status)
                    .count() as u64
            };
            let preloaded_count =
                if sale == SALES[0].0 { get_preload_order_count() as u64 } else { 0 };
            let reserved = count_orders("reserved") + preloaded_count;
            let sold = count_orders("paid");
            assert_eq!(
                deployment.client.get_units_of(sale).await,
                [stock - reserved - sold, reserved, sold],
                "{sale}"
            );
        }

        let mut rows: Vec<String> = acknowledged
            .iter()
            .map(|order| {
                ["order_no", "user", "status"].map(|field| get_field(order, field)).join("|")
            })
            .collect();
        rows.sort();
        deployment
            .wait_for_rows(
                "SELECT count(*) FROM orders",
                &[(rows.len() + get_preload_order_count()).to_string()],
            )
            .await;
        let select_orders = "SELECT order_no, user_id, status FROM orders WHERE user_id NOT LIKE 'preload%' ORDER BY 1";
        deployment.wait_for_rows(select_orders, &rows).await;
        deployment.run_command(&["audit"]).await.expect_success();
        acknowledged.len()
    }
}

async fn run_buyer_loop(client: TestClient, state: Arc<LoadState>) -> Vec<Value> {
    let mut acknowledged = Vec::new();
    while !state.is_stopping.load(Ordering::Relaxed) {
        if let Some(order) = run_purchase(&client, &state).await {
            let path = format!("/v1/orders/{}", order["order_no"].as_str().unwrap());
            let current =
                client.send_with_retries("GET", &path, json!({})).await.expect_status(200);
            assert_eq!(current["status"], order["status"], "a read was stale");
            acknowledged.push(order);
        }
        state.finished_count.fetch_add(1, Ordering::Relaxed);
    }
    acknowledged
}

/// Returns the order's last acknowledged state, or `None` if the sale is sold out.
async fn run_purchase(client: &TestClient, state: &LoadState) -> Option<Value> {
    let number = state.started_count.fetch_add(1, Ordering::Relaxed);
    let (sale, stock) = SALES[number % SALES.len()];
    let buyer = client.with_buyer(&format!("buyer-{number}"));
    let buyer = if number.is_multiple_of(5) { buyer } else { buyer.with_idempotency_key("once") };
    let response =
        buyer.send_with_retries("POST", &format!("/v1/sales/{sale}/orders"), json!({})).await;
    if let Some(previous_response_at) = state.last_response_at.lock().insert(sale, Instant::now()) {
        let mut longest = state.longest_pause.lock();
        *longest = previous_response_at.elapsed().max(*longest);
    }
    if response.json["code"] == "sold_out" && stock < LARGE_STOCK {
        return None;
    }
    assert!(matches!(response.status, 200 | 201), "{}", response.text);

    let make_path =
        |action| format!("/v1/orders/{}/{action}", response.json["order_no"].as_str().unwrap());
    Some(match if stock < LARGE_STOCK { 1 } else { number % 3 } {
        0 => response.json,
        1 => buyer
            .send_with_retries("POST", &make_path("cancel"), json!({}))
            .await
            .expect_status(200),
        _ => {
            let mut paid = client
                .send_with_retries("POST", &make_path("payments"), json!({"payment_id": number}))
                .await
                .expect_status(200);
            assert_eq!(paid["outcome"], "confirmed");
            paid["order"].take()
        }
    })
}
