//! Dispenses a prize at most once, and records the machine's report.

use super::{
    DrawResult, ResultAction, ResultCause, ResultNo, ResultStatus, decision::Decision, state::Draw,
};
use crate::domain::{BuyerId, Change, IdempotencyKey, ItemId, Rejection, ResourceKind, Timestamp};

impl Draw {
    pub(super) fn find_result(
        &self,
        result_no: ResultNo,
        buyer: Option<&BuyerId>,
        machine: Option<&ItemId>,
    ) -> Result<DrawResult, Rejection> {
        (result_no.index < self.results.len())
            .then(|| self.get_result(result_no.index))
            .filter(|result| {
                result.result_no == result_no && buyer.is_none_or(|buyer| *buyer == result.buyer)
            })
            .filter(|result| machine.is_none() || machine == result.machine.as_ref())
            .ok_or(Rejection::NotFound(ResourceKind::Result))
    }

    pub(super) fn act_on_result(
        &self,
        mut result: DrawResult,
        action: ResultAction,
        now: Timestamp,
    ) -> Result<Decision, Rejection> {
        use ResultStatus::{Dispensed, Dispensing, Failed, Won};
        let is_retry = |key: &IdempotencyKey| {
            self.dispense_keys.get(&result.result_no.index) == Some(&key.to_hash())
        };
        let transition = match (action, result.status) {
            (ResultAction::Dispense { key }, Won) => {
                Some((ResultCause::Dispensing { key }, Dispensing))
            }
            (ResultAction::Dispense { key: Some(key) }, Dispensing) if is_retry(&key) => None,
            (ResultAction::Dispense { .. }, Dispensing | Dispensed | Failed)
            | (ResultAction::Report { ok: false }, Dispensed) => {
                return Err(Rejection::AlreadyDispensed);
            }
            (ResultAction::Get, Won | Dispensing | Dispensed | Failed)
            | (ResultAction::Report { ok: true }, Dispensed)
            | (ResultAction::Report { ok: false }, Failed) => None,
            (ResultAction::Report { ok: true }, Won | Dispensing | Failed) => {
                Some((ResultCause::Reported, Dispensed))
            }
            (ResultAction::Report { ok: false }, Won | Dispensing) => {
                Some((ResultCause::Reported, Failed))
            }
        };
        let change = transition.map(|(cause, status)| {
            result.status = status;
            result.updated_at = now;
            let balance = self.stock.get_counter(result.counter);
            Change::ResultChanged { cause, result: result.clone().into(), balance }
        });
        Ok(Decision::with_result(result, change))
    }
}
