//! Code redemption. The checks run in the order that the API documents.

use super::{
    DrawResult, Redemption, ResultCause, ResultNo, ResultStatus,
    decision::Decision,
    state::{CodeState, Draw},
};
use crate::domain::{
    Change, CounterIndex, DecisionContext, ItemId, RandomSource, Rejection, StockMovement,
    Timestamp, ValidationError,
};

impl Draw {
    pub(super) fn redeem_code(
        &self,
        redemption: Redemption,
        now: Timestamp,
        context: DecisionContext<'_>,
    ) -> Result<Decision, Rejection> {
        let Redemption { buyer, code, machine } = redemption;
        let settings = self.get_settings();
        let code_entry = code.and_then(|code| self.find_code(&code));
        if let Some((_, CodeState::Used(result_index))) = code_entry
            && self.buyers.entries[self.results[result_index].buyer].0 == buyer
        {
            return Ok(Decision::with_result(self.get_result(result_index), None));
        }
        let counters = self.get_machine_counters(&machine)?;
        context.limiter.record_request(settings.rate_limit, &buyer, context.monotonic_time)?;
        settings.get_window().check_open(now)?;
        let code = match code_entry {
            Some((code, CodeState::Unused)) => code,
            Some((_, CodeState::Used(_))) => return Err(Rejection::CodeUsed),
            Some((_, CodeState::Revoked)) | None => return Err(Rejection::UnknownCode),
        };
        let get_win_count = || self.buyers.get(&buyer).copied().unwrap_or(0);
        if settings.limit_per_user.is_some_and(|limit| get_win_count() >= limit) {
            return Err(Rejection::LimitReached);
        }
        let counter = self
            .pick_slot(counters, context.random_source)
            .ok_or(Rejection::SoldOut { may_return: false })?;

        let slot = &settings.slots[usize::from(counter)];
        let result = DrawResult {
            result_no: ResultNo::new(
                self.metadata.number,
                self.results.len(),
                context.random_source.salt,
            ),
            buyer,
            machine,
            counter,
            slot: slot.id.clone(),
            prize: slot.prize.clone(),
            status: ResultStatus::Won,
            created_at: now,
            updated_at: now,
        };
        let balance = self.stock.get_counter(counter).apply_movement(StockMovement {
            available: -1,
            reserved: 0,
            sold: 1,
        });
        let change = Change::ResultChanged {
            cause: ResultCause::Won { code },
            result: result.clone().into(),
            balance,
        };
        Ok(Decision::with_result(result, Some(change)))
    }

    /// Slots without a `machine` are available at every machine.
    pub(super) fn get_machine_counters(
        &self,
        machine: &Option<ItemId>,
    ) -> Result<&[CounterIndex], ValidationError> {
        let counters =
            self.counters_by_machine.get(machine).or_else(|| self.counters_by_machine.get(&None));
        let rule = if machine.is_some() { "is not a machine of this draw" } else { "is required" };
        counters.map(Vec::as_slice).ok_or_else(|| ValidationError::new(rule).for_field("machine"))
    }

    fn pick_slot(
        &self,
        counters: &[CounterIndex],
        random_source: RandomSource<'_>,
    ) -> Option<CounterIndex> {
        let get_weight = |counter: CounterIndex| match self.stock.get_counter(counter).available {
            0 => 0,
            available => {
                self.get_settings().slots[usize::from(counter)].weight.map_or(available, u64::from)
            }
        };
        let total_weight: u64 = counters.iter().copied().map(get_weight).sum();
        let sample = (u128::from((random_source.next_u64)()) * u128::from(total_weight)) >> 64;
        let mut cumulative_weight = 0;
        counters.iter().copied().find(|&counter| {
            cumulative_weight += u128::from(get_weight(counter));
            sample < cumulative_weight
        })
    }
}
