//! A sale's orders, indexed so that no command scans them.

use std::{
    collections::{BTreeMap, HashMap},
    iter,
    num::NonZeroU32,
};

use smallvec::SmallVec;

use super::deadlines::DeadlineIndex;
use crate::domain::{
    BuyerId, CounterIndex, IdempotencyKey, Metadata, Order, OrderCause, OrderIndex, OrderLine,
    OrderState, OrderStatus, Refund, SaleSettings, Timestamp, VariantIndex,
    collections::{AppendOnlyMap, PagedVec},
    ids::KeyHash,
};

type BuyerIndex = u32;

#[derive(Debug, Default)]
pub(super) struct OrderTable {
    rows: PagedVec<OrderRow>,
    extensions: PagedVec<OrderExtension>,
    buyers: AppendOnlyMap<BuyerId, BuyerSummary>,
    /// Only for a buyer with several orders of variants. Otherwise the one order has the answer.
    held_units_by_variant: HashMap<BuyerIndex, Vec<(VariantIndex, u64)>>,
    keys: AppendOnlyMap<(BuyerIndex, KeyHash), OrderIndex>,
    pub deadlines: DeadlineIndex,
    /// The units in holds that have a deadline, indexed by counter.
    expiring_units: SmallVec<u64, 1>,
    /// Holds that were placed while the clock was ahead, with their corrected deadlines.
    pub misdated_holds: BTreeMap<OrderIndex, Timestamp>,
}

/// Without an extension, the order has this one line, at its revision's price.
#[derive(Debug)]
pub(super) struct OrderRow {
    pub state: OrderState,
    pub salt: u32,
    pub variant_index: VariantIndex,
    pub quantity: u32,
    buyer: BuyerIndex,
    /// A later order never has index 0.
    next_buyer_order: Option<NonZeroU32>,
    /// The index into `extensions`, plus one.
    extension: Option<NonZeroU32>,
}

const _: () = assert!(size_of::<OrderRow>() <= 64, "a row is most of a plain order's memory");

/// What only a cart, or an order with metadata, another price or a refund has.
#[derive(Debug)]
pub(super) struct OrderExtension {
    pub lines: Box<[LineRow]>,
    pub metadata: Option<Metadata>,
    pub refunded_minor: u64,
    pub refunds: Vec<Refund>,
}

#[derive(Debug)]
pub(super) struct LineRow {
    pub variant_index: VariantIndex,
    pub quantity: u32,
    pub refunded_quantity: u32,
    pub unit_price_minor: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct BuyerSummary {
    index: BuyerIndex,
    pub first_order: OrderIndex,
    last_order: OrderIndex,
    /// An order without an idempotency key is placed only if none is unpaid, so an unpaid one is
    /// always this order.
    pub oldest_unpaid: Option<OrderIndex>,
    pub held_units: u64,
    pub abandoned_count: u32,
}

/// The reserved and paid units of one buyer.
#[derive(Clone, Copy)]
pub(super) struct Holdings<'a> {
    pub summary: &'a BuyerSummary,
    table: &'a OrderTable,
}

impl Holdings<'_> {
    pub fn count_units(self, is_in_scope: impl Fn(VariantIndex) -> bool) -> u64 {
        let sum_units = |units: &[(VariantIndex, u64)]| {
            units.iter().filter(|(index, _)| is_in_scope(*index)).map(|(_, units)| units).sum()
        };
        match self.table.held_units_by_variant.get(&self.summary.index) {
            Some(units) => sum_units(units),
            None => sum_units(&self.table.list_held_units(self.summary.first_order)),
        }
    }

    pub fn find_order_by_key(self, key: &IdempotencyKey) -> Option<OrderIndex> {
        self.table.keys.get(&(self.summary.index, key.to_hash())).copied()
    }
}

impl OrderTable {
    pub fn get_next_index(&self) -> OrderIndex {
        self.rows.len()
    }

    pub fn get_row(&self, order_index: OrderIndex) -> (&OrderRow, &BuyerId) {
        let row = &self.rows[order_index];
        (row, &self.buyers.entries[row.buyer].0)
    }

    pub fn get_extension(&self, order_index: OrderIndex) -> Option<&OrderExtension> {
        self.rows[order_index].extension.map(|number| &self.extensions[number.get() - 1])
    }

