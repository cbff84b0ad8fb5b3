//! The per-buyer limits: `max_per_order`, `limit_per_user` at each level, and `max_abandoned`.

use super::{catalog::sum_quantities, order_table::Holdings};
use crate::domain::{Rejection, SaleSettings, Selection, Variant, VariantIndex};

/// The origin of a reservation. `max_abandoned` does not apply to a late payment, which has already
/// been charged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReservationSource {
    NewOrder,
    LatePayment,
    Waitlist,
}

/// Checks whether `buyer` may reserve `lines` as well. Every `source` uses this check.
pub(super) fn check_limits(
    settings: &SaleSettings,
    source: ReservationSource,
    buyer: Option<Holdings<'_>>,
    lines: &[Selection],
) -> Result<(), Rejection> {
    let exceeds = |limit: Option<u32>, units: u64| limit.is_some_and(|limit| units > limit.into());
    let quantity = sum_quantities(lines);
    let (held_units, abandoned_count) =
        buyer.map_or((0, 0), |buyer| (buyer.summary.held_units, buyer.summary.abandoned_count));
    if exceeds(settings.max_per_order, quantity) {
        return Err(Rejection::OrderTooLarge);
    } else if exceeds(settings.limit_per_user, held_units + quantity) {
        return Err(Rejection::LimitReached);
    }
    for (line_index, line) in lines.iter().enumerate() {
        let Some(variant) = settings.get_variant(line.variant_index) else { break };
        let exceeds_in_scope = |limit: Option<u32>, is_in_scope: &dyn Fn(VariantIndex) -> bool| {
            let lines = lines[..=line_index].iter().filter(|line| is_in_scope(line.variant_index));
            let count_held_units = || buyer.map_or(0, |buyer| buyer.count_units(is_in_scope));
            limit.is_some() && exceeds(limit, count_held_units() + sum_quantities(lines))
        };
        let is_in_group = |index| settings.variants[usize::from(index)].group == variant.group;
        if exceeds_in_scope(variant.listing.limit_per_user, &|index| index == line.variant_index)
            || exceeds_in_scope(get_group_limit(settings, variant), &is_in_group)
        {
            return Err(Rejection::LimitReached.for_variant(&line.variant));
        }
    }
    if source != ReservationSource::LatePayment
        && settings.max_abandoned.is_some_and(|limit| abandoned_count >= limit)
    {
        return Err(Rejection::TooManyAbandoned);
    }
    Ok(())
}

fn get_group_limit(settings: &SaleSettings, variant: &Variant) -> Option<u32> {
    settings.get_group(variant)?.listing.limit_per_user
}

/// Whether `check_limits` gives the same results under both, for the variants of `previous`.
pub(super) fn has_same_limits(previous: &SaleSettings, current: &SaleSettings) -> bool {
    let get_sale_limits = |settings: &SaleSettings| {
        (settings.limit_per_user, settings.max_per_order, settings.max_abandoned)
    };
    let get_variant_limits = |settings, variant: &Variant| {
        (variant.listing.limit_per_user, variant.group, get_group_limit(settings, variant))
    };
    get_sale_limits(previous) == get_sale_limits(current)
        && (previous.variants.iter().zip(&current.variants))
            .all(|(old, new)| get_variant_limits(previous, old) == get_variant_limits(current, new))
}
