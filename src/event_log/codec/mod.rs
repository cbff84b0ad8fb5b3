//! The stored format, and the only use of bincode. No type outside this module is stored, so the
//! domain's types can change freely.

mod error;
mod event;
mod link;
mod optional;
mod record;
mod stored_form;
mod tag;
#[cfg(test)]
mod tests;
mod v1;
mod v1_orders;
mod v2;
mod values;

pub use self::{
    error::DecodeError,
    link::{decode_message, encode_message},
    record::{FrameBuilder, Nonce, Record, RecordHeader},
    tag::FORMAT_VERSION,
};
