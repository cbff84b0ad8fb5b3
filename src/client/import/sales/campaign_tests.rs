//! Files with one row for each variant.

use serde_json::{Value, json};

use super::{SalesOptions, SalesTable, tests::parse_bodies};

/// Parses the sale `s`, whose own cells are merged over `rows`.
fn parse_merged(columns: &str, rows: &[&str]) -> anyhow::Result<Value> {
    let text = format!("id,name,currency,{columns}\ns,Sale,EUR,{}", rows.join("\n,,,"));
    Ok(parse_bodies(&text)?.remove(0))
}

/// Parses the sale `s`, whose own cells are repeated on each of `rows`.
fn parse_repeated(columns: &str, rows: &[&str]) -> anyhow::Result<Value> {
    let text = format!("id,name,currency,{columns}\ns,Sale,EUR,{}", rows.join("\ns,Sale,eur,"));
    Ok(parse_bodies(&text)?.remove(0))
}

#[track_caller]
fn assert_error<T: std::fmt::Debug>(result: anyhow::Result<T>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(expected), "expected {expected:?} in {message}");
}

#[test]
fn merged_and_repeated_cells_give_the_same_campaign() {
    let columns = "Limit per user,Variant,Variant Name,SKU,Price,Stock,Max Units,Group,Group Stock";
    let merged = ["4,adult,Adult,007,80,,,hall,500", ",child,,,40,,50,hall,", ",mug,,,9.90,7,,,"];
    let repeated =
        ["4,adult,Adult,007,80,,,hall,500", "4,child,,008,40,,50,hall,500", "4,mug,,,9.90,7,,,"];
    let mut expected = json!({
        "name": "Sale", "currency": "EUR", "price": "9.90", "limit_per_user": 4,
        "groups": [{"id": "hall", "stock": 500}],
        "variants": [
            {"id": "adult", "name": "Adult", "product": {"sku": "007"}, "price": "80", "group": "hall"},
            {"id": "child", "product": {"sku": "008"}, "price": "40", "max_units": 50, "group": "hall"},
            {"id": "mug", "price": "9.90", "stock": 7},
        ],
    });
    assert_eq!(parse_repeated(columns, &repeated).unwrap(), expected);
    expected["variants"][1].as_object_mut().unwrap().remove("product");
    assert_eq!(parse_merged(&columns.replace("SKU", "Variant SKU"), &merged).unwrap(), expected);
    assert_error(parse_merged(columns, &merged), "rename the column to sale_sku or variant_sku");
}

#[test]
fn single_price_is_the_sale_price() {
    let expected = json!([{"id": "a", "stock": 1}, {"id": "b", "stock": 2}]);
    for rows in [["a,1,9.90", "b,2,"], ["a,1,9.90", "b,2,€9.9"]] {
        let body = parse_merged("variant,stock,price", &rows).unwrap();
        assert_eq!((&body["price"], &body["variants"]), (&json!("9.90"), &expected));
    }
}

#[test]
fn prefixed_column_decides_the_scope_of_its_counterpart() {
    let text = "sale,sale_name,name,currency,price,variant_price,variant,stock,variant_product.Size\n\
                s,Sale,Small,EUR,9,,a,1,S\n,,Large,,,12,b,2,L";
    let expected = json!({"name": "Sale", "currency": "EUR", "price": "9", "variants": [
        {"id": "a", "name": "Small", "stock": 1, "product": {"Size": "S"}},
        {"id": "b", "name": "Large", "stock": 2, "product": {"Size": "L"}, "price": "12"},
    ]});
    assert_eq!(parse_bodies(text).unwrap(), [expected]);
}

#[test]
fn row_without_a_variant_describes_the_sale() {
    let text = "id,name,currency,price,limit_per_user,variant,stock\n\
                s,Sale,EUR,9,3,,\n,Small,,9,1,a,1\nmug,Mug,EUR,5,,,8\ns,Large,,12,,b,2";
    let campaign = json!({
        "name": "Sale", "currency": "EUR", "price": "9", "limit_per_user": 3, "variants": [
            {"id": "a", "name": "Small", "stock": 1, "limit_per_user": 1},
            {"id": "b", "name": "Large", "stock": 2, "price": "12"},
        ],
    });
    let plain_sale = json!({"name": "Mug", "currency": "EUR", "price": "5", "stock": 8});
    assert_eq!(parse_bodies(text).unwrap(), [campaign, plain_sale]);
}

#[test]
fn number_and_date_formats_come_from_variant_and_group_columns() {
    let text = "id;name;currency;variant;variant_price;group;group_stock;group_starts_at;variant_ends_at\n\
                s;Sale;EUR;a;9;g;5.000;01.03.2027;\n;;;b;9,90 EUR;g;5000;1.3.2027;25.03.2027";
    let expected = json!([{"id": "g", "stock": 5000, "starts_at": "2027-03-01T00:00:00Z"}]);
    assert_eq!(parse_bodies(text).unwrap()[0]["groups"], expected);
}

