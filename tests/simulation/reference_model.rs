//! Reference model of each sale, computed from the log's bytes. It shares only the decoder with the
//! product: not the fence, the rules or the state transitions.

use std::{collections::BTreeMap, sync::Arc};

use seckill::{
    domain::*,
    event_log::{Record, RecordHeader},
};

use crate::{
    allocation_model::{Line, list_entry_lines, list_order_lines},
    context::LogicalTime,
    drop_model::DropModel,
    log::LogRecords,
};

/// A sale after one of its events.
#[derive(Clone, Debug, Default)]
pub struct SaleState {
    pub appended_at: LogicalTime,
    /// `None` before the sale is created.
    pub event: Option<Event>,
    settings: Option<Arc<SaleSettings>>,
    /// Indexed by counter.
    totals: Vec<i64>,
    /// The price of each line of each entry, when it was created.
    entry_prices: Vec<Vec<u64>>,
    pub orders: BTreeMap<OrderNo, OrderModel>,
    pub drops: DropModel,
    pub stock_keys: Vec<IdempotencyKey>,
}

#[derive(Clone, Debug)]
pub struct OrderModel {
    pub order: Order,
    pub key: Option<IdempotencyKey>,
    pub payments: Vec<Payment>,
    pub refunds: Vec<Refund>,
}

/// Returns the events of accepted frames with their append times, and the number of fenced records.
pub fn decode_accepted_events(records: &LogRecords) -> (Vec<(LogicalTime, Event)>, usize) {
    let mut events = Vec::new();
    let mut fenced_count = 0;
    for (_, records) in records.iter() {
        let mut leader_nonce = None;
        let mut next_frame_index = 0;
        for (appended_at, bytes) in records {
            let record = Record::decode(bytes.clone()).unwrap();
            match record.header {
                RecordHeader::Claim { nonce, replaces } if replaces == leader_nonce => {
                    (leader_nonce, next_frame_index) = (Some(nonce), 0)
                }
                RecordHeader::Frame { nonce, frame_index }
                    if (Some(nonce), frame_index) == (leader_nonce, next_frame_index) =>
                {
                    next_frame_index += 1;
                    events
                        .extend(record.decode_events().map(|event| (*appended_at, event.unwrap())));
                }
                RecordHeader::Claim { .. } | RecordHeader::Frame { .. } => fenced_count += 1,
            }
        }
    }
    (events, fenced_count)
}

/// Returns each sale's states, indexed by the number of events applied.
pub fn build_timelines(records: &LogRecords) -> Result<BTreeMap<ItemKey, Vec<SaleState>>, String> {
    let mut timelines = BTreeMap::<_, Vec<SaleState>>::new();
    for (appended_at, event) in decode_accepted_events(records).0 {
        let states = timelines.entry(event.item.clone()).or_insert(vec![SaleState::default()]);
        let mut state = SaleState {
            appended_at,
            event: Some(event.clone()),
            ..states[states.len() - 1].clone()
        };
        let is_next = event.sequence == states.len() as u64;
        let result = if is_next { state.apply_event(&event) } else { Err("is out of sequence") };
        result.map_err(|violation| format!("this event {violation}: {event:?}"))?;
        states.push(state);
    }
    timelines.values().try_for_each(|states| check_queues_are_served(states))?;
    Ok(timelines)
}

/// A frame ends between decisions, and each decision must serve every entry that it can.
fn check_queues_are_served(states: &[SaleState]) -> Result<(), String> {
    let frames = states.chunk_by(|state, next| state.appended_at == next.appended_at);
    for state in frames.filter_map(<[_]>::last) {
        let Some(event) = &state.event else { continue };
        let mut counters = (0..).take(state.totals.len());
        if let Some(index) =
            counters.find_map(|counter| state.find_servable_entry(counter, event.timestamp))
        {
            return Err(format!("entry {index} was not served after this event: {event:?}"));
        }
    }
    Ok(())
}

