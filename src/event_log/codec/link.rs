//! Messages between nodes. They are never stored, and the link protocol versions them.

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use super::{error::DecodeError, stored_form::get_bincode_config};

pub fn encode_message(message: &impl Serialize) -> Bytes {
    let mut bytes = Vec::with_capacity(256);
    bincode::serde::encode_into_std_write(message, &mut bytes, get_bincode_config())
        .expect("link messages use only types that bincode supports");
    bytes.into()
}

pub fn decode_message<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    match bincode::serde::borrow_decode_from_slice(bytes, get_bincode_config())? {
        (message, length) if length == bytes.len() => Ok(message),
        _ => Err(bincode::error::DecodeError::Other("the message has trailing bytes").into()),
    }
}
