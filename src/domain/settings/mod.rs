//! A sale's settings: their defaults, patches and validation.

mod listing;
mod merge;
mod sale;
mod variant;

pub(super) use self::sale::HOLD_SECONDS_MAX;
pub use self::{
    listing::{Listing, ListingPatch},
    sale::{SalePatch, SaleSettings},
    variant::{Group, GroupIndex, GroupPatch, Variant, VariantIndex, VariantPatch},
};
