//! The settings and counters of one tenant's sales, as of the last event. It has no per-order state.

use std::{collections::HashMap, sync::Arc};

use super::availability::{Availability, Transitions};
use crate::domain::{Change, Event, ItemId, ItemKind, RaffleDraw, SaleSettings, SaleView, Stock};

#[derive(Default)]
pub(super) struct SaleCatalog(HashMap<ItemId, SaleState>);

pub(super) struct SaleState {
    pub view: SaleView,
    pub revisions: Vec<Arc<SaleSettings>>,
    /// Caused by the last event.
    pub transitions: Transitions,
    availability: Availability,
    is_deleted: bool,
}

impl SaleCatalog {
    /// Must be called for every event in order, including those that are not sent. Returns the
    /// event's sale.
    pub fn apply_event(&mut self, event: &Event, format_version: u8) -> Option<&SaleState> {
        if let Change::SaleCreated { settings, .. } = &event.change {
            self.0.insert(event.item.id.clone(), SaleState::new(event, settings));
        }
        let state = self.0.get_mut(&event.item.id).filter(|_| event.item.kind == ItemKind::Sale)?;
        // A deleted sale stays in the map, and later events do not apply to it.
        if state.is_deleted {
            return None;
        }
        state.apply_event(event);
        state.transitions = state.availability.apply_event(event, format_version, &state.view);
        Some(state)
    }
}

impl SaleState {
    fn new(event: &Event, settings: &Arc<SaleSettings>) -> Self {
        let view = SaleView {
            settings: Arc::clone(settings),
            counters: Default::default(),
            variant_units: Vec::new(),
            order_count: None,
            waiting_count: None,
            raffle_draw: None,
            sequence: event.sequence,
            created_at: event.timestamp,
            now: event.timestamp,
        };
        Self {
            view,
            revisions: vec![Arc::clone(settings)],
            transitions: Transitions::default(),
            availability: Availability::default(),
            is_deleted: false,
        }
    }

    fn apply_event(&mut self, event: &Event) {
        let view = &mut self.view;
        (view.sequence, view.now) = (event.sequence, event.timestamp);
        view.counters
            .extend(event.change.get_new_counters().iter().copied().map(Stock::from_available));
        for (counter, balance) in event.change.list_balances() {
            view.counters[usize::from(counter)] = balance;
        }
        match &event.change {
            Change::SaleUpdated { settings, .. } => {
                view.settings = view.settings.share_unchanged_rows(settings);
                self.revisions.push(Arc::clone(&view.settings));
            }
            Change::RaffleDrawn { seed } => {
                let raffle_draw = RaffleDraw { seed: *seed, drawn_at: event.timestamp };
                view.raffle_draw = Some(Box::new(raffle_draw));
            }
            Change::OrderChanged { balances, .. } => {
                balances.apply_to_variants(&mut view.variant_units)
            }
            Change::ItemDeleted => self.is_deleted = true,
            Change::SaleCreated { .. }
            | Change::StockChanged { .. }
            | Change::EntryChanged { .. }
            | Change::DrawCreated { .. }
            | Change::DrawUpdated { .. }
            | Change::CodesAdded { .. }
            | Change::ResultChanged { .. }
            | Change::ClockReset
            | Change::CodesRevoked { .. } => {}
        }
    }
}
