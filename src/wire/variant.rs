//! A sale's variants and groups.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    common::{Stock, Time, unwrap_time},
    values::{Amount, Id, ProductJson, Text, deserialize_present, to_raw_json},
};
use crate::domain::{
    self, GroupPatch, ItemId, ListingPatch, Money, SaleView, SaleWindow, Timestamp, VariantIndex,
    VariantPatch,
};

/// Declares a request with the fields of a `Listing`. `#[serde(flatten)]` would allow unknown
/// fields, and would not keep numbers exact.
macro_rules! listing_request {
    ($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* }) => {
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub(super) struct $name {
            id: Id<ItemId>,
            stock: Option<u64>,
            $($(#[$attribute])* #[serde(default, deserialize_with = "deserialize_present")] $field: $type,)*
            #[serde(default, deserialize_with = "deserialize_present")]
            name: Option<Option<String>>,
            #[serde(default, deserialize_with = "deserialize_present")]
            product: Option<Option<ProductJson>>,
            #[serde(default, deserialize_with = "deserialize_present")]
            starts_at: Option<Option<Time>>,
            #[serde(default, deserialize_with = "deserialize_present")]
            ends_at: Option<Option<Time>>,
            #[serde(default, deserialize_with = "deserialize_present")]
            #[schemars(with = "bool")]
            paused: Option<bool>,
            #[serde(default, deserialize_with = "deserialize_present")]
            limit_per_user: Option<Option<u32>>,
        }

        impl $name {
            fn take_listing(&mut self) -> ListingPatch {
                let unwrap_product = |product: Option<ProductJson>| product.map(|json| json.0);
                ListingPatch {
                    name: self.name.take(),
                    product: self.product.take().map(unwrap_product),
                    starts_at: self.starts_at.map(unwrap_time),
                    ends_at: self.ends_at.map(unwrap_time),
                    paused: self.paused,
                    limit_per_user: self.limit_per_user,
                }
            }
        }
    };
}

listing_request!(GroupRequest {});
listing_request!(VariantRequest {
    price: Option<Option<Amount>>,
    group: Option<Option<Id<ItemId>>>,
    /// Caps the reserved plus sold units of a variant in a group with stock.
    max_units: Option<Option<u64>>,
});

impl From<GroupRequest> for GroupPatch {
    fn from(mut group: GroupRequest) -> Self {
        Self { listing: group.take_listing(), id: group.id.0, stock: group.stock }
    }
}

impl From<VariantRequest> for VariantPatch {
    fn from(mut variant: VariantRequest) -> Self {
        Self {
            listing: variant.take_listing(),
            id: variant.id.0,
            stock: variant.stock,
            price: variant.price.map(|price| price.map(|Amount(price)| price)),
            group: variant.group.map(|group| group.map(|Id(id)| id)),
            max_units: variant.max_units,
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Listing<'a> {
    /// From its own window and pause, and from those of its group and its sale.
    state: &'static str,
    name: Option<&'a str>,
    product: Option<&'a RawValue>,
    starts_at: Option<Time>,
    ends_at: Option<Time>,
    paused: bool,
    limit_per_user: Option<u32>,
}

impl<'a> Listing<'a> {
    fn new(listing: &'a domain::Listing, window: SaleWindow, now: Timestamp) -> Self {
        Self {
            state: window.get_phase(now).into(),
            name: listing.name.as_deref(),
            product: to_raw_json(&listing.product),
            starts_at: listing.starts_at.map(Text),
            ends_at: listing.ends_at.map(Text),
            paused: listing.paused,
            limit_per_user: listing.limit_per_user,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Group<'a> {
    id: &'a ItemId,
    /// The counter that its variants share, if it has one.
    stock: Option<Stock>,
    #[serde(flatten)]
    listing: Listing<'a>,
}

impl<'a> Group<'a> {
    pub(super) fn new(view: &SaleView, group: &'a domain::Group) -> Self {
        let window = view.settings.get_window().intersect(group.listing.get_window());
        let stock = group.counter.and_then(|counter| view.counters.get(usize::from(counter)));
        Self {
            id: &group.id,
            stock: stock.map(|&stock| stock.into()),
            listing: Listing::new(&group.listing, window, view.now),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Variant<'a> {
    id: &'a ItemId,
    price: Text<Money>,
    /// In a group with stock: its own reserved and sold units, and the units that it can still take.
    stock: Stock,
    group: Option<&'a ItemId>,
    max_units: Option<u64>,
    #[serde(flatten)]
    listing: Listing<'a>,
}

impl<'a> Variant<'a> {
    pub fn new(view: &'a SaleView, index: VariantIndex) -> Self {
        let settings = &*view.settings;
        let variant = &settings.variants[usize::from(index)];
        let window = settings.get_window().intersect(settings.get_variant_window(variant));
        Self {
            id: &variant.id,
            price: Text(settings.get_price(index)),
            stock: view.get_variant_stock(index).into(),
            group: settings.get_group(variant).map(|group| &group.id),
            max_units: variant.max_units,
            listing: Listing::new(&variant.listing, window, view.now),
        }
    }
}

/// The `data` of a variant's event.
#[derive(Serialize)]
pub struct VariantWithSale<'a> {
    pub sale: &'a ItemId,
    #[serde(flatten)]
    pub variant: Variant<'a>,
}
