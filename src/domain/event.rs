//! Domain events. Each holds the complete row and the resulting balance, so consumers need no
//! state.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{
    Balances, CodeGeneration, CodeHash, CounterIndex, DrawResult, DrawSettings, Entry, EntryIndex,
    IdempotencyKey, ItemKey, ItemNumber, Metadata, Order, Payment, Refund, ResultCause,
    SaleSettings, Seed, Stock, StockChange, StockMovement, Timestamp,
    stock_counters::StockCounters,
};

/// The events of one decision, which are appended to the log atomically.
pub type Events = SmallVec<Event, 1>;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub item: ItemKey,
    /// Increments per item, from 1. It is also the version of every row that the event writes.
    pub sequence: u64,
    /// Never decreases within an item, except at a `ClockReset`.
    pub timestamp: Timestamp,
    pub change: Change,
    /// The counters whose available units the waitlist has started (true) or stopped withholding.
    /// It follows from the state, and is logged for readers that keep no waitlist.
    pub withholding_changes: Vec<(CounterIndex, bool)>,
}

impl Event {
    pub fn new(item: ItemKey, sequence: u64, timestamp: Timestamp, change: Change) -> Self {
        Self { item, sequence, timestamp, change, withholding_changes: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Also recreates a deleted sale, with its old `number` and the next `sequence`.
    SaleCreated {
        number: ItemNumber,
        settings: Arc<SaleSettings>,
        /// The initial units of each counter.
        stock: Vec<u64>,
    },
    SaleUpdated {
        created_at: Timestamp,
        revision: u32,
        settings: Arc<SaleSettings>,
        /// The initial units of each new counter. New counters are appended.
        added: Vec<u64>,
    },
    StockChanged {
        change: StockChange,
        balance: Stock,
    },
    OrderChanged {
        cause: OrderCause,
        order: Order,
        balances: Balances,
    },
    /// An entry was created, left or closed. Serving an entry is an `OrderChanged`.
    EntryChanged {
        entry: Entry,
        key: Option<IdempotencyKey>,
    },
    RaffleDrawn {
        seed: Seed,
    },
    DrawCreated {
        number: ItemNumber,
        settings: Arc<DrawSettings>,
        stock: Vec<u64>,
    },
    DrawUpdated {
        created_at: Timestamp,
        settings: Arc<DrawSettings>,
        added: Vec<u64>,
    },
    CodesAdded {
        codes: Vec<CodeHash>,
        generation: Option<Box<CodeGeneration>>,
    },
    ResultChanged {
        cause: ResultCause,
        result: Box<DrawResult>,
        balance: Stock,
    },
    /// Earlier events have timestamps from a clock that was ahead. The item's time restarts at this
    /// event's `timestamp`.
    ClockReset,
    CodesRevoked {
        codes: Vec<CodeHash>,
    },
    /// A sale without orders and entries, or a draw without results, was removed.
    ItemDeleted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OrderCause {
    Reserved {
        key: Option<IdempotencyKey>,
    },
    Extended,
    Cancelled,
    Expired,
    Paid(Box<Payment>),
    /// The order had expired, and its units were allocated again.
    PaidLate(Box<Payment>),
    /// A refund became due or was settled; the order is unchanged.
    PaymentRecorded(Box<Payment>),
    Refunded(Box<Refund>),
    /// The order was created for a waitlist entry.
    Served {
        entry: EntryIndex,
        entered_at: Timestamp,
    },
    /// An expired or cancelled order no longer counts as abandoned.
    Forgiven,
}

impl OrderCause {
    pub fn get_payment(&self) -> Option<&Payment> {
        match self {
            Self::Paid(payment) | Self::PaidLate(payment) | Self::PaymentRecorded(payment) => {
                Some(payment)
            }
            Self::Reserved { .. }
            | Self::Extended
            | Self::Cancelled
            | Self::Expired
            | Self::Refunded(_)
            | Self::Served { .. }
            | Self::Forgiven => None,
        }
    }

    /// The change to the counter of the line of `order` at `line_index`.
    pub fn get_stock_movement(&self, order: &Order, line_index: usize) -> StockMovement {
        let (available, reserved, sold) = match self {
            Self::Reserved { .. } | Self::Served { .. } => (-1, 1, 0),
            Self::Cancelled | Self::Expired => (1, -1, 0),
            Self::Paid(_) => (0, -1, 1),
            Self::PaidLate(_) => (-1, 0, 1),
            Self::Refunded(refund) => (i64::from(refund.restock), 0, -1),
            Self::Extended | Self::PaymentRecorded(_) | Self::Forgiven => (0, 0, 0),
        };
        let units = i64::from(if let Self::Refunded(refund) = self {
            refund.quantities[line_index]
        } else {
            order.lines[line_index].selection.quantity
        });
        StockMovement {
            available: available * units,
            reserved: reserved * units,
            sold: sold * units,
        }
    }
}

impl Change {
    pub(super) fn from_adjustment((change, balance): (StockChange, Stock)) -> Self {
        Self::StockChanged { change, balance }
    }

    pub(super) fn apply_to_stock(&self, stock: &mut StockCounters) {
        stock.add_counters(self.get_new_counters());
        for (counter, balance) in self.list_balances() {
            stock.set_counter(counter, balance);
        }
        if let Self::StockChanged { change, .. } = self {
            stock.record_adjustment(change);
        }
    }

    /// The counters that this change affects, and their resulting balances.
    pub fn list_balances(&self) -> impl Iterator<Item = (CounterIndex, Stock)> {
        let (single_balance, order_balances) = match self {
            Self::StockChanged { change, balance } => (Some((change.counter, *balance)), &[][..]),
            Self::OrderChanged { balances, .. } => (None, &balances.counters[..]),
            Self::ResultChanged { result, balance, .. } => {
                (Some((result.counter, *balance)), &[][..])
            }
            Self::SaleCreated { .. }
            | Self::SaleUpdated { .. }
            | Self::EntryChanged { .. }
            | Self::RaffleDrawn { .. }
            | Self::DrawCreated { .. }
            | Self::DrawUpdated { .. }
            | Self::CodesAdded { .. }
            | Self::ClockReset
            | Self::CodesRevoked { .. }
            | Self::ItemDeleted => (None, &[][..]),
        };
        single_balance.into_iter().chain(order_balances.iter().copied())
    }

    /// An upper estimate of the stored size of a change that a sale's tasks can repeat, and of a
    /// sale's settings. Other changes count as their header.
    pub fn estimate_bytes(&self) -> usize {
        let estimate_cart = |line_count: usize, metadata: &Option<Metadata>| {
            160 * line_count + metadata.as_ref().map_or(0, |metadata| metadata.as_json().len())
        };
        400 + match self {
            Self::OrderChanged { order, .. } => estimate_cart(order.lines.len(), &order.metadata),
            Self::EntryChanged { entry, .. } => estimate_cart(entry.lines.len(), &entry.metadata),
            Self::SaleCreated { settings, .. } | Self::SaleUpdated { settings, .. } => {
                settings.estimate_bytes()
            }
            Self::StockChanged { .. }
            | Self::RaffleDrawn { .. }
            | Self::DrawCreated { .. }
            | Self::DrawUpdated { .. }
            | Self::CodesAdded { .. }
            | Self::ResultChanged { .. }
            | Self::ClockReset
            | Self::CodesRevoked { .. }
            | Self::ItemDeleted => 0,
        }
    }

    /// The initial units of the counters that this change adds.
    pub fn get_new_counters(&self) -> &[u64] {
        match self {
            Self::SaleCreated { stock, .. } | Self::DrawCreated { stock, .. } => stock,
            Self::SaleUpdated { added, .. } | Self::DrawUpdated { added, .. } => added,
            Self::StockChanged { .. }
            | Self::OrderChanged { .. }
            | Self::EntryChanged { .. }
            | Self::RaffleDrawn { .. }
            | Self::CodesAdded { .. }
            | Self::ResultChanged { .. }
            | Self::ClockReset
            | Self::CodesRevoked { .. }
            | Self::ItemDeleted => &[],
        }
    }
}
