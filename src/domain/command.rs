//! The commands that an item accepts, and their replies.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    BuyerId, Currency, DrawCommand, DrawResult, DrawView, Entry, ItemId, Money, Order, OrderNo,
    OrderRequest, OrderSnapshot, Payment, PaymentId, PaymentRequest, RaffleDraw, Refund,
    RefundRequest, Rejection, ResourceKind, ResultAction, SalePatch, SaleSettings, Stock,
    StockRequest, Timestamp, ValidationError, VariantIndex, VariantUnits,
    stock_counters::StockCounters,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    CreateSale(Box<NewSale>),
    UpdateSale(Box<SalePatch>),
    /// Applies to a sale or a draw.
    ChangeStock(Box<StockRequest>),
    GetSale,
    PlaceOrder(OrderRequest),
    ListBuyerOrders {
        buyer: BuyerId,
        after: Option<OrderNo>,
        limit: usize,
    },
    ActOnOrder {
        order_no: OrderNo,
        /// If set, an order of any other buyer is not found.
        buyer: Option<BuyerId>,
        action: OrderAction,
    },
    EnterWaitlist(OrderRequest),
    ActOnEntry {
        buyer: BuyerId,
        should_leave: bool,
    },
    Draw(DrawCommand),
    /// Applies to a sale or a draw: sets the item's time back to the wall clock, if it is ahead.
    ResetClock,
    /// Applies to a sale or a draw.
    DeleteItem,
    /// Orders or payments for one item. The reply may cover only the first ones.
    Batch(Arc<[Command]>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum OrderAction {
    Get,
    Cancel { forgive: bool },
    Extend { expires_at: Timestamp },
    Refund(Box<RefundRequest>),
    Pay(Box<PaymentRequest>),
    Settle(PaymentId),
}

impl Command {
    pub fn is_read_only(&self) -> bool {
        match self {
            Self::GetSale | Self::ListBuyerOrders { .. } => true,
            Self::ActOnOrder { action, .. } => match action {
                OrderAction::Get => true,
                OrderAction::Cancel { .. }
                | OrderAction::Extend { .. }
                | OrderAction::Refund(_)
                | OrderAction::Pay(_)
                | OrderAction::Settle(_) => false,
            },
            Self::ActOnEntry { should_leave, .. } => !should_leave,
            Self::Draw(command) => match command {
                DrawCommand::Get | DrawCommand::ActOnResult { action: ResultAction::Get, .. } => {
                    true
                }
                DrawCommand::Create(_)
                | DrawCommand::Update(_)
                | DrawCommand::AddCodes(_)
                | DrawCommand::RevokeCodes(_)
                | DrawCommand::GenerateCodes { .. }
                | DrawCommand::Redeem(_)
                | DrawCommand::ActOnResult {
                    action: ResultAction::Dispense { .. } | ResultAction::Report { .. },
                    ..
                } => false,
            },
            Self::CreateSale(_)
            | Self::UpdateSale(_)
            | Self::ChangeStock(_)
            | Self::PlaceOrder(_)
            | Self::EnterWaitlist(_)
            | Self::ResetClock
            | Self::DeleteItem
            | Self::Batch(_) => false,
        }
    }

    /// The number of admission permits that it takes.
    pub fn count_requests(&self) -> u32 {
        if let Self::Batch(commands) = self { commands.len() as u32 } else { 1 }
    }

    pub fn creates_item(&self) -> bool {
        matches!(self, Self::CreateSale(_) | Self::Draw(DrawCommand::Create(_)))
    }

    /// The resource to report as not found if the item number is unknown or has another `ItemKind`.
    pub fn get_resource_kind(&self) -> ResourceKind {
        match self {
            Self::Draw(_) => ResourceKind::Result,
            Self::CreateSale(_)
            | Self::UpdateSale(_)
            | Self::ChangeStock(_)
            | Self::GetSale
            | Self::PlaceOrder(_)
            | Self::ListBuyerOrders { .. }
            | Self::ActOnOrder { .. }
            | Self::EnterWaitlist(_)
            | Self::ActOnEntry { .. }
            | Self::ResetClock
            | Self::DeleteItem
            | Self::Batch(_) => ResourceKind::Order,
        }
    }
}

/// A validated request to create a sale.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewSale {
    pub(super) settings: SaleSettings,
    pub(super) stock: Vec<u64>,
    pub(super) is_paused_explicit: bool,
}

