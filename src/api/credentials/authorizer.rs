//! Authenticates a request by key or token, and checks its role against the access level.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
};

use anyhow::ensure;
use hyper::{
    HeaderMap,
    header::{AUTHORIZATION, HeaderName},
    http::request::Parts,
};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::time::Instant;

use super::{
    jwt::{Identity, Subject},
    role::{Access, Role},
    settings::TenantSettings,
    verifier::{CredentialHash, TokenVerifier},
};
use crate::{
    api::http::{
        headers::parse_header,
        problem::{ErrorCode, Problem},
    },
    domain::{BuyerId, ItemId, TenantId},
};

#[derive(Debug, Default)]
pub struct Caller {
    pub tenant: TenantId,
    pub role: Role,
    /// The token's buyer, or the buyer that a key or a machine acts for.
    pub buyer: Option<BuyerId>,
    pub machine: Option<ItemId>,
    /// A buyer token's `sale` claim.
    pub sale: Option<ItemId>,
}

pub enum Authorization<'a> {
    Granted(Caller),
    /// The credential is no key: pass it to [`Authorizer::authorize_token`].
    UnverifiedToken(&'a [u8], CredentialHash),
}

pub struct Authorizer {
    admin_keys: Vec<SecretString>,
    /// Indexed by SHA-256, so that lookup time reveals nothing about a key.
    tenant_keys: HashMap<CredentialHash, (TenantId, Role)>,
    verifier: TokenVerifier,
}

impl Authorizer {
    /// Starts a task for each tenant that has a JWKS.
    pub fn new(
        admin_keys: Vec<SecretString>,
        tenants: &BTreeMap<TenantId, TenantSettings>,
    ) -> anyhow::Result<Self> {
        let mut tenant_keys = HashMap::new();
        for (tenant, settings) in tenants {
            for (key, role) in &settings.keys {
                let key = key.expose_secret();
                let is_new = tenant_keys
                    .insert(Sha256::digest(key).into(), (tenant.clone(), *role))
                    .is_none();
                let is_admin_key = admin_keys.iter().any(|admin| admin.expose_secret() == key);
                ensure!(is_new && !is_admin_key, "a key of tenant {tenant} is also another key");
            }
        }
        Ok(Self { admin_keys, tenant_keys, verifier: TokenVerifier::new(tenants)? })
    }

    /// Synchronous, because a nested future costs each order several cache misses.
    pub fn authorize_request<'a>(
        &self,
        head: &'a Parts,
        access: Access,
    ) -> Result<Authorization<'a>, Problem> {
        let caller = match find_bearer_credential(&head.headers) {
            _ if access == Access::Anyone => return Ok(Authorization::Granted(Caller::default())),
            Some(credential) if self.is_admin_key(credential) => {
                make_caller(TenantId::default(), Role::Admin, head)?
            }
            Some(credential) => {
                let hash = Sha256::digest(credential).into();
                match self.tenant_keys.get(&hash) {
                    Some((tenant, role)) => make_caller(tenant.clone(), *role, head)?,
                    None => return Ok(Authorization::UnverifiedToken(credential, hash)),
                }
            }
            None if access == Access::Public && !head.headers.contains_key(AUTHORIZATION) => {
                self.make_anonymous_caller(head)?
            }
            None => return Err(make_missing_credential_error()),
        };
        check_access(&caller, head, access).map(|()| Authorization::Granted(caller))
    }

    pub async fn authorize_token(
        &self,
        token: &[u8],
        hash: CredentialHash,
        head: &Parts,
        access: Access,
        deadline: Instant,
    ) -> Result<Caller, Problem> {
        let Identity { tenant, subject, .. } =
            self.verifier.verify_token(token, hash, deadline).await?;
        let caller = match subject {
            Subject::Machine(id) => {
                Caller { machine: Some(id), ..make_caller(tenant, Role::Machine, head)? }
            }
            Subject::Buyer { id, sale } => {
                let caller = make_caller(tenant, Role::Buyer, head)?;
                if caller.buyer.as_ref().is_some_and(|requested| *requested != id) {
                    let detail = "Seckill-User names another buyer than the token does";
                    return Err(Problem::new(ErrorCode::Forbidden, detail));
                }
                Caller { buyer: Some(id), sale, ..caller }
            }
        };
        check_access(&caller, head, access).map(|()| caller)
    }

    fn is_admin_key(&self, credential: &[u8]) -> bool {
        self.admin_keys.iter().any(|key| key.expose_secret().as_bytes().ct_eq(credential).into())
    }

    fn make_anonymous_caller(&self, head: &Parts) -> Result<Caller, Problem> {
        let tenant =
            find_tenant_parameter(head).map_or(Some(TenantId::default()), |name| name.parse().ok());
        let tenant = tenant
            .filter(|tenant| self.verifier.has_tenant(tenant))
            .ok_or_else(make_missing_credential_error)?;
        Ok(Caller { tenant, ..Caller::default() })
    }
}

fn make_caller(tenant: TenantId, role: Role, head: &Parts) -> Result<Caller, Problem> {
    let name = const { HeaderName::from_static("seckill-user") };
    let buyer =
        parse_header(&head.headers, name).map_err(|error| error.for_field("Seckill-User"))?;
    Ok(Caller { tenant, role, buyer, machine: None, sale: None })
}

fn check_access(caller: &Caller, head: &Parts, access: Access) -> Result<(), Problem> {
    if find_tenant_parameter(head).is_some_and(|requested| requested != caller.tenant.as_str()) {
        return Err(Problem::new(ErrorCode::NotFound, "`tenant` is not the credential's"));
    }
    match access.allows_role(caller.role) {
        true => Ok(()),
        false => Err(Problem::new(ErrorCode::Forbidden, caller.role.get_forbidden_detail())),
    }
}

fn find_tenant_parameter(head: &Parts) -> Option<Cow<'_, str>> {
    let mut query = form_urlencoded::parse(head.uri.query()?.as_bytes());
    Some(query.find(|(name, tenant)| name == "tenant" && !tenant.is_empty())?.1)
}

fn find_bearer_credential(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, credential) =
        headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| credential.trim_ascii())
}

/// Also returned for an unknown tenant or sale, so that an anonymous caller cannot enumerate them.
pub fn make_missing_credential_error() -> Problem {
    Problem::new_unauthenticated("send `Authorization: Bearer` with a key or token")
}
