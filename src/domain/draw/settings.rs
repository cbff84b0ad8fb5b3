//! Draw settings: their defaults, patches and validation.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::domain::{
    CounterIndex, ItemId, RateLimit, SaleWindow, Timestamp, ValidationError,
    stock_counters::{NewCounters, StockCounters},
    validation::{COUNT_MAX, check_name, merge_pause_flags},
};

const SLOTS_MAX: usize = 5000;
/// Together with `SLOTS_MAX`, keeps a settings event under 256 KiB.
const SLOT_TEXT_BYTES_MAX: usize = 150_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DrawSettings {
    pub name: String,
    pub starts_at: Option<Timestamp>,
    pub ends_at: Option<Timestamp>,
    pub paused: bool,
    pub limit_per_user: Option<u32>,
    pub rate_limit: Option<RateLimit>,
    /// Implies `paused`.
    pub archived: bool,
    /// Indexed by counter.
    pub slots: Vec<Slot>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub id: ItemId,
    pub machine: Option<ItemId>,
    pub prize: String,
    pub weight: Option<u32>,
}

/// The settings to change. `None` keeps a setting, and `Some(None)` clears it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DrawPatch {
    pub name: Option<String>,
    pub starts_at: Option<Option<Timestamp>>,
    pub ends_at: Option<Option<Timestamp>>,
    pub paused: Option<bool>,
    pub limit_per_user: Option<Option<u32>>,
    pub rate_limit: Option<Option<RateLimit>>,
    pub archived: Option<bool>,
    pub slots: Vec<SlotPatch>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SlotPatch {
    pub id: ItemId,
    pub machine: Option<ItemId>,
    pub prize: Option<String>,
    pub weight: Option<Option<u32>>,
    pub stock: Option<u64>,
}

/// A validated request to create a draw.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewDraw {
    pub(super) settings: DrawSettings,
    pub(super) stock: Vec<u64>,
    pub(super) is_paused_explicit: bool,
}

impl NewDraw {
    pub fn new(patch: DrawPatch) -> Result<Self, ValidationError> {
        let defaults = DrawSettings { rate_limit: Some(RateLimit::DEFAULT), ..Default::default() };
        let is_paused_explicit = patch.paused.is_some() || patch.archived.is_some();
        let (settings, stock) = defaults.apply_patch(patch, &StockCounters::default())?;
        Ok(Self { settings, stock, is_paused_explicit })
    }
}

impl DrawSettings {
    /// Returns the patched settings, and the initial units of each slot that `patch` adds.
    pub(super) fn apply_patch(
        &self,
        patch: DrawPatch,
        stock: &StockCounters,
    ) -> Result<(Self, Vec<u64>), ValidationError> {
        let archived = patch.archived.unwrap_or(self.archived);
        let mut settings = Self {
            name: patch.name.unwrap_or_else(|| self.name.clone()),
            starts_at: patch.starts_at.unwrap_or(self.starts_at),
            ends_at: patch.ends_at.unwrap_or(self.ends_at),
            paused: merge_pause_flags(archived, patch.paused)?.unwrap_or(self.paused),
            archived,
            limit_per_user: patch.limit_per_user.unwrap_or(self.limit_per_user),
            rate_limit: patch.rate_limit.unwrap_or(self.rate_limit),
            slots: self.slots.clone(),
        };
        let stock_rows = settings.merge_slots(patch.slots)?;
        settings.validate_settings()?;
        let mut new_counters = NewCounters::new(stock);
        let mut listed_counters = HashSet::new();
        for (row_index, (counter, units)) in stock_rows.into_iter().enumerate() {
            let existing = (counter < self.slots.len()).then_some(counter as CounterIndex);
            let resolved = match listed_counters.insert(counter) {
                true => new_counters.resolve_counter(existing, units),
                false => Err(ValidationError::new("is listed twice").for_field("id")),
            };
            resolved.map_err(|error| error.for_row("slots", row_index))?;
        }
        Ok((settings, new_counters.into_units()))
    }

    /// Returns the counter index and `stock` of each row.
    fn merge_slots(
        &mut self,
        rows: Vec<SlotPatch>,
    ) -> Result<Vec<(usize, Option<u64>)>, ValidationError> {
        let get_slot_key = |slot: &Slot| (slot.machine.clone(), slot.id.clone());
        let mut counters: HashMap<_, _> = self.slots.iter().map(get_slot_key).zip(0..).collect();
        let merge_slot = |(row_index, SlotPatch { id, machine, prize, weight, stock })| {
            let counter = *counters.entry((machine.clone(), id.clone())).or_insert_with(|| {
                self.slots.push(Slot { id, machine, prize: String::new(), weight: None });
                self.slots.len() - 1
            });
            let slot = &mut self.slots[counter];
            slot.prize = prize.unwrap_or_else(|| slot.prize.clone());
            slot.weight = weight.unwrap_or(slot.weight);
            check_name(&format!("slots[{row_index}].prize"), &slot.prize)?;
            let field = format!("slots[{row_index}].weight");
            slot.weight
                .map(|weight| ValidationError::check_range(&field, weight, 1..=COUNT_MAX))
                .transpose()?;
            Ok((counter, stock))
        };
        rows.into_iter().enumerate().map(merge_slot).collect()
    }

    fn validate_settings(&self) -> Result<(), ValidationError> {
        check_name("name", &self.name)?;
        self.get_window().validate_bounds()?;
        self.rate_limit.map_or(Ok(()), RateLimit::validate_ranges)?;
        let limit = self.limit_per_user;
        limit
            .map(|limit| ValidationError::check_range("limit_per_user", limit, 1..=COUNT_MAX))
            .transpose()?;

        let is_mixed = |has_field: fn(&Slot) -> bool| {
            self.slots.windows(2).any(|pair| has_field(&pair[0]) != has_field(&pair[1]))
        };
        let count_text_bytes = |slot: &Slot| {
            slot.id.as_str().len()
                + slot.machine.as_ref().map_or(0, |machine| machine.as_str().len())
                + slot.prize.len()
        };
        let rule = if !(1..=SLOTS_MAX).contains(&self.slots.len()) {
            format!("must be 1 to {SLOTS_MAX} in number")
        } else if self.slots.iter().map(count_text_bytes).sum::<usize>() > SLOT_TEXT_BYTES_MAX {
            format!(
                "their ids, machines and prizes must be at most {SLOT_TEXT_BYTES_MAX} bytes in all"
            )
        } else if is_mixed(|slot| slot.machine.is_some()) {
            "`machine` must be on all of them or on none".into()
        } else if is_mixed(|slot| slot.weight.is_some()) {
            "`weight` must be on all of them or on none".into()
        } else {
            return Ok(());
        };
        Err(ValidationError::new(rule).for_field("slots"))
    }

    pub(super) fn list_counters(&self) -> Vec<CounterIndex> {
        (0..).take(self.slots.len()).collect()
    }

    pub fn get_window(&self) -> SaleWindow {
        SaleWindow { starts_at: self.starts_at, ends_at: self.ends_at, paused: self.paused }
    }
}
