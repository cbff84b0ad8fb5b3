//! Exports a paginated list as CSV.

use std::{borrow::Cow, collections::HashMap, io::Write};

use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::ApiClient;

// Users read columns by position, so a new one goes last.
#[rustfmt::skip]
pub const ORDER_COLUMNS: &[&str] = &[
    "order_no", "sale", "variant", "user", "quantity", "unit_price", "amount", "currency", "status",
    "created_at", "expires_at", "paid_at", "refunded_at", "refunded_quantity", "refunded_amount",
    "metadata", "lines",
];
#[rustfmt::skip]
pub const PAYMENT_COLUMNS: &[&str] = &[
    "order_no", "sale", "payment_id", "amount", "currency", "outcome", "reason", "received_at",
    "settled_at", "extra_amount", "split",
];
#[rustfmt::skip]
pub const REFUND_COLUMNS: &[&str] = &[
    "order_no", "sale", "user", "refund_no", "refund_id", "quantity", "amount", "currency",
    "restock", "created_at", "lines",
];

/// Includes the full-width forms, which East Asian spreadsheets also accept.
const FORMULA_PREFIXES: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

#[derive(Deserialize)]
struct Page {
    /// Values stay in their source text, so that no number in `metadata` passes through a float.
    data: Vec<HashMap<String, Box<RawValue>>>,
    next: Option<String>,
}

pub async fn export_list(
    client: &ApiClient,
    list_path: &str,
    filters: &[(&str, &Option<String>)],
    columns: &[&str],
    output: impl Write,
) -> Result<()> {
    let fetch_page = async |after: Option<String>| {
        let mut query = form_urlencoded::Serializer::new(String::new());
        let parameters = filters.iter().copied().chain([("after", &after)]);
        query.extend_pairs(parameters.filter_map(|(name, value)| Some((name, value.as_ref()?))));
        client
            .get_json::<Page>(&format!(
                "{list_path}?{}",
                query.append_pair("limit", "1000").finish()
            ))
            .await
    };
    let mut page = fetch_page(None).await?;
    let mut csv = csv::Writer::from_writer(output);
    csv.write_record(columns)?;
    loop {
        for row in &page.data {
            for &column in columns {
                csv.write_field(format_cell(row.get(column).map_or("null", |json| json.get()))?)?;
            }
            csv.write_record(None::<&[u8]>)?;
        }
        match page.next {
            None => return Ok(csv.flush()?),
            next => page = fetch_page(next).await?,
        }
    }
}

fn format_cell(json: &str) -> Result<String> {
    Ok(if json == "null" {
        String::new()
    } else if json.starts_with('"') {
        escape_formulas(&serde_json::from_str::<String>(json)?).into()
    } else {
        // An equal JSON value without the characters after which a spreadsheet may start a cell.
        json.replace(['\t', '\r', '\n'], " ").replace(';', r"\u003b")
    })
}

/// Inserts `'` before text that a spreadsheet could evaluate as a formula: at the start, and after
/// a `;`, tab or line break, where a spreadsheet with another separator starts a cell.
fn escape_formulas(text: &str) -> Cow<'_, str> {
    let is_formula = |part: &str| {
        part.trim_start_matches(|character: char| {
            character.is_whitespace() || character.is_control() || character == '"'
        })
        .starts_with(FORMULA_PREFIXES)
    };
    let parts = || text.split_inclusive([';', '\t', '\r', '\n']);
    if !parts().any(is_formula) {
        return text.into();
    }
    parts()
        .flat_map(|part| [if is_formula(part) { "'" } else { "" }, part])
        .collect::<String>()
        .into()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn json_cell_keeps_its_value_and_cannot_start_a_formula() {
        let json = "{\"note\": \"a;=1+1\", \"delta\":\n-1, \"id\": 4200001234202701040123456789}";
        let cell = format_cell(json).unwrap();
        assert_eq!(cell.parse::<Value>().unwrap(), json.parse::<Value>().unwrap());
        assert!(cell.contains("4200001234202701040123456789"), "{cell}");
        assert_eq!(escape_formulas(&cell), cell);
    }
}
