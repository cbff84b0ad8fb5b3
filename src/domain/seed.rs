//! A random seed that is stored in an event, and the values derived from it.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::RandomSource;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seed(pub [u8; 32]);

impl Seed {
    pub(super) fn generate_from(random_source: RandomSource<'_>) -> Self {
        let mut bytes = [0; 32];
        bytes
            .chunks_mut(8)
            .for_each(|chunk| chunk.copy_from_slice(&(random_source.next_u64)().to_be_bytes()));
        Self(bytes)
    }

    /// The first 16 bytes of SHA-256 over the seed and `number` in four bytes, all big-endian.
    /// Stored rankings and codes depend on exactly this.
    pub(super) fn get_ticket(&self, number: u32) -> u128 {
        truncate_digest(Sha256::new().chain_update(self.0).chain_update(number.to_be_bytes()))
    }
}

pub(super) fn truncate_digest(hasher: Sha256) -> u128 {
    let digest: [u8; 32] = hasher.finalize().into();
    u128::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

impl fmt::Display for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl std::str::FromStr for Seed {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}
