//! Reference model of who may take units: windows, limits, shared counters and the queue. Every
//! answer is recomputed from all orders and entries.

use seckill::domain::*;

use crate::reference_model::SaleState;

/// A variant, or `None` in a sale without variants, and its quantity.
pub type Line = (Option<ItemId>, i64);

pub fn list_request_lines(request: &OrderRequest) -> Vec<Line> {
    request.lines.iter().map(|line| (line.variant.clone(), line.quantity.into())).collect()
}

pub fn list_entry_lines(entry: &Entry) -> Vec<Line> {
    entry.lines.iter().map(|line| (line.variant.clone(), line.quantity.into())).collect()
}

pub fn list_order_lines(order: &Order) -> Vec<Line> {
    let selections = order.lines.iter().map(|line| &line.selection);
    selections.map(|line| (line.variant.clone(), line.quantity.into())).collect()
}

pub fn are_lines_equal(first: &[Line], second: &[Line]) -> bool {
    first.len() == second.len() && first.iter().all(|line| second.contains(line))
}

fn sum_quantities(lines: &[Line], is_in_scope: impl Fn(&Option<ItemId>) -> bool) -> i64 {
    lines.iter().filter(|(variant, _)| is_in_scope(variant)).map(|(_, quantity)| quantity).sum()
}

impl SaleState {
    pub fn find_variant(&self, id: &Option<ItemId>) -> Option<&Variant> {
        let id = id.as_ref()?;
        self.get_settings().variants.iter().find(|variant| variant.id == *id).map(AsRef::as_ref)
    }

    fn find_group(&self, id: &Option<ItemId>) -> Option<&Group> {
        Some(&self.get_settings().groups[usize::from(self.find_variant(id)?.group?)])
    }

    pub fn get_counter(&self, id: &Option<ItemId>) -> CounterIndex {
        let shared_counter = self.find_group(id).and_then(|group| group.counter);
        shared_counter.or(self.find_variant(id).map(|variant| variant.counter)).unwrap_or(0)
    }

    pub fn get_price_minor(&self, id: &Option<ItemId>) -> u64 {
        let variant_price = self.find_variant(id).and_then(|variant| variant.price);
        variant_price.unwrap_or(self.get_settings().price).minor
    }

    /// The checker does not know the time of a rejection, only that it is not before the last
    /// event. Returns one time from each later interval in which no window opens or closes.
    pub fn list_possible_times(&self) -> impl Iterator<Item = Timestamp> {
        let last_event_at = self.event.as_ref().unwrap().timestamp;
        let listings = self.get_settings().variants.iter().map(|variant| &variant.listing);
        let bounds = listings.flat_map(|listing| [listing.starts_at, listing.ends_at]).flatten();
        [last_event_at].into_iter().chain(bounds.filter(move |bound| *bound > last_event_at))
    }

    /// In the workload only variants have windows.
    pub fn get_phase(&self, id: &Option<ItemId>, now: Timestamp) -> Phase {
        match self.find_variant(id).map(|variant| &variant.listing) {
            Some(Listing { ends_at: Some(end), .. }) if *end <= now => Phase::Ended,
            Some(Listing { starts_at: Some(start), .. }) if now < *start => Phase::Scheduled,
            Some(Listing { paused: true, .. }) => Phase::Paused,
            _ => Phase::Open,
        }
    }

    pub fn are_lines_open(&self, lines: &[Line], now: Timestamp) -> bool {
        lines.iter().all(|(variant, _)| self.get_phase(variant, now) == Phase::Open)
    }

    fn exceeds_limit(
        &self,
        limit: Option<u32>,
        (buyer, lines): (&BuyerId, &[Line]),
        is_in_scope: impl Fn(&Option<ItemId>) -> bool,
    ) -> bool {
        limit.is_some_and(|limit| {
            let held_units = self.count_units(|order, line| {
                order.buyer == *buyer && is_in_scope(&line.variant) && is_held(order)
            });
            held_units + sum_quantities(lines, &is_in_scope) > limit.into()
        })
    }

