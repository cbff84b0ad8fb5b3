//! Reference model of waitlist entries, the raffle and prize draws.

use std::collections::BTreeMap;

use seckill::domain::*;
use sha2::{Digest, Sha256};

#[derive(Clone, Debug, Default)]
pub struct DropModel {
    /// The balances stated in the events.
    pub counters: Vec<Stock>,
    pub entries: BTreeMap<EntryIndex, Entry>,
    codes: BTreeMap<CodeHash, Option<ResultNo>>,
    results: BTreeMap<ResultNo, DrawResult>,
    /// The ticket of each entry that was in the raffle; `None` until it is drawn.
    pub tickets: Option<BTreeMap<EntryIndex, [u8; 16]>>,
}

impl DropModel {
    pub fn apply_change(&mut self, change: &Change) {
        self.counters.extend(change.get_new_counters().iter().copied().map(Stock::from_available));
        for (counter, balance) in change.list_balances() {
            self.counters[usize::from(counter)] = balance;
        }
        match change {
            Change::EntryChanged { entry, .. } => {
                drop(self.entries.insert(entry.index, entry.clone()))
            }
            Change::OrderChanged { cause: OrderCause::Served { entry, .. }, order, .. } => {
                let entry = self.entries.get_mut(entry).expect("the served entry exists");
                (entry.status, entry.order_no) = (EntryStatus::Served, Some(order.order_no));
            }
            Change::RaffleDrawn { seed } => {
                let compute_ticket = |&index: &EntryIndex| {
                    let digest = Sha256::digest([&seed.0[..], &index.to_be_bytes()].concat());
                    (index, digest[..16].try_into().unwrap())
                };
                self.tickets = Some(self.entries.keys().map(compute_ticket).collect());
            }
            Change::CodesAdded { codes, .. } => {
                self.codes.extend(codes.iter().map(|code| (*code, None)))
            }
            Change::ResultChanged { cause, result, .. } => {
                if let ResultCause::Won { code } = cause {
                    self.codes.insert(*code, Some(result.result_no));
                }
                self.results.insert(result.result_no, (**result).clone());
            }
            Change::SaleCreated { .. }
            | Change::SaleUpdated { .. }
            | Change::StockChanged { .. }
            | Change::OrderChanged { .. }
            | Change::DrawCreated { .. }
            | Change::DrawUpdated { .. }
            | Change::CodesRevoked { .. }
            | Change::ClockReset
            | Change::ItemDeleted => {}
        }
    }

    /// The waiting entries of `counter`: those of the raffle by ticket, and then the rest.
    pub fn list_queue(&self, counter: CounterIndex) -> Vec<&Entry> {
        let mut queue: Vec<&Entry> = (self.entries.values())
            .filter(|entry| {
                entry.status == EntryStatus::Waiting && entry.lines[0].counter == counter
            })
            .collect();
        let find_ticket = |entry: &Entry| self.tickets.as_ref()?.get(&entry.index).copied();
        queue.sort_by_key(|entry| find_ticket(entry).unwrap_or([u8::MAX; 16]));
        queue
    }

    pub fn find_latest_entry(&self, buyer: &BuyerId) -> Option<&Entry> {
        self.entries.values().rfind(|entry| entry.buyer == *buyer)
    }

    pub fn is_draw_reply_consistent(
        &self,
        command: &DrawCommand,
        result: Result<&ReplyView, &Rejection>,
    ) -> bool {
        if let Ok(ReplyView::Draw(view)) = result {
            return view.counters == self.counters;
        }
        match command {
            DrawCommand::AddCodes(codes) => {
                result.is_ok()
                    && codes.iter().all(|code| self.codes.contains_key(&get_code_hash(code)))
            }
            DrawCommand::Redeem(request) => self.is_redemption_reply_consistent(request, result),
            DrawCommand::ActOnResult { result_no, .. } => {
                let Some(expected) = self.results.get(result_no) else { return false };
                match result {
                    Ok(view) => matches!(view, ReplyView::Result(actual) if **actual == *expected),
                    Err(Rejection::AlreadyDispensed) => expected.status != ResultStatus::Won,
                    Err(_) => false,
                }
            }
            DrawCommand::Create(_)
            | DrawCommand::Update(_)
            | DrawCommand::Get
            | DrawCommand::RevokeCodes(_)
            | DrawCommand::GenerateCodes { .. } => false,
        }
    }

    fn is_redemption_reply_consistent(
        &self,
        request: &Redemption,
        result: Result<&ReplyView, &Rejection>,
    ) -> bool {
        match self.codes.get(&get_code_hash(request.code.as_ref().unwrap())) {
            None => matches!(result, Err(Rejection::UnknownCode)),
            Some(None) => {
                matches!(result, Err(Rejection::SoldOut { .. }))
                    && self.counters.iter().all(|stock| stock.available == 0)
            }
            Some(Some(result_no)) => {
                let expected = &self.results[result_no];
                if expected.buyer == request.buyer {
                    matches!(result, Ok(ReplyView::Result(actual)) if **actual == *expected)
                } else {
                    matches!(result, Err(Rejection::CodeUsed))
                }
            }
        }
    }
}

/// `Code` shows its hash only when it is serialized.
pub fn get_code_hash(code: &Code) -> CodeHash {
    serde_json::from_value(serde_json::to_value(code).unwrap()["folded_hash"].take()).unwrap()
}
