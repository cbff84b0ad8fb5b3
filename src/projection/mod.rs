//! The orders database: a read model of the log, which no decision depends on. All access to it is
//! in this module.

mod backfill;
mod backlogs;
mod column_text;
mod dead_letters;
mod deletion;
mod disk;
mod error;
mod lists;
mod location;
mod pool;
mod projector;
mod rows;
mod schema;
mod select;
mod settings;
mod snapshot;
mod sql;
mod sqlite_file;
mod store;
mod tables;
mod upsert;
mod value;

pub use self::{
    dead_letters::{DeadLetter, RowRetryResult},
    error::{DATABASE_DESCRIPTION, DatabaseError, run_with_timeout},
    lists::{
        Cursor, ItemRowFilter, LedgerRow, ListPage, OrderFilter, PageRequest, PaymentFilter,
        PaymentRow, RefundRow,
    },
    location::Location,
    projector::{Projector, StopCondition},
    rows::RowBatch,
    snapshot::{MoneyTotals, SaleTotals, Snapshot},
    sql::Database,
    store::{Batch, ProjectionStore},
    tables::Table,
    value::{TextRow, Value},
};
