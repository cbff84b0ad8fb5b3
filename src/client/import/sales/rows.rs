//! Assigns rows to sales, and converts their cells to JSON values.

use indexmap::IndexMap;
use jiff::tz::Offset;
use rust_decimal::Decimal;
use serde_json::value::{RawValue, to_raw_value};

use super::{
    column_types::{ColumnType, Scope},
    columns::{Column, Header},
};
use crate::{
    client::import::{
        cells,
        errors::{CellResult, RowError},
        numbers::{DecimalMark, strip_currency},
        table::{Row, normalize_name},
        times::{DateOrder, TimeFormat, infer_date_order},
    },
    domain::{Currency, ItemId},
};

#[derive(Clone, Copy, Default)]
pub struct SalesOptions {
    pub utc_offset: Option<Offset>,
    pub decimal_mark: Option<char>,
    pub date_order: Option<DateOrder>,
}

/// The rows with one sale id. There is at least one.
pub(super) struct SaleRows {
    id: String,
    pub rows: Vec<Row>,
}

impl SaleRows {
    /// In a file of variants, a row without an id continues the sale above it, since a spreadsheet
    /// saves a merged cell in its first row only.
    pub fn group_by_id(header: &Header, rows: impl Iterator<Item = Row>) -> Vec<Self> {
        let mut rows_by_id = IndexMap::<String, Vec<Row>>::new();
        let mut id = String::new();
        for row in rows {
            let cell = header.get_cell(&row, Scope::Sale, "id");
            if !cell.is_empty() || !header.has_variant_rows() {
                id = cells::parse_text(cell).unwrap_or(cell).into();
            }
            rows_by_id.entry(id.clone()).or_default().push(row);
        }
        rows_by_id.into_iter().map(|(id, rows)| Self { id, rows }).collect()
    }

    /// Each row with its currency code, which is the first row's unless it has its own.
    fn iter_with_currency(&self, header: &Header) -> impl Iterator<Item = (&Row, String)> {
        let get_code = |row| header.get_cell(row, Scope::Sale, "currency");
        self.rows.iter().map(move |row| {
            let code = Some(get_code(row)).filter(|code| !code.is_empty());
            (row, code.unwrap_or_else(|| get_code(&self.rows[0])).to_uppercase())
        })
    }
}

/// A non-empty cell.
#[derive(Clone)]
pub(super) struct Cell<'a> {
    pub row_number: usize,
    pub column: &'a Column,
    pub text: &'a str,
    pub json: Box<RawValue>,
}

impl Cell<'_> {
    pub fn is_null(&self) -> bool {
        self.json.get() == "null"
    }

    pub fn to_decimal(&self) -> Option<Decimal> {
        Decimal::from_str_exact(self.json.get().trim_matches('"')).ok()
    }

    pub fn has_same_value(&self, other: &Self) -> bool {
        self.json.get() == other.json.get()
            || (self.column.setting.column_type == ColumnType::Price
                && self.to_decimal().is_some_and(|price| other.to_decimal() == Some(price)))
    }

    pub fn make_error(&self, predicate: impl std::fmt::Display) -> RowError {
        RowError::for_cell(self.row_number, &self.column.name, predicate)
    }
}

pub(super) struct ParsedRow<'a> {
    pub number: usize,
    pub cells: Vec<Cell<'a>>,
}

impl<'a> ParsedRow<'a> {
    pub fn find_cell(&self, column: &Column) -> Option<&Cell<'a>> {
        self.cells.iter().find(|cell| cell.column.index == column.index)
    }

    pub fn find_id(&self, scope: Scope) -> Option<&Cell<'a>> {
        self.cells.iter().find(|Cell { column: Column { setting, .. }, .. }| {
            setting.scope == scope && setting.column_type == ColumnType::Id
        })
    }
}

pub(super) struct RowParser<'a> {
    header: &'a Header,
    decimal_mark: DecimalMark,
    time_format: TimeFormat,
}

