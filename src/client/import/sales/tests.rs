use jiff::tz::Offset;
use serde_json::Value;

use super::*;

/// The request body of each sale in `text`.
pub(super) fn parse_bodies(text: &str) -> Result<Vec<Value>> {
    let options = SalesOptions { utc_offset: Some(Offset::UTC), ..Default::default() };
    let table = SalesTable::parse_text(text)?;
    let requests = table.build_requests(options)?;
    Ok(requests.iter().map(|request| request.encode_body().parse().unwrap()).collect())
}

/// Parses `rows` under a header with the usual columns and `extra_columns`.
fn parse_rows(extra_columns: &str, rows: &str) -> Result<Vec<Value>> {
    parse_bodies(&format!("id;name;price;currency;stock;{extra_columns}\n{rows}"))
}

#[test]
fn decimal_mark_comes_from_any_row() {
    let parsed = parse_rows("", "a;Mug;9;EUR;5.000\nb;Cap;9,90 EUR;EUR;1").unwrap();
    assert_eq!(parsed[0]["stock"], 5000);
}

#[test]
fn date_order_comes_from_any_column() {
    let parsed = parse_rows("starts_at;ends_at", "a;Mug;9;EUR;5;01.03.2027;25.03.2027").unwrap();
    assert_eq!(parsed[0]["starts_at"], "2027-03-01T00:00:00Z");
}

#[test]
fn annotation_columns_are_ignored() {
    let text = "id;name;price;currency;stock;Notes;备注;# owner\na;Mug;9;EUR;5;#N/A;x;y";
    let ignored_columns = SalesTable::parse_text(text).unwrap().header.list_ignored_columns();
    assert_eq!(ignored_columns, ["\"Notes\"", "\"备注\"", "\"# owner\""]);
    assert_eq!(parse_bodies(text).unwrap()[0].as_object().unwrap().len(), 4);
}

#[test]
fn repeated_header_is_skipped() {
    let rows = "a;Mug;9;EUR;5\nID;Name;Price;Currency;Stock\nb;Cap;9;EUR;5";
    assert_eq!(parse_rows("", rows).unwrap().len(), 2);
}

#[test]
fn errors_name_their_cause() {
    for (extra_columns, rows, expected) in [
        ("", "a;Mug;9.90;CHF;5.000", "row 2, column stock: 5.000 is ambiguous"),
        ("", "a;Mug;9;CHF;5.000", "--decimal-mark"),
        ("", "a;#REF!;9;CHF;5", "column name: is a spreadsheet's error value"),
        ("", "a;Mug;9;CHF;5\nTotal;;;;5", "row 3: is a totals row"),
        ("starts_at", "a;Mug;9;CHF;5;01.03.2027", "--date-order"),
        (
            "variants",
            r#"a;Mug;9;CHF;;[{"id": "s", "group": "x", "stock": 1}]"#,
            "row 2, column variants[0].group: `x` is not a group",
        ),
        ("limit_per_usr", "", "start its header with #"),
        ("product;product.sku", "", "\"product.sku\" is given twice"),
    ] {
        let message = parse_rows(extra_columns, rows).err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
