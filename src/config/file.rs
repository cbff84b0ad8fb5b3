//! The TOML file. Its errors name keys and lines but never quote it, since it may hold secrets.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Result, anyhow, bail};
use secrecy::SecretString;
use strum::VariantArray;
use toml::{Table, Value};

use super::{secrets::Secret, tenants::Tenants};

#[derive(Default)]
pub(super) struct ConfigFile {
    /// Values in command-line syntax, by flag name.
    pub flags: BTreeMap<String, String>,
    pub secrets: BTreeMap<String, SecretString>,
    pub librdkafka: BTreeMap<String, SecretString>,
    pub tenants: Tenants,
}

impl ConfigFile {
    pub fn read_file(path: &Path, flag_names: &[String]) -> Result<Self> {
        let text = fs::read_to_string(path)?;
        let table: Table = text.parse().map_err(|error: toml::de::Error| {
            let preceding_text =
                error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            anyhow!("line {}: {}", preceding_text.matches('\n').count() + 1, error.message())
        })?;

        let mut file = Self::default();
        for (key, value) in table {
            let is_secret = key == "key"
                || Secret::VARIANTS.iter().any(|secret| secret.get_config_key() == key);
            if let Value::Table(table) = value {
                match key.as_str() {
                    "librdkafka" => file.add_librdkafka_properties("", table)?,
                    "tenants" => file.tenants = Tenants::from_tables(table)?,
                    _ => bail!("unknown key `{key}`; the tables are `tenants` and `librdkafka`"),
                }
            } else if is_secret {
                file.secrets.insert(key.clone(), format_value(&key, value)?.into());
            } else if flag_names.contains(&key) {
                file.flags.insert(key.clone(), format_value(&key, value)?);
            } else if flag_names.contains(&key.replace('-', "_")) {
                bail!("unknown key `{key}`; write it as `{}`", key.replace('-', "_"));
            } else {
                bail!("unknown key `{key}`");
            }
        }
        Ok(file)
    }

    /// Without quotes, TOML reads `sasl.username` as a key in a table.
    fn add_librdkafka_properties(&mut self, prefix: &str, settings: Table) -> Result<()> {
        for (key, value) in settings {
            let name = format!("{prefix}{key}");
            if let Value::Table(nested) = value {
                self.add_librdkafka_properties(&format!("{name}."), nested)?;
            } else {
                self.librdkafka.insert(name.clone(), format_value(&name, value)?.into());
            }
        }
        Ok(())
    }
}

/// Formats `value` in command-line syntax; a list becomes comma-separated.
fn format_value(key: &str, value: Value) -> Result<String> {
    Ok(match value {
        Value::String(text) => text,
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Boolean(flag) => flag.to_string(),
        Value::Array(items) => items
            .into_iter()
            .map(|item| format_value(key, item))
            .collect::<Result<Vec<_>>>()?
            .join(","),
        Value::Datetime(_) | Value::Table(_) => {
            bail!("`{key}` must be a string, number, boolean or list")
        }
    })
}
