//! Applies a patch to a sale's settings, merging groups and variants by id.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{
    listing::{Listing, ListingPatch},
    sale::{SalePatch, SaleSettings},
    variant::{Group, GroupIndex, GroupPatch, Variant, VariantPatch},
};
use crate::domain::{
    ItemId, Money, Stock, ValidationError,
    stock_counters::{NewCounters, StockCounters},
    validation::merge_pause_flags,
};

const VARIANTS_MAX: usize = 2000;
const GROUPS_MAX: usize = 500;

impl SalePatch {
    /// Lets the API reject an oversized patch before it is queued or forwarded.
    pub fn check_row_counts(&self) -> Result<(), ValidationError> {
        check_row_count(("groups", GROUPS_MAX), self.groups.len())?;
        check_row_count(("variants", VARIANTS_MAX), self.variants.len())
    }
}

fn check_row_count((field, count_max): (&str, usize), count: usize) -> Result<(), ValidationError> {
    let make_error =
        || ValidationError::new(format!("must be at most {count_max}")).for_field(field);
    (count <= count_max).ok_or_else(make_error)
}

impl SaleSettings {
    /// Returns the patched settings, and the initial units of each counter that `patch` adds.
    pub(in crate::domain) fn apply_patch(
        &self,
        mut patch: SalePatch,
        stock: &StockCounters,
    ) -> Result<(Self, Vec<u64>), ValidationError> {
        let mut settings = self.clone();
        if let Some(price) = patch.price {
            settings.price = Money::from_price(price, self.price.currency)
                .map_err(|error| error.for_field("price"))?;
        }
        // Adding a raffle enables the waitlist, unless `patch.waitlist` overrides that in the merge.
        settings.waitlist |= self.draws_at.is_none() && patch.draws_at.flatten().is_some();
        patch.paused = merge_pause_flags(patch.archived.unwrap_or(self.archived), patch.paused)?;
        settings.merge_fields(&mut patch);

        let mut new_counters = NewCounters::new(stock);
        let group_rows = patch.groups.into_iter().map(|row| (row.id.clone(), row));
        let group_indexes = merge_rows(
            ("groups", GROUPS_MAX),
            &mut settings.groups,
            |group| &group.id,
            group_rows,
            |existing, row| merge_group(existing, row, &mut new_counters),
        )?;
        let merger =
            VariantMerger { groups: &settings.groups, group_indexes, price: settings.price };
        let variant_rows = patch.variants.into_iter().map(|row| (row.id.clone(), row));
        merge_rows(
            ("variants", VARIANTS_MAX),
            &mut settings.variants,
            |variant| &variant.id,
            variant_rows,
            |existing, row| merger.merge_variant(existing, row, &mut new_counters),
        )?;
        settings.validate_settings()?;
        Ok((settings, new_counters.into_units()))
    }
}

/// Replaces or appends the result of `merge_row` for each of `rows`. Returns each id's index.
fn merge_rows<T, Row>(
    (field, count_max): (&str, usize),
    items: &mut Vec<Arc<T>>,
    get_id: impl Fn(&T) -> &ItemId,
    rows: impl Iterator<Item = (ItemId, Row)>,
    mut merge_row: impl FnMut(Option<&T>, Row) -> Result<T, ValidationError>,
) -> Result<HashMap<ItemId, usize>, ValidationError> {
    let mut indexes: HashMap<_, _> =
        items.iter().map(|item| get_id(item).clone()).zip(0..).collect();
    let mut listed_indexes = HashSet::new();
    for (row_index, (id, row)) in rows.enumerate() {
        let index = *indexes.entry(id).or_insert(items.len());
        check_row_count((field, count_max), index + 1)?;
        let merged = match listed_indexes.insert(index) {
            true => merge_row(items.get(index).map(Arc::as_ref), row),
            false => Err(ValidationError::new("is listed twice").for_field("id")),
        };
        let merged = Arc::new(merged.map_err(|error| error.for_row(field, row_index))?);
        match items.get_mut(index) {
            Some(item) => *item = merged,
            None => items.push(merged),
        }
    }
    Ok(indexes)
}

fn merge_group(
    existing: Option<&Group>,
    GroupPatch { id, stock, listing }: GroupPatch,
    new_counters: &mut NewCounters<'_>,
) -> Result<Group, ValidationError> {
    let existing_counter = existing.and_then(|group| group.counter);
    let counter = match (existing, existing_counter, stock) {
        (_, None, None) => None,
        (Some(_), None, Some(_)) => {
            let error = ValidationError::new("cannot be added to a group that has none");
            return Err(error.for_field("stock"));
        }
        (None, ..) | (_, Some(_), _) => {
            Some(new_counters.resolve_counter(existing_counter, stock)?)
        }
    };
    let listing = patch_listing(existing.map(|group| &group.listing), listing)?;
    Ok(Group { id, counter, listing })
}

fn patch_listing(
    existing: Option<&Listing>,
    patch: ListingPatch,
) -> Result<Listing, ValidationError> {
    existing.unwrap_or(&Listing::default()).apply_patch(patch)
}

struct VariantMerger<'a> {
    groups: &'a [Arc<Group>],
    group_indexes: HashMap<ItemId, usize>,
    price: Money,
}

impl VariantMerger<'_> {
    fn merge_variant(
        &self,
        existing: Option<&Variant>,
        row: VariantPatch,
        new_counters: &mut NewCounters<'_>,
    ) -> Result<Variant, ValidationError> {
        let make_error = |field, rule| Err(ValidationError::new(rule).for_field(field));
        let get_shared_counter =
            |group: Option<GroupIndex>| self.groups[usize::from(group?)].counter;
        let previous_group = existing.and_then(|variant| variant.group);
        let group = match row.group {
            Some(id) => id.map(|id| self.find_group(&id)).transpose()?,
            None => previous_group,
        };
        let shared_counter = get_shared_counter(group);
        let max_units = row.max_units.unwrap_or(existing.and_then(|variant| variant.max_units));
        if existing.is_some() && shared_counter != get_shared_counter(previous_group) {
            return make_error("group", "cannot change to or from a group with stock");
        } else if shared_counter.is_some() && row.stock.is_some() {
            return make_error("stock", "cannot be given in a group with stock; use max_units");
        } else if shared_counter.is_none() && max_units.is_some() {
            return make_error("max_units", "is only for a variant of a group with stock");
        }
        if let Some(max_units) = max_units {
            ValidationError::check_range("max_units", max_units, 0..=Stock::TOTAL_MAX)?;
        }
        let counter = match shared_counter {
            Some(counter) => counter,
            None => {
                new_counters.resolve_counter(existing.map(|variant| variant.counter), row.stock)?
            }
        };
        let price = match row.price {
            Some(price) => (price.map(|price| Money::from_price(price, self.price.currency)))
                .transpose()
                .map_err(|error| error.for_field("price"))?,
            None => existing.and_then(|variant| variant.price),
        };
        let listing = patch_listing(existing.map(|variant| &variant.listing), row.listing)?;
        Ok(Variant { id: row.id, price, group, counter, max_units, listing })
    }

    fn find_group(&self, id: &ItemId) -> Result<GroupIndex, ValidationError> {
        let index = self.group_indexes.get(id).ok_or_else(|| {
            ValidationError::new(format!("`{id}` is not a group of this sale")).for_field("group")
        })?;
        Ok(*index as GroupIndex)
    }
}
