//! Authentication and authorization.

mod authorizer;
mod jwks;
mod jwt;
mod role;
mod settings;
mod token;
mod verifier;

pub use self::{
    authorizer::{Authorization, Authorizer, Caller, make_missing_credential_error},
    role::{Access, Role},
    settings::{JwksSettings, TenantSettings},
    token::{Claims, TokenRole},
};
