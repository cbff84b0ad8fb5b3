//! The business rules of sales and draws. No async, I/O, clock or randomness: the time and the
//! random source are arguments.
//!
//! No type here is stored: `event_log::codec` converts events. The types that derive serde's traits
//! are sent between nodes.

mod batch;
mod collections;
mod command;
mod context;
mod draw;
mod entry;
mod event;
mod ids;
mod item;
mod item_metadata;
mod json_object;
mod money;
mod order;
mod order_no;
mod payment;
mod rate_limiter;
mod refund;
mod rejection;
mod request;
mod sale;
mod seed;
mod settings;
mod snapshot;
mod stock;
mod stock_counters;
mod time;
mod validation;
mod window;

pub use batch::BATCH_COMMANDS_MAX;
pub use command::{Command, NewSale, OrderAction, OrderDetail, Reply, ReplyView, SaleView};
pub use context::{DecisionContext, RandomSource, TaskBudget};
pub use draw::{
    CODES_PER_CALL_MAX, Code, CodeGeneration, CodeHash, Draw, DrawCommand, DrawPatch, DrawResult,
    DrawSettings, DrawView, NewDraw, Redemption, ResultAction, ResultCause, ResultNo, ResultStatus,
    Slot, SlotPatch, fold_code,
};
pub use entry::{Entry, EntryIndex, EntryStatus, RaffleDraw};
pub use event::{Change, Event, Events, OrderCause};
pub use ids::{BuyerId, IdempotencyKey, ItemId, ItemKey, ItemKind, PaymentId, RefundId, TenantId};
pub use item::Item;
pub use item_metadata::ItemMetadata;
pub use json_object::{JsonObject, Metadata, Product};
pub use money::{Currency, Money};
pub use order::{Lines, Order, OrderLine, OrderState, OrderStatus, Selection, check_line_count};
pub use order_no::{ItemNumber, OrderIndex, OrderNo, Route};
pub use payment::{Payment, RefundReason};
pub use rate_limiter::{RateLimit, RateLimiter};
pub use refund::Refund;
pub use rejection::{Rejection, ResourceKind};
pub use request::{
    LineRequest, OrderRequest, PaidAmount, PaymentRequest, RefundRequest, RefundUnits,
};
#[cfg(test)]
pub use sale::tests::sample;
pub use sale::{Sale, SoldOutState};
pub use seed::Seed;
pub use settings::{
    Group, GroupIndex, GroupPatch, Listing, ListingPatch, SalePatch, SaleSettings, Variant,
    VariantIndex, VariantPatch,
};
pub use snapshot::OrderSnapshot;
pub use stock::{
    Balances, CounterIndex, Stock, StockChange, StockMovement, StockRequest, VariantUnits,
};
pub use time::Timestamp;
pub use validation::ValidationError;
pub use window::{Phase, SaleWindow};