    pub fn get_refunds(&self, order_index: OrderIndex) -> &[Refund] {
        self.get_extension(order_index).map_or(&[], |extension| &extension.refunds)
    }

    pub fn get_expiring_units(&self, counter: CounterIndex) -> u64 {
        self.expiring_units.get(usize::from(counter)).copied().unwrap_or(0)
    }

    pub fn list_buyers_from(&self, start_index: u32) -> impl ExactSizeIterator<Item = &BuyerId> {
        (start_index..self.buyers.entries.len()).map(|index| &self.buyers.entries[index].0)
    }

    pub fn find_buyer(&self, id: &BuyerId) -> Option<Holdings<'_>> {
        self.buyers.get(id).map(|summary| Holdings { summary, table: self })
    }

    /// `order_index` and the later orders of its buyer, oldest first.
    pub fn list_buyer_orders_from(
        &self,
        order_index: OrderIndex,
    ) -> impl Iterator<Item = OrderIndex> {
        iter::successors(Some(order_index), |&order_index| {
            self.rows[order_index].next_buyer_order.map(NonZeroU32::get)
        })
    }

    fn list_held_units(&self, order_index: OrderIndex) -> Vec<(VariantIndex, u64)> {
        let row = &self.rows[order_index];
        let to_held_units =
            |line: &LineRow| (line.variant_index, (line.quantity - line.refunded_quantity).into());
        match self.get_extension(order_index) {
            _ if !row.state.is_holding_units() => Vec::new(),
            Some(extension) => extension.lines.iter().map(to_held_units).collect(),
            None => vec![(row.variant_index, row.quantity.into())],
        }
    }

    /// `settings` are the current ones.
    pub fn apply_order_change(
        &mut self,
        cause: &OrderCause,
        order: &Order,
        settings: &SaleSettings,
    ) {
        let order_index = order.order_no.index;
        match cause {
            OrderCause::Reserved { key } => self.insert_order(order, key.as_ref(), settings),
            OrderCause::Served { .. } => self.insert_order(order, None, settings),
            OrderCause::Refunded(refund) => {
                self.replace_state(order);
                self.write_extension(order).refunds.push((**refund).clone());
            }
            OrderCause::Extended
            | OrderCause::Cancelled
            | OrderCause::Expired
            | OrderCause::Paid(_)
            | OrderCause::PaidLate(_)
            | OrderCause::PaymentRecorded(_)
            | OrderCause::Forgiven => self.replace_state(order),
        }
        if let Some(deadline) = order.state.get_deadline() {
            self.deadlines.insert(deadline, order_index);
            self.add_expiring_units(order, 1);
        }
        self.update_held_units(cause, order);
    }

    /// Schedules each hold created after `now` to restart at `now` with its full duration.
    pub fn find_misdated_holds(&mut self, now: Timestamp) {
        let states = (0..self.rows.len())
            .rev()
            .map(|order_index| (order_index, self.rows[order_index].state));
        let correct_deadline = |(order_index, state): (OrderIndex, OrderState)| {
            let deadline = state.get_deadline().filter(|&deadline| deadline > state.created_at)?;
            Some((order_index, now.saturating_add(deadline.duration_since(state.created_at))))
        };
        self.misdated_holds.extend(
            states.take_while(|(_, state)| state.created_at > now).filter_map(correct_deadline),
        );
    }

    fn insert_order(
        &mut self,
        order: &Order,
        key: Option<&IdempotencyKey>,
        settings: &SaleSettings,
    ) {
        let order_index = order.order_no.index;
        assert_eq!(order_index, self.get_next_index(), "order {} is out of order", order.order_no);
        let buyer = self.buyers.get_or_insert(&order.buyer, |index| BuyerSummary {
            index,
            first_order: order_index,
            last_order: order_index,
            oldest_unpaid: None,
            held_units: 0,
            abandoned_count: 0,
        });
        let previous_order = std::mem::replace(&mut buyer.last_order, order_index);
        buyer.oldest_unpaid.get_or_insert(order_index);
        let BuyerSummary { index: buyer_index, first_order, .. } = *buyer;
        if previous_order != order_index {
            self.rows[previous_order].next_buyer_order = NonZeroU32::new(order_index);
            if previous_order == first_order && !settings.variants.is_empty() {
                self.held_units_by_variant.insert(buyer_index, self.list_held_units(first_order));
            }
        }
        if let Some(key) = key {
            self.keys.get_or_insert(&(buyer_index, key.to_hash()), |_| order_index);
        }
        let OrderLine { selection, unit_price, .. } = &order.lines[0];
        self.rows.push(OrderRow {
            state: order.state,
            salt: order.order_no.salt,
            variant_index: selection.variant_index,
            quantity: selection.quantity,
            buyer: buyer_index,
            next_buyer_order: None,
            extension: None,
        });
        let has_list_price = *unit_price == settings.get_price(selection.variant_index);
        if order.lines.len() > 1 || order.metadata.is_some() || !has_list_price {
            self.write_extension(order);
        }
    }

    fn write_extension(&mut self, order: &Order) -> &mut OrderExtension {
        let to_row = |line: &OrderLine| LineRow {
            variant_index: line.selection.variant_index,
            quantity: line.selection.quantity,
            refunded_quantity: line.refunded_quantity,
            unit_price_minor: line.unit_price.minor,
        };
        let number = *self.rows[order.order_no.index].extension.get_or_insert_with(|| {
            let (lines, refunds) = Default::default();
            let metadata = order.metadata.clone();
            self.extensions.push(OrderExtension { lines, metadata, refunded_minor: 0, refunds });
            NonZeroU32::new(self.extensions.len()).expect("an extension was just added")
        });
        let extension = &mut self.extensions[number.get() - 1];
        extension.lines = order.lines.iter().map(to_row).collect();
        extension.refunded_minor = order.refunded_minor;
        extension
    }

    fn replace_state(&mut self, order: &Order) {
        let (order_index, state) = (order.order_no.index, order.state);
        let row = &mut self.rows[order_index];
        let old_state = std::mem::replace(&mut row.state, state);
        let buyer_index = row.buyer;
        if let Some(deadline) = old_state.get_deadline() {
            self.deadlines.remove(deadline, order_index);
            self.add_expiring_units(order, -1);
        }
        if old_state.get_deadline() != state.get_deadline() {
            self.misdated_holds.remove(&order_index);
        }
        // No order becomes reserved again, so `oldest_unpaid` only advances.
        let is_unpaid = |order_index: &OrderIndex| {
            self.rows[*order_index].state.status == OrderStatus::Reserved
        };
        let oldest_unpaid = self.buyers.entries[buyer_index]
            .1
            .oldest_unpaid
            .and_then(|order_index| self.list_buyer_orders_from(order_index).find(is_unpaid));

        let buyer = &mut self.buyers.entries[buyer_index].1;
        buyer.oldest_unpaid = oldest_unpaid;
        buyer.abandoned_count = buyer.abandoned_count - u32::from(old_state.is_abandoned)
            + u32::from(state.is_abandoned);
    }

    fn add_expiring_units(&mut self, order: &Order, sign: i64) {
        for OrderLine { selection, .. } in &order.lines {
            let counter = usize::from(selection.counter);
            if self.expiring_units.len() <= counter {
                self.expiring_units.resize(counter + 1, 0);
            }
            let units = &mut self.expiring_units[counter];
            *units = units.strict_add_signed(sign * i64::from(selection.quantity));
        }
    }

    fn update_held_units(&mut self, cause: &OrderCause, order: &Order) {
        let buyer_index = self.rows[order.order_no.index].buyer;
        let total = &mut self.buyers.entries[buyer_index].1.held_units;
        let mut by_variant = self.held_units_by_variant.get_mut(&buyer_index);
        for (line_index, OrderLine { selection, .. }) in order.lines.iter().enumerate() {
            let movement = cause.get_stock_movement(order, line_index);
            let delta = movement.reserved + movement.sold;
            *total = total.strict_add_signed(delta);
            let Some(by_variant) = &mut by_variant else { continue };
            match by_variant.iter_mut().find(|(index, _)| *index == selection.variant_index) {
                Some((_, units)) => *units = units.strict_add_signed(delta),
                None => by_variant.push((selection.variant_index, 0_u64.strict_add_signed(delta))),
            }
        }
    }
}
