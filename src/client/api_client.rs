//! An HTTP client for the API, with retries.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::Instant;

use crate::{backoff::Backoff, http_client};

pub const DEFAULT_URL: &str = "http://127.0.0.1:8080";
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than a failover.
pub(super) const RETRY_TIME_MAX: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct ApiClient {
    http: reqwest::Client,
    url: Url,
    key: SecretString,
}

#[derive(Debug)]
pub struct ApiResponse {
    pub status: StatusCode,
    pub(super) body: bytes::Bytes,
}

impl ApiClient {
    /// Also returns the body of `GET /v1/tenant`: the key's `tenant`, `role` and `rehearsal`.
    pub async fn connect(url: Url, key: SecretString) -> Result<(Self, Value)> {
        let client = Self { http: http_client::build_client(RESPONSE_TIMEOUT)?, url, key };
        let server = client.url.origin().ascii_serialization();
        let response = send_once(client.build_request(Method::GET, "tenant")).await;
        let caller = response
            .with_context(|| format!("cannot reach {server}; give its --url"))?
            .parse_body();
        Ok((client, caller.with_context(|| format!("{server} does not take SECKILL_KEY"))?))
    }

    /// `path` is relative to `/v1/`.
    pub fn build_request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}/v1/{path}", self.url.as_str().trim_end_matches('/'));
        self.http.request(method, url).bearer_auth(self.key.expose_secret())
    }

    /// Sends `request`, and again for as long as `should_retry` holds.
    pub async fn send_with_retries(&self, request: RequestBuilder) -> Result<ApiResponse> {
        let first_sent_at = Instant::now();
        let mut backoff = None;
        loop {
            let result = send_once(request.try_clone().context("the request is not valid")?).await;
            if !should_retry(result.as_ref().ok().map(|response| response.status), first_sent_at) {
                return result;
            }
            backoff.get_or_insert_with(|| Backoff::new(rand::random())).wait_before_retry().await;
        }
    }

    pub async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send_with_retries(self.build_request(Method::GET, path)).await?.parse_body()
    }

    pub async fn send_json(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        self.send_with_retries(self.build_request(method, path).json(body)).await?.parse_body()
    }
}

/// A request is retried after a transport error (no `status`) or a 503, for up to `RETRY_TIME_MAX`.
pub(super) fn should_retry(status: Option<StatusCode>, first_sent_at: Instant) -> bool {
    status.is_none_or(|status| status == StatusCode::SERVICE_UNAVAILABLE)
        && first_sent_at.elapsed() <= RETRY_TIME_MAX
}

pub(super) async fn send_once(request: RequestBuilder) -> Result<ApiResponse> {
    let response = request.send().await.map_err(reqwest::Error::without_url)?;
    let status = response.status();
    Ok(ApiResponse { status, body: response.bytes().await.map_err(reqwest::Error::without_url)? })
}

impl ApiResponse {
    /// Returns the string field `name` of an error response.
    pub fn get_problem_field(&self, name: &str) -> Option<String> {
        serde_json::from_slice::<Value>(&self.body).ok()?[name].as_str().map(String::from)
    }

    pub fn parse_body<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        if !self.status.is_success() {
            // A minimal batch result has only `code`.
            let cause = self.get_problem_field("detail").or_else(|| self.get_problem_field("code"));
            bail!("{}: {}", self.status, cause.as_deref().unwrap_or("it is not seckill"));
        }
        serde_json::from_slice(&self.body).context("the response is not from a seckill server")
    }
}
