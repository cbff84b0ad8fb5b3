//! Draw creation, settings updates and stock adjustments.

use std::sync::Arc;

use super::{DrawPatch, DrawSettings, NewDraw, state::Draw};
use crate::domain::{Change, ItemNumber, Rejection, StockRequest, ValidationError};

impl NewDraw {
    pub(in crate::domain) fn into_change(self, number: ItemNumber) -> Change {
        Change::DrawCreated { number, settings: Arc::new(self.settings), stock: self.stock }
    }
}

impl Draw {
    pub(super) fn check_duplicate_creation(
        &self,
        new_draw: &NewDraw,
    ) -> Result<Option<Change>, Rejection> {
        let matches_settings = |settings: &DrawSettings| {
            let DrawSettings { paused, archived, .. } =
                *if new_draw.is_paused_explicit { &new_draw.settings } else { settings };
            *settings == DrawSettings { paused, archived, ..new_draw.settings.clone() }
        };
        let (initial, current) = (&self.revisions[0], self.get_settings());
        let matches_initial = matches_settings(initial)
            && self.stock.matches_initial_stock(&initial.list_counters(), &new_draw.stock);
        let matches_current = matches_settings(current)
            && self.stock.matches_initial_or_total_stock(&current.list_counters(), &new_draw.stock);
        if matches_initial || matches_current { Ok(None) } else { Err(Rejection::AlreadyExists) }
    }

    pub(super) fn update_settings(&self, patch: DrawPatch) -> Result<Option<Change>, Rejection> {
        let (settings, added) = self.get_settings().apply_patch(patch, &self.stock)?;
        Ok((settings != **self.get_settings()).then(|| Change::DrawUpdated {
            created_at: self.metadata.created_at,
            settings: Arc::new(settings),
            added,
        }))
    }

    pub(super) fn change_stock(&self, request: StockRequest) -> Result<Option<Change>, Rejection> {
        let matches_slot = |&&counter: &&u16| {
            Some(&self.get_settings().slots[usize::from(counter)].id)
                == request.variant_or_slot.as_ref()
        };
        let counter = self.get_machine_counters(&request.machine)?.iter().find(matches_slot);
        let counter = counter
            .ok_or_else(|| ValidationError::new("is not a slot of this draw").for_field("slot"))?;
        Ok(self.stock.adjust_stock(*counter, request)?.map(Change::from_adjustment))
    }
}
