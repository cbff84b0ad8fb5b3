//! librdkafka configuration: defaults, fixed properties and user overrides.

use std::collections::BTreeMap;

use rdkafka::{
    ClientConfig, ClientContext,
    config::{FromClientConfigAndContext, RDKafkaLogLevel},
    consumer::ConsumerContext,
    error::KafkaError,
};
use secrecy::{ExposeSecret, SecretString};

use crate::event_log::LogError;

#[derive(Clone, Debug)]
pub struct KafkaSettings {
    pub brokers: String,
    pub topic: String,
    /// TLS, SASL and tuning, by librdkafka's own names.
    pub user_properties: BTreeMap<String, SecretString>,
}

type PropertyTable = &'static [(&'static str, &'static str)];

/// Users may change these.
const COMMON_DEFAULTS: PropertyTable = &[
    ("client.id", "seckill"),
    ("socket.timeout.ms", "5000"),
    ("socket.keepalive.enable", "true"),
    ("socket.nagle.disable", "true"),
    ("reconnect.backoff.max.ms", "1000"),
    ("enable.metrics.push", "false"),
];

pub(super) struct ClientKind {
    defaults: PropertyTable,
    /// Durability and ordering guarantees depend on these, so users cannot override them.
    fixed: PropertyTable,
}

pub(super) const ADMIN: ClientKind =
    ClientKind { defaults: &[], fixed: &[("allow.auto.create.topics", "false")] };

pub(super) const PRODUCER: ClientKind = ClientKind {
    defaults: &[("linger.ms", "0"), ("message.timeout.ms", "5000"), ("request.timeout.ms", "5000")],
    fixed: &[
        ("acks", "all"),
        ("enable.idempotence", "true"),
        ("allow.auto.create.topics", "false"),
        ("message.max.bytes", "1000000"),
    ],
};

pub(super) const CONSUMER: ClientKind = ClientKind {
    defaults: &[
        ("fetch.wait.max.ms", "100"),
        ("fetch.queue.backoff.ms", "5"),
        ("fetch.error.backoff.ms", "100"),
        ("queued.max.messages.kbytes", "16384"),
    ],
    fixed: &[
        ("auto.offset.reset", "error"),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("enable.partition.eof", "false"),
        ("check.crcs", "true"),
        ("group.protocol", "classic"),
        ("allow.auto.create.topics", "false"),
    ],
};

pub(super) const MEMBER: ClientKind = ClientKind {
    // The minimum session timeout of a default broker. A failover takes this long, plus a replay.
    defaults: &[("session.timeout.ms", "6000"), ("heartbeat.interval.ms", "250")],
    fixed: &[
        ("partition.assignment.strategy", "cooperative-sticky"),
        ("enable.auto.commit", "false"),
        ("group.protocol", "classic"),
        ("allow.auto.create.topics", "false"),
    ],
};

/// Properties that flags set, and aliases of or conflicts with a fixed property.
const OTHER_FIXED_PROPERTIES: &[&str] = &[
    "bootstrap.servers",
    "metadata.broker.list",
    "group.id",
    "group.instance.id",
    "request.required.acks",
    "auto.commit.enable",
    "transactional.id",
    "delivery.report.only.error",
];

pub fn check_topic_name(name: &str) -> Result<(), &'static str> {
    let is_valid_character =
        |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    let is_valid = (1..=200).contains(&name.len()) && name.chars().all(is_valid_character);
    is_valid.then_some(()).ok_or("must be 1 to 200 of A-Z, a-z, 0-9, `.`, `_` and `-`")
}

impl KafkaSettings {
    /// Does not contact a broker.
    pub fn validate_settings(&self) -> Result<(), LogError> {
        check_topic_name(&self.topic).map_err(|rule| LogError::Fatal(format!("--topic {rule}")))?;
        let list_fixed = || {
            [PRODUCER, CONSUMER, MEMBER]
                .into_iter()
                .flat_map(|kind| kind.fixed)
                .map(|(name, _)| name)
        };
        for name in self.user_properties.keys() {
            let bare_name = name.strip_prefix("topic.").unwrap_or(name);
            if list_fixed().chain(OTHER_FIXED_PROPERTIES).any(|fixed| *fixed == bare_name) {
                let message =
                    format!("the librdkafka setting {name} is seckill's own, and cannot be set");
                return Err(LogError::Fatal(message));
            }
        }
        self.build_config(&ADMIN).create_native_config().map(drop).map_err(make_config_error)
    }

    pub(super) fn build_config(&self, kind: &ClientKind) -> ClientConfig {
        let user_properties =
            self.user_properties.iter().map(|(name, value)| (&**name, value.expose_secret()));
        let defaults = COMMON_DEFAULTS.iter().chain(kind.defaults).copied();
        let mut config = ClientConfig::new();
        // The built-in OpenSSL's default paths are not the system's, but it honours these variables.
        if ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().all(|name| std::env::var_os(name).is_none()) {
            config.set("ssl.ca.location", "probe");
        }
        for (name, value) in defaults.chain(user_properties).chain(kind.fixed.iter().copied()) {
            config.set(name, value);
        }
        config.set("bootstrap.servers", &self.brokers).set_log_level(RDKafkaLogLevel::Warning);
        config
    }
}

pub(super) fn create_client<T: FromClientConfigAndContext<LoggingContext>>(
    config: &ClientConfig,
) -> Result<T, LogError> {
    config.create_with_context(LoggingContext).map_err(make_config_error)
}

pub(super) fn make_config_error(error: KafkaError) -> LogError {
    // rdkafka's own message shows the value, which may be a password.
    if let KafkaError::ClientConfig(_, reason, name, value) = &error
        && !value.is_empty()
    {
        let reason = reason.replace(&format!("\"{value}\""), "(hidden)");
        return LogError::Fatal(format!("librdkafka rejects the setting {name}: {reason}"));
    }
    LogError::Fatal(format!("librdkafka rejects its settings: {error}"))
}

pub(super) struct LoggingContext;

impl ClientContext for LoggingContext {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        // Every client gets all user properties, and warns about those of other client kinds.
        if facility != "CONFWARN" {
            tracing::warn!(facility, "librdkafka: {message}");
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // Also reported through `log`, or by the call that it fails.
        tracing::debug!(%error, reason, "librdkafka error");
    }
}

impl ConsumerContext for LoggingContext {}

/// librdkafka's metadata and offset calls block their thread.
pub(super) async fn run_blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T, LogError> + Send + 'static,
) -> Result<T, LogError> {
    tokio::task::spawn_blocking(call).await.map_err(make_unavailable_error)?
}

pub(super) fn make_unavailable_error(cause: impl ToString) -> LogError {
    LogError::Unavailable(cause.to_string())
}
