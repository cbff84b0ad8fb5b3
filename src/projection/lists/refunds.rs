//! The list of refunds.

use rust_decimal::Decimal;

use super::{
    children::{ChildQuery, ChildRows},
    paging::{ListPage, ListQuery, PageRequest},
};
use crate::{
    domain::{BuyerId, Currency, ItemId, OrderNo, Refund, RefundId, Timestamp},
    projection::{
        Database, DatabaseError, Table,
        column_text::make_money,
        select::{Column, FetchedRow, declare_row},
    },
};

#[derive(Clone, Debug)]
pub struct RefundRow {
    pub order_no: OrderNo,
    pub sale: ItemId,
    pub buyer: BuyerId,
    /// Its `quantities` omit the unaffected lines, and its `request_hash` is 0.
    pub refund: Refund,
    /// The variant of each of `refund.quantities`.
    pub variants: Vec<Option<ItemId>>,
}

declare_row! {
    struct RefundColumns {
        order_no: OrderNo,
        refund_no: u32,
        sale_id: ItemId,
        user_id: BuyerId,
        refund_id: Option<RefundId>,
        amount: Decimal,
        currency: Currency,
        restock: bool,
        created_at: Timestamp,
    }
}

declare_row! {
    struct LineColumns {
        variant: Option<ItemId>,
        quantity: u32,
    }
}

impl Database {
    pub async fn list_refunds(
        &self,
        page: &PageRequest,
        sale: Option<&ItemId>,
    ) -> Result<ListPage<RefundRow>, DatabaseError> {
        let lines = ChildQuery::new::<LineColumns>(Table::RefundLines, "order_no", "line_no")
            .add_columns([Column::from_name("refund_no")]);
        ListQuery::new::<RefundColumns>(Table::Refunds, "created_at", &["order_no", "refund_no"])
            .set_parent_key("order_no")
            .use_index(if sale.is_some() { "refunds_by_sale" } else { "refunds_by_time" })
            .filter_by("sale_id = ?", sale)
            .fetch_page_with_children(self, page, [lines], |row, [lines]| {
                read_refund(row, lines).map(Some)
            })
            .await
    }
}

fn read_refund(
    row: &FetchedRow,
    order_refund_lines: &ChildRows,
) -> Result<RefundRow, DatabaseError> {
    let columns: RefundColumns = row.decode_as()?;
    let (mut variants, mut quantities) = (Vec::new(), Vec::new());
    for line in order_refund_lines.list_children(row)? {
        if line.get_column::<u32>("refund_no")? == columns.refund_no {
            let LineColumns { variant, quantity } = line.decode_as()?;
            variants.push(variant);
            quantities.push(quantity);
        }
    }
    Ok(RefundRow {
        order_no: columns.order_no,
        sale: columns.sale_id,
        buyer: columns.user_id,
        refund: Refund {
            index: columns.refund_no,
            id: columns.refund_id,
            request_hash: 0,
            quantities,
            amount: make_money(columns.amount, columns.currency)?,
            restock: columns.restock,
            created_at: columns.created_at,
        },
        variants,
    })
}