    fn exceeds_sale_limit(&self, buyer: &BuyerId, lines: &[Line]) -> bool {
        self.exceeds_limit(self.get_settings().limit_per_user, (buyer, lines), |_| true)
    }

    fn exceeds_max_per_order(&self, lines: &[Line]) -> bool {
        let limit = self.get_settings().max_per_order;
        limit.is_some_and(|limit| sum_quantities(lines, |_| true) > limit.into())
    }

    /// The limits of the last line's variant and group, with the earlier `lines` counted.
    fn exceeds_line_limit(&self, buyer: &BuyerId, lines: &[Line]) -> bool {
        let (id, _) = lines.last().unwrap();
        let get_group_index = |id: &_| self.find_variant(id).and_then(|variant| variant.group);
        let group_limit = self.find_group(id).and_then(|group| group.listing.limit_per_user);
        let variant_limit =
            self.find_variant(id).and_then(|variant| variant.listing.limit_per_user);
        self.exceeds_limit(variant_limit, (buyer, lines), |other| other == id)
            || self.exceeds_limit(group_limit, (buyer, lines), |other| {
                get_group_index(other) == get_group_index(id)
            })
    }

    pub fn is_within_limits(&self, buyer: &BuyerId, lines: &[Line]) -> bool {
        !self.exceeds_sale_limit(buyer, lines)
            && !self.exceeds_max_per_order(lines)
            && !(1..=lines.len()).any(|count| self.exceeds_line_limit(buyer, &lines[..count]))
    }

    pub fn has_abandoned_too_many(&self, buyer: &BuyerId) -> bool {
        self.get_settings().max_abandoned.is_some_and(|limit| {
            let orders = self.orders.values().map(|model| &model.order);
            orders.filter(|order| order.buyer == *buyer && order.state.is_abandoned).count()
                >= limit as usize
        })
    }

    /// The rest of `max_units`, or `None` if the variant has no cap.
    fn count_uncapped_units(&self, id: &Option<ItemId>) -> Option<i64> {
        let max_units = self.find_variant(id)?.max_units?.cast_signed();
        let held_units = self.count_units(|order, line| line.variant == *id && is_held(order));
        Some((max_units - held_units).max(0))
    }

    /// The eligible entries of `counter` in queue order, each with whether it is fillable.
    fn list_eligible_entries(
        &self,
        counter: CounterIndex,
        now: Timestamp,
    ) -> Vec<(Vec<Line>, EntryIndex, bool)> {
        let list_if_eligible = |entry: &Entry| {
            let lines = list_entry_lines(entry);
            let is_eligible = self.are_lines_open(&lines, now)
                && self.is_within_limits(&entry.buyer, &lines)
                && !self.has_abandoned_too_many(&entry.buyer)
                && lines.iter().all(|(id, quantity)| {
                    self.count_uncapped_units(id).is_none_or(|units| *quantity <= units)
                });
            // In the workload every hold has a deadline.
            let stock = self.get_stock(counter);
            let is_fillable = sum_quantities(&lines, |_| true)
                <= (stock.available + stock.reserved).cast_signed();
            is_eligible.then_some((lines, entry.index, is_fillable))
        };
        self.drops.list_queue(counter).into_iter().filter_map(list_if_eligible).collect()
    }

    /// The head of the queue of `counter`, if enough units are available for it.
    pub fn find_servable_entry(&self, counter: CounterIndex, now: Timestamp) -> Option<EntryIndex> {
        let entries = self.list_eligible_entries(counter, now);
        let (lines, index, _) = entries.iter().find(|(.., is_fillable)| *is_fillable)?;
        let is_servable = !self.is_raffle_pending()
            && !self.get_settings().paused
            && sum_quantities(lines, |_| true) <= self.get_stock(counter).available.cast_signed();
        is_servable.then_some(*index)
    }

