//! Combines the rows of one sale into its request: each cell goes to the sale, to the row's variant
//! or to its group.

use std::collections::HashMap;

use super::{
    column_types::Scope,
    columns::{Column, Header},
    groups::collect_groups,
    request::{Fields, SaleRequest},
    rows::{Cell, ParsedRow},
};
use crate::{client::import::errors::RowError, domain::ItemId};

struct RequestBuilder<'a, 'rows> {
    header: &'a Header,
    /// A first row without a variant. It is the only row of a sale that has no variants.
    sale_row: Option<&'rows ParsedRow<'a>>,
    variant_rows: &'rows [ParsedRow<'a>],
    sale: Fields<'a>,
    /// One for each of `variant_rows`.
    variants: Vec<Fields<'a>>,
}

/// `rows` must not be empty.
pub(super) fn build_request<'a>(
    header: &'a Header,
    id: ItemId,
    rows: &[ParsedRow<'a>],
) -> Result<SaleRequest<'a>, Vec<RowError>> {
    let sale_row = rows.first().filter(|row| row.find_id(Scope::Variant).is_none());
    let variant_rows = &rows[usize::from(sale_row.is_some())..];
    let mut builder = RequestBuilder {
        header,
        sale_row,
        variant_rows,
        sale: Fields::new(rows[0].number),
        variants: variant_rows.iter().map(|row| Fields::new(row.number)).collect(),
    };
    RowError::ensure_none(builder.list_id_errors())?;
    let column_errors = header.columns.iter().filter_map(|column| builder.add_column(column).err());
    let mut errors: Vec<_> = column_errors.collect();
    let groups = collect_groups(variant_rows, &mut builder.variants, &mut errors);
    RowError::ensure_none(errors)?;
    builder.derive_sale_price()?;
    SaleRequest { id, sale: builder.sale, groups, variants: builder.variants }.validate_body()
}

impl<'a> RequestBuilder<'a, '_> {
    fn list_id_errors(&self) -> Vec<RowError> {
        let mut errors = Vec::new();
        let mut first_row_by_id = HashMap::new();
        for row in self.variant_rows {
            if let Some(id) = row.find_id(Scope::Variant) {
                let first_row = *first_row_by_id.entry(id.json.get()).or_insert(row.number);
                if first_row != row.number {
                    errors.push(id.make_error(format!("{} is also in row {first_row}", id.text)));
                }
            } else if let (Some(sale_row), Some(id)) = (self.sale_row, row.find_id(Scope::Sale)) {
                errors.push(id.make_error(format!(
                    "is also in row {}; rows of one sale each need an id in a column variant",
                    sale_row.number
                )));
            } else {
                errors.push(RowError::for_cell(row.number, "variant", "is empty"));
            }
        }
        let is_variant_cell = |Cell { column: Column { setting, .. }, .. }: &&Cell| {
            matches!(setting.scope, Scope::Variant | Scope::Group)
                || (setting.path == "stock" && !first_row_by_id.is_empty())
        };
        if let Some(cell) = self.sale_row.and_then(|row| row.cells.iter().find(is_variant_cell)) {
            let predicate = format!("is empty, but the row has a {}", cell.column.name);
            errors.push(RowError::for_cell(cell.row_number, "variant", predicate));
        }
        errors
    }

    fn add_column(&mut self, column: &'a Column) -> Result<(), RowError> {
        let path = column.setting.path.as_str();
        let sale_cell = self.sale_row.and_then(|row| row.find_cell(column));
        let scope = match column.setting.scope {
            Scope::Sale if path == "id" => return Ok(()),
            Scope::Group => return Ok(()),
            Scope::SaleOrVariant if self.sale_row.is_none() => self.infer_scope(column)?,
            scope @ (Scope::Sale | Scope::Variant | Scope::SaleOrVariant) => scope,
        };
        self.sale.cells.extend(sale_cell.map(|cell| (path, cell.clone())));
        for (row, variant) in self.variant_rows.iter().zip(&mut self.variants) {
            let Some(cell) = row.find_cell(column) else { continue };
            if scope != Scope::Sale {
                if !sale_cell.is_some_and(|sale_cell| sale_cell.has_same_value(cell)) {
                    variant.cells.insert(path, cell.clone());
                }
            } else if row.number == self.sale.row_number || self.sale.cells.contains_key(path) {
                self.sale.merge_cell(cell, &describe_sale_column(column))?;
            } else {
                return Err(cell.make_error(format!(
                    "is not in row {}, the sale's first; {}",
                    self.sale.row_number,
                    describe_sale_column(column)
                )));
            }
        }
        Ok(())
    }

    /// Decides whether a column without a prefix is the sale's or the variants'.
    fn infer_scope(&self, column: &Column) -> Result<Scope, RowError> {
        let rows = self.variant_rows;
        let cells: Vec<_> = rows.iter().filter_map(|row| row.find_cell(column)).collect();
        let Some(first_cell) = cells.first() else { return Ok(Scope::Sale) };
        let is_uniform = cells.iter().all(|cell| cell.has_same_value(first_cell));
        let empty_row = rows.iter().find(|row| row.find_cell(column).is_none());
        // The sale's name shows on which rows this file writes the sale's settings.
        let name_column = self.header.find_column(Scope::Sale, "name");
        let has_name = |row: &ParsedRow| name_column.and_then(|name| row.find_cell(name)).is_some();
        // A missing name is reported as such later.
        let follows_name = !rows.iter().any(has_name)
            || rows.iter().all(|row| has_name(row) == row.find_cell(column).is_some());
        let make_error = |empty_row: &ParsedRow| {
            first_cell.make_error(format!(
                "could be for the sale or for this variant, since row {} has none; \
                 rename the column to sale_{name} or variant_{name}",
                empty_row.number,
                name = column.name
            ))
        };
        let field = column.setting.path.split('.').next().unwrap_or_default();
        match (field, empty_row) {
            ("price", _) if is_uniform && (empty_row.is_none() || follows_name) => Ok(Scope::Sale),
            ("product", Some(row)) if is_uniform && follows_name => Err(make_error(row)),
            ("stock" | "price" | "product", _) => Ok(Scope::Variant),
            (_, Some(row)) if is_uniform && !follows_name => Err(make_error(row)),
            _ => Ok(Scope::Sale),
        }
    }

    /// A sale needs a price. If only its variants have one, it takes the lowest.
    fn derive_sale_price(&mut self) -> Result<(), Vec<RowError>> {
        if self.sale.cells.contains_key("price") {
            return Ok(());
        }
        let price_column = self.header.find_column(Scope::Variant, "price");
        let column_name = price_column.map_or("price", |column| &column.name);
        let unpriced = self.variants.iter().filter(|variant| variant.find_value("price").is_none());
        let predicate = "is empty, and the sale has no single price for all of its variants";
        let errors =
            unpriced.map(|variant| RowError::for_cell(variant.row_number, column_name, predicate));
        RowError::ensure_none(errors.collect())?;
        let prices = self.variants.iter().filter_map(|variant| variant.find_value("price"));
        let lowest_price = prices.min_by_key(|price| price.to_decimal());
        self.sale.cells.extend(lowest_price.map(|price| ("price", price.clone())));
        Ok(())
    }
}

fn describe_sale_column(Column { name, setting, .. }: &Column) -> String {
    let description = "the column applies to the whole sale";
    if setting.scope == Scope::SaleOrVariant {
        format!("{description}, so rename it to variant_{name} if it is for each variant")
    } else {
        description.into()
    }
}
