//! Sale creation, settings updates and deletion.

use std::sync::Arc;

use super::state::Sale;
use crate::domain::{
    Change, ItemNumber, NewSale, Rejection, SalePatch, SaleSettings, ValidationError,
};

impl NewSale {
    pub(in crate::domain) fn into_change(self, number: ItemNumber) -> Change {
        Change::SaleCreated { number, settings: Arc::new(self.settings), stock: self.stock }
    }
}

impl Sale {
    /// Creation never updates a sale, so resending an old request cannot restore sold units.
    pub(super) fn check_duplicate_creation(
        &self,
        new_sale: &NewSale,
    ) -> Result<Option<Change>, Rejection> {
        let matches_settings = |settings: &SaleSettings| {
            let SaleSettings { paused, archived, .. } =
                *if new_sale.is_paused_explicit { &new_sale.settings } else { settings };
            let requested = SaleSettings { paused, archived, ..new_sale.settings.to_normalized() };
            settings.to_normalized() == requested
        };
        let list_counters = |settings: &SaleSettings| Vec::from_iter(settings.list_counters());
        let (initial, current) = (&self.revisions[0], self.get_settings());
        let matches_initial = matches_settings(initial)
            && self.stock.matches_initial_stock(&list_counters(initial), &new_sale.stock);
        let matches_current = matches_settings(current)
            && self.stock.matches_initial_or_total_stock(&list_counters(current), &new_sale.stock);
        if matches_initial || matches_current { Ok(None) } else { Err(Rejection::AlreadyExists) }
    }

    pub(super) fn delete_sale(&self) -> Result<Change, Rejection> {
        let is_in_use = self.orders.get_next_index() > 0 || self.waitlist.get_next_index() > 0;
        if is_in_use { Err(Rejection::ItemInUse) } else { Ok(Change::ItemDeleted) }
    }

    pub(super) fn update_settings(&self, patch: SalePatch) -> Result<Option<Change>, Rejection> {
        let current = self.get_settings();
        if current.variants.is_empty() && !patch.variants.is_empty() {
            return Err(ValidationError::new("cannot be added to a sale that has none")
                .for_field("variants")
                .into());
        }
        let cancels_raffle =
            patch.draws_at == Some(None) && self.get_pending_raffle_time().is_some();
        if cancels_raffle && self.waitlist.waiting_count > 0 && patch.waitlist.is_none() {
            let rule = "has entries; also give `waitlist`: false to close them, or true to serve them by arrival";
            return Err(ValidationError::new(rule).for_field("raffle").into());
        }
        let (settings, added) = current.apply_patch(patch, &self.stock)?;
        check_new_groups(current, &settings)?;
        if self.waitlist.raffle_draw.is_none() {
            settings.check_raffle_has_waitlist()?;
        } else if settings.draws_at != current.draws_at {
            return Err(ValidationError::new("has been drawn, and cannot be changed")
                .for_field("raffle")
                .into());
        }
        Ok((settings != **current).then(|| Change::SaleUpdated {
            created_at: self.metadata.created_at,
            revision: self.get_revision() + 1,
            settings: Arc::new(settings),
            added,
        }))
    }
}

/// A new group without stock and without variants has no effect, so its id is a mistyped one.
fn check_new_groups(
    previous: &SaleSettings,
    settings: &SaleSettings,
) -> Result<(), ValidationError> {
    let has_variant = |index| settings.variants.iter().any(|variant| variant.group == Some(index));
    let mut new_groups = (0..).zip(&settings.groups).skip(previous.groups.len());
    match new_groups.find(|&(index, group)| group.counter.is_none() && !has_variant(index)) {
        Some((_, group)) => {
            let rule = format!(
                "`{}` is not a group of this sale; to add it, also give its variants",
                group.id
            );
            Err(ValidationError::new(rule).for_field("groups"))
        }
        None => Ok(()),
    }
}
