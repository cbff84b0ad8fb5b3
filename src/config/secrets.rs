//! The admin key and the JWT secret. Each is a list, so that it can be rotated.

use anyhow::{Result, anyhow, ensure};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use secrecy::{ExposeSecret, SecretString};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub enum Secret {
    AdminKey,
    JwtSecret,
}

impl Secret {
    pub fn get_config_key(self) -> &'static str {
        match self {
            Self::AdminKey => "admin_key",
            Self::JwtSecret => "jwt_secret",
        }
    }

    pub fn get_variable_name(self) -> String {
        format!("SECKILL_{}", self.get_config_key().to_uppercase())
    }

    /// Parses a comma-separated `list`. The first secret signs, and all of them verify.
    pub fn parse_list(self, list: &SecretString) -> Result<Vec<SecretString>> {
        let validate_secret = |secret| {
            self.check_length(&secret).map(|()| secret).map_err(|rule| {
                anyhow!(
                    "{} ({}) {rule}, and so must each one in a comma-separated list",
                    self.get_variable_name(),
                    self.get_config_key()
                )
            })
        };
        split_commas(list).map(validate_secret).collect()
    }

    pub(super) fn check_length(self, secret: &SecretString) -> Result<()> {
        let length_min = match self {
            Self::AdminKey => 16,
            Self::JwtSecret => 32,
        };
        ensure!(
            secret.expose_secret().chars().count() >= length_min,
            "must be {length_min} characters or more"
        );
        Ok(())
    }

    pub fn generate_secret() -> SecretString {
        URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()).into()
    }
}

pub(super) fn split_commas(list: &SecretString) -> impl Iterator<Item = SecretString> {
    list.expose_secret().split(',').map(|secret| secret.trim().into())
}
