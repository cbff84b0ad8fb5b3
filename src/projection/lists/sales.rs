//! The list of sales.

use std::sync::Arc;

use rust_decimal::Decimal;

use super::{
    children::{ChildQuery, ChildRows},
    paging::{ListPage, ListQuery, PageRequest},
};
use crate::{
    domain::{
        CounterIndex, Group, GroupIndex, ItemId, Listing, RaffleDraw, SaleSettings, SaleView, Seed,
        Stock, Timestamp, Variant, VariantUnits,
    },
    projection::{
        Database, DatabaseError, Table,
        column_text::make_money,
        select::{Column, FetchedRow, declare_row},
        settings::{SettingColumns, VARIANT_LISTING_COLUMNS},
    },
};

declare_row! {
    /// The columns of a sale other than its settings.
    struct SaleColumns {
        sale_id: ItemId,
        version: u64,
        created_at: Timestamp,
        seed: Option<Seed> =
            "(SELECT seed FROM raffles WHERE tenant = sales.tenant AND sale_id = sales.sale_id)",
        drawn_at: Option<Timestamp> =
            "(SELECT drawn_at FROM raffles WHERE tenant = sales.tenant AND sale_id = sales.sale_id)",
    }
}

declare_row! {
    struct StockColumns {
        counter: CounterIndex,
        available: u64,
        reserved: u64,
        sold: u64,
    }
}

declare_row! {
    /// The columns of a group other than its listing.
    struct GroupColumns {
        group_id: ItemId,
        counter: Option<CounterIndex>,
    }
}

declare_row! {
    /// The columns of a variant other than its listing, and its units within a shared counter.
    struct VariantColumns {
        variant: ItemId,
        price: Option<Decimal>,
        group_id: Option<ItemId>,
        counter: CounterIndex,
        max_units: Option<u64>,
        reserved: u64 = "COALESCE(reserved, 0)",
        sold: u64 = "COALESCE(sold, 0)",
    }
}

impl Database {
    pub async fn list_sales(
        &self,
        page: &PageRequest,
        include_archived: bool,
        now: Timestamp,
    ) -> Result<ListPage<(ItemId, SaleView)>, DatabaseError> {
        let listing_names = Listing::COLUMN_NAMES.iter().copied();
        let variant_listing = (listing_names.clone().zip(VARIANT_LISTING_COLUMNS))
            .map(|(alias, expression)| Column { alias, expression });
        let child_queries = [
            ChildQuery::new::<StockColumns>(Table::Stock, "sale_id", "counter"),
            ChildQuery::new::<GroupColumns>(Table::VariantGroups, "sale_id", "group_no")
                .add_columns(listing_names.map(Column::from_name)),
            ChildQuery::new::<VariantColumns>(Table::Variants, "sale_id", "variant_no")
                .add_columns(variant_listing)
                .add_join("LEFT JOIN variant_stock USING (tenant, sale_id, variant)"),
        ];
        ListQuery::new::<SaleColumns>(Table::Sales, "created_at", &["sale_id"])
            .add_columns(SaleSettings::COLUMN_NAMES)
            .add_columns(&["currency"])
            .set_parent_key("sale_id")
            .limit_children(
                "(SELECT count(*) FROM variants WHERE tenant = sales.tenant AND sale_id = sales.sale_id)",
            )
            .use_index("sales_by_time")
            .filter_by("archived = ?", (!include_archived).then_some(false))
            .fetch_page_with_children(self, page, child_queries, |row, children| {
                read_sale(row, children, now).map(Some)
            })
            .await
    }
}

fn read_sale(
    row: &FetchedRow,
    [stock_rows, groups, variants]: [&ChildRows; 3],
    now: Timestamp,
) -> Result<(ItemId, SaleView), DatabaseError> {
    let mut settings = SaleSettings::read_row(row)?;
    for group_row in groups.list_children(row)? {
        let GroupColumns { group_id: id, counter } = group_row.decode_as()?;
        let listing = Listing::read_row(group_row)?;
        settings.groups.push(Arc::new(Group { id, counter, listing }));
    }
    let mut variant_units = Vec::new();
    for variant_row in variants.list_children(row)? {
        let (variant, units) = read_variant(variant_row, &settings)?;
        settings.variants.push(Arc::new(variant));
        variant_units.push(units);
    }
    let counters = collect_counters(&settings, stock_rows.decode_children(row)?);

    let columns: SaleColumns = row.decode_as()?;
    let raffle_draw = columns.seed.zip(columns.drawn_at);
    let view = SaleView {
        settings: Arc::new(settings),
        counters: counters.into_iter().collect(),
        variant_units,
        order_count: None,
        waiting_count: None,
        raffle_draw: raffle_draw.map(|(seed, drawn_at)| Box::new(RaffleDraw { seed, drawn_at })),
        sequence: columns.version,
        created_at: columns.created_at,
        now,
    };
    Ok((columns.sale_id, view))
}

/// A variant whose group is a dead letter has no group.
fn read_variant(
    row: &FetchedRow,
    settings: &SaleSettings,
) -> Result<(Variant, VariantUnits), DatabaseError> {
    let columns: VariantColumns = row.decode_as()?;
    let group_index =
        columns.group_id.and_then(|id| settings.groups.iter().position(|group| group.id == id));
    let variant = Variant {
        id: columns.variant,
        price: columns.price.map(|price| make_money(price, settings.price.currency)).transpose()?,
        group: group_index.map(|index| index as GroupIndex),
        counter: columns.counter,
        max_units: columns.max_units,
        listing: Listing::read_row(row)?,
    };
    Ok((variant, VariantUnits { reserved: columns.reserved, sold: columns.sold }))
}

/// Indexed by counter. A counter whose row is a dead letter has no units.
fn collect_counters(settings: &SaleSettings, rows: Vec<StockColumns>) -> Vec<Stock> {
    let last_counter = settings.list_counters().chain(rows.iter().map(|row| row.counter)).max();
    let mut counters = vec![Stock::default(); usize::from(last_counter.unwrap_or(0)) + 1];
    for StockColumns { counter, available, reserved, sold } in rows {
        counters[usize::from(counter)] = Stock { available, reserved, sold };
    }
    counters
}
