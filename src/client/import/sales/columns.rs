//! Finds and validates the header of a file of sales.

use super::column_types::{Scope, Setting, find_setting, is_annotation};
use crate::client::import::table::{CsvTable, Row, normalize_name};

const REQUIRED_COLUMNS: [&str; 4] = ["id", "name", "price", "currency"];
/// A row with this many setting names is the header.
const HEADER_SETTINGS_MIN: usize = 3;

/// A column that holds a setting.
pub(super) struct Column {
    pub index: usize,
    /// The normalized header.
    pub name: String,
    pub setting: Setting,
}

impl Column {
    /// Whether both columns set the same field, or one sets a part of the other's.
    fn overlaps_with(&self, other: &Self) -> bool {
        self.is_within(other) || other.is_within(self)
    }

    fn is_within(&self, other: &Self) -> bool {
        let [path, other_path] = [self, other].map(|column| normalize_name(&column.setting.path));
        path == other_path || path.split_once('.').is_some_and(|(parent, _)| parent == other_path)
    }
}

pub(super) struct Header {
    pub row: Row,
    pub columns: Vec<Column>,
}

impl Header {
    /// Selects the separator that gives the earliest header.
    pub fn find_in_text(text: &str) -> Option<(CsvTable<'_>, Self)> {
        let tables = CsvTable::list_candidates(text).into_iter();
        let headers = tables.filter_map(|table| {
            Some((table, table.read_leading_rows().into_iter().find_map(Self::from_row)?))
        });
        headers.min_by_key(|(_, header)| header.row.number)
    }

    fn from_row(row: Row) -> Option<Self> {
        let columns = row.iter_values().filter_map(|(index, cell)| parse_column(index, cell));
        let mut header = Self { columns: columns.collect(), row };
        if header.columns.len() < HEADER_SETTINGS_MIN {
            return None;
        }
        let scopes: Vec<_> =
            header.columns.iter().map(|column| header.resolve_scope(column)).collect();
        for (column, scope) in header.columns.iter_mut().zip(scopes) {
            column.setting.scope = scope;
        }
        Some(header)
    }

    /// `name` is the sale's beside `variant_name`, and the variant's beside `sale_name`.
    fn resolve_scope(&self, column: &Column) -> Scope {
        let has_counterpart = |scope| {
            let mut columns = self.columns.iter();
            columns.any(|other| other.setting.scope == scope && other.overlaps_with(column))
        };
        if column.setting.scope != Scope::SaleOrVariant {
            column.setting.scope
        } else if !self.has_variant_rows() || has_counterpart(Scope::Variant) {
            Scope::Sale
        } else if has_counterpart(Scope::Sale) {
            Scope::Variant
        } else {
            Scope::SaleOrVariant
        }
    }

    /// Whether a row is a variant, as opposed to a whole sale.
    pub fn has_variant_rows(&self) -> bool {
        self.find_column(Scope::Variant, "id").is_some()
    }

    /// The column that may hold the setting `path` of `scope`.
    pub fn find_column(&self, scope: Scope, path: &str) -> Option<&Column> {
        self.columns.iter().find(|Column { setting, .. }| {
            let is_shared = setting.scope == Scope::SaleOrVariant && scope != Scope::Group;
            setting.path == path && (setting.scope == scope || is_shared)
        })
    }

    /// Empty if there is no such column.
    pub fn get_cell<'a>(&self, row: &'a Row, scope: Scope, path: &str) -> &'a str {
        self.find_column(scope, path).map_or("", |column| row.get_cell(column.index))
    }

    pub fn list_errors(&self) -> Vec<String> {
        let is_present = |path: &str| {
            self.find_column(Scope::Sale, path).is_some()
                || (path == "price" && self.find_column(Scope::Variant, path).is_some())
        };
        let missing = REQUIRED_COLUMNS.iter().filter(|path| !is_present(path));
        let missing = missing.map(|path| format!("there is no column {path}"));
        let names = self.row.iter_values().map(|(_, cell)| normalize_name(cell));
        let unknown = names
            .filter(|name| !name.is_empty() && !is_annotation(name) && find_setting(name).is_none())
            .map(|name| describe_unknown_column(&name));
        let misplaced = self.columns.iter().filter_map(|column| {
            Some(format!("column {:?} {}", column.name, self.find_column_error(column)?))
        });
        missing.chain(unknown).chain(misplaced).collect()
    }

    fn find_column_error(&self, column: &Column) -> Option<String> {
        let Setting { scope, path, .. } = &column.setting;
        let duplicate = self.columns.iter().find(|other| {
            other.setting.scope == *scope
                && column.is_within(other)
                && (other.index < column.index || !other.is_within(column))
        });
        if let Some(other) = duplicate {
            Some(format!("is given twice: see column {}, {:?}", other.index + 1, other.name))
        } else if *scope != Scope::Sale && !self.has_variant_rows() {
            Some("requires a column variant, with each row's variant id".into())
        } else if *scope == Scope::Group && self.find_column(Scope::Group, "id").is_none() {
            Some("requires a column group, with each row's group id".into())
        } else if self.has_variant_rows() && matches!(&**path, "variants" | "groups") {
            Some("cannot be combined with the column variant".into())
        } else {
            None
        }
    }

    pub fn list_ignored_columns(&self) -> Vec<String> {
        let ignored =
            self.row.iter_values().filter(|(_, cell)| is_annotation(&normalize_name(cell)));
        ignored.map(|(_, cell)| format!("{cell:?}")).collect()
    }
}

fn parse_column(index: usize, cell: &str) -> Option<Column> {
    let name = normalize_name(cell);
    let mut setting = find_setting(&name)?;
    // A key keeps its spelling after a lower-case `product.`.
    if let Some(offset) = cell.to_ascii_lowercase().find("product.")
        && cell[offset..].starts_with("product.")
    {
        setting.path = cell[offset..].into();
    }
    Some(Column { index, name, setting })
}

fn describe_unknown_column(name: &str) -> String {
    if matches!(name, "sale_price" | "campaign_price") {
        format!("column {name:?} is ambiguous; name the price that buyers pay \"price\"")
    } else {
        format!("column {name:?} is not a setting of a sale; to ignore it, start its header with #")
    }
}
