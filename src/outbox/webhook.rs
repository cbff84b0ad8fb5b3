//! One signed request, as Standard Webhooks specifies.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{
    Client, Response, StatusCode, Url,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

use crate::clock;

/// The specification recommends 15 to 30 s.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const KEY_BYTES_MIN: usize = 16;
/// A response is read this far so that its connection can be reused.
const RESPONSE_BYTES_MAX: usize = 64 * 1024;
const KEPT_RESPONSE_BYTES_MAX: usize = 1024;
const RETRY_AFTER_MAX: Duration = Duration::from_hours(1);

#[derive(Clone)]
pub struct Webhook {
    url: Url,
    /// Every key signs each request, so that a receiver can rotate keys.
    keys: Vec<Hmac<Sha256>>,
    /// After this many rejections an event is a dead letter.
    pub rejections_max: u32,
    pub concurrency_max: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct DeliveryFailure {
    pub kind: FailureKind,
    message: String,
    pub retry_after: Option<Duration>,
    /// Never logged, since a receiver may echo secrets.
    pub response_body: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FailureKind {
    /// No connection, so the event cannot be the cause.
    Unreachable,
    RateLimited,
    Gone,
    /// Usually an outage or overload, but an event that crashes or hangs the receiver looks the same.
    Transient,
    /// A receiver that is misconfigured or being deployed responds like this to every event.
    RejectedOrDown,
    Rejected,
}

impl DeliveryFailure {
    pub fn new(kind: FailureKind, message: String) -> Self {
        Self { kind, message, retry_after: None, response_body: None }
    }
}

impl Webhook {
    pub fn new(url: Url, secrets: &[SecretString]) -> Result<Self, &'static str> {
        let parse_key = |secret: &SecretString| {
            let bytes = STANDARD.decode(secret.expose_secret().strip_prefix("whsec_")?).ok()?;
            Hmac::new_from_slice(&bytes).ok().filter(|_| bytes.len() >= KEY_BYTES_MIN)
        };
        let keys = secrets
            .iter()
            .map(parse_key)
            .collect::<Option<Vec<_>>>()
            .filter(|keys| !keys.is_empty());
        let keys = keys.ok_or("must be `whsec_` and then 16 or more bytes in Base64")?;
        Ok(Self { url, keys, rejections_max: 6, concurrency_max: 256 })
    }

    /// Its host, and a hash of the rest, which may hold a token.
    pub fn get_default_name(&self) -> String {
        format!("{}-{:08x}", self.url.host_str().unwrap_or_default(), self.hash_url() as u32)
    }

    pub(super) fn hash_url(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(self.url.as_str().as_bytes())
    }

    pub(super) async fn send_event(
        &self,
        client: &Client,
        id: &str,
        json: &str,
    ) -> Result<(), DeliveryFailure> {
        let now = (clock::get_time().as_millis() / 1000).to_string();
        let sign = |key: &Hmac<Sha256>| {
            let signed =
                [id, ".", &now, ".", json].into_iter().fold(key.clone(), Mac::chain_update);
            format!("v1,{}", STANDARD.encode(signed.finalize().into_bytes()))
        };
        let request = (client.post(self.url.clone()).header(CONTENT_TYPE, "application/json"))
            .header("webhook-id", id)
            .header("webhook-timestamp", &now)
            .header("webhook-signature", Vec::from_iter(self.keys.iter().map(sign)).join(" "));
        let mut response = request.body(json.to_owned()).send().await.map_err(|error| {
            let kind =
                if error.is_connect() { FailureKind::Unreachable } else { FailureKind::Transient };
            DeliveryFailure::new(kind, format!("{:#}", anyhow::anyhow!(error.without_url())))
        })?;
        let body = read_body_prefix(&mut response).await;
        let Some(kind) = classify_status(response.status()) else { return Ok(()) };
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        Err(DeliveryFailure {
            kind,
            message: format!("the receiver responded with {}", response.status()),
            retry_after: retry_after
                .and_then(|value| parse_retry_after(value, clock::get_time().to_jiff())),
            response_body: Some(String::from_utf8_lossy_owned(body)),
        })
    }
}

async fn read_body_prefix(response: &mut Response) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < RESPONSE_BYTES_MAX
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend(chunk);
    }
    body[..body.len().min(KEPT_RESPONSE_BYTES_MAX)].to_vec()
}

/// `None` for success.
fn classify_status(status: StatusCode) -> Option<FailureKind> {
    Some(match status.as_u16() {
        200..300 => return None,
        410 => FailureKind::Gone,
        429 => FailureKind::RateLimited,
        408 | 425 | 502..=504 => FailureKind::Transient,
        300..=399 | 401 | 403..=405 | 407 | 500.. => FailureKind::RejectedOrDown,
        _ => FailureKind::Rejected,
    })
}

/// Seconds, or an HTTP date.
fn parse_retry_after(value: &str, now: jiff::Timestamp) -> Option<Duration> {
    let duration = value.parse().map(Duration::from_secs).ok().or_else(|| {
        let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        time.duration_since(now).try_into().ok()
    });
    Some(duration?.min(RETRY_AFTER_MAX))
}

impl std::fmt::Debug for Webhook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.get_default_name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_an_hour() {
        let now = "2027-03-01T10:00:00Z".parse().unwrap();
        let values = [
            "7",
            "Mon, 01 Mar 2027 10:01:00 GMT",
            "99999",
            "Mon, 01 Mar 2027 09:00:00 GMT",
            "soon",
        ];
        let seconds =
            values.map(|value| parse_retry_after(value, now).map(|delay| delay.as_secs()));
        assert_eq!(seconds, [Some(7), Some(60), Some(3600), None, None]);
    }
}
