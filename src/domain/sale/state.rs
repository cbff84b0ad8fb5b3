//! A sale's state.

use std::sync::Arc;

use super::{
    catalog::Catalog, order_table::OrderTable, payment_table::PaymentTable, waitlist::Waitlist,
};
use crate::domain::{
    Balances, Change, Event, ItemMetadata, Order, OrderCause, OrderLine, SaleSettings, Timestamp,
    VariantIndex, VariantUnits, stock_counters::StockCounters,
};

#[derive(Debug)]
pub struct Sale {
    pub metadata: ItemMetadata,
    /// Every revision of the settings, since an order shows the one that it was placed under.
    pub(super) revisions: Vec<Arc<SaleSettings>>,
    pub(super) catalog: Catalog,
    pub(super) stock: StockCounters,
    /// Indexed by variant, for those that share a counter. A missing entry has no units.
    pub(super) variant_units: Vec<VariantUnits>,
    pub(super) orders: OrderTable,
    pub(super) payments: PaymentTable,
    pub(super) waitlist: Waitlist,
    pub(in crate::domain) sold_out_version: u64,
}

impl Sale {
    /// The sale that `event` created, or `None` if it is another kind of event.
    pub fn from_creation_event(event: &Event) -> Option<Self> {
        let Change::SaleCreated { number, settings, .. } = &event.change else { return None };
        let mut stock = StockCounters::default();
        event.change.apply_to_stock(&mut stock);
        Some(Self {
            metadata: ItemMetadata::from_creation_event(event, *number),
            revisions: vec![Arc::clone(settings)],
            catalog: Catalog::new(Arc::clone(settings)),
            stock,
            variant_units: Vec::new(),
            orders: OrderTable::default(),
            payments: PaymentTable::default(),
            waitlist: Waitlist::default(),
            sold_out_version: event.sequence,
        })
    }

    /// Builds the change for `order`, which already has its state after `cause`.
    pub(super) fn make_order_change(&self, cause: OrderCause, order: Order) -> Change {
        let settings = self.get_settings();
        let mut balances = Balances::default();
        for (line_index, OrderLine { selection, .. }) in order.lines.iter().enumerate() {
            let movement = cause.get_stock_movement(&order, line_index);
            let (counter, variant_index) = (selection.counter, selection.variant_index);
            match balances.counters.iter_mut().find(|(earlier, _)| *earlier == counter) {
                Some((_, balance)) => *balance = balance.apply_movement(movement),
                None => {
                    let balance = self.stock.get_counter(counter).apply_movement(movement);
                    balances.counters.push((counter, balance));
                }
            }
            let variant = settings.get_variant(variant_index);
            if variant.is_some_and(|variant| settings.is_counter_shared(variant)) {
                let units = self.get_variant_units(variant_index).apply_movement(movement);
                balances.variants.push((variant_index, units));
            }
        }
        Change::OrderChanged { cause, order, balances }
    }

    pub fn get_settings(&self) -> &Arc<SaleSettings> {
        &self.catalog.settings
    }

    pub(super) fn get_revision(&self) -> u32 {
        u32::try_from(self.revisions.len() - 1).expect("the revision count fits a u32")
    }

    /// `draws_at`, if the raffle has not been drawn.
    pub(super) fn get_pending_raffle_time(&self) -> Option<Timestamp> {
        self.get_settings().draws_at.filter(|_| self.waitlist.raffle_draw.is_none())
    }

    pub(super) fn get_variant_units(&self, index: VariantIndex) -> VariantUnits {
        self.variant_units.get(usize::from(index)).copied().unwrap_or_default()
    }

    /// The rest of the variant's `max_units`, if it has any.
    pub(super) fn count_units_below_cap(&self, index: VariantIndex) -> Option<u64> {
        let max_units = self.get_settings().get_variant(index)?.max_units?;
        Some(self.get_variant_units(index).to_stock(u64::MAX, Some(max_units)).available)
    }
}
