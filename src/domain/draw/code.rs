//! One-time codes. An unredeemed code is a bearer secret, so a draw stores only its hash. Generated
//! codes derive from a seed in the log, so that a retry returns them again.

use icu_casemap::CaseMapperBorrowed;
use icu_normalizer::ComposingNormalizerBorrowed;
use icu_properties::{CodePointSetData, props::DefaultIgnorableCodePoint};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::domain::{ItemKey, Seed, ValidationError, order_no::ALPHABET, seed::truncate_digest};

const CODE_BYTES_MAX: usize = 64;
/// A code that is typed in full-width letters is three times as long.
const TYPED_BYTES_MAX: usize = 4 * CODE_BYTES_MAX;
/// Each such letter doubles the hashes of a code.
const COMBINED_LETTERS_MAX: usize = 3;
/// In characters of five bits each.
const GENERATED_LENGTH: u32 = 16;
pub const CODES_PER_CALL_MAX: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CodeHash(pub [u8; 16]);

impl CodeHash {
    /// Ignores ASCII case, and is the only hash that format 1 has.
    pub(super) fn from_text(draw: &ItemKey, text: &str) -> Self {
        let mut hasher = Sha256::new();
        for part in [draw.tenant.as_str(), "/", draw.id.as_str(), "/", &text.to_ascii_uppercase()] {
            hasher.update(part);
        }
        Self(truncate_digest(hasher).to_be_bytes())
    }
}

/// The hashes under which a draw may hold a code. They are all equal for an ASCII code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Code {
    /// As typed and in other letter cases: how format 1, which did not fold codes, may have stored it.
    unfolded_hashes: Vec<CodeHash>,
    /// How a new code is stored.
    pub(super) folded_hash: CodeHash,
}

impl Code {
    /// Ignores surrounding whitespace. The error never includes `text`.
    pub fn parse(draw: &ItemKey, text: &str) -> Result<Self, ValidationError> {
        let text = text.trim();
        let folded = Some(text).filter(|text| text.len() <= TYPED_BYTES_MAX).map(fold_code);
        let is_valid =
            |folded: &String| !text.is_empty() && text.len().min(folded.len()) <= CODE_BYTES_MAX;
        let folded = folded
            .filter(is_valid)
            .ok_or_else(|| ValidationError::new("must be 1 to 64 bytes, not all blank"))?;
        let mut unfolded_hashes = Vec::new();
        if !text.is_ascii() {
            // A spelling can be another code: `ı` becomes `I`, which folds to `i`.
            let mut spellings = list_case_spellings(&folded);
            spellings.retain(|spelling| fold_code(spelling) == folded);
            let texts = [text].into_iter().chain(spellings.iter().map(String::as_str));
            unfolded_hashes.extend(texts.map(|text| CodeHash::from_text(draw, text)));
        }
        Ok(Self { unfolded_hashes, folded_hash: CodeHash::from_text(draw, &folded) })
    }

    /// In the order of lookup, so that a code that was spent in format 1 stays spent.
    pub(super) fn list_hashes(&self) -> impl Iterator<Item = CodeHash> {
        self.unfolded_hashes.iter().copied().chain([self.folded_hash])
    }
}

/// Each combination of cases of the letters outside ASCII, or only capitals if there are too many.
fn list_case_spellings(folded: &str) -> Vec<String> {
    let has_capital = |letter: char| !letter.is_ascii() && letter.is_lowercase();
    if folded.matches(has_capital).count() > COMBINED_LETTERS_MAX {
        return vec![folded.to_uppercase()];
    }
    let mut spellings = vec![String::new()];
    for letter in folded.chars() {
        let with_capital = spellings.iter().filter(|_| has_capital(letter));
        let with_capital =
            Vec::from_iter(with_capital.map(|prefix| format!("{prefix}{}", letter.to_uppercase())));
        spellings.iter_mut().for_each(|prefix| prefix.push(letter));
        spellings.extend(with_capital);
    }
    spellings
}

/// Unicode's `toNFKC_Casefold`, which ICU4X has only the parts of.
pub fn fold_code(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let normalizer = ComposingNormalizerBorrowed::new_nfkc();
    let ignorable = CodePointSetData::new::<DefaultIgnorableCodePoint>();
    let visible = text.replace(|character| ignorable.contains(character), "");
    let normalized = normalizer.normalize(&visible);
    let folded = CaseMapperBorrowed::new().fold_string(&normalized);
    normalizer.normalize(&folded).trim().into()
}

pub(super) fn generate_codes(seed: Seed, count: u32) -> impl Iterator<Item = String> {
    (0..count).map(move |number| {
        let bits = seed.get_ticket(number);
        (0..GENERATED_LENGTH)
            .map(|index| char::from(ALPHABET[(bits >> (5 * index)) as usize % 32]))
            .collect()
    })
}
