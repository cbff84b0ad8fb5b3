//! Whether a buyer may take units, which new orders and late payments both ask.

use super::{
    catalog::sum_quantities,
    limits::{ReservationSource, check_limits},
    order_table::Holdings,
    state::Sale,
};
use crate::domain::{Rejection, Selection, Timestamp};

impl Sale {
    /// Checks whether `buyer` may reserve all of `lines`. The waitlist has priority.
    pub(super) fn check_reservation(
        &self,
        source: ReservationSource,
        buyer: Option<Holdings<'_>>,
        lines: &[Selection],
        now: Timestamp,
    ) -> Result<(), Rejection> {
        check_limits(self.get_settings(), source, buyer, lines)?;
        lines.iter().enumerate().try_for_each(|(line_index, line)| {
            let counter_lines =
                lines[..=line_index].iter().filter(|earlier| earlier.counter == line.counter);
            self.check_stock(line, sum_quantities(counter_lines), now)
                .map_err(|cause| cause.for_variant(&line.variant))
        })
    }

    /// `counter_quantity` is what `line` and the earlier lines take from its counter.
    fn check_stock(
        &self,
        line: &Selection,
        counter_quantity: u64,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let stock = self.stock.get_counter(line.counter);
        let withheld_units = self.count_withheld_units(line.counter, now);
        let available = stock.available - withheld_units;
        if available == 0 {
            return Err(Rejection::SoldOut { may_return: stock.reserved + withheld_units > 0 });
        }
        match self.count_units_below_cap(line.variant_index) {
            Some(0) => {
                let may_return = self.get_variant_units(line.variant_index).reserved > 0;
                Err(Rejection::SoldOut { may_return })
            }
            Some(_) if self.is_cap_withheld(line, now) => {
                Err(Rejection::SoldOut { may_return: true })
            }
            Some(units) if units < line.quantity.into() => {
                Err(Rejection::InsufficientStock { available: available.min(units) })
            }
            _ if available < counter_quantity => Err(Rejection::InsufficientStock { available }),
            _ => Ok(()),
        }
    }
}
