//! Probe responses, and the caller's tenant.

use schemars::JsonSchema;
use serde::Serialize;

use crate::domain::TenantId;

/// The tenant and role of the request's key.
#[derive(Serialize, JsonSchema)]
pub struct Caller<'a> {
    pub tenant: &'a TenantId,
    pub role: &'static str,
    /// Whether the tenant is reserved for rehearsal orders.
    pub rehearsal: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Status {
    pub status: &'static str,
}
