//! Metadata entries in the embedded log's `notes` table.

use async_trait::async_trait;

use super::{error::classify_error, log::SqliteLog};
use crate::event_log::{LogError, LogServices, MetadataChange};

#[async_trait]
impl LogServices for SqliteLog {
    async fn list_entries(&self, prefix: &str) -> Result<Vec<(String, String)>, LogError> {
        let sql = "SELECT key, note FROM notes WHERE key >= ?1 AND key < ?1 || x'7f' ORDER BY key";
        sqlx::query_as(sql).bind(prefix).fetch_all(&self.readers).await.map_err(classify_error)
    }

    async fn write_entries(&self, changes: Vec<MetadataChange>) -> Result<(), LogError> {
        let mut transaction = self.metadata_writer.begin().await.map_err(classify_error)?;
        for (key, value) in changes {
            let query = match value {
                Some(value) => {
                    sqlx::query("REPLACE INTO notes (note, key) VALUES (?, ?)").bind(value)
                }
                None => sqlx::query("DELETE FROM notes WHERE key = ?"),
            };
            query.bind(key).execute(&mut *transaction).await.map_err(classify_error)?;
        }
        transaction.commit().await.map_err(classify_error)
    }

    async fn publish_event(&self, topic: &str, _: &str, _: &str) -> Result<(), LogError> {
        Err(LogError::Fatal(format!("the events topic {topic} needs --kafka")))
    }
}
