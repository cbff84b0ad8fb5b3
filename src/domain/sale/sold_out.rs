//! A snapshot of a sale's sold-out counters, which can reject new buyers without the sale's actor.

use super::{
    catalog::Catalog,
    limits::{ReservationSource, check_limits},
    state::Sale,
};
use crate::domain::{BuyerId, Change, OrderRequest, Rejection, Stock, Timestamp};

/// Valid while `sold_out_version` is unchanged: through payments, and orders of other variants.
#[derive(Clone, Debug)]
pub struct SoldOutState {
    catalog: Catalog,
    last_event_at: Timestamp,
    /// The result of `get_may_return` for each counter.
    counters: Vec<Option<bool>>,
}

/// The rejection's `may_return`, if the counter is sold out.
fn get_may_return(stock: Stock) -> Option<bool> {
    (stock.available == 0).then_some(stock.reserved > 0)
}

impl Sale {
    pub fn get_sold_out_state(&self) -> Option<SoldOutState> {
        self.get_pending_raffle_time().is_none().then(|| SoldOutState {
            catalog: self.catalog.clone(),
            last_event_at: self.metadata.last_event_at,
            counters: self.stock.counters.iter().copied().map(get_may_return).collect(),
        })
    }

    /// Must be called before `change` is applied.
    pub(super) fn changes_sold_out_state(&self, change: &Change) -> bool {
        let affects_only_stock = matches!(
            change,
            Change::OrderChanged { .. } | Change::StockChanged { .. } | Change::EntryChanged { .. }
        );
        !affects_only_stock
            || change.list_balances().any(|(counter, balance)| {
                get_may_return(balance) != get_may_return(self.stock.get_counter(counter))
            })
    }

    /// The buyers who have ever had an order, in order of first order, from `start_index`.
    pub fn list_buyers_from(&self, start_index: u32) -> impl ExactSizeIterator<Item = &BuyerId> {
        self.orders.list_buyers_from(start_index)
    }
}

impl SoldOutState {
    /// For a buyer with no order. `None` if any check except the rate limit might reject `request`
    /// first.
    pub fn find_rejection(
        &self,
        request: &OrderRequest,
        wall_clock: Timestamp,
    ) -> Option<Rejection> {
        let Self { catalog, .. } = self;
        let cart = catalog.resolve_cart(request).ok()?;
        // A later line is rejected only if the earlier ones have enough units, which is not known.
        let first_line = &cart.lines[0];
        let may_return = self.counters[usize::from(first_line.counter)]?;
        (request.passes_gate || !catalog.settings.gated).then_some(())?;
        catalog.check_open(&cart, wall_clock.max(self.last_event_at)).ok()?;
        catalog.check_prices(&cart).ok()?;
        check_limits(&catalog.settings, ReservationSource::NewOrder, None, &cart.lines).ok()?;
        Some(Rejection::SoldOut { may_return }.for_variant(&first_line.variant))
    }
}
