//! `seckill import codes`. Codes are bearer secrets, so no message quotes one.

mod header;
#[cfg(test)]
mod tests;
mod validation;

use std::collections::HashMap;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use reqwest::Method;
use serde_json::json;

pub use self::header::CodeColumn;
use super::{
    errors::{LISTED_ROWS_MAX, NOTHING_IMPORTED, RowError, ensure_no_errors},
    file::CsvFile,
};
use crate::{
    client::ApiClient,
    domain::{CODES_PER_CALL_MAX, Code, ItemId, ItemKey, fold_code},
};

#[derive(Default)]
struct ParsedCodes {
    /// Without duplicates.
    codes: Vec<String>,
    /// The row number of each duplicate, and of its first occurrence.
    duplicate_rows: Vec<(usize, usize)>,
    header_notice: Option<String>,
}

/// Returns the summary to print.
pub async fn import_codes(
    client: &ApiClient,
    file: &CsvFile,
    draw_id: &ItemId,
    column: &CodeColumn,
    progress_bar: &ProgressBar,
) -> Result<String> {
    let parsed = parse_codes(&file.text, draw_id, column)?;
    let path = format!("draws/{draw_id}/codes");
    let mut added_count = 0;
    for batch in progress_bar.wrap_iter(parsed.codes.chunks(CODES_PER_CALL_MAX)) {
        let response = client.send_json(Method::POST, &path, &json!({"codes": batch})).await;
        let response = response.with_context(|| {
            format!("stopped after adding {added_count} codes; it is safe to run this again")
        })?;
        added_count += response["added"].as_u64().unwrap_or(0) as usize;
    }
    Ok(format_summary(parsed, added_count))
}

fn format_summary(parsed: ParsedCodes, added_count: usize) -> String {
    let existing_count = parsed.codes.len() - added_count;
    let duplicate_count = parsed.duplicate_rows.len() + existing_count;
    let mut lines = vec![format!("{added_count} codes added, {duplicate_count} duplicates")];
    lines.extend(parsed.header_notice);
    for (row, first_row) in parsed.duplicate_rows.iter().take(LISTED_ROWS_MAX) {
        lines.push(format!("row {row} is a duplicate of row {first_row}"));
    }
    if existing_count > 0 {
        lines.push(format!("{existing_count} were in the draw already"));
    }
    lines.join("\n  ")
}

fn parse_codes(text: &str, draw_id: &ItemId, column: &CodeColumn) -> Result<ParsedCodes> {
    let layout = header::find_layout(text, column)?;
    let draw_key = ItemKey::for_draw(Default::default(), draw_id.clone());
    let mut parsed = ParsedCodes { header_notice: layout.notice.clone(), ..Default::default() };
    let mut first_row_by_code = HashMap::new();
    let mut errors = Vec::new();
    for row in layout.iter_data_rows() {
        let code = validation::extract_code(&row, &layout).and_then(|code| {
            Code::parse(&draw_key, code).map(|_| code).map_err(|error| error.to_string())
        });
        match code {
            Ok(code) => match *first_row_by_code.entry(fold_code(code)).or_insert(row.number) {
                first_row if first_row == row.number => parsed.codes.push(code.to_owned()),
                first_row => parsed.duplicate_rows.push((row.number, first_row)),
            },
            Err(error) => errors.push(RowError::for_cell(row.number, "code", error).to_string()),
        }
    }
    ensure_no_errors(&errors, NOTHING_IMPORTED)?;
    Ok(parsed)
}
