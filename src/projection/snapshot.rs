//! A consistent read of the database, for comparison with the log or the actors during writes.

use std::collections::BTreeMap;

use rust_decimal::Decimal;

use super::{
    Database, DatabaseError, Table, TextRow, Value,
    select::{Column, FetchedRow, SelectedRow, declare_row},
    sql::Transaction,
};
use crate::{
    domain::{ItemId, ItemKey, OrderStatus, Payment, Stock, TenantId},
    event_log::LogIdentity,
};

pub struct Snapshot {
    transaction: Transaction,
    /// The snapshot has the rows of exactly the records before these positions. `None` if nothing
    /// has been projected.
    pub log_identity: Option<LogIdentity>,
    /// Whether rows that a migration has left to the projector are still missing.
    pub has_pending_backfill: bool,
}

/// One sale's units, counted in two ways.
#[derive(Clone, Copy, Debug, Default)]
pub struct SaleTotals {
    /// From `stock`.
    pub stock: Stock,
    pub stock_version: u64,
    /// From `orders`.
    pub reserved: u64,
    /// Net of refunded units.
    pub paid: u64,
}

/// One sale's money, counted in two ways: `confirmed - extras - refunds` should equal `revenue`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MoneyTotals {
    /// From the confirmed `payments`.
    pub confirmed: Decimal,
    pub extras: Decimal,
    /// From `refunds`.
    pub refunds: Decimal,
    /// From the paid and refunded `orders`, net of their `refunded_amount`.
    pub revenue: Decimal,
}

declare_row! {
    struct AmountColumns {
        tenant: TenantId,
        sale_id: ItemId,
        amount: Decimal,
    }
}

declare_row! {
    /// The aggregates are NULL for a sale without `stock` rows.
    struct StockSums {
        available: Option<u64> = "sum(available)",
        reserved: Option<u64> = "sum(reserved)",
        sold: Option<u64> = "sum(sold)",
        version: Option<u64> = "max(version)",
    }
}

impl Database {
    pub async fn begin_snapshot(&self) -> Result<Snapshot, DatabaseError> {
        let mut transaction = self.begin_transaction().await?;
        let log_identity = transaction.read_log_identity().await?;
        let has_pending_backfill = !transaction.list_pending_backfills().await?.is_empty();
        Ok(Snapshot { transaction, log_identity, has_pending_backfill })
    }
}

impl Snapshot {
    /// Streams, so memory does not grow with the table.
    pub async fn for_each_row(
        &mut self,
        table: Table,
        mut on_row: impl FnMut(TextRow),
    ) -> Result<(), DatabaseError> {
        let columns = Vec::from_iter(table.list_columns().map(Column::from_name));
        let read_row = |row: FetchedRow| row.get_texts().map(&mut on_row);
        self.transaction.select_each_row(&columns, &format!("FROM {table}"), &[], read_row).await
    }

    pub async fn get_sale_totals(&mut self, sale: &ItemKey) -> Result<SaleTotals, DatabaseError> {
        let sums: StockSums =
            self.select_sums(StockSums::COLUMNS, "stock", sale).await?.decode_as()?;

        let sum_quantity = |status: OrderStatus| {
            format!(
                "sum(CASE status WHEN '{}' THEN quantity - refunded_quantity END)",
                <&str>::from(status)
            )
        };
        let reserved_sum = sum_quantity(OrderStatus::Reserved);
        let paid_sum = sum_quantity(OrderStatus::Paid);
        let columns = [
            Column { alias: "reserved", expression: &reserved_sum },
            Column { alias: "paid", expression: &paid_sum },
        ];
        let order_sums = self.select_sums(&columns, "orders", sale).await?;

        Ok(SaleTotals {
            stock: Stock {
                available: sums.available.unwrap_or(0),
                reserved: sums.reserved.unwrap_or(0),
                sold: sums.sold.unwrap_or(0),
            },
            stock_version: sums.version.unwrap_or(0),
            reserved: order_sums.get_column::<Option<u64>>("reserved")?.unwrap_or(0),
            paid: order_sums.get_column::<Option<u64>>("paid")?.unwrap_or(0),
        })
    }

    /// Adds in Rust, since SQLite would convert the amounts to floating point.
    pub async fn list_money_totals(
        &mut self,
    ) -> Result<BTreeMap<ItemKey, MoneyTotals>, DatabaseError> {
        let mut totals = BTreeMap::<_, MoneyTotals>::new();
        let from_clause = "FROM payments WHERE outcome = ?";
        let outcome = [Payment::CONFIRMED.into()];
        self.for_each_amount(from_clause, &outcome, "extra_amount", |sale, amount, extra| {
            let totals = totals.entry(sale).or_default();
            totals.confirmed += amount;
            totals.extras += extra;
        })
        .await?;
        self.for_each_amount("FROM refunds", &[], "0", |sale, amount, _| {
            totals.entry(sale).or_default().refunds += amount;
        })
        .await?;
        let from_clause = "FROM orders WHERE status IN (?, ?)";
        let statuses =
            [OrderStatus::Paid, OrderStatus::Refunded].map(|status| <&str>::from(status).into());
        self.for_each_amount(
            from_clause,
            &statuses,
            "refunded_amount",
            |sale, amount, refunded| {
                totals.entry(sale).or_default().revenue += amount - refunded;
            },
        )
        .await?;
        Ok(totals)
    }

    /// Calls `on_row` with each row's sale, its `amount`, and the value of `deduction`.
    async fn for_each_amount(
        &mut self,
        from_clause: &str,
        values: &[Value],
        deduction: &'static str,
        mut on_row: impl FnMut(ItemKey, Decimal, Decimal),
    ) -> Result<(), DatabaseError> {
        let deduction = Column { alias: "deduction", expression: deduction };
        let columns = [AmountColumns::COLUMNS, &[deduction]].concat();
        let read_row = |row: FetchedRow| {
            let AmountColumns { tenant, sale_id, amount } = row.decode_as()?;
            on_row(ItemKey::for_sale(tenant, sale_id), amount, row.get_column(deduction.alias)?);
            Ok(())
        };
        self.transaction.select_each_row(&columns, from_clause, values, read_row).await
    }

    async fn select_sums(
        &mut self,
        columns: &[Column<'_>],
        table: &str,
        sale: &ItemKey,
    ) -> Result<FetchedRow, DatabaseError> {
        let from_clause = format!("FROM {table} WHERE tenant = ? AND sale_id = ?");
        let key = [sale.tenant.as_str().into(), sale.id.as_str().into()];
        self.transaction.select_one_row(columns, &from_clause, &key).await
    }
}
