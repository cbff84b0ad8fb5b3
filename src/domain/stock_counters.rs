//! An item's stock counters, and the validation of changes to them.

use std::collections::HashMap;

use super::{
    CounterIndex, IdempotencyKey, Rejection, Stock, StockChange, StockMovement, StockRequest,
    ValidationError,
};

const REASON_CHARS_MAX: usize = 500;

#[derive(Debug, Default)]
pub(super) struct StockCounters {
    pub counters: Vec<Stock>,
    /// The sum of `counters`, which may be thousands.
    total: Stock,
    /// Indexed by counter.
    initial_units: Vec<u64>,
    adjustments_by_key: HashMap<IdempotencyKey, StockChange>,
}

impl StockCounters {
    pub fn add_counters(&mut self, initial_units: &[u64]) {
        for &units in initial_units {
            self.initial_units.push(units);
            self.counters.push(Stock::from_available(units));
            self.total.available += units;
        }
    }

    pub fn set_counter(&mut self, counter: CounterIndex, balance: Stock) {
        let previous = std::mem::replace(&mut self.counters[usize::from(counter)], balance);
        let Stock { available, reserved, sold } = self.total + balance;
        self.total = Stock {
            available: available - previous.available,
            reserved: reserved - previous.reserved,
            sold: sold - previous.sold,
        };
    }

    pub fn record_adjustment(&mut self, change: &StockChange) {
        self.adjustments_by_key.insert(change.key.clone(), change.clone());
    }

    pub fn get_counter(&self, counter: CounterIndex) -> Stock {
        self.counters[usize::from(counter)]
    }

    pub fn get_total(&self) -> Stock {
        self.total
    }

    /// Whether `units` has the initial units of each of `counters`.
    pub fn matches_initial_stock(&self, counters: &[CounterIndex], units: &[u64]) -> bool {
        counters.iter().map(|&counter| &self.initial_units[usize::from(counter)]).eq(units)
    }

    pub fn matches_initial_or_total_stock(&self, counters: &[CounterIndex], units: &[u64]) -> bool {
        let totals = counters.iter().map(|&counter| self.get_counter(counter).get_total());
        self.matches_initial_stock(counters, units) || totals.eq(units.iter().copied())
    }

    /// Returns the adjustment and the resulting balance, or `None` if `request` is a duplicate.
    pub fn adjust_stock(
        &self,
        counter: CounterIndex,
        request: StockRequest,
    ) -> Result<Option<(StockChange, Stock)>, Rejection> {
        let StockRequest { key, delta, reason, .. } = request;
        let change = StockChange { key, counter, delta, reason };
        match self.adjustments_by_key.get(&change.key) {
            Some(existing) if *existing == change => return Ok(None),
            Some(_) => return Err(Rejection::IdempotencyMismatch),
            None => self.validate_adjustment(&change)?,
        }
        let balance = self
            .get_counter(counter)
            .apply_movement(StockMovement { available: delta, ..StockMovement::default() });
        Ok(Some((change, balance)))
    }

    fn validate_adjustment(&self, change: &StockChange) -> Result<(), Rejection> {
        let make_error =
            |field, rule: String| Err(ValidationError::new(rule).for_field(field).into());
        let available = self.get_counter(change.counter).available;
        let units = change.delta.unsigned_abs();
        if change.reason.as_ref().is_some_and(|text| text.chars().count() > REASON_CHARS_MAX) {
            make_error("reason", format!("must be at most {REASON_CHARS_MAX} characters"))
        } else if change.delta == 0 {
            make_error("delta", "must not be 0".into())
        } else if change.delta > 0 && units > Stock::TOTAL_MAX - self.get_total().get_total() {
            make_error("delta", format!("would take the total past {}", Stock::TOTAL_MAX))
        } else if change.delta < 0 && units > available {
            Err(Rejection::InsufficientStock { available })
        } else {
            Ok(())
        }
    }
}

/// The counters that a patch adds to `stock`.
pub(super) struct NewCounters<'a> {
    stock: &'a StockCounters,
    units: Vec<u64>,
    total: u64,
}

impl<'a> NewCounters<'a> {
    pub fn new(stock: &'a StockCounters) -> Self {
        Self { stock, units: Vec::new(), total: stock.get_total().get_total() }
    }

    /// Returns `existing`, or else adds a counter with `units`. An existing counter may repeat its
    /// initial units, so that a retry of the patch is idempotent.
    pub fn resolve_counter(
        &mut self,
        existing: Option<CounterIndex>,
        units: Option<u64>,
    ) -> Result<CounterIndex, ValidationError> {
        let make_error = |rule| Err(ValidationError::new(rule).for_field("stock"));
        match (existing, units) {
            (Some(counter), Some(units))
                if !self.stock.matches_initial_stock(&[counter], &[units]) =>
            {
                make_error("cannot be edited; use POST …/stock")
            }
            (Some(counter), _) => Ok(counter),
            (None, None) => make_error("is required"),
            (None, Some(units)) => {
                self.total += ValidationError::check_range(
                    "stock",
                    units,
                    0..=Stock::TOTAL_MAX - self.total,
                )?;
                self.units.push(units);
                Ok((self.stock.counters.len() + self.units.len() - 1) as CounterIndex)
            }
        }
    }

    /// The initial units of each new counter.
    pub fn into_units(self) -> Vec<u64> {
        self.units
    }
}