#[test]
fn conflicting_or_ambiguous_rows_are_rejected_by_number() {
    for (columns, rows, expected) in [
        ("", "a,9,1|a,9,2", "row 3, column variant: a is also in row 2"),
        ("", "a,9,1|,9,2", "row 3, column variant: is empty"),
        ("", ",9,1|b,9,2", "row 2, column variant: is empty, but the row has a stock"),
        ("", "a,9,1|b c,9,2", "row 3, column variant: must be"),
        ("", "a,9,1|b,8,1|c,,1", "row 4, column price: is empty"),
        ("", "a,9,1|b,9.9999,1", "row 3, column price: EUR has 2"),
        ("", "a,9,1|Total,,1", "row 3: is a totals row"),
        ("max_units", "a,9,1|b,9,1,5", "row 3, column max_units: is only for"),
        ("variant_limit_per_user", "a,9,1|b,9,1,0", "row 3, column variant_limit_per_user: must"),
        ("paused", "a,9,1|b,9,1,yes", "row 3, column paused: could be for the sale or for this"),
        (
            "limit_per_user",
            "a,9,1,2|b,9,1,3",
            r#"row 3, column limit_per_user: "3" differs from "2" in row 2"#,
        ),
        ("limit_per_user", "a,9,1,2|b,9,1,3", "rename it to variant_limit_per_user"),
        ("max_per_order", "a,9,1|b,9,1,3", "row 3, column max_per_order: is not in row 2"),
        (
            "group,group_stock",
            "a,9,,g,5|b,9,,g,6",
            r#"row 3, column group_stock: "6" differs from "5" in row 2"#,
        ),
        (
            "group,group_stock",
            "a,9,,g,5|b,9,,G,5",
            r#"row 3, column group: "G" differs from "g" in row 2"#,
        ),
        (
            "group,group_stock",
            "a,9,,g,5|b,9,2,g,",
            "row 3, column stock: cannot be given in a group with stock",
        ),
        (
            "group,group_stock",
            "a,9,1|b,9,1,,5",
            "row 3, column group: is empty, but the row has a group_stock",
        ),
        ("group,group_stock", "a,9,,g,5|b,9,,,", "row 3, column group: is empty below"),
        ("group,group_limit_per_user", "a,9,1,g,1|b,9,1,,", "row 3, column group: is empty below"),
        (
            "group,group_limit_per_user",
            "a,9,1,g,|b,9,1,g,0",
            "row 3, column group_limit_per_user: must",
        ),
        (
            "group,group_name",
            "a,9,1,shoe,Shoe|b,9,1,sheo,",
            "row 3, column group: sheo is an unknown group",
        ),
        ("group_stock", "a,9,1", "requires a column group"),
        ("variant_id", "a,9,1", r#""variant_id" is given twice"#),
        ("variants", "a,9,1", "cannot be combined"),
        ("Sale Price", "a,9,1,5", r#""sale_price" is ambiguous"#),
    ] {
        let rows = Vec::from_iter(rows.split('|'));
        assert_error(parse_merged(&format!("variant,price,stock,{columns}"), &rows), expected);
    }
    assert_error(parse_merged("price,stock,group", &["9,1,g"]), "requires a column variant");
}

#[test]
fn value_in_the_first_row_alone_is_ambiguous_if_the_name_is_repeated() {
    let rows = ["a,9,1,yes", "b,9,1,"];
    assert_eq!(parse_merged("variant,price,stock,paused", &rows).unwrap()["paused"], true);
    assert_error(parse_repeated("variant,price,stock,paused", &rows), "since row 3 has none");
}

#[test]
fn missing_name_is_reported_before_an_ambiguous_column() {
    let text = "id,name,currency,paused,variant,price,stock\ns,,EUR,yes,a,9,1\n,,,,b,9,1";
    assert_error(parse_bodies(text), "row 2, column name: is required");
}

#[test]
fn null_group_ends_a_group_of_one_row() {
    let body = parse_merged("variant,price,stock,group", &["a,9,1,g", "b,9,1,NULL"]).unwrap();
    assert_eq!(body["variants"][1], json!({"id": "b", "stock": 1}));
}

#[test]
fn every_invalid_variant_is_reported() {
    let error = parse_merged("variant,price,stock", &["a,9,", "b,9,1", "c,9,"]).unwrap_err();
    let expected = "nothing was imported:\n  row 2, column stock: is required\n  row 4, column stock: is required";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn variant_count_is_limited() {
    let rows: Vec<_> = (0..2001).map(|index| format!("v{index},9,1")).collect();
    let rows: Vec<_> = rows.iter().map(String::as_str).collect();
    let body = parse_merged("variant,price,stock", &rows[..2000]).unwrap();
    assert_eq!(body["variants"][1999]["id"], "v1999");
    let expected = "row 2: the sale s has 2001 variants, which must be at most 2000";
    assert_error(parse_merged("variant,price,stock", &rows), expected);
}

#[test]
fn default_buyer_limit_is_detected_beside_a_variant_limit() {
    for (sale_limit, expected) in [("", true), ("null", false), ("5", false)] {
        let text = format!(
            "id,name,currency,price,variant,stock,variant_limit_per_user,limit_per_user\n\
             s,Sale,EUR,9,a,5,2,{sale_limit}"
        );
        let table = SalesTable::parse_text(&text).unwrap();
        let requests = table.build_requests(SalesOptions::default()).unwrap();
        assert_eq!(requests[0].has_hidden_buyer_limit(), expected, "{sale_limit:?}");
    }
}
