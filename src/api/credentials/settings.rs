//! The configured credentials of one tenant.

use reqwest::Url;
use secrecy::SecretString;

use super::role::Role;

#[derive(Clone, Debug, Default)]
pub struct TenantSettings {
    pub keys: Vec<(SecretString, Role)>,
    /// All are accepted, so that secrets can be rotated.
    pub jwt_secrets: Vec<SecretString>,
    pub jwks: Option<JwksSettings>,
    pub cors_origins: Vec<String>,
    pub is_for_rehearsals: bool,
}

#[derive(Clone, Debug)]
pub struct JwksSettings {
    pub url: Url,
    pub issuer: String,
    pub audience: String,
    /// Off by default, since a provider's users can often set their own claims.
    pub allows_machines: bool,
}
