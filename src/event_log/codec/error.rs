//! Errors from decoding a record or a link message.

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("the record's checksum is wrong")]
    Checksum,
    #[error(
        "the record needs format version {required}, and this seckill reads up to version \
         {supported}; upgrade it"
    )]
    Version { required: u8, supported: u8 },
    #[error("the record has tag {1}, which format version {0} does not define")]
    UnknownTag(u8, u32),
    #[error("the record cannot be decoded ({0})")]
    Content(#[from] bincode::error::DecodeError),
}
