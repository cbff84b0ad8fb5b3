//! Reads and appends single bincode values.

use std::io::Write;

use bincode::{BorrowDecode, Encode};

use super::{error::DecodeError, stored_form::get_bincode_config};

/// The bytes that have not been read yet.
pub(super) struct ByteReader<'a>(pub &'a [u8]);

impl<'a> ByteReader<'a> {
    #[inline]
    pub fn read_value<T: BorrowDecode<'a, ()>>(&mut self) -> Result<T, DecodeError> {
        let (value, length) = bincode::borrow_decode_from_slice(self.0, get_bincode_config())?;
        self.0 = &self.0[length..];
        Ok(value)
    }
}

pub(super) fn append_value(value: impl Encode, output: &mut impl Write) {
    bincode::encode_into_std_write(value, output, get_bincode_config())
        .expect("writing to memory cannot fail");
}
