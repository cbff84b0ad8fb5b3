//! Invariants of every event. The reference models share no logic with `domain`, so a bug there is
//! not reproduced here.

mod counters;
mod draw;
mod sale;
mod schedule;
#[cfg(test)]
mod tests;
mod violations;

use std::collections::{HashMap, HashSet};

use self::{counters::Counters, draw::DrawModel, sale::SaleModel, violations::Violations};
use super::report::{Counts, Difference};
use crate::{
    domain::{Change, Event, ItemKey, ItemKind, ItemNumber, Route, Timestamp},
    event_log::Partition,
};

#[derive(Default)]
pub struct Invariants {
    items: HashMap<ItemKey, ItemModel>,
    item_numbers: HashSet<ItemNumber>,
}

struct ItemModel {
    number: ItemNumber,
    sequence: u64,
    last_event_at: Timestamp,
    counters: Counters,
    model: ReferenceModel,
}

enum ReferenceModel {
    Sale(Box<SaleModel>),
    Draw(Box<DrawModel>),
    /// Before the item's creation, or after its deletion.
    Absent,
}

impl Invariants {
    pub fn get_counts(&self) -> Counts {
        self.items.values().fold(Counts::default(), |counts, item| match &item.model {
            ReferenceModel::Sale(sale) => Counts {
                sales: counts.sales + 1,
                orders: counts.orders + sale.count_orders(),
                ..counts
            },
            ReferenceModel::Draw(draw) => Counts {
                draws: counts.draws + 1,
                results: counts.results + draw.count_results(),
                ..counts
            },
            ReferenceModel::Absent => counts,
        })
    }

    /// The caller must pass each partition's accepted events in log order.
    /// `format_version` is that of the event's record, and selects the rules that applied to it.
    pub fn check_event(
        &mut self,
        partition: Partition,
        format_version: u8,
        event: &Event,
    ) -> Result<(), Difference> {
        let mut violations = Violations::default();
        match self.items.get_mut(&event.item) {
            Some(item) => item.apply_event(format_version, event, &mut violations),
            None => self.create_item(partition, event, &mut violations),
        }
        let Some(detail) = violations.join_messages() else { return Ok(()) };
        let mut subject = format!("{} {} event {}", event.item.kind, event.item, event.sequence);
        if let Change::OrderChanged { order, .. } = &event.change {
            subject += &format!(" order {}", order.order_no);
        } else if let Change::ResultChanged { result, .. } = &event.change {
            subject += &format!(" result {}", result.result_no);
        }
        Err(Difference { place: "log".into(), subject, detail })
    }

    fn create_item(&mut self, partition: Partition, event: &Event, violations: &mut Violations) {
        let (Change::SaleCreated { number, .. } | Change::DrawCreated { number, .. }) =
            event.change
        else {
            return violations.add_message("the item was never created");
        };
        violations.check_rule(self.item_numbers.insert(number), "another item has the same number");
        violations.check_rule(
            partition == Partition::from_route(Route::from_item(&event.item)),
            "the item is in the wrong partition",
        );
        let mut item = ItemModel {
            number,
            sequence: event.sequence,
            last_event_at: event.timestamp,
            counters: Counters::default(),
            model: ReferenceModel::Absent,
        };
        item.counters.apply_change(&event.change, violations);
        item.apply_creation(event, violations);
        self.items.insert(event.item.clone(), item);
    }
}

impl ItemModel {
    fn apply_event(&mut self, format_version: u8, event: &Event, violations: &mut Violations) {
        let is_next = event.sequence.checked_sub(1) == Some(self.sequence);
        violations.check_rule(is_next, "the sequence has a gap or a duplicate");
        let is_clock_reset = event.change == Change::ClockReset;
        violations.check_rule(
            event.timestamp >= self.last_event_at || is_clock_reset,
            "the timestamp has decreased",
        );
        (self.sequence, self.last_event_at) = (event.sequence, event.timestamp);
        self.counters.apply_change(&event.change, violations);
        match &mut self.model {
            ReferenceModel::Sale(sale) => {
                sale.apply_event(format_version, event, &mut self.counters, violations)
            }
            ReferenceModel::Draw(draw) => draw.apply_event(event, &mut self.counters, violations),
            ReferenceModel::Absent if is_clock_reset => {}
            ReferenceModel::Absent => self.apply_creation(event, violations),
        }
        if event.change == Change::ItemDeleted {
            (self.counters, self.model) = (Counters::default(), ReferenceModel::Absent);
        }
    }

    /// The caller has added the counters of `event`.
    fn apply_creation(&mut self, event: &Event, violations: &mut Violations) {
        let number = if let Change::SaleCreated { number, settings, .. } = &event.change
            && event.item.kind == ItemKind::Sale
        {
            let sale = SaleModel::new(*number, settings, &self.counters, violations);
            self.model = ReferenceModel::Sale(sale.into());
            number
        } else if let Change::DrawCreated { number, settings, .. } = &event.change
            && event.item.kind == ItemKind::Draw
        {
            self.model = ReferenceModel::Draw(DrawModel::new(*number, settings).into());
            number
        } else {
            return violations.add_message("the item was deleted or never created");
        };
        violations.check_rule(*number == self.number, "the item's number has changed");
    }
}
