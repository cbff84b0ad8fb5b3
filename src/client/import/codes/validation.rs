//! Rejects rows that hold no code. A row's validity does not depend on the other codes.

use super::header::CodeFileLayout;
use crate::client::import::{cells, errors::CellResult, static_regex::static_regex, table::Row};

pub(super) fn extract_code<'a>(row: &'a Row, layout: &CodeFileLayout<'_>) -> CellResult<&'a str> {
    let column_count = layout.header.as_ref().map_or(1, |header| header.cells.len());
    let mut cell = row.get_cell(layout.column_index);
    if column_count == 1 {
        // A single column has no separator to detect, so either may trail.
        cell = cell.trim_end_matches([',', ';']).trim_end();
    }
    let first_value = row.iter_values().next().filter(|(index, _)| *index != layout.column_index);
    if cells::is_totals_label(cell) || first_value.is_some_and(|(_, it)| cells::is_totals_label(it))
    {
        return Err("is in a totals row; delete the row".into());
    }
    let is_single_column = layout.header.as_ref().is_none_or(|header| header.count_values() == 1);
    let last_index = if is_single_column { layout.column_index } else { column_count - 1 };
    if row.iter_values().any(|(index, _)| index > last_index) {
        return Err(
            "is followed by a cell that has no header; add a header, or quote a code that contains the separator"
                .into(),
        );
    }
    if let Some(title) = layout.title_rows.iter().find(|title| title.has_same_cells(row)) {
        return Err(format!("repeats row {}, which is above the header", title.number));
    }
    parse_code(cell)
}

fn parse_code(cell: &str) -> CellResult<&str> {
    let text = cells::parse_text(cell)?;
    // `'00123` is a spreadsheet's notation for digits stored as text.
    let code = if static_regex!(r"^'[0-9]+$").is_match(text) { &text[1..] } else { text };
    let error = if code.is_empty() {
        "is empty"
    } else if is_error_or_missing_value(code) {
        cells::ERROR_VALUE_MESSAGE
    } else if is_formatted_number(code) {
        "is a formatted number; format the column as text and enter it again"
    } else if static_regex!(r"[\p{Cc}\p{Cf}\u{fffd}]").is_match(code) {
        "contains a control or invisible character"
    } else if !code.contains(char::is_alphanumeric) {
        "has no letter or digit"
    } else if static_regex!(r"^(?:#|\*|//)\s|:\s|：").is_match(code) {
        "is a comment or a label; delete the row"
    } else if is_header_name(code) {
        "is a header; select it with --column NAME, or delete the row"
    } else {
        return Ok(code);
    };
    Err(error.into())
}

/// Extends `cells::reject_error_value` to any language, and to the nulls of other exporters.
fn is_error_or_missing_value(cell: &str) -> bool {
    static_regex!(r"(?i)^(?:#[¡¿]?[\p{L}_./]+0?[!?]|nan|n/a|<na>|null|\\N|undefined)$")
        .is_match(cell)
}

/// `1E10`, `12E-345`, `00123` and `1234 5678 9012` do not match.
fn is_formatted_number(cell: &str) -> bool {
    static_regex!(
        r"(?x)^[+-]?(?:
            [0-9]+[.,][0-9]*(?:[Ee][+-]?[0-9]+)?
          | [0-9]{1,3}(?:[.,'’\u{a0}\u{202f}][0-9]{2,3})*[.,'’\u{a0}\u{202f}][0-9]{3}(?:[.,][0-9]+)?
          | [0-9]{1,3}(?:\s[0-9]{3})+[.,][0-9]+
          | \p{Sc}\s*[0-9][0-9.,'’\s]*
          | [0-9][0-9.,'’\s]*[\p{Sc}%]
        )$"
    )
    .is_match(cell)
}

/// `PROMOCODE` and `FREE-CODE` do not match.
fn is_header_name(cell: &str) -> bool {
    static_regex!(
        r"(?i)^(?:(?:(?:coupon|voucher|promo|discount|redemption)[\s_])?codes?|\p{Han}+[码碼]|(?-i:[\p{L}\s_]+(?:[\s_][Cc]|\p{Ll}C)odes?))$"
    )
    .is_match(cell)
}
