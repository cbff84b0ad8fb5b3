//! Parses a JWT and validates its claims. Each 401 names its cause.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::token::TokenRole;
use crate::{
    api::http::problem::Problem,
    clock,
    domain::{BuyerId, ItemId, TenantId},
    wire::Id,
};

const TOKEN_BYTES_MAX: usize = 8192;
/// Tolerates an issuer whose clock is ahead. `exp` has no leeway.
const NOT_BEFORE_LEEWAY_SECONDS: f64 = 30.0;

/// A well-formed token whose signature has not been checked.
pub(super) struct UnverifiedToken {
    pub algorithm: Algorithm,
    pub key_id: Option<String>,
    text: String,
    /// The length of the header, the dot and the payload.
    signed_length: usize,
    claims: RawClaims,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    crit: Option<Box<RawValue>>,
}

/// Each claim is parsed only where it applies: a provider may use `tenant` for something else.
#[derive(Deserialize)]
struct RawClaims {
    sub: RawClaim,
    exp: RawClaim,
    nbf: RawClaim,
    iss: RawClaim,
    aud: RawClaim,
    client_id: RawClaim,
    tenant: RawClaim,
    sale: RawClaim,
    seckill_role: RawClaim,
}

type RawClaim = Option<Box<RawValue>>;

#[derive(Deserialize)]
#[serde(untagged)]
enum StringOrList {
    String(String),
    List(Vec<String>),
}

/// The subject and validity period of a token with a valid signature.
#[derive(Clone)]
pub(super) struct Identity {
    pub tenant: TenantId,
    pub subject: Subject,
    not_before_seconds: f64,
    expires_at_seconds: f64,
}

#[derive(Clone)]
pub(super) enum Subject {
    Buyer { id: BuyerId, sale: Option<ItemId> },
    Machine(ItemId),
}

impl UnverifiedToken {
    pub fn parse(credential: &[u8]) -> Result<Self, Problem> {
        if credential.len() > TOKEN_BYTES_MAX {
            return Err(Problem::new_unauthenticated("the credential is over 8192 bytes"));
        }
        let split_token = || {
            let text = str::from_utf8(credential).ok()?;
            let (signed_part, _) = text.rsplit_once('.')?;
            let (header, payload) = signed_part.split_once('.')?;
            Some((text, signed_part.len(), decode_part::<Header>(header)?, decode_part(payload)?))
        };
        let (text, signed_length, header, claims) = split_token().ok_or_else(|| {
            Problem::new_unauthenticated(
                "the credential is neither a known key nor a well-formed JWT",
            )
        })?;
        if header.crit.is_some() {
            return Err(Problem::new_unauthenticated("the token's `crit` header is not supported"));
        }
        let algorithm = match header.alg.as_str() {
            "HS256" => Algorithm::HS256,
            "RS256" => Algorithm::RS256,
            "ES256" => Algorithm::ES256,
            "ES384" => Algorithm::ES384,
            "EdDSA" => Algorithm::EdDSA,
            other => {
                return Err(Problem::new_unauthenticated(format!(
                    "the token's algorithm {other:?} is not supported; use HS256, RS256, ES256, ES384 or EdDSA"
                )));
            }
        };
        Ok(Self { algorithm, key_id: header.kid, text: text.into(), signed_length, claims })
    }

    /// The caller passes only keys that are meant for `self.algorithm`.
    pub fn is_signed_with(&self, key: &DecodingKey) -> bool {
        let message = &self.text[..self.signed_length];
        let signature = &self.text[self.signed_length + 1..];
        jsonwebtoken::crypto::verify(signature, message.as_bytes(), key, self.algorithm)
            .unwrap_or(false)
    }

    /// Returns the default tenant if the claim is absent, and `None` if it is not a valid tenant id.
    pub fn get_claimed_tenant(&self) -> Option<TenantId> {
        let tenant = parse_claim::<Id<TenantId>>("tenant", &self.claims.tenant).ok()?;
        Some(tenant.map(|Id(tenant)| tenant).unwrap_or_default())
    }

    pub fn get_issuer(&self) -> Result<String, Problem> {
        require_claim("iss", &self.claims.iss)
    }

    /// Cognito's access tokens have `client_id` and no `aud`.
    pub fn get_audiences(&self) -> Result<Vec<String>, Problem> {
        let RawClaims { aud, client_id, .. } = &self.claims;
        Ok(match require_claim("aud", if aud.is_some() { aud } else { client_id })? {
            StringOrList::String(audience) => vec![audience],
            StringOrList::List(audiences) => audiences,
        })
    }

    /// The caller has checked the signature with a key of `tenant`.
    pub fn to_identity(&self, tenant: TenantId) -> Result<Identity, Problem> {
        let RawClaims { sub, exp, nbf, sale, seckill_role, .. } = &self.claims;
        let subject = match parse_claim("seckill_role", seckill_role)?.unwrap_or_default() {
            TokenRole::Machine => Subject::Machine(require_claim::<Id<_>>("sub", sub)?.0),
            TokenRole::Buyer => {
                let Id(id) = require_claim::<Id<BuyerId>>("sub", sub)?;
                id.check_header_safe()
                    .map_err(|rule| make_claim_error("sub", &rule.to_string()))?;
                Subject::Buyer { id, sale: parse_claim("sale", sale)?.map(|Id(sale)| sale) }
            }
        };
        let not_before_seconds = parse_claim("nbf", nbf)?.unwrap_or(0.0);
        let expires_at_seconds = require_claim("exp", exp)?;
        Ok(Identity { tenant, subject, not_before_seconds, expires_at_seconds })
    }
}

impl Identity {
    pub fn check_validity_period(&self) -> Result<(), Problem> {
        let now_seconds = (clock::get_time().as_millis() / 1000) as f64;
        if self.expires_at_seconds < now_seconds {
            Err(Problem::new_unauthenticated("the token has expired"))
        } else if self.not_before_seconds > now_seconds + NOT_BEFORE_LEEWAY_SECONDS {
            Err(Problem::new_unauthenticated("the token is not valid yet"))
        } else {
            Ok(())
        }
    }
}

/// Also returned for an unknown tenant, so that an anonymous caller cannot list tenants.
pub(super) fn make_signature_error() -> Problem {
    Problem::new_unauthenticated("the token's signature does not match any key of its tenant")
}

fn decode_part<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(part).ok()?).ok()
}

fn parse_claim<T: DeserializeOwned>(name: &str, claim: &RawClaim) -> Result<Option<T>, Problem> {
    let parsed = claim.as_ref().map(|claim| serde_json::from_str(claim.get())).transpose();
    parsed.map_err(|error| {
        let message = error.to_string();
        make_claim_error(name, message.rsplit_once(" at line ").map_or(&message, |(rule, _)| rule))
    })
}

fn require_claim<T: DeserializeOwned>(name: &str, claim: &RawClaim) -> Result<T, Problem> {
    parse_claim(name, claim)?.ok_or_else(|| make_claim_error(name, "is required"))
}

fn make_claim_error(name: &str, rule: &str) -> Problem {
    Problem::new_unauthenticated(format!("the token's `{name}` claim: {rule}"))
}
