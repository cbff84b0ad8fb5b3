//! The lists of draws and of their results.

use std::sync::Arc;

use strum::VariantNames;

use super::{
    children::{ChildQuery, ChildRows},
    filters::ItemRowFilter,
    paging::{ListPage, ListQuery, PageRequest},
};
use crate::{
    domain::{
        BuyerId, DrawResult, DrawSettings, DrawView, ItemId, ResultNo, ResultStatus, Slot, Stock,
        Timestamp,
    },
    projection::{
        Database, DatabaseError, Table,
        select::{FetchedRow, declare_row},
        settings::SettingColumns,
    },
};

declare_row! {
    /// The columns of a draw other than its settings.
    struct DrawColumns {
        draw_id: ItemId,
        created_at: Timestamp,
    }
}

declare_row! {
    /// The units are 0 for a slot whose stock row is a dead letter.
    struct SlotColumns {
        slot: ItemId,
        machine: Option<ItemId>,
        prize: String,
        weight: Option<u32>,
        available: u64 = "COALESCE(available, 0)",
        reserved: u64 = "COALESCE(reserved, 0)",
        sold: u64 = "COALESCE(sold, 0)",
    }
}

declare_row! {
    struct ResultColumns {
        result_no: ResultNo,
        user_id: BuyerId,
        machine: Option<ItemId>,
        slot: ItemId,
        prize: String,
        status: ResultStatus,
        created_at: Timestamp,
        updated_at: Timestamp,
    }
}

impl Database {
    pub async fn list_draws(
        &self,
        page: &PageRequest,
        include_archived: bool,
        now: Timestamp,
    ) -> Result<ListPage<(ItemId, DrawView)>, DatabaseError> {
        let slots = ChildQuery::new::<SlotColumns>(Table::DrawSlots, "draw_id", "counter")
            .add_join("LEFT JOIN draw_stock USING (tenant, draw_id, counter)");
        ListQuery::new::<DrawColumns>(Table::Draws, "created_at", &["draw_id"])
            .add_columns(DrawSettings::COLUMN_NAMES)
            .set_parent_key("draw_id")
            .limit_children(
                "(SELECT count(*) FROM draw_slots WHERE tenant = draws.tenant AND draw_id = draws.draw_id)",
            )
            .use_index("draws_by_time")
            .filter_by("archived = ?", (!include_archived).then_some(false))
            .fetch_page_with_children(self, page, [slots], |row, [slots]| {
                read_draw(row, slots, now).map(Some)
            })
            .await
    }

    pub async fn list_results(
        &self,
        page: &PageRequest,
        filter: &ItemRowFilter,
    ) -> Result<ListPage<DrawResult>, DatabaseError> {
        let index = if filter.buyer.is_some() { "results_by_user" } else { "results_by_status" };
        let statuses = filter.status.as_ref().map_or(ResultStatus::VARIANTS, std::slice::from_ref);
        ListQuery::new::<ResultColumns>(Table::DrawResults, "created_at", &["result_no"])
            .use_index(index)
            .filter_by("draw_id = ?", Some(&filter.item))
            .filter_by("user_id = ?", filter.buyer.as_ref().map(BuyerId::as_str))
            .filter_by_any("status = ?", statuses)
            .fetch_page(self, page, read_result)
            .await
    }
}

fn read_draw(
    row: &FetchedRow,
    slots: &ChildRows,
    now: Timestamp,
) -> Result<(ItemId, DrawView), DatabaseError> {
    let DrawColumns { draw_id, created_at } = row.decode_as()?;
    let mut settings = DrawSettings::read_row(row)?;
    let mut counters = Vec::new();
    for columns in slots.decode_children(row)? {
        let SlotColumns { slot: id, machine, prize, weight, available, reserved, sold } = columns;
        settings.slots.push(Slot { id, machine, prize, weight });
        counters.push(Stock { available, reserved, sold });
    }
    let settings = Arc::new(settings);
    Ok((draw_id, DrawView { settings, counters, code_count: None, created_at, now }))
}

fn read_result(row: &FetchedRow) -> Result<DrawResult, DatabaseError> {
    let columns: ResultColumns = row.decode_as()?;
    Ok(DrawResult {
        result_no: columns.result_no,
        buyer: columns.user_id,
        machine: columns.machine,
        counter: 0,
        slot: columns.slot,
        prize: columns.prize,
        status: columns.status,
        created_at: columns.created_at,
        updated_at: columns.updated_at,
    })
}
