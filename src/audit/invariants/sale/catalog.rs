//! One revision of a sale's settings: its groups, variants, prices and windows.

use std::{collections::HashSet, sync::Arc};

use crate::{
    audit::invariants::{schedule::is_open, violations::Violations},
    domain::{
        CounterIndex, Group, Listing, Money, SaleSettings, Selection, Timestamp, Variant,
        VariantIndex,
    },
};

const LINES_MAX: usize = 50;
const QUANTITY_MAX: i64 = 1_000_000;

pub(super) struct Catalog {
    pub settings: Arc<SaleSettings>,
    pub revision: u32,
}

impl Catalog {
    pub fn find_variant(&self, index: VariantIndex) -> Option<&Variant> {
        self.settings.variants.get(usize::from(index)).map(Arc::as_ref)
    }

    pub fn find_group(&self, index: VariantIndex) -> Option<&Group> {
        self.settings.groups.get(usize::from(self.find_variant(index)?.group?)).map(Arc::as_ref)
    }

    pub fn find_shared_counter(&self, index: VariantIndex) -> Option<CounterIndex> {
        self.find_group(index)?.counter
    }

    pub fn get_price(&self, index: VariantIndex) -> Money {
        self.find_variant(index).and_then(|variant| variant.price).unwrap_or(self.settings.price)
    }

    fn iter_listings(&self, index: VariantIndex) -> impl Iterator<Item = &Listing> {
        let variant_listing = self.find_variant(index).map(|variant| &variant.listing);
        variant_listing.into_iter().chain(self.find_group(index).map(|group| &group.listing))
    }

    pub fn is_sale_open(&self, now: Timestamp) -> bool {
        is_open(self.settings.starts_at, self.settings.ends_at, self.settings.paused, now)
    }

    /// Considers the variant and its group, and not the sale.
    pub fn is_variant_open(&self, index: VariantIndex, now: Timestamp) -> bool {
        self.iter_listings(index)
            .all(|listing| is_open(listing.starts_at, listing.ends_at, listing.paused, now))
    }

    pub fn has_variant_ended(&self, index: VariantIndex, now: Timestamp) -> bool {
        self.iter_listings(index).any(|listing| listing.ends_at.is_some_and(|end| end <= now))
    }

    /// Whether every buyer is within the limits of both revisions, or of neither.
    pub fn has_same_limits(&self, other: &Self) -> bool {
        let list_limits = |settings: &SaleSettings| {
            let variant_limits = (settings.variants.iter())
                .map(|variant| (variant.group, variant.listing.limit_per_user));
            let group_limits = settings.groups.iter().map(|group| group.listing.limit_per_user);
            let sale_limits =
                [settings.limit_per_user, settings.max_per_order, settings.max_abandoned];
            (sale_limits, Vec::from_iter(group_limits), Vec::from_iter(variant_limits))
        };
        list_limits(&self.settings) == list_limits(&other.settings)
    }

    /// Checks the lines of a new order or entry.
    pub fn check_selections(
        &self,
        selections: &[&Selection],
        now: Timestamp,
        violations: &mut Violations,
    ) {
        let quantity: i64 = selections.iter().map(|line| i64::from(line.quantity)).sum();
        violations.check_rule(
            (1..=LINES_MAX).contains(&selections.len())
                && quantity <= QUANTITY_MAX
                && selections.iter().all(|line| line.quantity > 0),
            "the line count or a quantity is out of range",
        );
        for (line_index, line) in selections.iter().enumerate() {
            let expected = match self.find_variant(line.variant_index) {
                Some(variant) => Some((Some(&variant.id), variant.counter)),
                None => (self.settings.variants.is_empty() && line.variant_index == 0)
                    .then_some((None, 0)),
            };
            violations.check_rule(
                expected == Some((line.variant.as_ref(), line.counter)),
                "the variant does not match the counter",
            );
            violations.check_rule(
                selections[..line_index].iter().all(|other| other.variant != line.variant),
                "a variant is listed twice",
            );
            violations.check_rule(
                self.is_variant_open(line.variant_index, now),
                "a variant or its group was not open",
            );
        }
    }

    /// Each counter must belong to one group, one variant outside such groups, or the whole sale.
    pub fn check_structure(&self, counter_count: usize, violations: &mut Violations) {
        let SaleSettings { groups, variants, archived, paused, .. } = &*self.settings;
        let mut counters = Vec::from_iter(groups.iter().filter_map(|group| group.counter));
        counters.extend(variants.is_empty().then_some(0));
        for (variant, index) in variants.iter().zip(0..=VariantIndex::MAX) {
            let is_consistent = match self.find_shared_counter(index) {
                Some(counter) => variant.counter == counter,
                None => {
                    counters.push(variant.counter);
                    variant.max_units.is_none()
                        && variant.group.is_some() == self.find_group(index).is_some()
                }
            };
            violations.check_rule(is_consistent, "a variant does not match its group");
        }
        counters.sort_unstable();
        violations.check_rule(
            counters.into_iter().map(usize::from).eq(0..counter_count),
            "a counter does not have exactly one owner",
        );
        let variant_ids: HashSet<_> = variants.iter().map(|variant| &variant.id).collect();
        let group_ids: HashSet<_> = groups.iter().map(|group| &group.id).collect();
        violations.check_rule(
            variant_ids.len() == variants.len() && group_ids.len() == groups.len(),
            "two variants or two groups have the same id",
        );
        violations.check_rule(*paused || !archived, "the sale is archived and not paused");
    }

    pub fn check_succession(&self, previous: &Self, violations: &mut Violations) {
        violations.check_rule(
            self.revision.checked_sub(1) == Some(previous.revision),
            "the revision is not the next one",
        );
        let keeps_variants = previous.settings.variants.iter().enumerate().all(|(index, old)| {
            let new = self.settings.variants.get(index);
            new.is_some_and(|new| (&new.id, new.counter) == (&old.id, old.counter))
        });
        let keeps_groups = previous.settings.groups.iter().enumerate().all(|(index, old)| {
            let new = self.settings.groups.get(index);
            new.is_some_and(|new| (&new.id, new.counter) == (&old.id, old.counter))
        });
        violations.check_rule(
            keeps_variants && keeps_groups,
            "a variant or a group was removed, or its counter has changed",
        );
    }
}
