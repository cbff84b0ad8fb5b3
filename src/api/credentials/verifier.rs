//! Resolves a token's tenant and verifies its signature. Public-key signatures cost a thousand
//! times a lookup, so they are checked on a bounded number of blocking threads and then cached.

use std::{
    collections::{BTreeMap, HashMap},
    num::NonZero,
    sync::{Arc, Weak},
    time::Duration,
};

use jsonwebtoken::{Algorithm, DecodingKey};
use quick_cache::sync::Cache;
use secrecy::ExposeSecret;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use super::{
    jwks::{Jwks, PublicKey},
    jwt::{Identity, Subject, UnverifiedToken, make_signature_error},
    settings::TenantSettings,
};
use crate::{
    api::http::problem::{ErrorCode, Problem},
    domain::TenantId,
};

const CACHED_TOKENS_MAX: usize = 200_000;
/// Per tenant. About two seconds of RS256 on one thread.
const QUEUED_VERIFICATIONS_MAX: usize = 4096;
/// Verification must end this long before the request's deadline, to leave time for the command.
const COMMAND_TIME_RESERVE: Duration = Duration::from_secs(1);

/// SHA-256 of a credential.
pub(super) type CredentialHash = [u8; 32];

pub(super) struct TokenVerifier {
    hmac_keys: HashMap<TenantId, Vec<DecodingKey>>,
    providers_by_issuer: HashMap<String, Vec<Provider>>,
    cache: Cache<CredentialHash, CachedToken>,
    threads: Arc<Semaphore>,
}

/// One tenant's identity provider.
struct Provider {
    tenant: TenantId,
    audience: String,
    allows_machines: bool,
    jwks: Jwks,
    queue_slots: Semaphore,
    /// Acquired before `TokenVerifier::threads`, so that one tenant cannot fill that queue.
    thread_quota: Semaphore,
}

#[derive(Clone)]
struct CachedToken {
    identity: Identity,
    /// Dangles once the provider has revoked the key.
    key: Weak<PublicKey>,
}

impl TokenVerifier {
    /// Starts a task for each tenant that has a JWKS.
    pub fn new(tenants: &BTreeMap<TenantId, TenantSettings>) -> anyhow::Result<Self> {
        let core_count = std::thread::available_parallelism().map_or(1, NonZero::get);
        let thread_count = core_count.div_ceil(2);
        let mut hmac_keys = HashMap::new();
        let mut providers_by_issuer = HashMap::<_, Vec<_>>::new();
        for (tenant, settings) in tenants {
            let secrets = settings.jwt_secrets.iter();
            let keys =
                secrets.map(|secret| DecodingKey::from_secret(secret.expose_secret().as_bytes()));
            hmac_keys.insert(tenant.clone(), keys.collect::<Result<_, _>>()?);
            if let Some(jwks) = &settings.jwks {
                providers_by_issuer.entry(jwks.issuer.clone()).or_default().push(Provider {
                    tenant: tenant.clone(),
                    audience: jwks.audience.clone(),
                    allows_machines: jwks.allows_machines,
                    jwks: Jwks::start_refreshing(tenant.clone(), jwks.url.clone())?,
                    queue_slots: Semaphore::new(QUEUED_VERIFICATIONS_MAX),
                    // Twice `thread_count`, so that each thread's next token is already queued.
                    thread_quota: Semaphore::new(2 * thread_count),
                });
            }
        }
        Ok(Self {
            hmac_keys,
            providers_by_issuer,
            cache: Cache::new(CACHED_TOKENS_MAX),
            threads: Semaphore::new(thread_count).into(),
        })
    }

    pub fn has_tenant(&self, tenant: &TenantId) -> bool {
        self.hmac_keys.contains_key(tenant)
    }

