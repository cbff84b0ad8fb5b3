//! The list of a sale's stock movements.

use super::paging::{ListPage, ListQuery, PageRequest};
use crate::{
    domain::{ItemId, OrderNo, Stock, Timestamp},
    projection::{
        Database, DatabaseError, Table,
        select::{FetchedRow, declare_row},
    },
};

#[derive(Clone, Debug)]
pub struct LedgerRow {
    pub sequence: u64,
    pub created_at: Timestamp,
    pub cause: String,
    /// `None` for a shared counter, which has a `group`.
    pub variant: Option<ItemId>,
    pub group: Option<ItemId>,
    pub order_no: Option<OrderNo>,
    pub reason: Option<String>,
    pub quantity: u64,
    /// The change in `available`.
    pub delta: i64,
    pub balance: Stock,
}

declare_row! {
    struct LedgerColumns {
        sequence: u64,
        created_at: Timestamp,
        cause: String,
        order_no: Option<OrderNo>,
        reason: Option<String>,
        quantity: u64,
        delta: i64,
        available: u64,
        reserved: u64,
        sold: u64,
        variant: Option<ItemId> = "(SELECT variant FROM variants WHERE tenant = stock_ledger.tenant
            AND sale_id = stock_ledger.sale_id AND counter = stock_ledger.counter LIMIT 1)",
        group_id: Option<ItemId> = "(SELECT group_id FROM variant_groups WHERE tenant = stock_ledger.tenant
            AND sale_id = stock_ledger.sale_id AND counter = stock_ledger.counter LIMIT 1)",
    }
}

impl Database {
    pub async fn list_ledger(
        &self,
        page: &PageRequest,
        sale: &ItemId,
    ) -> Result<ListPage<LedgerRow>, DatabaseError> {
        ListQuery::new::<LedgerColumns>(Table::StockLedger, "created_at", &["sequence", "counter"])
            .filter_by("sale_id = ?", Some(sale.as_str()))
            .fetch_page(self, page, read_ledger_row)
            .await
    }
}

fn read_ledger_row(row: &FetchedRow) -> Result<LedgerRow, DatabaseError> {
    let columns: LedgerColumns = row.decode_as()?;
    Ok(LedgerRow {
        sequence: columns.sequence,
        created_at: columns.created_at,
        cause: columns.cause,
        variant: columns.variant.filter(|_| columns.group_id.is_none()),
        group: columns.group_id,
        order_no: columns.order_no,
        reason: columns.reason,
        quantity: columns.quantity,
        delta: columns.delta,
        balance: Stock {
            available: columns.available,
            reserved: columns.reserved,
            sold: columns.sold,
        },
    })
}
