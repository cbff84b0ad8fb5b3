//! Invariants of a sale.

mod allocation;
mod buyers;
mod catalog;
mod entries;
mod orders;
mod payments;
mod refunds;
mod units;
mod waitlist;

use std::sync::Arc;

use self::{
    buyers::Buyers, catalog::Catalog, orders::OrderModel, payments::Payments, refunds::Refunds,
    units::SharedVariants, waitlist::WaitlistModel,
};
use super::{counters::Counters, violations::Violations};
use crate::domain::{Change, Event, ItemNumber, SaleSettings, Timestamp};

pub(super) struct SaleModel {
    number: ItemNumber,
    /// The timestamp of the current event.
    now: Timestamp,
    /// Whether the current event has format 1, whose rules allowed duplicate payment ids, kept no
    /// units for an entry, and served it at the current price.
    has_legacy_rules: bool,
    catalog: Catalog,
    orders: Vec<OrderModel>,
    buyers: Buyers,
    shared_variants: SharedVariants,
    payments: Payments,
    refunds: Refunds,
    waitlist: WaitlistModel,
}

impl SaleModel {
    pub fn new(
        number: ItemNumber,
        settings: &Arc<SaleSettings>,
        counters: &Counters,
        violations: &mut Violations,
    ) -> Self {
        let catalog = Catalog { settings: Arc::clone(settings), revision: 0 };
        catalog.check_structure(counters.count_counters(), violations);
        Self {
            number,
            now: Timestamp::MIN,
            has_legacy_rules: false,
            catalog,
            orders: Vec::new(),
            buyers: Buyers::default(),
            shared_variants: SharedVariants::default(),
            payments: Payments::default(),
            refunds: Refunds::default(),
            waitlist: WaitlistModel::default(),
        }
    }

    pub fn count_orders(&self) -> u64 {
        self.orders.len() as u64
    }

    pub fn apply_event(
        &mut self,
        format_version: u8,
        event: &Event,
        counters: &mut Counters,
        violations: &mut Violations,
    ) {
        self.now = event.timestamp;
        self.has_legacy_rules = format_version == 1;
        match &event.change {
            Change::SaleUpdated { revision, settings, .. } => {
                let catalog = Catalog { settings: Arc::clone(settings), revision: *revision };
                catalog.check_structure(counters.count_counters(), violations);
                catalog.check_succession(&self.catalog, violations);
                let has_same_limits = catalog.has_same_limits(&self.catalog);
                self.catalog = catalog;
                if !has_same_limits {
                    self.update_eligibility(None);
                }
            }
            Change::StockChanged { .. } | Change::ClockReset => {}
            Change::EntryChanged { entry, .. } => self.apply_entry(entry, violations),
            Change::RaffleDrawn { seed } => {
                violations.check_rule(self.is_raffle_due(), "the raffle was not due");
                self.waitlist.draw_raffle(seed, violations);
            }
            Change::OrderChanged { cause, order, balances } => {
                self.apply_order(cause, order, balances, counters, violations);
                self.update_eligibility(Some(&order.buyer));
            }
            Change::ItemDeleted => violations.check_rule(
                self.orders.is_empty() && self.waitlist.entry_count == 0,
                "the sale was deleted after an order or an entry",
            ),
            Change::SaleCreated { .. }
            | Change::DrawCreated { .. }
            | Change::DrawUpdated { .. }
            | Change::CodesAdded { .. }
            | Change::CodesRevoked { .. }
            | Change::ResultChanged { .. } => {
                violations.add_message("the event is not valid for an existing sale")
            }
        }
    }
}
