//! Detects when a sale or a variant sells out, and when it is back in stock.

use std::collections::HashSet;

use crate::domain::{
    Change, CounterIndex, Event, OrderCause, Phase, SaleView, Timestamp, VariantIndex,
};

/// What one event changed. True is back in stock, and false is sold out.
#[derive(Default)]
pub(super) struct Transitions {
    pub variants: Vec<(VariantIndex, bool)>,
    pub sale: Option<bool>,
}

/// A variant is in stock from when a new buyer could get a unit until none is available. So units
/// that return to a paused or ended sale or variant, or to the waitlist, cause no transition. A sale is in
/// stock while any variant is; one without variants counts as variant 0.
#[derive(Default)]
pub(super) struct Availability {
    withheld_counters: HashSet<CounterIndex>,
    /// Whether each counter has available units.
    has_units: Vec<bool>,
    /// Indexed by variant.
    is_in_stock: Vec<bool>,
    in_stock_count: usize,
    /// When the sale was last back in stock.
    restocked_at: Option<Timestamp>,
}

impl Availability {
    /// `view` is the sale after `event`.
    pub fn apply_event(
        &mut self,
        event: &Event,
        format_version: u8,
        view: &SaleView,
    ) -> Transitions {
        let was_in_stock = self.in_stock_count > 0;
        let known_count = self.is_in_stock.len();
        self.is_in_stock.resize(view.settings.variants.len().max(1), false);
        let mut variants = Vec::new();
        for index in self.update_counters(event, view) {
            let is_new = usize::from(index) >= known_count;
            // Format 1 and a variant's initial state depend on the stock alone.
            let is_offered = is_new || format_version == 1 || self.is_offered(index, view);
            let transition = self.update_variant(index, is_offered, view);
            let is_announced = !is_new && !view.settings.variants.is_empty();
            variants.extend(
                transition.filter(|_| is_announced).map(|is_in_stock| (index, is_in_stock)),
            );
        }
        let is_in_stock = self.in_stock_count > 0;
        let is_creation = matches!(event.change, Change::SaleCreated { .. });
        let sale = (is_in_stock != was_in_stock && !is_creation).then_some(is_in_stock);
        if is_in_stock && !was_in_stock {
            self.restocked_at = Some(event.timestamp);
        }
        if format_version > 1 {
            return Transitions { variants, sale };
        }
        // Format 1 has only `sale.sold_out`, and shows withholding only by the time of the serving.
        let is_waitlist_allocation = self.restocked_at == Some(event.timestamp)
            && matches!(
                event.change,
                Change::OrderChanged { cause: OrderCause::Served { .. }, .. }
            );
        let sale = sale.filter(|is_in_stock| !is_in_stock && !is_waitlist_allocation);
        Transitions { sale, variants: Vec::new() }
    }

    /// Returns the variants that `event` may have changed.
    fn update_counters(&mut self, event: &Event, view: &SaleView) -> Vec<VariantIndex> {
        let new_counters = &view.counters[self.has_units.len()..];
        self.has_units.extend(new_counters.iter().map(|stock| stock.available > 0));
        let mut has_changed = !event.withholding_changes.is_empty();
        for &(counter, is_withheld) in &event.withholding_changes {
            match is_withheld {
                true => self.withheld_counters.insert(counter),
                false => self.withheld_counters.remove(&counter),
            };
        }
        for (counter, balance) in event.change.list_balances() {
            let has_units = balance.available > 0;
            has_changed |= std::mem::replace(&mut self.has_units[usize::from(counter)], has_units)
                != has_units;
        }
        // While no counter changes, only a cap can, which spares most orders and entries a scan.
        if !has_changed && let Change::OrderChanged { balances, .. } = &event.change {
            balances.variants.iter().map(|&(index, _)| index).collect()
        } else if !has_changed && matches!(event.change, Change::EntryChanged { .. }) {
            Vec::new()
        } else {
            (0..).take(self.is_in_stock.len()).collect()
        }
    }

    /// A start causes no event, so a scheduled variant counts as offered.
    fn is_offered(&self, index: VariantIndex, view: &SaleView) -> bool {
        let settings = &view.settings;
        let variant = settings.get_variant(index);
        let variant_window = variant.map(|variant| settings.get_variant_window(variant));
        let window = settings.get_window().intersect(variant_window.unwrap_or_default());
        !window.paused
            && window.get_phase(view.now) != Phase::Ended
            && !self.withheld_counters.contains(&variant.map_or(0, |variant| variant.counter))
    }

    /// Returns whether the variant is in stock, if that has changed.
    fn update_variant(
        &mut self,
        index: VariantIndex,
        is_offered: bool,
        view: &SaleView,
    ) -> Option<bool> {
        let stock = view
            .settings
            .get_variant(index)
            .map_or(view.counters[0], |_| view.get_variant_stock(index));
        let was_in_stock = self.is_in_stock[usize::from(index)];
        let is_in_stock = stock.available > 0 && (was_in_stock || is_offered);
        self.is_in_stock[usize::from(index)] = is_in_stock;
        self.in_stock_count =
            self.in_stock_count + usize::from(is_in_stock) - usize::from(was_in_stock);
        (is_in_stock != was_in_stock).then_some(is_in_stock)
    }
}
