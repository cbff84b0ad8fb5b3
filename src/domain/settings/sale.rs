//! The settings of the sale as a whole.

use std::sync::Arc;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{
    listing::Listing,
    variant::{Group, GroupPatch, Variant, VariantIndex, VariantPatch},
};
use crate::domain::{
    CounterIndex, ItemId, Money, Product, RateLimit, SaleWindow, Timestamp, ValidationError,
    validation::{COUNT_MAX, check_name},
};

/// A leap year.
pub(in crate::domain) const HOLD_SECONDS_MAX: u32 = 366 * 24 * 60 * 60;
/// Keeps a settings event within one record.
const SETTINGS_BYTES_MAX: usize = 512 * 1024;

/// Generates `SaleSettings`, `SalePatch`, the defaults and the patch merge from rows of
/// `name: Type = default`. `name` and `price` have no default and `groups` and `variants` merge by
/// id, so these four are declared here.
macro_rules! sale_settings {
    ($($(#[$doc:meta])* $field:ident: $type:ty = $default:expr,)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct SaleSettings {
            pub name: String,
            pub price: Money,
            $($(#[$doc])* pub $field: $type,)*
            pub groups: Vec<Arc<Group>>,
            /// Empty for a sale without variants.
            pub variants: Vec<Arc<Variant>>,
        }

        /// The settings to change. `None` keeps a setting, and `Some(None)` clears it.
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        pub struct SalePatch {
            pub name: Option<String>,
            pub price: Option<Decimal>,
            $(pub $field: Option<$type>,)*
            pub groups: Vec<GroupPatch>,
            pub variants: Vec<VariantPatch>,
        }

        impl SaleSettings {
            pub fn with_defaults(price: Money) -> Self {
                let (groups, variants) = Default::default();
                Self { name: String::new(), price, $($field: $default,)* groups, variants }
            }

            /// Moves each field that `patch` sets into `self`, except `price` and the lists.
            pub(super) fn merge_fields(&mut self, patch: &mut SalePatch) {
                if let Some(name) = patch.name.take() {
                    self.name = name;
                }
                $(if let Some(value) = patch.$field.take() {
                    self.$field = value;
                })*
            }
        }
    };
}

// A new setting is one row here and one optional field in `event_log/codec/optional.rs`. Events
// that omit an optional field decode to its default, so such a default must never change.
sale_settings! {
    product: Option<Product> = None,
    starts_at: Option<Timestamp> = None,
    ends_at: Option<Timestamp> = None,
    paused: bool = false,
    limit_per_user: Option<u32> = Some(1),
    hold_seconds: Option<u32> = Some(900),
    max_abandoned: Option<u32> = Some(3),
    rate_limit: Option<RateLimit> = Some(RateLimit::DEFAULT),
    public: bool = false,
    gated: bool = false,
    waitlist: bool = false,
    offer_seconds: Option<u32> = Some(3600),
    /// When the raffle is drawn; `None` for a sale without a raffle.
    draws_at: Option<Timestamp> = None,
    max_per_order: Option<u32> = None,
    /// Implies `paused`.
    archived: bool = false,
}

impl SaleSettings {
    pub(super) fn validate_settings(&self) -> Result<(), ValidationError> {
        check_name("name", &self.name)?;
        self.get_window().validate_bounds()?;
        self.rate_limit.map_or(Ok(()), RateLimit::validate_ranges)?;
        for (field, value, value_max) in [
            ("limit_per_user", self.limit_per_user, COUNT_MAX),
            ("hold_seconds", self.hold_seconds, HOLD_SECONDS_MAX),
            ("offer_seconds", self.offer_seconds, HOLD_SECONDS_MAX),
            ("max_per_order", self.max_per_order, Money::QUANTITY_MAX),
            ("max_abandoned", self.max_abandoned, COUNT_MAX),
        ] {
            value
                .map(|value| ValidationError::check_range(field, value, 1..=value_max))
                .transpose()?;
        }
        if self.variants.is_empty() && !self.groups.is_empty() {
            return Err(ValidationError::new("require `variants`").for_field("groups"));
        }
        let settings_bytes = self.estimate_bytes();
        if settings_bytes > SETTINGS_BYTES_MAX {
            return Err(ValidationError::new(format!(
                "the settings take {settings_bytes} bytes, and must take at most 512 KiB \
                 ({SETTINGS_BYTES_MAX}); shorten the variants' `product` objects"
            )));
        }
        match self.draws_at {
            Some(draws_at) if self.ends_at.is_some_and(|end| end <= draws_at) => {
                Err(ValidationError::new("must be before ends_at").for_field("raffle.draws_at"))
            }
            Some(draws_at) if self.starts_at.is_some_and(|start| draws_at <= start) => {
                Err(ValidationError::new("must be after starts_at, when entries open")
                    .for_field("raffle.draws_at"))
            }
            _ => Ok(()),
        }
    }

    /// Applies only while the raffle, if any, has not been drawn.
    pub(in crate::domain) fn check_raffle_has_waitlist(&self) -> Result<(), ValidationError> {
        if self.draws_at.is_some() && !self.waitlist {
            return Err(ValidationError::new("cannot be false before the raffle is drawn")
                .for_field("waitlist"));
        }
        Ok(())
    }

    /// Below the size of the same settings as JSON, and at most 64 KiB below their stored size.
    pub(in crate::domain) fn estimate_bytes(&self) -> usize {
        let estimate_row = |id: &ItemId, listing: &Listing, other_field_count: usize| {
            let field_count = listing.count_set_fields() + other_field_count;
            16 + id.as_str().len() + listing.count_text_bytes() + 10 * field_count
        };
        let variant_bytes = self.variants.iter().map(|variant| {
            let field_count =
                usize::from(variant.price.is_some()) + usize::from(variant.max_units.is_some());
            estimate_row(&variant.id, &variant.listing, field_count)
        });
        let group_bytes =
            self.groups.iter().map(|group| estimate_row(&group.id, &group.listing, 0));
        let product_bytes = self.product.as_ref().map_or(0, |product| product.as_json().len());
        self.name.len() + product_bytes + variant_bytes.chain(group_bytes).sum::<usize>()
    }

    /// The canonical form, for comparing two creation requests. It omits the counters' indexes,
    /// which depend on the order of the edits.
    pub(in crate::domain) fn to_normalized(&self) -> Self {
        let normalize_variant = |variant: &Arc<Variant>| {
            let price = variant.price.or(Some(self.price));
            let listing = variant.listing.to_normalized();
            Arc::new(Variant { id: variant.id.clone(), price, counter: 0, listing, ..**variant })
        };
        let normalize_group = |group: &Arc<Group>| {
            let listing = group.listing.to_normalized();
            Arc::new(Group { id: group.id.clone(), counter: group.counter.and(Some(0)), listing })
        };
        Self {
            product: self.product.as_ref().map(Product::to_normalized),
            groups: self.groups.iter().map(normalize_group).collect(),
            variants: self.variants.iter().map(normalize_variant).collect(),
            ..self.clone()
        }
    }

    /// An equal copy of `settings` that shares its unchanged variants and groups with `self`, so
    /// that a retained revision costs a pointer for each.
    pub fn share_unchanged_rows(&self, settings: &Self) -> Arc<Self> {
        fn share_rows<T: PartialEq>(previous_rows: &[Arc<T>], rows: &mut [Arc<T>]) {
            for (row, previous_row) in rows.iter_mut().zip(previous_rows) {
                if row == previous_row {
                    *row = Arc::clone(previous_row);
                }
            }
        }
        let mut settings = settings.clone();
        share_rows(&self.groups, &mut settings.groups);
        share_rows(&self.variants, &mut settings.variants);
        Arc::new(settings)
    }

    /// Each counter once, in the order in which creating the sale would number them.
    pub fn list_counters(&self) -> impl Iterator<Item = CounterIndex> {
        let shared_counters = self.groups.iter().filter_map(|group| group.counter);
        let own_counters = (self.variants.iter())
            .filter(|variant| !self.is_counter_shared(variant))
            .map(|variant| variant.counter);
        shared_counters.chain(own_counters).chain(self.variants.is_empty().then_some(0))
    }

    pub fn get_window(&self) -> SaleWindow {
        SaleWindow { starts_at: self.starts_at, ends_at: self.ends_at, paused: self.paused }
    }

    /// The window of `variant` and its group, without the sale's.
    pub fn get_variant_window(&self, variant: &Variant) -> SaleWindow {
        let window = variant.listing.get_window();
        self.get_group(variant).map_or(window, |group| window.intersect(group.listing.get_window()))
    }

    /// `None` in a sale without variants.
    pub fn get_variant(&self, index: VariantIndex) -> Option<&Variant> {
        self.variants.get(usize::from(index)).map(Arc::as_ref)
    }

    pub fn get_group(&self, variant: &Variant) -> Option<&Group> {
        self.groups.get(usize::from(variant.group?)).map(Arc::as_ref)
    }

    /// Whether `variant` takes its units from its group's counter.
    pub fn is_counter_shared(&self, variant: &Variant) -> bool {
        self.get_group(variant).is_some_and(|group| group.counter.is_some())
    }

    pub fn get_price(&self, index: VariantIndex) -> Money {
        self.get_variant(index).and_then(|variant| variant.price).unwrap_or(self.price)
    }
}