    pub async fn verify_token(
        &self,
        credential: &[u8],
        hash: CredentialHash,
        deadline: Instant,
    ) -> Result<Identity, Problem> {
        let identity = match self.cache.get(&hash).filter(|cached| cached.key.strong_count() > 0) {
            Some(cached) => cached.identity,
            None => match UnverifiedToken::parse(credential)? {
                token if token.algorithm == Algorithm::HS256 => self.verify_hmac(&token)?,
                token => {
                    let verified = self.verify_public_key(token, deadline - COMMAND_TIME_RESERVE);
                    let verified = Box::pin(verified).await?;
                    self.cache.insert(hash, verified.clone());
                    verified.identity
                }
            },
        };
        identity.check_validity_period().map(|()| identity)
    }

    fn verify_hmac(&self, token: &UnverifiedToken) -> Result<Identity, Problem> {
        let is_signer = |tenant: &TenantId| {
            let mut keys = self.hmac_keys.get(tenant).into_iter().flatten();
            keys.any(|key| token.is_signed_with(key))
        };
        let tenant = token.get_claimed_tenant().filter(is_signer);
        token.to_identity(tenant.ok_or_else(make_signature_error)?)
    }

    async fn verify_public_key(
        &self,
        token: UnverifiedToken,
        deadline: Instant,
    ) -> Result<CachedToken, Problem> {
        let provider = self.find_provider(&token)?;
        let token = Arc::new(token);
        let known_keys = provider.jwks.find_keys(&token);
        let is_key_id_known = token.key_id.is_some() && !known_keys.is_empty();
        let mut key = self.find_signing_key(provider, &token, known_keys, deadline).await?;
        if key.is_none() && !is_key_id_known {
            let keys = provider.jwks.refresh_and_find_keys(&token, deadline).await?;
            key = self.find_signing_key(provider, &token, keys, deadline).await?;
        }
        let key = Arc::downgrade(&key.ok_or_else(make_signature_error)?);
        let identity = token.to_identity(provider.tenant.clone())?;
        if matches!(identity.subject, Subject::Machine(_)) && !provider.allows_machines {
            return Err(Problem::new_unauthenticated(
                "a JWKS token may claim the machine role only if its tenant sets `jwks_machines`",
            ));
        }
        Ok(CachedToken { identity, key })
    }

    async fn find_signing_key(
        &self,
        provider: &Provider,
        token: &Arc<UnverifiedToken>,
        keys: Vec<Arc<PublicKey>>,
        deadline: Instant,
    ) -> Result<Option<Arc<PublicKey>>, Problem> {
        if keys.is_empty() {
            return Ok(None);
        }
        let _queue_slot = provider.queue_slots.try_acquire().map_err(|_| make_overload_error())?;
        let permits = async {
            (provider.thread_quota.acquire().await, Arc::clone(&self.threads).acquire_owned().await)
        };
        let (_quota_permit, thread_permit) =
            timeout_at(deadline, permits).await.map_err(|_| make_overload_error())?;
        let token = Arc::clone(token);
        let find_key = move || {
            let _thread_permit = thread_permit;
            keys.into_iter().find(|key| token.is_signed_with(&key.decoding_key))
        };
        tokio::task::spawn_blocking(find_key).await.map_err(|_| make_overload_error())
    }

    fn find_provider(&self, token: &UnverifiedToken) -> Result<&Provider, Problem> {
        let providers = self.providers_by_issuer.get(&token.get_issuer()?);
        let providers = providers.ok_or_else(|| {
            Problem::new_unauthenticated("the token's `iss` is no tenant's issuer")
        })?;
        let audiences = token.get_audiences()?;
        let matching: Vec<_> =
            providers.iter().filter(|provider| audiences.contains(&provider.audience)).collect();
        match matching[..] {
            [] => Err(Problem::new_unauthenticated("the token's `aud` is no tenant's audience")),
            [provider] => Ok(provider),
            _ => {
                let claimed_tenant = token.get_claimed_tenant();
                let is_claimed =
                    |provider: &&Provider| Some(&provider.tenant) == claimed_tenant.as_ref();
                matching.into_iter().find(is_claimed).ok_or_else(|| {
                    Problem::new_unauthenticated(
                        "several tenants have the token's issuer and audience, so its `tenant` claim must name one",
                    )
                })
            }
        }
    }
}

fn make_overload_error() -> Problem {
    Problem::new(ErrorCode::Overloaded, "too many tokens are waiting for signature verification")
}