impl SaleState {
    fn apply_event(&mut self, event: &Event) -> Result<(), &'static str> {
        let now = event.timestamp;
        match &event.change {
            Change::SaleCreated { settings, stock, .. } => {
                self.settings = Some(Arc::clone(settings));
                self.totals = stock.iter().map(|units| units.cast_signed()).collect();
            }
            Change::SaleUpdated { settings, .. } => self.settings = Some(Arc::clone(settings)),
            Change::StockChanged { change, .. } if self.stock_keys.contains(&change.key) => {
                return Err("reuses an idempotency key");
            }
            Change::StockChanged { change, .. } => {
                self.stock_keys.push(change.key.clone());
                self.totals[usize::from(change.counter)] += change.delta;
            }
            Change::OrderChanged { cause, order, .. } => {
                self.apply_order_change(cause, order, now)?;
                self.check_revenue()?;
            }
            Change::EntryChanged { entry, .. } => self.apply_entry_change(entry, now)?,
            Change::RaffleDrawn { .. }
            | Change::DrawCreated { .. }
            | Change::DrawUpdated { .. }
            | Change::CodesAdded { .. }
            | Change::ResultChanged { .. } => {}
            Change::CodesRevoked { .. } | Change::ClockReset | Change::ItemDeleted => {
                return Err("was not requested by any client");
            }
        }
        self.drops.apply_change(&event.change);
        self.check_balances()
    }

    /// The balances in the log must equal those recomputed from the orders.
    fn check_balances(&self) -> Result<(), &'static str> {
        for (total, counter) in self.totals.iter().zip(0..) {
            let [reserved, sold] =
                self.count_reserved_and_sold(|line| self.get_counter(&line.variant) == counter);
            let available =
                u64::try_from(total - (reserved + sold).cast_signed()).map_err(|_| "oversells")?;
            if self.get_stock(counter) != (Stock { available, reserved, sold }) {
                return Err("states a balance that differs from the model");
            }
        }
        Ok(())
    }

    fn apply_entry_change(&mut self, entry: &Entry, now: Timestamp) -> Result<(), &'static str> {
        let lines = list_entry_lines(entry);
        match entry.status {
            EntryStatus::Waiting => {
                self.check_buyer_may_request(&entry.buyer, &lines, now)?;
                let prices = lines.iter().map(|(id, _)| self.get_price_minor(id)).collect();
                self.entry_prices.push(prices);
                Ok(())
            }
            EntryStatus::Closed
                if lines.iter().any(|(id, _)| self.get_phase(id, now) == Phase::Ended) =>
            {
                Ok(())
            }
            EntryStatus::Left => Ok(()),
            EntryStatus::Closed | EntryStatus::Served => Err("ends an entry without a reason"),
        }
    }

    fn check_buyer_may_request(
        &self,
        buyer: &BuyerId,
        lines: &[Line],
        now: Timestamp,
    ) -> Result<(), &'static str> {
        if self.get_settings().paused || !self.are_lines_open(lines, now) {
            Err("takes units that are not on sale")
        } else if !self.is_within_limits(buyer, lines) || self.has_abandoned_too_many(buyer) {
            Err("exceeds a limit")
        } else {
            Ok(())
        }
    }

    fn add_order(
        &mut self,
        cause: &OrderCause,
        order: &Order,
        now: Timestamp,
    ) -> Result<(), &'static str> {
        let lines = list_order_lines(order);
        self.check_buyer_may_request(&order.buyer, &lines, now)?;
        let mut prices: Vec<u64> = lines.iter().map(|(id, _)| self.get_price_minor(id)).collect();
        let mut key = None;
        if let OrderCause::Served { entry, .. } = cause {
            if self.find_servable_entry(self.get_counter(&lines[0].0), now) != Some(*entry) {
                return Err("serves an entry that is not the head of its queue");
            }
            let served = &self.drops.entries[entry];
            if (&served.buyer, &served.metadata, list_entry_lines(served))
                != (&order.buyer, &order.metadata, lines)
            {
                return Err("serves an order that differs from its entry");
            }
            for (price, entry_price) in prices.iter_mut().zip(&self.entry_prices[*entry as usize]) {
                *price = (*price).min(*entry_price);
            }
        } else if let OrderCause::Reserved { key: request_key } = cause {
            key.clone_from(request_key);
            if self.find_duplicate_order(&order.buyer, &key).is_some() {
                return Err("is a second order for one request");
            } else if !self.has_free_units(&lines, now) {
                return Err("takes units that are not free");
            }
        }
        if !order.lines.iter().map(|line| line.unit_price.minor).eq(prices) {
            return Err("has the wrong price");
        }
        let model =
            OrderModel { order: order.clone(), key, payments: Vec::new(), refunds: Vec::new() };
        self.orders.insert(order.order_no, model).map_or(Ok(()), |_| Err("reuses an order number"))
    }

    fn apply_order_change(
        &mut self,
        cause: &OrderCause,
        order: &Order,
        now: Timestamp,
    ) -> Result<(), &'static str> {
        use OrderStatus::*;
        if matches!(cause, OrderCause::Reserved { .. } | OrderCause::Served { .. }) {
            return self.add_order(cause, order, now);
        }
        let mut model =
            self.orders.get(&order.order_no).ok_or("refers to an unknown order")?.clone();
        match (model.order.state.status, order.state.status) {
            (Reserved, Expired) if order.state.expires_at > Some(now) => {
                return Err("expires a hold early");
            }
            (Reserved, Paid | Cancelled | Expired) | (Expired, Paid) | (Paid, Refunded) => {}
            (before, after) if before == after => {}
            (Reserved | Paid | Cancelled | Expired | Refunded, _) => {
                return Err("makes an invalid status transition");
            }
        }
        if let Some(payment) = cause.get_payment() {
            self.check_payment(&model, payment, now)?;
            match model.payments.iter_mut().find(|earlier| earlier.id == payment.id) {
                Some(corrected) => *corrected = payment.clone(),
                None => model.payments.push(payment.clone()),
            }
        }
        if let OrderCause::Refunded(refund) = cause {
            model.add_refund(refund)?;
            for (line, quantity) in
                order.lines.iter().zip(&refund.quantities).filter(|_| !refund.restock)
            {
                self.totals[usize::from(line.selection.counter)] -= i64::from(*quantity);
            }
        }
        model.order = order.clone();
        model.check_refund_totals()?;
        self.orders.insert(order.order_no, model);
        Ok(())
    }

    /// Returns the existing order that a request with this `buyer` and `key` must receive.
    pub fn find_duplicate_order(
        &self,
        buyer: &BuyerId,
        key: &Option<IdempotencyKey>,
    ) -> Option<&Order> {
        let is_duplicate = |model: &&OrderModel| match key {
            Some(_) => model.key == *key,
            None => model.order.state.status == OrderStatus::Reserved,
        };
        self.orders
            .values()
            .filter(|model| model.order.buyer == *buyer)
            .find(is_duplicate)
            .map(|model| &model.order)
    }

    pub fn get_settings(&self) -> &SaleSettings {
        self.settings.as_ref().expect("the sale exists")
    }

    /// The balance in the log, which `check_balances` has verified.
    pub fn get_stock(&self, counter: CounterIndex) -> Stock {
        self.drops.counters[usize::from(counter)]
    }

    pub fn get_requested_counter(&self, request: &StockRequest) -> CounterIndex {
        let mut groups = self.get_settings().groups.iter();
        let group = groups.find(|group| Some(&group.id) == request.group.as_ref());
        group.and_then(|group| group.counter).unwrap_or(self.get_counter(&request.variant_or_slot))
    }

    pub fn is_raffle_pending(&self) -> bool {
        self.get_settings().draws_at.is_some() && self.drops.tickets.is_none()
    }

    /// The unrefunded units of the lines that satisfy `predicate`.
    pub fn count_units(&self, predicate: impl Fn(&Order, &Selection) -> bool) -> i64 {
        let mut unit_count = 0;
        for OrderModel { order, .. } in self.orders.values() {
            for line in order.lines.iter().filter(|line| predicate(order, &line.selection)) {
                unit_count += i64::from(line.selection.quantity - line.refunded_quantity);
            }
        }
        unit_count
    }

    pub fn count_reserved_and_sold(&self, predicate: impl Fn(&Selection) -> bool) -> [u64; 2] {
        [OrderStatus::Reserved, OrderStatus::Paid].map(|status| {
            self.count_units(|order, line| order.state.status == status && predicate(line))
                .cast_unsigned()
        })
    }
}