    /// The units that a new order or a late payment may take for the last of `lines`, after the
    /// earlier ones.
    fn count_free_units(&self, lines: &[Line], now: Timestamp) -> i64 {
        let ((id, _), earlier_lines) = lines.split_last().unwrap();
        let counter = self.get_counter(id);
        let entries = self.list_eligible_entries(counter, now);
        let fillable_lines: Vec<&Line> = (entries.iter())
            .filter(|(.., is_fillable)| *is_fillable)
            .flat_map(|(lines, ..)| lines)
            .collect();
        let demand: i64 = entries.iter().map(|(lines, ..)| sum_quantities(lines, |_| true)).sum();
        let counter_units = self.get_stock(counter).available.cast_signed()
            - if fillable_lines.is_empty() { 0 } else { demand }
            - sum_quantities(earlier_lines, |other| self.get_counter(other) == counter);
        let is_requested = fillable_lines.iter().any(|(other, _)| other == id);
        let uncapped_units =
            self.count_uncapped_units(id).map(|units| if is_requested { 0 } else { units });
        counter_units.min(uncapped_units.unwrap_or(i64::MAX)).max(0)
    }

    pub fn has_free_units(&self, lines: &[Line], now: Timestamp) -> bool {
        (1..=lines.len())
            .all(|count| lines[count - 1].1 <= self.count_free_units(&lines[..count], now))
    }

    /// Whether the cause of `rejection` holds, for the line that it names.
    pub fn is_rejection_justified(
        &self,
        rejection: &Rejection,
        request: &OrderRequest,
        now: Timestamp,
    ) -> bool {
        let (id, cause) = if let Rejection::ForVariant { variant, cause } = rejection {
            (Some(variant.clone()), &**cause)
        } else {
            (None, rejection)
        };
        let (buyer, lines) = (&request.buyer, list_request_lines(request));
        let sale_causes = [
            (*cause == Rejection::Paused, self.get_settings().paused),
            (matches!(cause, Rejection::RafflePending { .. }), self.is_raffle_pending()),
            (*cause == Rejection::LimitReached, self.exceeds_sale_limit(buyer, &lines)),
            (*cause == Rejection::OrderTooLarge, self.exceeds_max_per_order(&lines)),
            (*cause == Rejection::TooManyAbandoned, self.has_abandoned_too_many(buyer)),
        ];
        let is_sale_cause = id.is_none() && sale_causes.contains(&(true, true));
        let line_index = lines.iter().position(|(variant, _)| *variant == id);
        is_sale_cause
            || line_index
                .is_some_and(|index| self.is_line_cause(cause, buyer, &lines[..=index], now))
    }

    /// Whether `cause` holds for the last of `lines`.
    fn is_line_cause(
        &self,
        cause: &Rejection,
        buyer: &BuyerId,
        lines: &[Line],
        now: Timestamp,
    ) -> bool {
        let (id, quantity) = lines.last().unwrap();
        let free_units = self.count_free_units(lines, now);
        let stock = self.get_stock(self.get_counter(id));
        // For a later line, `available` may or may not include the units of the earlier ones.
        let is_first_line = lines.len() == 1;
        if let Rejection::SoldOut { may_return } = cause {
            let has_cap = self.count_uncapped_units(id).is_some();
            free_units == 0 && (has_cap || *may_return == (stock.available + stock.reserved > 0))
        } else if let Rejection::InsufficientStock { available } = cause {
            free_units < *quantity && (!is_first_line || available.cast_signed() == free_units)
        } else {
            match (cause, self.get_phase(id, now)) {
                (Rejection::NotStarted { .. }, Phase::Scheduled)
                | (Rejection::Paused, Phase::Paused)
                | (Rejection::Ended, Phase::Ended) => true,
                (Rejection::LimitReached, _) => self.exceeds_line_limit(buyer, lines),
                _ => false,
            }
        }
    }
}

fn is_held(order: &Order) -> bool {
    matches!(order.state.status, OrderStatus::Reserved | OrderStatus::Paid)
}