impl NewSale {
    /// `stock` is for a sale without variants.
    pub fn new(
        currency: Currency,
        stock: impl Into<Option<u64>>,
        patch: SalePatch,
    ) -> Result<Self, ValidationError> {
        patch.price.ok_or_else(|| ValidationError::new("is required").for_field("price"))?;
        let defaults = SaleSettings::with_defaults(Money { minor: 0, currency });
        let is_paused_explicit = patch.paused.is_some() || patch.archived.is_some();
        let (settings, counter_units) = defaults.apply_patch(patch, &StockCounters::default())?;
        settings.check_raffle_has_waitlist()?;
        let stock = match (stock.into(), counter_units.is_empty()) {
            (Some(stock), true) => {
                vec![ValidationError::check_range("stock", stock, 0..=Stock::TOTAL_MAX)?]
            }
            (None, false) => counter_units,
            (Some(_), false) => {
                return Err(
                    ValidationError::new("cannot be given with variants").for_field("stock")
                );
            }
            (None, true) => return Err(ValidationError::new("is required").for_field("stock")),
        };
        Ok(Self { settings, stock, is_paused_explicit })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub item: ItemId,
    /// False for a read or a duplicate request.
    pub has_changed: bool,
    pub view: ReplyView,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ReplyView {
    Sale(SaleView),
    Placed(Order),
    Orders {
        orders: Vec<Order>,
        has_more: bool,
    },
    Order(Box<OrderDetail>),
    Payment(Box<Payment>, Box<OrderDetail>),
    Entry {
        entry: Entry,
        position: Option<u32>,
    },
    Draw(DrawView),
    Codes {
        added_count: usize,
        duplicate_count: usize,
        generated_codes: Vec<String>,
    },
    Revocation {
        revoked_count: usize,
        used_count: usize,
        unknown_count: usize,
    },
    Result(Box<DrawResult>),
    Deleted,
    /// The results of at least the first command of a batch, in order. The others were not decided.
    Batch(Vec<Result<Reply, Rejection>>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SaleView {
    pub settings: Arc<SaleSettings>,
    pub counters: SmallVec<Stock, 1>,
    /// Indexed by variant, for those that share a counter. A missing entry has no units.
    pub variant_units: Vec<VariantUnits>,
    /// Both counts are `None` unless the view comes from the sale's actor.
    pub order_count: Option<u32>,
    pub waiting_count: Option<u32>,
    pub raffle_draw: Option<Box<RaffleDraw>>,
    /// The sequence number of the last event.
    pub sequence: u64,
    pub created_at: Timestamp,
    pub now: Timestamp,
}

impl SaleView {
    pub fn get_total_stock(&self) -> Stock {
        self.counters.iter().copied().sum()
    }

    pub fn get_variant_stock(&self, index: VariantIndex) -> Stock {
        let variant = &self.settings.variants[usize::from(index)];
        let stock = self.counters.get(usize::from(variant.counter)).copied().unwrap_or_default();
        if !self.settings.is_counter_shared(variant) {
            return stock;
        }
        let units = self.variant_units.get(usize::from(index)).copied().unwrap_or_default();
        units.to_stock(stock.available, variant.max_units)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderDetail {
    pub order: Order,
    pub snapshot: OrderSnapshot,
    pub payments: Vec<Payment>,
    pub refunds: Vec<Refund>,
}
