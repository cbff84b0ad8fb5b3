//! Each buyer's units, and the limits of the sale, its groups and its variants.

use std::collections::HashSet;

use indexmap::IndexMap;
use smallvec::SmallVec;

use super::catalog::Catalog;
use crate::{
    audit::invariants::violations::Violations,
    domain::{BuyerId, IdempotencyKey, Selection, VariantIndex},
};

#[derive(Default)]
pub(super) struct Buyers {
    pub by_id: IndexMap<BuyerId, BuyerModel>,
    /// By index into `by_id`.
    pub order_keys: HashSet<(usize, IdempotencyKey)>,
}

#[derive(Default)]
pub(super) struct BuyerModel {
    pub unpaid_count: i64,
    pub abandoned_count: i64,
    /// Reserved plus sold units. They are summed on demand, since a variant can change its group.
    held_units: SmallVec<(VariantIndex, i64), 1>,
}

impl Buyers {
    pub fn get_or_insert_index(&mut self, buyer: &BuyerId) -> usize {
        let entry = self.by_id.entry(buyer.clone());
        let index = entry.index();
        entry.or_default();
        index
    }

    /// Checks that `buyer` may take `selections` in addition to the units already held.
    pub fn check_limits(
        &self,
        buyer: &BuyerId,
        selections: &[&Selection],
        catalog: &Catalog,
        violations: &mut Violations,
    ) {
        let held_units = self.by_id.get(buyer).map_or(&[][..], |buyer| &buyer.held_units);
        let new_units = || selections.iter().map(|line| (line.variant_index, line.quantity.into()));
        let is_within = |limit: Option<u32>, is_in_scope: &dyn Fn(VariantIndex) -> bool| {
            limit.is_none_or(|limit| {
                let units = held_units.iter().copied().chain(new_units());
                let units_in_scope = units.filter(|(variant, _)| is_in_scope(*variant));
                units_in_scope.map(|(_, units)| units).sum::<i64>() <= limit.into()
            })
        };
        violations.check_rule(
            is_within(catalog.settings.limit_per_user, &|_| true),
            "the buyer exceeds limit_per_user",
        );
        let quantity: i64 = new_units().map(|(_, units)| units).sum();
        violations.check_rule(
            catalog.settings.max_per_order.is_none_or(|limit| quantity <= limit.into()),
            "the quantity exceeds max_per_order",
        );
        let get_group_index = |index| catalog.find_variant(index).and_then(|variant| variant.group);
        for &&Selection { variant_index, .. } in selections {
            let group_limit =
                catalog.find_group(variant_index).and_then(|group| group.listing.limit_per_user);
            violations.check_rule(
                is_within(group_limit, &|other| {
                    get_group_index(other) == get_group_index(variant_index)
                }),
                "the buyer exceeds a group's limit_per_user",
            );
            let variant_limit = (catalog.find_variant(variant_index))
                .and_then(|variant| variant.listing.limit_per_user);
            violations.check_rule(
                is_within(variant_limit, &|other| other == variant_index),
                "the buyer exceeds a variant's limit_per_user",
            );
        }
    }

    pub fn check_abandoned_count(
        &self,
        buyer: &BuyerId,
        catalog: &Catalog,
        violations: &mut Violations,
    ) {
        let abandoned_count = self.by_id.get(buyer).map_or(0, |buyer| buyer.abandoned_count);
        violations.check_rule(
            catalog.settings.max_abandoned.is_none_or(|limit| abandoned_count < limit.into()),
            "the buyer has reached max_abandoned",
        );
    }
}

impl BuyerModel {
    pub fn add_units(&mut self, variant: VariantIndex, delta: i64) {
        match self.held_units.iter_mut().find(|(held_variant, _)| *held_variant == variant) {
            Some((_, units)) => *units += delta,
            None => self.held_units.push((variant, delta)),
        }
    }
}
