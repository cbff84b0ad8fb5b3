//! An identity provider's public keys, fetched in the background and retained during outages.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use jsonwebtoken::{
    Algorithm, DecodingKey,
    jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyAlgorithm, PublicKeyUse},
};
use reqwest::{Client, Url};
use serde::Deserialize;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;

use super::jwt::UnverifiedToken;
use crate::{
    api::http::problem::{ErrorCode, Problem},
    domain::TenantId,
    http_client,
    observable::Observable,
};

/// Also how long a revoked key may still be accepted.
const REFRESH_INTERVAL: Duration = Duration::from_secs(300);
/// Limits the fetch rate when many tokens name an unknown key.
const FETCH_INTERVAL_MIN: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const DOCUMENT_BYTES_MAX: usize = 256 * 1024;

pub(super) struct Jwks {
    shared: Arc<SharedState>,
    _refresh_task: AbortOnDropHandle<()>,
}

pub(super) struct PublicKey {
    pub decoding_key: DecodingKey,
    /// The only algorithm that this key verifies, regardless of a token's header.
    algorithm: Algorithm,
    jwk: Jwk,
}

#[derive(Default)]
struct SharedState {
    key_set: Observable<KeySet>,
    refresh_requested: Notify,
}

#[derive(Default)]
struct KeySet {
    keys: Vec<Arc<PublicKey>>,
    started_fetch_count: u64,
    finished_fetch_count: u64,
    has_last_fetch_failed: bool,
}

impl Jwks {
    pub fn start_refreshing(tenant: TenantId, url: Url) -> Result<Self> {
        let shared = Arc::<SharedState>::default();
        let task = Arc::clone(&shared).refresh_keys(
            tenant,
            url,
            http_client::build_client(FETCH_TIMEOUT)?,
        );
        Ok(Self { shared, _refresh_task: AbortOnDropHandle::new(tokio::spawn(task)) })
    }

    /// Returns the cached keys that may have signed `token`.
    pub fn find_keys(&self, token: &UnverifiedToken) -> Vec<Arc<PublicKey>> {
        self.shared.key_set.read_value(|set| set.find_keys(token))
    }

    /// Like `find_keys`, but waits for a fetch that starts after this call.
    pub async fn refresh_and_find_keys(
        &self,
        token: &UnverifiedToken,
        deadline: Instant,
    ) -> Result<Vec<Arc<PublicKey>>, Problem> {
        let SharedState { key_set, refresh_requested } = &*self.shared;
        let earlier_fetch_count = key_set.read_value(|set| set.started_fetch_count);
        refresh_requested.notify_one();
        let refreshed = key_set.wait_for_value(|set| {
            (set.finished_fetch_count > earlier_fetch_count)
                .then(|| (!set.has_last_fetch_failed).then(|| set.find_keys(token)))
        });
        match timeout_at(deadline, refreshed).await.ok().flatten() {
            None => {
                Err(Problem::new(ErrorCode::Unavailable, "the tenant's JWKS cannot be fetched"))
            }
            Some(keys) if keys.is_empty() => Err(Problem::new_unauthenticated(
                "the tenant's JWKS has no key with the token's `kid` and algorithm",
            )),
            Some(keys) => Ok(keys),
        }
    }
}

impl KeySet {
    fn find_keys(&self, token: &UnverifiedToken) -> Vec<Arc<PublicKey>> {
        let is_match = |key: &&Arc<PublicKey>| {
            key.algorithm == token.algorithm
                && (token.key_id.is_none() || key.jwk.common.key_id == token.key_id)
        };
        self.keys.iter().filter(is_match).cloned().collect()
    }

    /// An unchanged key keeps its `Arc`, which keeps the tokens that it verified in the cache.
    fn replace_keys(&mut self, jwks: Vec<Jwk>) {
        let get_key = |jwk: Jwk| match self.keys.iter().find(|key| key.jwk == jwk) {
            Some(known) => Some(Arc::clone(known)),
            None => PublicKey::from_jwk(jwk).map(Arc::new),
        };
        self.keys = jwks.into_iter().filter_map(get_key).collect();
    }
}

impl SharedState {
    async fn refresh_keys(self: Arc<Self>, tenant: TenantId, url: Url, client: Client) {
        loop {
            self.key_set.update_value(|set| set.started_fetch_count += 1);
            let fetched = fetch_jwks(&client, &url).await;
            if let Err(error) = &fetched {
                tracing::warn!(%tenant, error = format!("{error:#}"), "the JWKS was not fetched");
            }
            self.key_set.update_value(|set| {
                set.finished_fetch_count = set.started_fetch_count;
                set.has_last_fetch_failed = fetched.is_err();
                if let Ok(jwks) = fetched {
                    set.replace_keys(jwks);
                }
            });
            sleep(FETCH_INTERVAL_MIN).await;
            timeout(REFRESH_INTERVAL, self.refresh_requested.notified()).await.ok();
        }
    }
}

async fn fetch_jwks(client: &Client, url: &Url) -> Result<Vec<Jwk>> {
    /// A key of an unknown type must not invalidate the others.
    #[derive(Deserialize)]
    struct Document {
        keys: Vec<serde_json::Value>,
    }
    let mut response = client.get(url.clone()).send().await.map_err(reqwest::Error::without_url)?;
    ensure!(response.status().is_success(), "the provider responded with {}", response.status());
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend(chunk);
        ensure!(body.len() <= DOCUMENT_BYTES_MAX, "the document is over 256 KiB");
    }
    let Document { keys } = serde_json::from_slice(&body)?;
    Ok(keys.into_iter().flat_map(serde_json::from_value).collect())
}

impl PublicKey {
    /// Returns `None` if `jwk` is not a signature key of a supported algorithm.
    fn from_jwk(jwk: Jwk) -> Option<Self> {
        #[expect(clippy::wildcard_enum_match_arm, reason = "all other key types are unsupported")]
        let (algorithm, key_algorithm) = match &jwk.algorithm {
            AlgorithmParameters::RSA(_) => (Algorithm::RS256, KeyAlgorithm::RS256),
            AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P256 => {
                (Algorithm::ES256, KeyAlgorithm::ES256)
            }
            AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P384 => {
                (Algorithm::ES384, KeyAlgorithm::ES384)
            }
            AlgorithmParameters::OctetKeyPair(key) if key.curve == EllipticCurve::Ed25519 => {
                (Algorithm::EdDSA, KeyAlgorithm::EdDSA)
            }
            _ => return None,
        };
        let is_usable = jwk.common.key_algorithm.is_none_or(|declared| declared == key_algorithm)
            && jwk
                .common
                .public_key_use
                .as_ref()
                .is_none_or(|key_use| *key_use == PublicKeyUse::Signature);
        let decoding_key = DecodingKey::from_jwk(&jwk).ok().filter(|_| is_usable)?;
        Some(Self { decoding_key, algorithm, jwk })
    }
}
