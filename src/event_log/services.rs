//! The metadata store and the event publisher that a back end provides in addition to the log.

use async_trait::async_trait;

use super::{EventLog, LogError};

/// A key and its new value, or `None` to delete the entry.
pub type MetadataChange = (String, Option<String>);

#[async_trait]
pub trait LogServices: EventLog {
    /// Creates the store if it is missing. Returns [`LogError::Fatal`] if it could lose entries.
    async fn prepare_metadata_store(&self) -> Result<(), LogError> {
        Ok(())
    }

    /// The entries whose key starts with `prefix`. Reflects every completed write.
    async fn list_entries(&self, prefix: &str) -> Result<Vec<(String, String)>, LogError>;

    /// A crash may roll back the most recent calls, but never a call without all later ones.
    async fn write_entries(&self, changes: Vec<MetadataChange>) -> Result<(), LogError>;

    /// Publishes to a tenant's `topic`, which is created if it is missing.
    async fn publish_event(&self, topic: &str, key: &str, json: &str) -> Result<(), LogError>;
}
