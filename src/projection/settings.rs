//! The SQL columns of sale and draw settings. A setting is one line here, plus its migration.

use super::{
    column_text::{ColumnText, make_money},
    error::DatabaseError,
    select::FetchedRow,
    value::Value,
};
use crate::domain::{DrawSettings, Listing, Money, Product, RateLimit, SaleSettings};

pub(super) trait SettingColumns: Sized {
    const COLUMN_NAMES: &[&str];

    /// In the order of `COLUMN_NAMES`.
    fn write_values(&self) -> impl Iterator<Item = Value>;

    /// Leaves the groups, variants or slots empty, since they have tables of their own.
    fn read_row(row: &FetchedRow) -> Result<Self, DatabaseError>;
}

/// Each line is `field: [columns], writer, reader;`. A missing field does not compile, nor does a
/// writer or reader for a different number of columns.
macro_rules! declare_settings {
    (
        $settings:ident $(without $($child_rows:ident),+)? {
            $($field:ident: [$($column:literal),+], $write:ident, $read:ident;)+
        }
    ) => {
        impl SettingColumns for $settings {
            const COLUMN_NAMES: &[&str] = &[$($($column),+),+];

            fn write_values(&self) -> impl Iterator<Item = Value> {
                std::iter::empty()$(.chain::<[Value; [$($column),+].len()]>($write(&self.$field)))+
            }

            fn read_row(row: &FetchedRow) -> Result<Self, DatabaseError> {
                Ok(Self { $($field: $read(row, [$($column),+])?,)+ $($($child_rows: Vec::new(),)+)? })
            }
        }
    };
}

declare_settings! {
    SaleSettings without groups, variants {
        name: ["name"], write_text, read_column;
        price: ["price"], write_column, read_price;
        product: ["product"], write_product, read_column;
        starts_at: ["starts_at"], write_column, read_column;
        ends_at: ["ends_at"], write_column, read_column;
        paused: ["paused"], write_column, read_column;
        limit_per_user: ["limit_per_user"], write_column, read_column;
        hold_seconds: ["hold_seconds"], write_column, read_column;
        max_abandoned: ["max_abandoned"], write_column, read_column;
        rate_limit: ["rate_limit_requests", "rate_limit_per_seconds"], write_limit, read_limit;
        public: ["public"], write_column, read_column;
        gated: ["gated"], write_column, read_column;
        waitlist: ["waitlist"], write_column, read_column;
        offer_seconds: ["offer_seconds"], write_column, read_column;
        draws_at: ["draws_at"], write_column, read_column;
        max_per_order: ["max_per_order"], write_column, read_column;
        archived: ["archived"], write_column, read_column;
    }
}

declare_settings! {
    DrawSettings without slots {
        name: ["name"], write_text, read_column;
        starts_at: ["starts_at"], write_column, read_column;
        ends_at: ["ends_at"], write_column, read_column;
        paused: ["paused"], write_column, read_column;
        limit_per_user: ["limit_per_user"], write_column, read_column;
        rate_limit: ["rate_limit_requests", "rate_limit_per_seconds"], write_limit, read_limit;
        archived: ["archived"], write_column, read_column;
    }
}

declare_settings! {
    Listing {
        name: ["name"], write_optional_text, read_column;
        product: ["product"], write_product, read_column;
        starts_at: ["starts_at"], write_column, read_column;
        ends_at: ["ends_at"], write_column, read_column;
        paused: ["paused"], write_column, read_column;
        limit_per_user: ["limit_per_user"], write_column, read_column;
    }
}

/// The names of `Listing::COLUMN_NAMES` in `variants`. Without the prefix, they would be ambiguous
/// in users' existing queries that join `variants` to `sales` or `sale_revisions`.
pub(super) const VARIANT_LISTING_COLUMNS: [&str; Listing::COLUMN_NAMES.len()] = [
    "variant_name",
    "variant_product",
    "variant_starts_at",
    "variant_ends_at",
    "variant_paused",
    "variant_limit_per_user",
];

fn write_column<T: Copy + Into<Value>>(setting: &T) -> [Value; 1] {
    [(*setting).into()]
}

fn write_text(text: &str) -> [Value; 1] {
    [text.into()]
}

fn write_optional_text(text: &Option<String>) -> [Value; 1] {
    [text.as_deref().into()]
}

fn write_product(product: &Option<Product>) -> [Value; 1] {
    [product.as_ref().into()]
}

fn write_limit(limit: &Option<RateLimit>) -> [Value; 2] {
    [limit.map(|limit| limit.requests).into(), limit.map(|limit| limit.per_seconds).into()]
}

fn read_column<T>(row: &FetchedRow, [column]: [&str; 1]) -> Result<T, DatabaseError>
where
    T: TryFrom<ColumnText, Error = DatabaseError>,
{
    row.get_column(column)
}

/// `row` must also have the sale's `currency`, which is immutable and therefore not a setting.
fn read_price(row: &FetchedRow, [column]: [&str; 1]) -> Result<Money, DatabaseError> {
    make_money(row.get_column(column)?, row.get_column("currency")?)
}

fn read_limit(
    row: &FetchedRow,
    [requests_column, seconds_column]: [&str; 2],
) -> Result<Option<RateLimit>, DatabaseError> {
    let requests: Option<u32> = row.get_column(requests_column)?;
    let per_seconds: Option<u32> = row.get_column(seconds_column)?;
    Ok(requests.zip(per_seconds).map(|(requests, per_seconds)| RateLimit { requests, per_seconds }))
}
