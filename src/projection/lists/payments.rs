//! The list of payments.

use rust_decimal::Decimal;

use super::{
    filters::PaymentFilter,
    paging::{ListPage, ListQuery, PageRequest},
};
use crate::{
    domain::{Currency, ItemId, OrderNo, Payment, PaymentId, RefundReason, Timestamp},
    projection::{
        Database, DatabaseError, Table,
        column_text::make_money,
        select::{FetchedRow, declare_row},
    },
};

#[derive(Clone, Debug)]
pub struct PaymentRow {
    pub order_no: OrderNo,
    pub sale: ItemId,
    pub payment: Payment,
}

declare_row! {
    struct PaymentColumns {
        order_no: OrderNo,
        sale_id: ItemId,
        payment_id: PaymentId,
        amount: Decimal,
        extra_amount: Decimal,
        currency: Currency,
        split: bool,
        reason: Option<RefundReason>,
        received_at: Timestamp,
        settled_at: Option<Timestamp>,
    }
}

impl Database {
    pub async fn list_payments(
        &self,
        page: &PageRequest,
        filter: &PaymentFilter,
    ) -> Result<ListPage<PaymentRow>, DatabaseError> {
        let tiebreakers = &["order_no", "payment_id"];
        let list = ListQuery::new::<PaymentColumns>(Table::Payments, "received_at", tiebreakers);
        let list = if filter.outcome.is_none() && filter.settled.is_none() {
            list.use_index("payments_by_time")
        } else {
            let any_outcome = &[Payment::CONFIRMED, Payment::REFUND_DUE][..];
            list.use_index("payments_by_state")
                .filter_by_any(
                    "outcome = ?",
                    filter.outcome.as_ref().map_or(any_outcome, std::slice::from_ref),
                )
                .filter_by("is_settled = ?", Some(filter.settled.unwrap_or(false)))
        };
        list.fetch_page(self, page, read_payment).await
    }
}

fn read_payment(row: &FetchedRow) -> Result<PaymentRow, DatabaseError> {
    let columns: PaymentColumns = row.decode_as()?;
    Ok(PaymentRow {
        order_no: columns.order_no,
        sale: columns.sale_id,
        payment: Payment {
            id: columns.payment_id,
            amount: make_money(columns.amount, columns.currency)?,
            extra_minor: make_money(columns.extra_amount, columns.currency)?.minor,
            is_split: columns.split,
            refund_due: columns.reason,
            received_at: columns.received_at,
            settled_at: columns.settled_at,
        },
    })
}
