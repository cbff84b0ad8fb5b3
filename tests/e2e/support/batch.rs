//! Builds and sends batches of orders and payments.

use serde_json::{Value, json};

use super::client::{TestClient, TestResponse};

/// Builds a request of a batch of orders, whose idempotency key is `buyer`.
pub fn make_order_request(sale: &str, buyer: impl ToString) -> Value {
    json!({"sale": sale, "user": buyer.to_string(), "idempotency_key": buyer.to_string()})
}

/// Builds a request of a batch of payments, whose `payment_id` is the `order_no` of `order`.
pub fn make_payment_request(order: &Value) -> Value {
    json!({"order_no": order["order_no"], "payment_id": order["order_no"]})
}

/// Returns the length of each run of consecutive `results` that have the same outcome. The outcome
/// is the error's code, or else `created` or `ok`.
pub fn count_outcome_runs(results: &[Value]) -> Vec<(&str, usize)> {
    let outcomes = Vec::from_iter(results.iter().map(|result| match result["status"].as_u64() {
        Some(200) => "ok",
        Some(201) => "created",
        _ => result["body"]["code"].as_str().unwrap(),
    }));
    outcomes.chunk_by(PartialEq::eq).map(|run| (run[0], run.len())).collect()
}

impl TestClient {
    pub fn with_minimal_results(&self) -> Self {
        self.with_header("prefer", "return=minimal")
    }

    /// `kind` is `orders` or `payments`.
    pub async fn post_batch(&self, kind: &str, requests: &[Value]) -> TestResponse {
        self.send_post(&format!("/v1/batch/{kind}"), json!({"requests": requests})).await
    }

    /// Asserts a 200 with one result for each of `requests`, and returns the results.
    pub async fn execute_batch(&self, kind: &str, requests: &[Value]) -> Vec<Value> {
        let results = self.post_batch(kind, requests).await.expect_results();
        assert_eq!(results.len(), requests.len());
        results
    }
}

impl TestResponse {
    #[track_caller]
    pub fn expect_results(self) -> Vec<Value> {
        let results = self.expect_status(200)["results"].take();
        let Value::Array(results) = results else { panic!("expected an array, got {results}") };
        results
    }
}
