//! Invariants of a prize draw.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{
    counters::{Counters, Units},
    schedule::is_open,
    violations::Violations,
};
use crate::domain::{
    BuyerId, Change, CodeHash, DrawResult, DrawSettings, Event, ItemNumber, ResultCause,
    ResultStatus, Timestamp,
};

pub(super) struct DrawModel {
    number: ItemNumber,
    settings: Arc<DrawSettings>,
    codes: HashSet<CodeHash>,
    redeemed_codes: HashSet<CodeHash>,
    revoked_codes: HashSet<CodeHash>,
    results: Vec<DrawResult>,
    win_counts: HashMap<BuyerId, u32>,
}

impl DrawModel {
    pub fn new(number: ItemNumber, settings: &Arc<DrawSettings>) -> Self {
        Self {
            number,
            settings: Arc::clone(settings),
            codes: HashSet::new(),
            redeemed_codes: HashSet::new(),
            revoked_codes: HashSet::new(),
            results: Vec::new(),
            win_counts: HashMap::new(),
        }
    }

    pub fn count_results(&self) -> u64 {
        self.results.len() as u64
    }

    pub fn apply_event(
        &mut self,
        event: &Event,
        counters: &mut Counters,
        violations: &mut Violations,
    ) {
        match &event.change {
            Change::DrawUpdated { settings, .. } => self.settings = Arc::clone(settings),
            Change::StockChanged { .. } | Change::ClockReset => {}
            Change::CodesAdded { codes, .. } => {
                let added_count = codes.iter().filter(|code| self.codes.insert(**code)).count();
                violations.check_rule(added_count == codes.len(), "a code is added a second time");
            }
            Change::CodesRevoked { codes } => {
                for code in codes {
                    let is_unused =
                        self.codes.contains(code) && !self.redeemed_codes.contains(code);
                    violations.check_rule(
                        is_unused && self.revoked_codes.insert(*code),
                        "the revoked code was unknown, spent or revoked before",
                    );
                }
            }
            Change::ItemDeleted => violations
                .check_rule(self.results.is_empty(), "the draw was deleted after a result"),
            Change::ResultChanged { cause, result, balance } => {
                let sold = match cause {
                    ResultCause::Won { code } => {
                        self.apply_win(code, result, event.timestamp, violations);
                        1
                    }
                    ResultCause::Dispensing { .. } | ResultCause::Reported => {
                        self.apply_status_change(cause, result, violations);
                        0
                    }
                };
                counters.move_units(
                    result.counter,
                    Units { sold, ..Units::default() },
                    Some(*balance),
                    violations,
                );
            }
            Change::SaleCreated { .. }
            | Change::SaleUpdated { .. }
            | Change::OrderChanged { .. }
            | Change::EntryChanged { .. }
            | Change::RaffleDrawn { .. }
            | Change::DrawCreated { .. } => {
                violations.add_message("the event is not valid for an existing draw")
            }
        }
    }

    fn apply_win(
        &mut self,
        code: &CodeHash,
        result: &DrawResult,
        timestamp: Timestamp,
        violations: &mut Violations,
    ) {
        let DrawSettings { starts_at, ends_at, paused, limit_per_user, slots, .. } =
            &*self.settings;
        violations.check_rule(
            is_open(*starts_at, *ends_at, *paused, timestamp),
            "the prize was won while the draw was not open",
        );
        violations.check_rule(self.codes.contains(code), "the code was never added");
        violations.check_rule(self.redeemed_codes.insert(*code), "the code was already spent");
        violations.check_rule(!self.revoked_codes.contains(code), "the code was revoked");
        let is_next = (result.result_no.item_number, result.result_no.index as usize)
            == (self.number, self.results.len());
        violations.check_rule(
            is_next && result.status == ResultStatus::Won,
            "the number does not have the next index",
        );
        let matches_slot = slots.get(usize::from(result.counter)).is_some_and(|slot| {
            (&slot.id, &slot.prize) == (&result.slot, &result.prize)
                && (slot.machine.is_none() || slot.machine == result.machine)
        });
        violations.check_rule(matches_slot, "the prize does not match the machine's slot");
        let win_count = self.win_counts.entry(result.buyer.clone()).or_default();
        *win_count += 1;
        violations.check_rule(
            limit_per_user.is_none_or(|limit| *win_count <= limit),
            "the buyer exceeds limit_per_user",
        );
        self.results.push(result.clone());
    }

    fn apply_status_change(
        &mut self,
        cause: &ResultCause,
        result: &DrawResult,
        violations: &mut Violations,
    ) {
        use ResultStatus::{Dispensed, Dispensing, Failed, Won};
        let Some(previous) = self.results.get_mut(result.result_no.index as usize) else {
            return violations.add_message("the result was never won");
        };
        let is_allowed = matches!(
            (previous.status, cause, result.status),
            (Won, ResultCause::Dispensing { .. }, Dispensing)
                | (Won | Dispensing, ResultCause::Reported, Dispensed | Failed)
                | (Failed, ResultCause::Reported, Dispensed)
        );
        violations.check_rule(is_allowed, "the result's status transition is not allowed");
        (previous.status, previous.updated_at) = (result.status, result.updated_at);
        violations.check_rule(previous == result, "an immutable field of the result has changed");
    }
}
