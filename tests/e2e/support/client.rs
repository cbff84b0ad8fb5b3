//! An HTTP client whose clones share the server's address, so they stay valid across restarts.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use parking_lot::RwLock;
use rand::seq::IndexedRandom;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::{
    json::merge_fields,
    text::assert_contains,
    wait::{TEST_TIMEOUT, wait_until_equal},
};

#[derive(Clone)]
pub struct TestClient {
    http: reqwest::Client,
    /// Each request goes to a random one of these.
    addresses: Arc<RwLock<Vec<String>>>,
    headers: HeaderMap,
}

#[derive(Debug)]
pub struct TestResponse {
    /// 0 if there was no response.
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub json: Value,
}

impl TestClient {
    pub fn new(key: &str) -> Self {
        let http = reqwest::Client::builder().no_proxy().timeout(TEST_TIMEOUT).build().unwrap();
        Self { http, addresses: Arc::default(), headers: HeaderMap::new() }.with_credential(key)
    }

    pub fn set_addresses(&self, addresses: impl IntoIterator<Item = String>) {
        *self.addresses.write() = addresses.into_iter().collect();
    }

    fn pick_address(&self) -> Option<String> {
        self.addresses.read().choose(&mut rand::rng()).cloned()
    }

    pub fn get_authorization(&self) -> &str {
        self.headers["authorization"].to_str().unwrap()
    }

    pub fn get_address(&self) -> String {
        self.pick_address().expect("the server is running")
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(
            HeaderName::from_static(name),
            HeaderValue::from_bytes(value.as_bytes()).unwrap(),
        );
        client
    }

    pub fn without_header(&self, name: &str) -> Self {
        let mut client = self.clone();
        client.headers.remove(name);
        client
    }

    pub fn without_credential(&self) -> Self {
        Self { headers: HeaderMap::new(), ..self.clone() }
    }

    pub fn with_credential(&self, credential: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {credential}"))
    }

    pub fn with_buyer(&self, buyer: &str) -> Self {
        self.with_header("seckill-user", buyer)
    }

    pub fn with_idempotency_key(&self, key: &str) -> Self {
        self.with_header("idempotency-key", key)
    }

    pub async fn send_request(
        &self,
        method: &str,
        path: &str,
        body: impl Into<reqwest::Body>,
    ) -> TestResponse {
        let exchange = async {
            let address = self.pick_address().ok_or("the server is down")?;
            let request = self.http.request(method.parse()?, format!("http://{address}{path}"));
            let response = request.headers(self.headers.clone()).body(body).send().await?;
            let status = response.status().as_u16();
            let headers = response.headers().clone();
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>((
                status,
                headers,
                response.text().await?,
            ))
        };
        let (status, headers, text) =
            exchange.await.unwrap_or_else(|error| (0, HeaderMap::new(), format!("{error:?}")));
        TestResponse {
            status,
            headers,
            json: serde_json::from_str(&text).unwrap_or_default(),
            text,
        }
    }

    pub async fn send_get(&self, path: &str) -> TestResponse {
        self.send_request("GET", path, "").await
    }

    pub async fn send_post(&self, path: &str, body: Value) -> TestResponse {
        self.send_request("POST", path, body.to_string()).await
    }

