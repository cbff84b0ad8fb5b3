//! The tag of an event or of an optional field.

use bincode::{BorrowDecode, Encode};

use super::error::DecodeError;

/// The highest format that this build reads.
pub const FORMAT_VERSION: u8 = 2;

/// The version is the format that introduced the event or field, so that a reader that does not
/// know it can name the version that it needs.
#[derive(Clone, Copy, Encode, BorrowDecode)]
pub(super) struct Tag {
    pub version: u8,
    pub kind: u32,
}

impl Tag {
    pub fn to_unknown_error(self) -> DecodeError {
        match self.version {
            ..=FORMAT_VERSION => DecodeError::UnknownTag(self.version, self.kind),
            _ => DecodeError::Version { required: self.version, supported: FORMAT_VERSION },
        }
    }
}
