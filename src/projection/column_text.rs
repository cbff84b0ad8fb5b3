//! Parsing of selected columns. Every column is selected as `CAST(… AS CHAR)`, so that SQLite and
//! MySQL share one decoder.

use compact_str::format_compact;
use rust_decimal::Decimal;
use sqlx::{Database, Decode, Type, error::BoxDynError};

use super::error::DatabaseError;
use crate::{
    domain::{
        BuyerId, Currency, EntryStatus, ItemId, Metadata, Money, OrderNo, OrderStatus, PaymentId,
        Product, RefundId, RefundReason, ResultStatus, Seed, TenantId, Timestamp,
    },
    event_log::Backend,
};

/// The text of one column; `None` for NULL.
pub(super) struct ColumnText(pub Option<String>);

impl<DB: Database> Type<DB> for ColumnText
where
    String: Type<DB>,
{
    fn type_info() -> DB::TypeInfo {
        String::type_info()
    }

    /// The type that a driver reports for a cast depends on the server and the collation.
    fn compatible(_: &DB::TypeInfo) -> bool {
        true
    }
}

impl<'r, DB: Database> Decode<'r, DB> for ColumnText
where
    Option<String>: Decode<'r, DB>,
{
    fn decode(value: DB::ValueRef<'r>) -> Result<Self, BoxDynError> {
        Option::<String>::decode(value).map(Self)
    }
}

impl ColumnText {
    pub fn parse_nullable<T, E>(
        self,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, DatabaseError> {
        self.0.map(|text| parse(&text).map_err(|_| make_parse_error(&text))).transpose()
    }

    pub fn parse_required<T, E>(
        self,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, DatabaseError> {
        self.parse_nullable(parse)?.ok_or_else(|| make_parse_error("NULL"))
    }
}

/// Makes each type, and its `Option` for a nullable column, readable with `$parse`.
macro_rules! impl_from_column {
    ($($type:ty),+ => $parse:expr) => {$(
        impl TryFrom<ColumnText> for $type {
            type Error = DatabaseError;

            fn try_from(text: ColumnText) -> Result<Self, DatabaseError> {
                text.parse_required($parse)
            }
        }

        impl TryFrom<ColumnText> for Option<$type> {
            type Error = DatabaseError;

            fn try_from(text: ColumnText) -> Result<Self, DatabaseError> {
                text.parse_nullable($parse)
            }
        }
    )+};
}

pub(super) use impl_from_column;

impl_from_column!(String, u8, u16, u32, u64, i64, f64, Decimal, Currency, Seed, Backend => str::parse);
impl_from_column!(TenantId, ItemId, BuyerId, PaymentId, RefundId, OrderNo => str::parse);
impl_from_column!(OrderStatus, EntryStatus, ResultStatus, RefundReason => str::parse);
impl_from_column!(bool => |text| text.parse::<u8>().map(|number| number != 0));
impl_from_column!(Timestamp => |text| format_compact!("{text}Z").parse());
impl_from_column!(Product => Product::new);
impl_from_column!(Metadata => Metadata::new);

/// Combines an amount column with the currency column of its row.
pub(super) fn make_money(amount: Decimal, currency: Currency) -> Result<Money, DatabaseError> {
    Money::from_amount(amount, currency).map_err(|_| make_parse_error(&amount.to_string()))
}

fn make_parse_error(text: &str) -> DatabaseError {
    DatabaseError::Unavailable(format!(
        "it holds {text:?}, which seckill did not write; run `project --rebuild`"
    ))
}
