//! What an order shows of the settings that it was placed under.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ItemId, Money, Order, Product, SaleSettings, Variant};

/// It has only the order's variants, since a reply may be forwarded to another node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderSnapshot {
    pub name: String,
    /// The price of the order's only line, or else the sale's.
    pub price: Money,
    pub product: Option<Product>,
    /// Each with its group's id. Empty if none has a name, a product or a group.
    pub variants: Vec<(Arc<Variant>, Option<ItemId>)>,
}

impl OrderSnapshot {
    /// `settings` are those of the order's revision.
    pub fn new(settings: &SaleSettings, order: &Order) -> Self {
        let variants = (order.lines.iter())
            .filter_map(|line| settings.variants.get(usize::from(line.selection.variant_index)));
        let is_described = |variant: &Arc<Variant>| {
            variant.listing.name.is_some()
                || variant.listing.product.is_some()
                || variant.group.is_some()
        };
        let add_group = |variant: &Arc<Variant>| {
            (Arc::clone(variant), settings.get_group(variant).map(|group| group.id.clone()))
        };
        Self {
            name: settings.name.clone(),
            price: order.get_only_line().map_or(settings.price, |line| line.unit_price),
            product: settings.product.clone(),
            variants: match variants.clone().any(is_described) {
                true => variants.map(add_group).collect(),
                false => Vec::new(),
            },
        }
    }
}
