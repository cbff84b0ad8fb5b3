//! A record is a version byte, a [`RecordHeader`], a frame's events one after another, and eight bytes of
//! XXH3 over all that, little-endian.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    error::DecodeError,
    event::{decode_event, encode_event},
    tag::FORMAT_VERSION,
    values::{ByteReader, append_value},
};
use crate::domain::Event;

/// The first byte of a record. It stays 2 when `FORMAT_VERSION` rises, so that an older node stops
/// only at a tag that it does not know.
const RECORD_LAYOUT_VERSION: u8 = 2;

/// Kafka's default limit on a message, which no record reaches.
const RECORD_BYTES_MAX: usize = 1_000_000;

/// Identifies one leader's term of one partition.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, bincode::Encode, bincode::Decode,
)]
pub struct Nonce(pub u64);

impl Nonce {
    /// Claims a log while another log is copied into it.
    pub const TRANSFER: Self = Self(0);

    pub fn from_random(random: u64) -> Self {
        Self(random.max(1))
    }
}

/// The same in every format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub enum RecordHeader {
    Claim { nonce: Nonce, replaces: Option<Nonce> },
    Frame { nonce: Nonce, frame_index: u64 },
}

/// A record whose checksum is correct.
#[derive(Clone, Debug)]
pub struct Record {
    pub header: RecordHeader,
    pub checksum: u64,
    bytes: Bytes,
    events_start: usize,
}

impl Record {
    pub fn new_claim(nonce: Nonce, replaces: Option<Nonce>) -> Self {
        FrameBuilder::with_header(RECORD_LAYOUT_VERSION, RecordHeader::Claim { nonce, replaces })
            .finish_record()
    }

    pub fn decode(bytes: Bytes) -> Result<Self, DecodeError> {
        let (content, checksum) = bytes.split_last_chunk().ok_or(DecodeError::Checksum)?;
        let checksum = u64::from_le_bytes(*checksum);
        let content = content.split_first().filter(|_| xxh3_64(content) == checksum);
        let (&version, after_version) = content.ok_or(DecodeError::Checksum)?;
        if !(1..=RECORD_LAYOUT_VERSION).contains(&version) {
            return Err(DecodeError::Version { required: version, supported: FORMAT_VERSION });
        }
        let mut reader = ByteReader(after_version);
        let header = reader.read_value()?;
        let events_start = 1 + after_version.len() - reader.0.len();
        Ok(Self { header, checksum, bytes, events_start })
    }

    pub fn as_bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn get_format_version(&self) -> u8 {
        self.bytes[0]
    }

    pub fn has_events(&self) -> bool {
        !self.get_event_bytes().is_empty()
    }

    /// Ends after the first error.
    pub fn decode_events(&self) -> impl Iterator<Item = Result<Event, DecodeError>> {
        let version = self.get_format_version();
        let mut reader = ByteReader(self.get_event_bytes());
        std::iter::from_fn(move || {
            let has_more = !reader.0.is_empty();
            has_more.then(|| decode_event(version, &mut reader).inspect_err(|_| reader.0 = &[]))
        })
    }

    fn get_event_bytes(&self) -> &[u8] {
        &self.bytes[self.events_start..self.bytes.len() - size_of::<u64>()]
    }
}

pub struct FrameBuilder {
    header: RecordHeader,
    bytes: Vec<u8>,
    events_start: usize,
    event_count: usize,
}

impl FrameBuilder {
    /// A frame of this size accepts no further decision. A draw's decision is at most 256 KiB.
    const FULL_BYTES_MIN: usize = 512 * 1024;
    /// Leaves room below `RECORD_BYTES_MAX` for the error of `Change::estimate_bytes`.
    const ESTIMATED_BYTES_MAX: usize = 768 * 1024;

    pub fn new(nonce: Nonce, frame_index: u64) -> Self {
        Self::with_header(RECORD_LAYOUT_VERSION, RecordHeader::Frame { nonce, frame_index })
    }

    /// For copying records, whose events keep their format.
    pub fn with_header(format_version: u8, header: RecordHeader) -> Self {
        let mut bytes = Vec::with_capacity(4096);
        bytes.push(format_version);
        append_value(header, &mut bytes);
        Self { header, events_start: bytes.len(), bytes, event_count: 0 }
    }

    pub fn push_event(&mut self, event: &Event) {
        encode_event(event, &mut self.bytes);
        self.event_count += 1;
    }

    /// Counts pushed events, not copied ones.
    pub fn get_event_count(&self) -> usize {
        self.event_count
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= Self::FULL_BYTES_MIN
    }

    /// Any decision fits an empty frame, but a large sale's settings may not fit this one.
    pub fn has_room_for(&self, events: &[Event]) -> bool {
        let event_bytes: usize = events.iter().map(|event| event.change.estimate_bytes()).sum();
        self.bytes.len() + event_bytes <= Self::ESTIMATED_BYTES_MAX
    }

    /// Copies the events of `record`. Returns false if they have another format or do not fit.
    pub fn try_copy_events(&mut self, record: &Record) -> bool {
        let is_empty = self.bytes.len() == self.events_start;
        let can_copy = self.bytes[0] == record.get_format_version()
            && (is_empty || self.bytes.len() + record.bytes.len() <= Self::FULL_BYTES_MIN);
        if can_copy {
            self.bytes.extend(record.get_event_bytes());
        }
        can_copy
    }

    pub fn finish_record(mut self) -> Record {
        let checksum = xxh3_64(&self.bytes);
        self.bytes.extend(checksum.to_le_bytes());
        assert!(self.bytes.len() < RECORD_BYTES_MAX, "a frame reached RECORD_BYTES_MAX");
        let Self { header, events_start, bytes, .. } = self;
        Record { header, checksum, bytes: bytes.into(), events_start }
    }
}
