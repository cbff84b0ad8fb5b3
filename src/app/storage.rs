//! Opens the log, and rejects one that contradicts the log identity saved in the data directory or
//! the database.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail, ensure};
use tokio::time::timeout;

use super::data_dir::DataDir;
use crate::{
    backoff::Backoff,
    config::Config,
    event_log::{
        Backend, IfMissing, LogError, LogIdentity, LogServices, ReaderRole, kafka,
        sqlite::SqliteLog,
    },
    projection::{DATABASE_DESCRIPTION, Database, Location, ProjectionStore},
};

/// Limits the startup read of the database, which may be unreachable.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Storage {
    pub data_dir: DataDir,
    pub location: Location,
    pub kafka: Option<kafka::KafkaSettings>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LogAccess {
    /// The caller must hold the data directory's lock.
    Write,
    Read,
}

impl Storage {
    pub fn new(config: &Config) -> Result<Self> {
        let data_dir = DataDir::new(&config.cli.common.data_dir);
        let location = config
            .get_database_location()?
            .unwrap_or_else(|| Location::Sqlite(data_dir.get_orders_path()));
        Ok(Self { data_dir, location, kafka: config.get_kafka_settings()? })
    }

    pub fn get_backend(&self) -> Backend {
        if self.kafka.is_some() { Backend::Kafka } else { Backend::Embedded }
    }

    pub fn describe_log(&self) -> String {
        match &self.kafka {
            Some(settings) => format!("Kafka topic {} at {}", settings.topic, settings.brokers),
            None => self.data_dir.get_log_path().display().to_string(),
        }
    }

    /// Returns the directory's description and the log identity saved in it.
    pub fn read_data_dir_identity(&self) -> Result<Option<(String, LogIdentity)>> {
        let saved_identity = self.data_dir.read_identity()?;
        if let Some(topic) = self.data_dir.read_moved_topic()? {
            let message = format!(
                "the log of {} has moved to the Kafka topic {topic}",
                self.data_dir.get_description()
            );
            ensure!(
                saved_identity.is_none_or(|identity| identity.backend == Backend::Kafka),
                "{message}, but the move is unfinished: run `seckill move-log` again"
            );
            ensure!(self.kafka.is_some(), "{message}: set --kafka");
            return Ok(saved_identity.map(|identity| (self.data_dir.get_description(), identity)));
        }
        let has_embedded_log = self.kafka.is_some() && self.data_dir.get_log_path().exists();
        let identity =
            saved_identity.or(has_embedded_log.then(|| LogIdentity::new_empty(Backend::Embedded)));
        Ok(identity.map(|identity| (self.data_dir.get_description(), identity)))
    }

    /// Returns the database's description and log identity, or `None` if it is unreachable or
    /// empty.
    pub async fn read_database_identity(
        &self,
        database: &Database,
    ) -> Option<(String, LogIdentity)> {
        let database = database.clone();
        let read_task = tokio::spawn(async move {
            // Reads before migrating, so that a long migration does not delay the check.
            if let Ok(identity) = database.read_log_identity().await {
                return Ok(identity);
            }
            database.migrate_schema().await?;
            database.read_log_identity().await
        });
        let identity = match timeout(DATABASE_TIMEOUT, read_task).await {
            Ok(Ok(Ok(identity))) => identity?,
            Ok(Ok(Err(error))) => return warn_unchecked(&error),
            _ => return warn_unchecked(&"the read timed out"),
        };
        Some((format!("{DATABASE_DESCRIPTION} {}", self.location), identity))
    }

    /// Retries while Kafka is unreachable. Creates a missing log only if `access` is `Write` and
    /// `saved_identities` is empty.
    pub async fn open_log(
        &self,
        access: LogAccess,
        saved_identities: &[(String, LogIdentity)],
    ) -> Result<Arc<dyn LogServices>> {
        let mut backoff = Backoff::new(0);
        loop {
            match self.try_open_log(access, saved_identities).await {
                Ok(log) => return Ok(log),
                Err(LogError::Fatal(cause)) => bail!(cause),
                Err(error) => {
                    tracing::warn!(log = self.describe_log(), %error, "waiting for the log")
                }
            }
            backoff.wait_before_retry().await;
        }
    }

    pub async fn try_open_log(
        &self,
        access: LogAccess,
        saved_identities: &[(String, LogIdentity)],
    ) -> Result<Arc<dyn LogServices>, LogError> {
        saved_identities.iter().try_for_each(|(source, identity)| {
            identity.check_backend(self.get_backend(), source)
        })?;
        let is_first_start = access == LogAccess::Write && saved_identities.is_empty();
        let if_missing = if is_first_start { IfMissing::Create } else { IfMissing::Report };
        let log = match (&self.kafka, access) {
            (Some(settings), _) => {
                let log = kafka::KafkaLog::open(settings, if_missing).await?;
                if let Some(log) = log.as_ref().filter(|_| access == LogAccess::Write) {
                    log.prepare_lease_topic().await?;
                }
                log.map(share_log)
            }
            (None, LogAccess::Write) => {
                SqliteLog::open(&self.data_dir.get_log_path(), if_missing).await?.map(share_log)
            }
            (None, LogAccess::Read) => {
                SqliteLog::open_read_only(&self.data_dir.get_log_path()).map(share_log)
            }
        };
        let log = log.ok_or_else(|| self.make_missing_log_error(saved_identities))?;
        for (source, identity) in saved_identities {
            identity.verify_log(&*log, ReaderRole::Authority, source).await?;
        }
        Ok(log)
    }

    fn make_missing_log_error(&self, saved_identities: &[(String, LogIdentity)]) -> LogError {
        let message = format!("the log is missing: {} does not exist", self.describe_log());
        match saved_identities.first() {
            Some((source, _)) => LogError::Fatal(format!(
                "{message}, but {source} has recorded a log identity. An empty log would sell everything again"
            )),
            // If all processes start at once, a server is about to create the topic.
            None if self.kafka.is_some() => LogError::Unavailable(message),
            None => LogError::Fatal(format!("{message}; give the server's --data-dir")),
        }
    }
}

fn warn_unchecked<T>(cause: &dyn std::fmt::Display) -> Option<T> {
    tracing::warn!(%cause, "starting without checking the log against the orders database");
    None
}

fn share_log(log: impl LogServices) -> Arc<dyn LogServices> {
    Arc::new(log)
}
