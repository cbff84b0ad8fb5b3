//! The fencing rule that accepts or voids each record. The leader, replay and all readers use it.

use serde::{Deserialize, Serialize};

use super::{LogError, Nonce, Offset, Record, RecordHeader, StoredRecord};

/// The state that a reader needs to accept or void a partition's next record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FencePosition {
    /// The first leader's nonce, which distinguishes this log from any other.
    pub identity: Option<Nonce>,
    /// The current leader's nonce.
    pub owner: Option<Nonce>,
    /// The expected index of the leader's next frame.
    pub next_seq: u64,
    pub next_offset: Offset,
    /// Of the record before `next_offset`. Detects a restored copy of the log that has diverged.
    pub last_checksum: u64,
}

impl FencePosition {
    /// Advances past the record at `next_offset`. Returns true if it is accepted, false if void.
    pub fn advance_past(&mut self, record: &Record) -> bool {
        self.next_offset += 1;
        self.last_checksum = record.checksum;
        match record.header {
            RecordHeader::Claim { nonce, replaces } if replaces == self.owner => {
                self.identity.get_or_insert(nonce);
                self.owner = Some(nonce);
                self.next_seq = 0;
                true
            }
            RecordHeader::Frame { nonce, frame_index }
                if Some(nonce) == self.owner && frame_index == self.next_seq =>
            {
                self.next_seq += 1;
                true
            }
            RecordHeader::Claim { .. } | RecordHeader::Frame { .. } => false,
        }
    }

    /// Decodes `stored` and advances past it. Returns `None` if it is void.
    pub fn accept_record(&mut self, stored: &StoredRecord) -> Result<Option<Record>, LogError> {
        if stored.offset != self.next_offset {
            return Err(LogError::new_corruption(
                stored.partition,
                self.next_offset,
                "the record is missing",
            ));
        }
        let record = stored.decode_record()?;
        Ok(self.advance_past(&record).then_some(record))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event_log::{FrameBuilder, Partition};

    fn make_claim(nonce: u64, replaces: Option<u64>) -> Record {
        Record::new_claim(Nonce(nonce), replaces.map(Nonce))
    }

    fn make_frame(nonce: u64, frame_index: u64) -> Record {
        FrameBuilder::new(Nonce(nonce), frame_index).finish_record()
    }

    fn apply_fence<const N: usize>(records: [Record; N]) -> [bool; N] {
        let mut position = FencePosition::default();
        records.map(|record| position.advance_past(&record))
    }

    #[test]
    fn frame_requires_leader_nonce() {
        let log = [
            make_frame(1, 0),
            make_claim(1, None),
            make_frame(1, 0),
            make_claim(2, Some(1)),
            make_frame(1, 1),
            make_frame(2, 0),
        ];
        assert_eq!(apply_fence(log), [false, true, true, true, false, true]);
    }

    #[test]
    fn duplicate_or_out_of_order_frame_is_void() {
        let log = [
            make_claim(1, None),
            make_frame(1, 0),
            make_frame(1, 0),
            make_frame(1, 2),
            make_frame(1, 1),
        ];
        assert_eq!(apply_fence(log), [true, true, false, false, true]);
    }

    #[test]
    fn stale_or_duplicate_claim_is_void() {
        let log = [
            make_claim(1, None),
            make_claim(2, Some(1)),
            make_claim(3, Some(1)),
            make_claim(2, Some(1)),
            make_claim(1, None),
        ];
        assert_eq!(apply_fence(log), [true, true, false, false, false]);
    }

    #[test]
    fn offset_gap_is_an_error() {
        let bytes = make_claim(1, None).as_bytes().clone();
        let stored = StoredRecord { partition: Partition::list_all()[3], offset: 1, bytes };
        let error = FencePosition::default().accept_record(&stored).unwrap_err();
        assert!(error.to_string().ends_with("partition 3, offset 0: the record is missing"));
    }
}
