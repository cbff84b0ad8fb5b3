//! A record as read from the log, with its partition and offset.

use bytes::Bytes;

use super::{DecodeError, LogError, Offset, Partition, Record};
use crate::domain::Event;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredRecord {
    pub partition: Partition,
    pub offset: Offset,
    pub bytes: Bytes,
}

impl StoredRecord {
    pub fn decode_record(&self) -> Result<Record, LogError> {
        Record::decode(self.bytes.clone()).map_err(|error| self.make_decode_error(error))
    }

    /// The events of `record`, which must have been decoded from `self`.
    pub fn decode_events(&self, record: &Record) -> impl Iterator<Item = Result<Event, LogError>> {
        record.decode_events().map(|event| event.map_err(|error| self.make_decode_error(error)))
    }

    fn make_decode_error(&self, error: DecodeError) -> LogError {
        let Self { partition, offset, .. } = self;
        match error {
            DecodeError::Version { .. } => {
                LogError::Fatal(format!("at partition {partition}, offset {offset}, {error}"))
            }
            DecodeError::Checksum | DecodeError::UnknownTag(..) | DecodeError::Content(_) => {
                self.make_corruption_error(error)
            }
        }
    }

    pub fn make_corruption_error(&self, cause: impl std::fmt::Display) -> LogError {
        LogError::new_corruption(self.partition, self.offset, cause)
    }
}
