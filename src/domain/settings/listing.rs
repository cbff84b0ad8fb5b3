//! The settings that a variant and a group have in common.

use serde::{Deserialize, Serialize};

use crate::domain::{
    Product, SaleWindow, Timestamp, ValidationError,
    validation::{COUNT_MAX, check_name},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub name: Option<String>,
    pub product: Option<Product>,
    pub starts_at: Option<Timestamp>,
    pub ends_at: Option<Timestamp>,
    pub paused: bool,
    pub limit_per_user: Option<u32>,
}

/// `None` keeps a setting, and `Some(None)` clears it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ListingPatch {
    pub name: Option<Option<String>>,
    pub product: Option<Option<Product>>,
    pub starts_at: Option<Option<Timestamp>>,
    pub ends_at: Option<Option<Timestamp>>,
    pub paused: Option<bool>,
    pub limit_per_user: Option<Option<u32>>,
}

impl Listing {
    pub(super) fn apply_patch(&self, patch: ListingPatch) -> Result<Self, ValidationError> {
        let listing = Self {
            name: patch.name.unwrap_or_else(|| self.name.clone()),
            product: patch.product.unwrap_or_else(|| self.product.clone()),
            starts_at: patch.starts_at.unwrap_or(self.starts_at),
            ends_at: patch.ends_at.unwrap_or(self.ends_at),
            paused: patch.paused.unwrap_or(self.paused),
            limit_per_user: patch.limit_per_user.unwrap_or(self.limit_per_user),
        };
        listing.name.as_deref().map_or(Ok(()), |name| check_name("name", name))?;
        listing.get_window().validate_bounds()?;
        if let Some(limit) = listing.limit_per_user {
            ValidationError::check_range("limit_per_user", limit, 1..=COUNT_MAX)?;
        }
        Ok(listing)
    }

    pub fn get_window(&self) -> SaleWindow {
        SaleWindow { starts_at: self.starts_at, ends_at: self.ends_at, paused: self.paused }
    }

    pub(super) fn to_normalized(&self) -> Self {
        Self { product: self.product.as_ref().map(Product::to_normalized), ..self.clone() }
    }

    pub(super) fn count_text_bytes(&self) -> usize {
        self.name.as_ref().map_or(0, String::len)
            + self.product.as_ref().map_or(0, |product| product.as_json().len())
    }

    pub(super) fn count_set_fields(&self) -> usize {
        usize::from(self.name.is_some())
            + usize::from(self.product.is_some())
            + usize::from(self.starts_at.is_some())
            + usize::from(self.ends_at.is_some())
            + usize::from(self.limit_per_user.is_some())
    }
}
