//! Select lists, and the fetched rows of either driver, which are read by column name.

use std::fmt;

use sqlx::{FromRow, Row, mysql::MySqlRow, sqlite::SqliteRow};

use super::{column_text::ColumnText, error::DatabaseError, value::TextRow};

/// One item of a select list.
///
/// In `ORDER BY`, `alias` shadows a table column of the same name, which would sort as text and
/// without the index. Qualify the column with its table there.
#[derive(Clone, Copy)]
pub(super) struct Column<'a> {
    pub alias: &'a str,
    pub expression: &'a str,
}

impl<'a> Column<'a> {
    pub const fn from_name(name: &'a str) -> Self {
        Self { alias: name, expression: name }
    }
}

impl fmt::Display for Column<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CAST({} AS CHAR) AS {}", self.expression, self.alias)
    }
}

/// A struct that is declared with [`declare_row`].
pub(super) trait SelectedRow:
    for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, MySqlRow>
{
    const COLUMNS: &[Column<'static>];
}

/// Declares a [`FromRow`] struct and derives its select list from the fields. A field selects the
/// column of its name, or the SQL expression after `=`.
macro_rules! declare_row {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $($field:ident: $type:ty $(= $expression:literal)?),+ $(,)?
        }
    ) => {
        $(#[$attribute])*
        #[derive(sqlx::FromRow)]
        $visibility struct $name {
            $(#[sqlx(try_from = "crate::projection::column_text::ColumnText")] $field: $type),+
        }

        impl $crate::projection::select::SelectedRow for $name {
            const COLUMNS: &[$crate::projection::select::Column<'static>] = &[$(
                $crate::projection::select::Column {
                    $(expression: $expression,)?
                    ..$crate::projection::select::Column::from_name(stringify!($field))
                }
            ),+];
        }
    };
}

pub(super) use declare_row;

pub(super) enum FetchedRow {
    Sqlite(SqliteRow),
    MySql(MySqlRow),
}

impl From<SqliteRow> for FetchedRow {
    fn from(row: SqliteRow) -> Self {
        Self::Sqlite(row)
    }
}

impl From<MySqlRow> for FetchedRow {
    fn from(row: MySqlRow) -> Self {
        Self::MySql(row)
    }
}

impl FetchedRow {
    /// The select list must include `T::COLUMNS`.
    pub fn decode_as<T: SelectedRow>(&self) -> Result<T, DatabaseError> {
        Ok(match self {
            Self::Sqlite(row) => T::from_row(row),
            Self::MySql(row) => T::from_row(row),
        }?)
    }

    /// Every column, unparsed, in the order of the select list.
    pub fn get_texts(&self) -> Result<TextRow, DatabaseError> {
        let texts: Result<TextRow, sqlx::Error> = match self {
            Self::Sqlite(row) => (0..row.len()).map(|index| row.try_get_unchecked(index)).collect(),
            Self::MySql(row) => (0..row.len()).map(|index| row.try_get_unchecked(index)).collect(),
        };
        Ok(texts?)
    }

    pub fn get_column<T>(&self, alias: &str) -> Result<T, DatabaseError>
    where
        T: TryFrom<ColumnText, Error = DatabaseError>,
    {
        let text: ColumnText = match self {
            Self::Sqlite(row) => row.try_get(alias),
            Self::MySql(row) => row.try_get(alias),
        }?;
        T::try_from(text)
    }
}
