//! Settings from flags, environment variables and the TOML file, in that order of precedence.

mod file;
mod secrets;
mod tenants;

use std::{collections::BTreeMap, env, path::PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, builder::BoolishValueParser};
use secrecy::SecretString;

use self::file::ConfigFile;
pub use self::{secrets::Secret, tenants::Tenants};
use crate::{
    cli::Cli,
    event_log::kafka,
    outbox::{Destination, Receiver},
    projection::Location,
};

const LIBRDKAFKA_PREFIX: &str = "SECKILL_LIBRDKAFKA_";

pub struct Config {
    pub cli: Cli,
    file: ConfigFile,
}

impl Config {
    /// Exits the process for `--help` and for an invalid flag.
    pub fn load_settings() -> Result<Self> {
        let with_variables = map_flags(Cli::command(), &add_environment_variable);
        let lenient_matches = with_variables.clone().ignore_errors(true).try_get_matches();
        let path =
            lenient_matches.ok().and_then(|matches| matches.get_one::<PathBuf>("config").cloned());
        let read_file = |path: PathBuf| {
            ConfigFile::read_file(&path, &list_flag_names(&with_variables))
                .with_context(|| format!("in {}", path.display()))
        };
        let file = path.map(read_file).transpose()?.unwrap_or_default();

        // A file key replaces its flag's default, so both use the same parser and validation.
        let with_file =
            map_flags(with_variables, &|flag| match file.flags.get(flag.get_id().as_str()) {
                Some(value) => flag.default_value(value.clone()).required(false),
                None => flag,
            });
        let cli =
            Cli::from_arg_matches(&with_file.get_matches()).unwrap_or_else(|error| error.exit());
        Ok(Self { cli, file })
    }

    /// `None` for the embedded log.
    pub fn get_kafka_settings(&self) -> Result<Option<kafka::KafkaSettings>> {
        let Some(brokers) = self.cli.common.kafka.clone() else { return Ok(None) };
        let mut user_properties: BTreeMap<String, SecretString> = self.file.librdkafka.clone();
        for (name, value) in env::vars_os() {
            if let Some(name) = name.to_string_lossy().strip_prefix(LIBRDKAFKA_PREFIX) {
                let value = value
                    .to_str()
                    .with_context(|| format!("{LIBRDKAFKA_PREFIX}{name} is not UTF-8"))?;
                // As in Confluent's images: `_` stands for `.`, and `__` for `_`.
                user_properties
                    .insert(name.to_lowercase().replace('_', ".").replace("..", "_"), value.into());
            }
        }
        let settings =
            kafka::KafkaSettings { brokers, topic: self.cli.common.topic.clone(), user_properties };
        settings.validate_settings()?;
        Ok(Some(settings))
    }

    pub fn get_tenants(&self) -> &Tenants {
        &self.file.tenants
    }

    pub fn get_destinations(&self) -> Result<Vec<Destination>> {
        let common = &self.cli.common;
        let destinations = self.file.tenants.destinations.clone();
        for Destination { tenant, receiver, .. } in &destinations {
            let Receiver::Topic(topic) = receiver else { continue };
            ensure!(common.kafka.is_some(), "tenants.{tenant}.events_topic needs --kafka");
            let is_internal = [
                common.topic.clone(),
                kafka::get_metadata_topic(&common.topic),
                kafka::get_lease_topic(&common.topic),
            ]
            .contains(topic);
            ensure!(!is_internal, "tenants.{tenant}.events_topic is one of seckill's own topics");
        }
        Ok(destinations)
    }

    /// `None` for the embedded database.
    pub fn get_database_location(&self) -> Result<Option<Location>> {
        let url = self.cli.common.database.as_deref();
        url.map(|url| url.parse().map_err(|rule| anyhow!("--database {rule}"))).transpose()
    }

    /// Returns the API key for `import`, `export` and `rehearse`.
    pub fn get_client_key(&self) -> Option<SecretString> {
        let from_variable = env::var("SECKILL_KEY").ok().map(|key| key.trim().into());
        from_variable.or_else(|| self.file.secrets.get("key").cloned())
    }

    /// `None` if it is not set.
    pub fn get_secret(&self, secret: Secret) -> Result<Option<Vec<SecretString>>> {
        let list = match env::var(secret.get_variable_name()) {
            Ok(list) => Some(list.into()),
            Err(env::VarError::NotPresent) => {
                self.file.secrets.get(secret.get_config_key()).cloned()
            }
            Err(env::VarError::NotUnicode(_)) => {
                anyhow::bail!("{} is not UTF-8", secret.get_variable_name())
            }
        };
        list.map(|list| secret.parse_list(&list)).transpose()
    }
}

fn map_flags(command: clap::Command, transform: &impl Fn(Arg) -> Arg) -> clap::Command {
    command.mut_args(transform).mut_subcommands(|subcommand| map_flags(subcommand, transform))
}

fn add_environment_variable(flag: Arg) -> Arg {
    if flag.is_positional() {
        return flag;
    }
    let name = format!("SECKILL_{}", flag.get_id().as_str().to_uppercase());
    let flag = flag.env(name).hide_env_values(true);
    let is_switch = matches!(flag.get_action(), ArgAction::SetTrue);
    if is_switch { flag.value_parser(BoolishValueParser::new()) } else { flag }
}

/// Includes the flags of all subcommands, since they share one file.
fn list_flag_names(command: &clap::Command) -> Vec<String> {
    let own_names = command
        .get_arguments()
        .filter(|flag| !flag.is_positional())
        .map(|flag| flag.get_id().to_string())
        .filter(|name| name != "config");
    own_names.chain(command.get_subcommands().flat_map(list_flag_names)).collect()
}
