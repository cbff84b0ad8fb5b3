//! The `[tenants.NAME]` tables. Errors name the invalid key but never quote its value.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, anyhow, bail, ensure};
use secrecy::SecretString;
use serde::Deserialize;

use super::secrets::{Secret, split_commas};
use crate::{
    api::{JwksSettings, Role, TenantSettings},
    domain::{ItemId, TenantId, Timestamp},
    event_log::kafka,
    http_client::parse_http_url,
    outbox::{self, Destination, Receiver},
    wire::Text,
};

/// Always includes the tenant `default`.
#[derive(Clone, Debug)]
pub struct Tenants {
    pub settings: BTreeMap<TenantId, TenantSettings>,
    pub destinations: Vec<Destination>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TenantTable {
    keys: Vec<KeyTable>,
    jwt_secret: Option<SecretList>,
    jwks_url: Option<String>,
    issuer: Option<String>,
    audience: Option<String>,
    jwks_machines: bool,
    cors_origins: Vec<String>,
    webhooks: Vec<WebhookTable>,
    events_topic: Option<String>,
    rehearsal: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `secret` and `role`")]
struct KeyTable {
    secret: SecretString,
    role: KeyRole,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum KeyRole {
    Manage,
    Shop,
    Read,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `url` and `secret`")]
struct WebhookTable {
    url: String,
    secret: SecretList,
    name: Option<Text<ItemId>>,
    since: Option<Text<Timestamp>>,
    max_rejections: Option<u32>,
    max_concurrency: Option<usize>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum SecretList {
    CommaSeparated(SecretString),
    List(Vec<SecretString>),
}

impl SecretList {
    fn into_list(self) -> Vec<SecretString> {
        match self {
            Self::CommaSeparated(list) => split_commas(&list).collect(),
            Self::List(list) => list,
        }
    }
}

impl Default for Tenants {
    fn default() -> Self {
        Self { settings: [Default::default()].into(), destinations: Vec::new() }
    }
}

impl Tenants {
    pub(super) fn from_tables(tables: toml::Table) -> Result<Self> {
        let mut tenants = Self::default();
        for (name, table) in tables {
            let id = name.parse().map_err(|rule| anyhow!("a tenant's name {rule}"))?;
            tenants.add_tenant(&id, table).map_err(|error| anyhow!("tenants.{id}.{error:#}"))?;
        }
        Ok(tenants)
    }

    fn add_tenant(&mut self, id: &TenantId, table: toml::Value) -> Result<()> {
        let mut tenant: TenantTable = serde_path_to_error::deserialize(table).map_err(|error| {
            let message = error.inner().message();
            let quotes_value =
                ["invalid", "unknown variant"].iter().any(|prefix| message.starts_with(prefix));
            let rule = message.rsplit_once(", expected").filter(|_| quotes_value);
            anyhow!(
                "{}: {}",
                error.path(),
                rule.map_or(message.into(), |(_, rule)| format!("expected{rule}"))
            )
        })?;
        let mut names = HashSet::new();
        for (index, webhook) in std::mem::take(&mut tenant.webhooks).into_iter().enumerate() {
            let destination = webhook
                .into_destination(id)
                .map_err(|error| anyhow!("webhooks[{index}].{error:#}"))?;
            ensure!(names.insert(destination.name.clone()), "webhooks[{index}]: is listed twice");
            self.destinations.push(destination);
        }
        if let Some(topic) = tenant.events_topic.take() {
            kafka::check_topic_name(&topic).map_err(|rule| anyhow!("events_topic: {rule}"))?;
            let name = format!("topic:{topic}");
            let receiver = Receiver::Topic(topic);
            self.destinations.push(Destination { tenant: id.clone(), name, since: None, receiver });
        }
        self.settings.insert(id.clone(), tenant.into_settings(id)?);
        Ok(())
    }
}

impl TenantTable {
    fn into_settings(self, id: &TenantId) -> Result<TenantSettings> {
        let parse_key = |(index, KeyTable { secret, role }): (usize, KeyTable)| {
            Secret::AdminKey
                .check_length(&secret)
                .with_context(|| format!("keys[{index}].secret"))?;
            let role = match role {
                KeyRole::Manage => Role::Manage,
                KeyRole::Shop => Role::Shop,
                KeyRole::Read => Role::Read,
            };
            Ok((secret, role))
        };
        let jwt_secrets = self.jwt_secret.map(SecretList::into_list).unwrap_or_default();
        jwt_secrets
            .iter()
            .try_for_each(|secret| Secret::JwtSecret.check_length(secret))
            .context("jwt_secret")?;
        let jwks = match (self.jwks_url, self.issuer, self.audience) {
            (None, None, None) if self.jwks_machines => bail!("jwks_machines: requires jwks_url"),
            (None, None, None) => None,
            (Some(url), Some(issuer), Some(audience)) => Some(JwksSettings {
                url: parse_http_url(&url).context("jwks_url")?,
                issuer,
                audience,
                allows_machines: self.jwks_machines,
            }),
            _ => bail!("jwks_url: goes with issuer and audience; give all three or none"),
        };
        Ok(TenantSettings {
            keys: self.keys.into_iter().enumerate().map(parse_key).collect::<Result<_>>()?,
            jwt_secrets,
            jwks,
            is_for_rehearsals: self.rehearsal.unwrap_or(id.as_str() == "rehearsal"),
            cors_origins: self
                .cors_origins
                .iter()
                .map(|origin| parse_origin(origin))
                .collect::<Result<_>>()
                .context("cors_origins")?,
        })
    }
}

impl WebhookTable {
    fn into_destination(self, tenant: &TenantId) -> Result<Destination> {
        let webhook = outbox::Webhook::new(
            parse_http_url(&self.url).context("url")?,
            &self.secret.into_list(),
        );
        let mut webhook = webhook.map_err(|rule| anyhow!("secret: {rule}"))?;
        webhook.rejections_max = self.max_rejections.unwrap_or(webhook.rejections_max);
        webhook.concurrency_max = self.max_concurrency.unwrap_or(webhook.concurrency_max);
        ensure!(webhook.rejections_max > 0, "max_rejections: must be 1 or more");
        ensure!(
            (1..=1024).contains(&webhook.concurrency_max),
            "max_concurrency: must be from 1 to 1024"
        );
        Ok(Destination {
            tenant: tenant.clone(),
            name: self.name.map_or_else(|| webhook.get_default_name(), |name| name.0.to_string()),
            since: self.since.map(|since| since.0),
            receiver: Receiver::Webhook(webhook),
        })
    }
}

/// Normalizes `text` to the form of a browser's `Origin` header.
fn parse_origin(text: &str) -> Result<String> {
    if text == "*" {
        return Ok(text.into());
    }
    let url = parse_http_url(text).ok().filter(|url| url.path() == "/" && !text.contains('*'));
    Ok(url
        .context("each must look like https://shop.example, or be *")?
        .origin()
        .ascii_serialization())
}
