//! A draw's state, and how each event changes it.

use std::{collections::HashMap, sync::Arc};

use super::{
    Code, CodeGeneration, CodeHash, DrawResult, DrawSettings, ResultCause, ResultNo, ResultStatus,
};
use crate::domain::{
    BuyerId, Change, CounterIndex, Event, IdempotencyKey, ItemId, ItemMetadata, Timestamp,
    collections::{AppendOnlyMap, PagedVec},
    ids::KeyHash,
    stock_counters::StockCounters,
};

type ResultIndex = u32;

#[derive(Debug)]
pub struct Draw {
    pub metadata: ItemMetadata,
    /// Every revision of the settings, since a result keeps the prize that it won.
    pub(super) revisions: Vec<Arc<DrawSettings>>,
    pub(super) stock: StockCounters,
    pub(super) counters_by_machine: HashMap<Option<ItemId>, Vec<CounterIndex>>,
    pub(super) codes: AppendOnlyMap<CodeHash, CodeState>,
    pub(super) revoked_count: u32,
    pub(super) generations: HashMap<IdempotencyKey, CodeGeneration>,
    pub(super) results: PagedVec<ResultRow>,
    /// Maps each buyer to their win count.
    pub(super) buyers: AppendOnlyMap<BuyerId, u32>,
    machines: AppendOnlyMap<Option<ItemId>, ()>,
    pub(super) dispense_keys: AppendOnlyMap<ResultIndex, KeyHash>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CodeState {
    Unused,
    Used(ResultIndex),
    Revoked,
}

#[derive(Debug)]
pub(super) struct ResultRow {
    /// Indexes into `Draw::buyers` and `Draw::machines`.
    pub(super) buyer: u32,
    machine: u32,
    revision: u32,
    salt: u32,
    counter: CounterIndex,
    status: ResultStatus,
    created_at: Timestamp,
    updated_at: Timestamp,
}

impl Draw {
    pub fn from_creation_event(event: &Event) -> Option<Self> {
        let Change::DrawCreated { number, .. } = event.change else { return None };
        let mut draw = Self {
            metadata: ItemMetadata::from_creation_event(event, number),
            revisions: Vec::new(),
            stock: StockCounters::default(),
            counters_by_machine: HashMap::new(),
            codes: AppendOnlyMap::default(),
            revoked_count: 0,
            generations: HashMap::new(),
            results: PagedVec::default(),
            buyers: AppendOnlyMap::default(),
            machines: AppendOnlyMap::default(),
            dispense_keys: AppendOnlyMap::default(),
        };
        draw.apply_change(&event.change);
        Some(draw)
    }

    pub fn apply_event(&mut self, event: &Event) {
        self.metadata.advance_to_event(event);
        self.apply_change(&event.change);
    }

    fn apply_change(&mut self, change: &Change) {
        let previous_counter_count = self.stock.counters.len();
        change.apply_to_stock(&mut self.stock);
        match change {
            Change::DrawCreated { settings, .. } | Change::DrawUpdated { settings, .. } => {
                for (counter, slot) in (0..).zip(&settings.slots).skip(previous_counter_count) {
                    self.counters_by_machine.entry(slot.machine.clone()).or_default().push(counter);
                }
                self.revisions.push(Arc::clone(settings));
            }
            Change::CodesAdded { codes, generation } => {
                for code in codes {
                    self.codes.get_or_insert(code, |_| CodeState::Unused);
                }
                self.generations.extend(
                    generation
                        .as_deref()
                        .map(|generation| (generation.key.clone(), generation.clone())),
                );
            }
            Change::CodesRevoked { codes } => {
                codes.iter().for_each(|code| self.set_code_state(code, CodeState::Revoked));
                self.revoked_count += codes.len() as u32;
            }
            Change::ResultChanged { cause, result, .. } => self.apply_result_change(cause, result),
            Change::SaleCreated { .. }
            | Change::SaleUpdated { .. }
            | Change::StockChanged { .. }
            | Change::OrderChanged { .. }
            | Change::EntryChanged { .. }
            | Change::RaffleDrawn { .. }
            | Change::ClockReset
            | Change::ItemDeleted => {}
        }
    }

    fn set_code_state(&mut self, code: &CodeHash, state: CodeState) {
        *self.codes.get_or_insert(code, |_| state) = state;
    }

    /// The hash under which `code` is stored, and its state.
    pub(super) fn find_code(&self, code: &Code) -> Option<(CodeHash, CodeState)> {
        code.list_hashes().find_map(|hash| Some((hash, *self.codes.get(&hash)?)))
    }

    fn apply_result_change(&mut self, cause: &ResultCause, result: &DrawResult) {
        let DrawResult { result_no, counter, status, created_at, updated_at, .. } = *result;
        match cause {
            ResultCause::Won { code } => {
                assert_eq!(
                    result_no.index,
                    self.results.len(),
                    "result {result_no} is out of order"
                );
                self.set_code_state(code, CodeState::Used(result_no.index));
                let buyer = self.buyers.get_or_insert_index(&result.buyer, |_| 0);
                self.buyers.entries[buyer].1 += 1;
                let machine = self.machines.get_or_insert_index(&result.machine, |_| ());
                let revision = self.revisions.len() as u32 - 1;
                self.results.push(ResultRow {
                    buyer,
                    machine,
                    revision,
                    salt: result_no.salt,
                    counter,
                    status,
                    created_at,
                    updated_at,
                });
                return;
            }
            ResultCause::Dispensing { key: Some(key) } => {
                self.dispense_keys.get_or_insert(&result_no.index, |_| key.to_hash());
            }
            ResultCause::Dispensing { key: None } | ResultCause::Reported => {}
        }
        let row = &mut self.results[result_no.index];
        row.status = status;
        row.updated_at = updated_at;
    }

    pub(super) fn get_settings(&self) -> &Arc<DrawSettings> {
        &self.revisions[self.revisions.len() - 1]
    }

    pub(super) fn get_result(&self, result_index: ResultIndex) -> DrawResult {
        let ResultRow { buyer, machine, revision, salt, counter, status, created_at, updated_at } =
            self.results[result_index];
        let slot = &self.revisions[revision as usize].slots[usize::from(counter)];
        DrawResult {
            result_no: ResultNo::new(self.metadata.number, result_index, salt.into()),
            buyer: self.buyers.entries[buyer].0.clone(),
            machine: self.machines.entries[machine].0.clone(),
            counter,
            slot: slot.id.clone(),
            prize: slot.prize.clone(),
            status,
            created_at,
            updated_at,
        }
    }
}
