//! The list of orders.

use rust_decimal::Decimal;
use strum::VariantNames;

use super::{
    children::{ChildQuery, ChildRows},
    filters::OrderFilter,
    paging::{ListPage, ListQuery, PageRequest},
};
use crate::{
    domain::{
        BuyerId, Currency, ItemId, Lines, Metadata, Order, OrderLine, OrderNo, OrderState,
        OrderStatus, Selection, Timestamp,
    },
    projection::{
        Database, DatabaseError, Table,
        column_text::make_money,
        select::{FetchedRow, declare_row},
    },
};

declare_row! {
    struct OrderColumns {
        sale_id: ItemId,
        order_no: OrderNo,
        user_id: BuyerId,
        currency: Currency,
        metadata: Option<Metadata>,
        refunded_amount: Decimal,
        revision: u32,
        status: OrderStatus,
        created_at: Timestamp,
        expires_at: Option<Timestamp>,
        paid_at: Option<Timestamp>,
        refunded_at: Option<Timestamp>,
    }
}

declare_row! {
    /// Of `cart_lines`, or of `orders`, where `unit_price` is NULL for a cart.
    struct LineColumns {
        variant: Option<ItemId>,
        quantity: u32,
        unit_price: Option<Decimal>,
        refunded_quantity: u32,
    }
}

impl Database {
    pub async fn list_orders(
        &self,
        page: &PageRequest,
        filter: &OrderFilter,
    ) -> Result<ListPage<(ItemId, Order)>, DatabaseError> {
        let index = match filter {
            OrderFilter { buyer: Some(_), .. } => "orders_by_user",
            OrderFilter { sale: Some(_), .. } => "orders_by_sale",
            OrderFilter { .. } => "orders_by_status",
        };
        // Two indexes that lead with the status serve every combination of `sale` and `status`.
        // Separate indexes would be three to update, and would leave one combination unindexed.
        let statuses = match filter {
            OrderFilter { status: Some(status), .. } => &[status.into()][..],
            OrderFilter { buyer: Some(_), .. } => &[],
            OrderFilter { .. } => OrderStatus::VARIANTS,
        };
        let lines = ChildQuery::new::<LineColumns>(Table::CartLines, "order_no", "line_no");
        ListQuery::new::<OrderColumns>(Table::Orders, "created_at", &["order_no"])
            .add_row::<LineColumns>()
            .set_parent_key("CASE WHEN unit_price IS NULL THEN order_no END")
            .use_index(index)
            .filter_by("user_id = ?", filter.buyer.as_ref().map(BuyerId::as_str))
            .filter_by("sale_id = ?", filter.sale.as_ref().map(ItemId::as_str))
            .filter_by_any("status = ?", statuses)
            .fetch_page_with_children(self, page, [lines], read_order)
            .await
    }
}

/// Omits a cart while one of its lines is a dead letter, since its amount would be wrong.
fn read_order(
    row: &FetchedRow,
    [cart_lines]: [&ChildRows; 1],
) -> Result<Option<(ItemId, Order)>, DatabaseError> {
    let columns: OrderColumns = row.decode_as()?;
    let order_line: LineColumns = row.decode_as()?;
    let quantity = order_line.quantity;
    let mut lines = Lines::new();
    for line in cart_lines.decode_children(row)?.into_iter().chain([order_line]) {
        let LineColumns { variant, quantity, unit_price, refunded_quantity } = line;
        if let Some(unit_price) = unit_price {
            lines.push(OrderLine {
                // Only decisions use the indexes and `is_abandoned`, and no list shows them.
                selection: Selection { variant, variant_index: 0, counter: 0, quantity },
                unit_price: make_money(unit_price, columns.currency)?,
                refunded_quantity,
            });
        }
    }
    let order = Order {
        order_no: columns.order_no,
        buyer: columns.user_id,
        lines,
        metadata: columns.metadata,
        refunded_minor: make_money(columns.refunded_amount, columns.currency)?.minor,
        state: OrderState {
            revision: columns.revision,
            status: columns.status,
            is_abandoned: false,
            created_at: columns.created_at,
            expires_at: columns.expires_at,
            paid_at: columns.paid_at,
            refunded_at: columns.refunded_at,
        },
    };
    let is_complete = !order.lines.is_empty() && order.get_quantity() == quantity;
    Ok(is_complete.then_some((columns.sale_id, order)))
}
