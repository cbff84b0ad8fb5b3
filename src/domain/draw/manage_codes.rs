//! Adding, generating and revoking codes.

use std::collections::HashSet;

use super::{
    CODES_PER_CALL_MAX, Code, CodeGeneration, CodeHash, code,
    decision::Decision,
    state::{CodeState, Draw},
};
use crate::domain::{
    Change, IdempotencyKey, RandomSource, Rejection, ReplyView, Seed, ValidationError,
};

impl Draw {
    /// An existing code counts as a duplicate, also if it has been redeemed or revoked.
    pub(super) fn add_codes(&self, submitted_codes: &[Code]) -> Decision {
        let mut unique_hashes = HashSet::new();
        let codes: Vec<_> = (submitted_codes.iter())
            .filter(|code| self.find_code(code).is_none() && unique_hashes.insert(code.folded_hash))
            .map(|code| code.folded_hash)
            .collect();
        let view = ReplyView::Codes {
            added_count: codes.len(),
            duplicate_count: submitted_codes.len() - codes.len(),
            generated_codes: Vec::new(),
        };
        let change = (!codes.is_empty()).then_some(Change::CodesAdded { codes, generation: None });
        Decision { change, view: Some(view) }
    }

    /// A code that was revoked earlier counts as revoked, so that a retry gets the same reply.
    pub(super) fn revoke_codes(&self, submitted_codes: &[Code]) -> Decision {
        let mut codes = Vec::new();
        let (mut used_count, mut unknown_count) = (0, 0);
        for code in submitted_codes {
            match self.find_code(code) {
                Some((hash, CodeState::Unused)) => codes.push(hash),
                Some((_, CodeState::Revoked)) => {}
                Some((_, CodeState::Used(_))) => used_count += 1,
                None => unknown_count += 1,
            }
        }
        codes.sort_unstable();
        codes.dedup();
        let revoked_count = submitted_codes.len() - used_count - unknown_count;
        Decision {
            change: (!codes.is_empty()).then_some(Change::CodesRevoked { codes }),
            view: Some(ReplyView::Revocation { revoked_count, used_count, unknown_count }),
        }
    }

    pub(super) fn generate_codes(
        &self,
        key: IdempotencyKey,
        count: u32,
        random_source: RandomSource<'_>,
    ) -> Result<Decision, Rejection> {
        ValidationError::check_range("count", count, 1..=CODES_PER_CALL_MAX as u32)?;
        let existing = self.generations.get(&key);
        if existing.is_some_and(|existing| existing.count != count) {
            return Err(Rejection::IdempotencyMismatch);
        }
        let seed =
            existing.map_or_else(|| Seed::generate_from(random_source), |existing| existing.seed);
        let generated_codes: Vec<String> = code::generate_codes(seed, count).collect();
        let change = existing.is_none().then(|| Change::CodesAdded {
            codes: generated_codes
                .iter()
                .map(|code| CodeHash::from_text(&self.metadata.key, code))
                .collect(),
            generation: Some(Box::new(CodeGeneration { key, seed, count })),
        });
        Ok(Decision {
            change,
            view: Some(ReplyView::Codes {
                added_count: generated_codes.len(),
                duplicate_count: 0,
                generated_codes,
            }),
        })
    }
}
