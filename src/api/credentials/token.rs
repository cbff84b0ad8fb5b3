//! The claims of buyer and machine tokens.

use serde::{Deserialize, Serialize};

use crate::{
    domain::{BuyerId, ItemId, TenantId, Timestamp},
    wire::Id,
};

#[derive(Debug, Serialize)]
pub struct Claims {
    pub sub: Id<BuyerId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Id<TenantId>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sale: Option<Id<ItemId>>,
    pub seckill_role: TokenRole,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenRole {
    #[default]
    Buyer,
    Machine,
}

impl Claims {
    /// Signs with HS256.
    pub fn sign_token(
        &self,
        secret: &str,
        expires_at: Timestamp,
    ) -> jsonwebtoken::errors::Result<String> {
        #[derive(Serialize)]
        struct ClaimsWithExpiry<'a> {
            #[serde(flatten)]
            claims: &'a Claims,
            exp: u64,
        }
        let key = jsonwebtoken::EncodingKey::from_secret(secret.as_bytes())?;
        let claims = ClaimsWithExpiry { claims: self, exp: expires_at.as_millis() / 1000 };
        jsonwebtoken::encode(&jsonwebtoken::Header::default(), &claims, &key)
    }
}
