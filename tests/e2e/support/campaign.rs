//! Requests and assertions for the sale `mug` as a campaign: a sale with variants and groups.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    client::{TestClient, TestResponse, read_units},
    deployment::Deployment,
    json::merge_fields,
    services::make_unique_name,
    wait::{wait_until, wait_until_equal},
};

pub const PAST_TIME: &str = "2020-01-01T00:00:00Z";
pub const FUTURE_TIME: &str = "2099-01-01T00:00:00Z";

/// Builds `{"lines": […]}` from each line's variant and quantity.
pub fn make_cart(lines: &[(&str, u32)]) -> Value {
    let lines =
        lines.iter().map(|(variant, quantity)| json!({"variant": variant, "quantity": quantity}));
    json!({"lines": Vec::from_iter(lines)})
}

pub fn format_time_after(milliseconds: i64) -> Value {
    json!((Timestamp::now() + SignedDuration::from_millis(milliseconds)).to_string())
}

/// Starts an embedded server, and creates the campaign `mug` with `settings`.
pub async fn start_campaign(settings: Value) -> (Deployment, TestClient) {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    client.put_campaign(settings).await.expect_status(201);
    (deployment, client)
}

impl Deployment {
    /// Asserts that replay rebuilds the same sale `mug`, and that `audit` passes.
    pub async fn restart_and_audit(&mut self) {
        let read_sale = async |client: &TestClient| {
            merge_fields(client.get_sale().await, json!({"server_time": null}))
        };
        let sale = read_sale(&self.client).await;
        self.kill_and_restart().await;
        assert_eq!(read_sale(&self.client).await, sale);
        // `audit` compares only the events that SQL already has.
        wait_until_equal(0, async || self.client.send_get("/v1/cluster").await.json["lag"].take())
            .await;
        self.run_command(&["audit"]).await.expect_success();
    }
}

impl TestClient {
    /// Sends a PUT for `mug`, priced at 10.00 CNY and without buyer limits unless `settings` differs.
    pub async fn put_campaign(&self, settings: Value) -> TestResponse {
        let defaults = json!({
            "name": "Campaign", "price": "10.00", "currency": "CNY",
            "limit_per_user": null, "max_abandoned": null, "rate_limit": null,
        });
        self.send_request("PUT", "/v1/sales/mug", merge_fields(defaults, settings).to_string())
            .await
    }

    pub async fn get_sale(&self) -> Value {
        self.send_with_retries("GET", "/v1/sales/mug", json!({})).await.expect_status(200)
    }

    /// Returns the variant or group `id`.
    pub async fn get_listing(&self, id: &str) -> Value {
        let sale = self.get_sale().await;
        let mut rows =
            ["variants", "groups"].into_iter().flat_map(|list| sale[list].as_array()).flatten();
        rows.find(|row| row["id"] == id).unwrap().clone()
    }

    /// Returns the `[available, reserved, sold]` units of the variant or group `id`.
    pub async fn get_listing_units(&self, id: &str) -> [u64; 3] {
        read_units(&self.get_listing(id).await["stock"])
    }

    /// Sends a new `Idempotency-Key`, so that the request is never a repeat.
    pub async fn post_new_order(&self, buyer: &str, body: Value) -> TestResponse {
        self.with_idempotency_key(&make_unique_name()).post_order(buyer, body).await
    }

    pub async fn post_order(&self, buyer: &str, body: Value) -> TestResponse {
        self.with_buyer(buyer).send_post("/v1/sales/mug/orders", body).await
    }

    pub async fn post_cart(&self, buyer: &str, lines: &[(&str, u32)]) -> TestResponse {
        self.post_new_order(buyer, make_cart(lines)).await
    }

    pub async fn reserve_cart(&self, buyer: &str, lines: &[(&str, u32)]) -> Value {
        self.post_cart(buyer, lines).await.expect_status(201)
    }

    /// Places an order, pays it under a new payment id, and returns the paid order.
    pub async fn buy_units(&self, buyer: &str, body: Value) -> Value {
        let order = self.post_new_order(buyer, body).await.expect_status(201);
        let mut payment = self.pay_order(&order, &make_unique_name()).await;
        assert_eq!(payment["outcome"], "confirmed");
        payment["order"].take()
    }

    pub async fn cancel_order(&self, order: &Value) {
        self.post_order_action(order, "cancel", json!({})).await.expect_status(200);
    }

    /// Moves the deadline of `order` to the near future, and waits until it has expired.
    pub async fn expire_order(&self, order: &Value) {
        // A request that takes longer than `delay_milliseconds` is rejected, since its time has passed.
        let mut delay_milliseconds = 25;
        wait_until(async || {
            delay_milliseconds *= 2;
            let body = json!({"expires_at": format_time_after(delay_milliseconds)});
            let response = self.post_order_action(order, "extend", body).await;
            (response.status == 200).then_some(()).ok_or(response.text)
        })
        .await;
        self.wait_for_status(order, "expired").await;
    }

    pub async fn post_payment(&self, order: &Value, body: Value) -> TestResponse {
        self.post_order_action(order, "payments", body).await
    }

    pub async fn post_refund(&self, order: &Value, body: Value) -> TestResponse {
        self.post_order_action(order, "refund", body).await
    }

    pub async fn post_entry(&self, buyer: &str, body: Value) -> TestResponse {
        self.with_buyer(buyer).send_post("/v1/sales/mug/entries", body).await
    }

    pub async fn get_entry(&self, buyer: &str) -> Value {
        self.with_buyer(buyer)
            .send_with_retries("GET", "/v1/sales/mug/entries/mine", json!({}))
            .await
            .expect_status(200)
    }

    /// Returns the order that the entry of `buyer` was served with.
    pub async fn get_served_order(&self, buyer: &str) -> Value {
        let entry = self.get_entry(buyer).await;
        assert_eq!(entry["status"], "served", "{entry}");
        self.get_order(&entry).await.expect_status(200)
    }

    pub async fn change_stock(&self, body: Value) -> TestResponse {
        self.with_idempotency_key(&make_unique_name()).send_post("/v1/sales/mug/stock", body).await
    }

    /// Returns the `data` of the list at `path` once it has `row_count` rows, since lists lag.
    pub async fn wait_for_list(&self, path: &str, row_count: usize) -> Value {
        wait_until(async || {
            let rows = self.send_get(path).await.json["data"].take();
            match rows.as_array().map(Vec::len) == Some(row_count) {
                true => Ok(rows),
                false => Err(rows),
            }
        })
        .await
    }
}

impl TestResponse {
    /// Asserts a 409 with `code` that names `variant`, or no variant for `None`.
    #[track_caller]
    pub fn expect_rejection(self, code: &str, variant: Option<&str>) -> Value {
        let problem = self.expect_error(409, code);
        assert_eq!(problem["variant"].as_str(), variant, "{problem}");
        problem
    }
}