    /// Retries the request after a 503 or no response, as the manual tells clients to.
    pub async fn send_with_retries(&self, method: &str, path: &str, body: Value) -> TestResponse {
        let started_at = Instant::now();
        loop {
            match self.send_request(method, path, body.to_string()).await {
                retryable @ TestResponse { status: 0 | 503, .. } => {
                    assert!(started_at.elapsed() < TEST_TIMEOUT, "{retryable:?}");
                }
                response => return response,
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Sends a PUT for a sale priced at 9.90 CNY. `settings` overrides or adds fields.
    pub async fn put_sale(&self, sale: &str, stock: u64, settings: Value) -> TestResponse {
        let defaults = json!({"name": "Mug", "price": "9.90", "currency": "CNY", "stock": stock});
        let body = merge_fields(defaults, settings);
        self.send_request("PUT", &format!("/v1/sales/{sale}"), body.to_string()).await
    }

    pub async fn create_sale(&self, stock: u64, settings: Value) -> Value {
        self.put_sale("mug", stock, settings).await.expect_status(201)
    }

    /// Creates the draw `lucky`, and adds `codes` to it.
    pub async fn create_draw(&self, slots: Value, codes: &[&str]) {
        self.send_request(
            "PUT",
            "/v1/draws/lucky",
            json!({"name": "Lucky", "slots": slots}).to_string(),
        )
        .await
        .expect_status(201);
        self.send_post("/v1/draws/lucky/codes", json!({"codes": codes})).await.expect_status(200);
    }

    pub async fn redeem_code(&self, buyer: &str, code: &str) -> TestResponse {
        self.with_buyer(buyer).send_post("/v1/draws/lucky/redemptions", json!({"code": code})).await
    }

    pub async fn patch_sale(&self, settings: Value) -> TestResponse {
        self.send_request("PATCH", "/v1/sales/mug", settings.to_string()).await
    }

    pub async fn place_order(&self, buyer: &str) -> TestResponse {
        self.with_buyer(buyer).send_request("POST", "/v1/sales/mug/orders", "").await
    }

    /// `order` is the order's JSON, and `action` is the path after `/v1/orders/{order_no}/`.
    pub async fn post_order_action(
        &self,
        order: &Value,
        action: &str,
        body: Value,
    ) -> TestResponse {
        self.send_post(
            &format!("/v1/orders/{}/{action}", order["order_no"].as_str().unwrap()),
            body,
        )
        .await
    }

    pub async fn pay_order(&self, order: &Value, payment_id: &str) -> Value {
        self.post_order_action(order, "payments", json!({"payment_id": payment_id}))
            .await
            .expect_status(200)
    }

    pub async fn get_order(&self, order: &Value) -> TestResponse {
        self.send_get(&format!("/v1/orders/{}", order["order_no"].as_str().unwrap())).await
    }

    /// Returns the `[available, reserved, sold]` units of `sale`.
    pub async fn get_units_of(&self, sale: &str) -> [u64; 3] {
        let stock = self
            .send_with_retries("GET", &format!("/v1/sales/{sale}"), json!({}))
            .await
            .expect_status(200)["stock"]
            .take();
        read_units(&stock)
    }

    pub async fn get_units(&self) -> [u64; 3] {
        self.get_units_of("mug").await
    }

    pub async fn wait_for_status(&self, order: &Value, status: &str) {
        wait_until_equal(status, async || self.get_order(order).await.json["status"].take()).await;
    }

    /// Returns the value of the first series that starts with `series`.
    pub async fn get_metric(&self, series: &str) -> Option<f64> {
        let metrics = self.send_get("/metrics").await.text;
        metrics.lines().find(|line| line.starts_with(series))?.rsplit(' ').next()?.parse().ok()
    }
}

impl TestResponse {
    #[track_caller]
    pub fn expect_status(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.json
    }

    #[track_caller]
    pub fn expect_error(self, status: u16, code: &str) -> Value {
        assert_eq!((self.status, &self.json["code"]), (status, &json!(code)), "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert!(self.json["status"] == status && self.json["title"].is_string(), "{}", self.text);
        self.json
    }

    #[track_caller]
    pub fn expect_invalid(self, expected_detail: &str) {
        assert_contains(
            self.expect_error(422, "invalid")["detail"].as_str().unwrap(),
            expected_detail,
        );
    }
}

/// Returns the `[available, reserved, sold]` units of `stock`, and checks its `total`.
#[track_caller]
pub(super) fn read_units(stock: &Value) -> [u64; 3] {
    let units = ["available", "reserved", "sold"].map(|part| stock[part].as_u64().unwrap());
    assert_eq!(stock["total"], units.iter().sum::<u64>());
    units
}

/// Runs `call(0..count)`, at most `concurrency` at a time, and returns the results in index order.
pub async fn run_concurrently<T>(
    count: usize,
    concurrency: usize,
    call: impl AsyncFn(usize) -> T,
) -> Vec<T> {
    stream::iter(0..count).map(|index| call(index)).buffered(concurrency).collect().await
}
