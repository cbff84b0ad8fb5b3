//! Selects the separator, header row and column of a file of codes.

use std::cmp::Reverse;

use anyhow::{Context, Result, bail, ensure};

use crate::client::import::{
    static_regex::static_regex,
    table::{CsvTable, Row, normalize_name},
};

pub enum CodeColumn {
    /// The header `code`, or else the only header that contains `code` or `码`.
    Default,
    /// `--column`.
    Named(String),
    /// `--no-header`.
    First,
}

pub(super) struct CodeFileLayout<'a> {
    table: CsvTable<'a>,
    pub header: Option<Row>,
    /// The non-empty rows above `header`.
    pub title_rows: Vec<Row>,
    pub column_index: usize,
    /// For the summary, if the header or a title row could have been a code.
    pub notice: Option<String>,
}

impl CodeFileLayout<'_> {
    /// Skips repetitions of the header, which concatenated files contain.
    pub fn iter_data_rows(&self) -> impl Iterator<Item = Row> {
        self.table.iter_rows().filter(|row| {
            let header = self.header.as_ref();
            header.is_none_or(|header| row.number > header.number && !row.has_same_cells(header))
        })
    }
}

/// A row with at least one cell that matches the `CodeColumn`.
struct HeaderMatch {
    row_index: usize,
    column_indexes: Vec<usize>,
    is_exact: bool,
}

pub(super) fn find_layout<'a>(text: &'a str, column: &CodeColumn) -> Result<CodeFileLayout<'a>> {
    let tables = CsvTable::list_candidates(text).map(|table| (table, table.read_leading_rows()));
    let column_name = match column {
        CodeColumn::Default => None,
        CodeColumn::Named(name) => Some(normalize_name(name)),
        CodeColumn::First => {
            let widest = tables.iter().min_by_key(|(_, rows)| Reverse(count_separators(rows)));
            let (table, _) = *widest.expect("there is a table for each separator");
            table.validate_quotes()?;
            let title_rows = Vec::new();
            return Ok(CodeFileLayout {
                table,
                header: None,
                title_rows,
                column_index: 0,
                notice: None,
            });
        }
    };
    let (table, rows, header) = tables
        .iter()
        .filter_map(|(table, rows)| Some((*table, rows, find_header(rows, column_name.as_deref())?)))
        .min_by_key(|(_, rows, header)| {
            let width = rows[header.row_index].count_values();
            Reverse((header.is_exact, width, count_separators(rows)))
        })
        .with_context(|| match column {
            CodeColumn::Named(name) => format!("no header row has the --column {name:?}"),
            CodeColumn::Default | CodeColumn::First => "no header contains \"code\" or \"码\"; give --column NAME, or --no-header if every row is a code".into(),
        })?;
    table.validate_quotes()?;
    validate_single_column(&rows[header.row_index], &header)?;
    if !header.is_exact {
        validate_single_header(rows, &header)?;
    }
    Ok(CodeFileLayout {
        table,
        header: Some(rows[header.row_index].clone()),
        title_rows: rows[..header.row_index].to_vec(),
        column_index: header.column_indexes[0],
        notice: format_notice(rows, &header),
    })
}

fn count_separators(rows: &[Row]) -> usize {
    rows.iter().map(|row| row.cells.len() - 1).sum()
}

fn find_header(rows: &[Row], column_name: Option<&str>) -> Option<HeaderMatch> {
    let matches = (0..rows.len()).filter_map(|row_index| match_row(rows, row_index, column_name));
    matches
        .reduce(|earlier, later| if is_title_of(rows, &earlier, &later) { later } else { earlier })
}

fn match_row(rows: &[Row], row_index: usize, column_name: Option<&str>) -> Option<HeaderMatch> {
    let find_columns = |is_match: &dyn Fn(&str) -> bool, is_exact| {
        let matches = rows[row_index].iter_values().filter(|(_, cell)| is_match(cell));
        let column_indexes: Vec<_> = matches.map(|(index, _)| index).collect();
        (!column_indexes.is_empty()).then_some(HeaderMatch { row_index, column_indexes, is_exact })
    };
    let exact = find_columns(&|cell| normalize_name(cell) == column_name.unwrap_or("code"), true);
    if column_name.is_some() {
        exact
    } else {
        exact.or_else(|| find_columns(&mentions_code, false))
    }
}

