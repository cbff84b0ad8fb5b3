//! Appends one record and determines whether the fence accepted it, despite ambiguous errors.

use std::time::Duration;

use super::{EventLog, LogError, Nonce, PartitionCursor, Record, StoredRecord, read_to_offset};
use crate::backoff::Backoff;

/// Exceeds the back ends' own timeouts, in case a delivery report never arrives.
const APPEND_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Appender<'a> {
    pub log: &'a dyn EventLog,
    pub cursor: PartitionCursor,
    pub nonce: Nonce,
}

impl Appender<'_> {
    pub fn is_leader(&self) -> bool {
        self.cursor.position.owner == Some(self.nonce)
    }

    /// Resends `record` until the fence has accepted it (true) or never can (false). A failed
    /// append may still take effect at any time, so the caller cannot abandon it: a different frame
    /// with the same index could lose the race. The only error is [`LogError::Fatal`].
    ///
    /// Records that other writers had accepted meanwhile are passed to `on_other`.
    pub async fn commit_record(
        &mut self,
        record: &Record,
        mut on_other: impl FnMut(&StoredRecord, &Record) -> Result<(), LogError>,
        mut on_failure: impl FnMut(&LogError),
    ) -> Result<bool, LogError> {
        let previous_leader = self.cursor.position.owner;
        let mut backoff = None;
        let mut is_accepted = false;
        while !is_accepted && self.cursor.position.owner == previous_leader {
            let on_accepted = |stored: &StoredRecord, accepted_record: &Record| {
                is_accepted |= accepted_record.header == record.header;
                if accepted_record.header == record.header {
                    Ok(())
                } else {
                    on_other(stored, accepted_record)
                }
            };
            match self.append_and_catch_up(record, on_accepted).await {
                Ok(()) => {}
                Err(error @ LogError::Fatal(_)) => return Err(error),
                Err(error @ LogError::Unavailable(_)) => {
                    on_failure(&error);
                    backoff
                        .get_or_insert_with(|| Backoff::new(self.nonce.0))
                        .wait_before_retry()
                        .await;
                }
            }
        }

        Ok(is_accepted)
    }

    async fn append_and_catch_up(
        &mut self,
        record: &Record,
        mut on_accepted: impl FnMut(&StoredRecord, &Record) -> Result<(), LogError>,
    ) -> Result<(), LogError> {
        let partition = self.cursor.partition;
        let bytes = record.as_bytes().clone();
        let append =
            tokio::time::timeout(APPEND_TIMEOUT, self.log.append_record(partition, bytes.clone()));
        let offset =
            append.await.map_err(|_| LogError::Unavailable("the append timed out".into()))??;

        let expected = self.cursor.position.next_offset;
        if offset < expected {
            return Err(LogError::Fatal(format!(
                "the log has lost records: partition {partition} had {expected}, and put a new one \
                 at offset {offset}"
            )));
        }
        if offset > expected {
            // The gap may contain another leader's claim, or an earlier copy of `record`.
            return read_to_offset(self.log, &mut self.cursor, offset + 1, on_accepted).await;
        }
        if self.cursor.position.advance_past(record) {
            on_accepted(&StoredRecord { partition, offset, bytes }, record)?;
        }
        Ok(())
    }
}