impl<'a> RowParser<'a> {
    /// Infers from `sales` the formats that `options` does not set.
    pub fn new(
        header: &'a Header,
        sales: &[SaleRows],
        separator: u8,
        options: SalesOptions,
    ) -> Self {
        let iter_cells = |row, column_type| {
            let columns = header.columns.iter();
            let columns = columns.filter(move |column| column.setting.column_type == column_type);
            columns.map(move |column| Row::get_cell(row, column.index))
        };
        let iter_rows = || sales.iter().flat_map(|sale| sale.iter_with_currency(header));
        let numbers = iter_rows().flat_map(|(row, currency_code)| {
            let prices = iter_cells(row, ColumnType::Price);
            let amounts = prices.map(move |price| strip_currency(price, &currency_code));
            amounts.chain(iter_cells(row, ColumnType::Count))
        });
        let decimal_mark = match options.decimal_mark {
            Some(mark) => DecimalMark::Explicit(mark),
            None => DecimalMark::infer_from_numbers(numbers, separator),
        };
        let times = iter_rows().flat_map(|(row, _)| iter_cells(row, ColumnType::Time));
        let time_format = TimeFormat {
            utc_offset: options.utc_offset,
            explicit_order: options.date_order,
            inferred_order: infer_date_order(times),
        };
        Self { header, decimal_mark, time_format }
    }

    /// Reports the first error of each row.
    pub fn parse_rows(
        &self,
        sale: &'a SaleRows,
    ) -> Result<(ItemId, Vec<ParsedRow<'a>>), Vec<RowError>> {
        let id = parse_id(&sale.id).map_err(|error| {
            let make_error = |row: &Row| RowError::for_cell(row.number, "id", &error);
            sale.rows.iter().map(make_error).collect::<Vec<_>>()
        })?;
        let mut rows = Vec::new();
        let mut errors = Vec::new();
        for (row, currency_code) in sale.iter_with_currency(self.header) {
            match self.parse_row(row, &currency_code) {
                Ok(row) => rows.push(row),
                Err(error) => errors.push(error),
            }
        }
        if errors.is_empty() { Ok((id, rows)) } else { Err(errors) }
    }

    fn parse_row(&self, row: &'a Row, currency_code: &str) -> Result<ParsedRow<'a>, RowError> {
        // Without an id of its own, a totals row could pass for a variant.
        if self.header.get_cell(row, Scope::Sale, "id").is_empty()
            && cells::is_totals_label(self.header.get_cell(row, Scope::Variant, "id"))
        {
            return Err(RowError::for_totals_row(row.number));
        }
        let mut cells = Vec::new();
        for (index, text) in row.iter_values() {
            if let Some(column) = self.header.columns.iter().find(|column| column.index == index) {
                let json = self
                    .parse_cell(column, text, currency_code)
                    .map_err(|error| RowError::for_cell(row.number, &column.name, error))?;
                cells.push(Cell { row_number: row.number, column, text, json });
            } else if normalize_name(self.header.row.get_cell(index)).is_empty() {
                let predicate = "has no header; quote any cell that contains the separator";
                return Err(RowError::for_cell(row.number, index + 1, predicate));
            }
        }
        Ok(ParsedRow { number: row.number, cells })
    }

    fn parse_cell(
        &self,
        Column { setting, .. }: &Column,
        cell: &str,
        currency_code: &str,
    ) -> CellResult<Box<RawValue>> {
        let is_null = cell.eq_ignore_ascii_case("null");
        Ok(match setting.column_type {
            ColumnType::Id if is_null && setting.scope == Scope::Group => encode_json(&()),
            ColumnType::Id => encode_json(&parse_id(cell)?),
            ColumnType::Text => encode_json(&cells::parse_text(cell)?),
            _ if is_null => encode_json(&()),
            ColumnType::Currency => encode_json(&currency_code),
            ColumnType::Price => {
                let scale = currency_code.parse::<Currency>().map_or(2, Currency::get_digits);
                let amount = strip_currency(cell, currency_code);
                encode_json(&self.decimal_mark.parse_price(amount, scale)?)
            }
            ColumnType::Count => encode_json(&self.decimal_mark.parse_count(cell)?),
            ColumnType::Boolean => encode_json(&cells::parse_boolean(cell)?),
            ColumnType::Time => encode_json(&self.time_format.parse_timestamp(cell)?),
            ColumnType::Json => RawValue::from_string(cell.into())
                .map_err(|error| format!("is not JSON: {error}"))?,
        })
    }
}

fn parse_id(cell: &str) -> CellResult<ItemId> {
    cells::parse_text(cell)?.parse::<ItemId>().map_err(|error| error.to_string())
}

pub(super) fn encode_json(value: &impl serde::Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("cell values are serializable")
}