/// A cell with a digit never matches, so that `CODE-001` is not taken for a header.
fn mentions_code(cell: &str) -> bool {
    !has_digit(cell) && (cell.contains(['码', '碼']) || cell.to_lowercase().contains("code"))
}

fn has_digit(cell: &str) -> bool {
    cell.contains(char::is_numeric)
}

/// Distinguishes `WELCOME` and `1234 5678` from prose. It never rejects a data row.
fn could_be_code(cell: &str) -> bool {
    static_regex!(r"^(?:[[:graph:]--:]+|[A-Z0-9 -]+)$").is_match(cell)
}

/// Whether `later` is the header, and `earlier` a title that mentions codes.
fn is_title_of(rows: &[Row], earlier: &HeaderMatch, later: &HeaderMatch) -> bool {
    let column_index = earlier.column_indexes[0];
    let later_row = &rows[later.row_index];
    let rows_between = &rows[earlier.row_index + 1..later.row_index];
    let would_drop_code = has_digit(later_row.get_cell(column_index))
        || rows_between.iter().any(|row| could_be_code(row.get_cell(column_index)));
    if would_drop_code || (earlier.is_exact && !later.is_exact) {
        return false;
    }
    let width = later_row.count_values();
    let is_wider = rows[..later.row_index].iter().all(|row| row.count_values() < width);
    is_wider || (later.is_exact && !earlier.is_exact && width == 1)
}

fn validate_single_column(row: &Row, header: &HeaderMatch) -> Result<()> {
    let describe_column = |&index: &usize| {
        let name = row.get_cell(index);
        // In a file without a header, these cells are codes.
        let is_secret =
            could_be_code(name) && !static_regex!(r"(?:^|[a-z_])[Cc]ode").is_match(name);
        if is_secret { format!("column {}", index + 1) } else { format!("{name:?}") }
    };
    ensure!(
        header.column_indexes.len() == 1,
        "row {} has several code headers: {}; select one with --column NAME, or rename the others",
        row.number,
        header.column_indexes.iter().map(describe_column).collect::<Vec<_>>().join(", "),
    );
    Ok(())
}

/// An inexact match may be a title above the header, or a code in a file without a header.
fn validate_single_header(rows: &[Row], header: &HeaderMatch) -> Result<()> {
    let column_index = header.column_indexes[0];
    let header_row = &rows[header.row_index];
    let name = header_row.get_cell(column_index);

    let is_bare_word =
        header_row.count_values() == 1 && could_be_code(name) && !name.contains([' ', '_']);
    let mut rows_above = rows[..header.row_index].iter();
    let code_above =
        rows_above.find(|row| is_bare_word && could_be_code(row.get_cell(column_index)));

    let header_name = static_regex!(
        r"(?i)(?:^|[\s_])codes?$|[码碼]$|^(?:voucher|coupon|pin|serial|serial number|token|key|ticket|gutschein)s?$|^(?:序列号|卡密|券号|优惠券)$"
    );
    let could_be_header = |row: &&Row| {
        let has_header_name = row.cells.iter().any(|cell| header_name.is_match(cell))
            && !row.cells.iter().any(|cell| has_digit(cell));
        !row.has_same_cells(header_row)
            && (has_header_name || mentions_code(row.get_cell(column_index)))
    };
    let header_below = rows[header.row_index + 1..].iter().find(could_be_header);

    if let Some(other_row) = code_above.or(header_below) {
        bail!(
            "the header is ambiguous: see rows {} and {}; give --column NAME, or --no-header if every row is a code",
            header_row.number.min(other_row.number),
            header_row.number.max(other_row.number),
        );
    }
    Ok(())
}

fn format_notice(rows: &[Row], header: &HeaderMatch) -> Option<String> {
    let column_index = header.column_indexes[0];
    let mut rows_above = rows[..header.row_index].iter();
    let may_skip_code = rows_above.any(|row| could_be_code(row.get_cell(column_index)));
    (may_skip_code || !header.is_exact).then(|| {
        let row_number = rows[header.row_index].number;
        format!("read column {}, below the header in row {row_number}", column_index + 1)
    })
}
