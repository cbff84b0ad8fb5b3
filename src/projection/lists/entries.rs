//! The list of a sale's entries.

use super::{
    children::{ChildQuery, ChildRows},
    filters::ItemRowFilter,
    paging::{ListPage, ListQuery, PageRequest},
};
use crate::{
    domain::{BuyerId, Entry, EntryStatus, ItemId, Metadata, OrderNo, Selection, Timestamp},
    projection::{
        Database, DatabaseError, Table,
        select::{FetchedRow, declare_row},
    },
};

declare_row! {
    struct EntryColumns {
        entry_no: u32,
        user_id: BuyerId,
        metadata: Option<Metadata>,
        status: EntryStatus,
        order_no: Option<OrderNo>,
        created_at: Timestamp,
    }
}

declare_row! {
    /// Of `entry_cart_lines` or `entries`.
    struct LineColumns {
        variant: Option<ItemId>,
        quantity: u32,
    }
}

impl Database {
    pub async fn list_entries(
        &self,
        page: &PageRequest,
        filter: &ItemRowFilter,
    ) -> Result<ListPage<Entry>, DatabaseError> {
        let lines = ChildQuery::new::<LineColumns>(Table::EntryCartLines, "entry_no", "line_no")
            .filter_by("sale_id = ?", &filter.item);
        let list = ListQuery::new::<EntryColumns>(Table::Entries, "created_at", &["entry_no"]);
        let list = match filter {
            ItemRowFilter { buyer: Some(_), .. } => list.use_index("entries_by_user"),
            ItemRowFilter { status: Some(_), .. } => list.use_index("entries_by_status"),
            ItemRowFilter { .. } => list,
        };
        list.add_row::<LineColumns>()
            .set_parent_key("CASE WHEN variant IS NULL AND quantity > 1 THEN entry_no END")
            .filter_by("sale_id = ?", Some(&filter.item))
            .filter_by("status = ?", filter.status)
            .filter_by("user_id = ?", filter.buyer.as_ref().map(BuyerId::as_str))
            .fetch_page_with_children(self, page, [lines], |row, [lines]| {
                read_entry(row, lines).map(Some)
            })
            .await
    }
}

/// While a line of a cart is a dead letter, the entry has one line with the summed quantity.
fn read_entry(row: &FetchedRow, cart_lines: &ChildRows) -> Result<Entry, DatabaseError> {
    let columns: EntryColumns = row.decode_as()?;
    let entry_line: LineColumns = row.decode_as()?;
    let mut lines: Vec<LineColumns> = cart_lines.decode_children(row)?;
    if lines.is_empty()
        || lines.iter().map(|line| line.quantity).sum::<u32>() != entry_line.quantity
    {
        lines = vec![entry_line];
    }
    let make_selection = |LineColumns { variant, quantity }| Selection {
        variant,
        variant_index: 0,
        counter: 0,
        quantity,
    };
    Ok(Entry {
        index: columns.entry_no,
        buyer: columns.user_id,
        lines: lines.into_iter().map(make_selection).collect(),
        metadata: columns.metadata,
        status: columns.status,
        order_no: columns.order_no,
        created_at: columns.created_at,
    })
}
