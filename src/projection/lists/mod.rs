//! The lists of the API, oldest first.

mod children;
mod cursor;
mod dead_letters;
mod draws;
mod entries;
mod filters;
mod ledger;
mod orders;
mod paging;
mod payments;
mod refunds;
mod sales;

pub use self::{
    cursor::Cursor,
    filters::{ItemRowFilter, OrderFilter, PaymentFilter},
    ledger::LedgerRow,
    paging::{ListPage, PageRequest},
    payments::PaymentRow,
    refunds::RefundRow,
};
