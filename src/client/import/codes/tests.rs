use super::*;

fn parse_text(text: &str, column: &CodeColumn) -> Result<ParsedCodes> {
    parse_codes(text, &"lucky".parse().unwrap(), column)
}

#[track_caller]
fn assert_codes(text: &str, column: &CodeColumn, expected: &[&str]) {
    let parsed = parse_text(text, column).unwrap_or_else(|error| panic!("{text:?}: {error}"));
    assert_eq!(parsed.codes, expected, "{text:?}");
}

#[track_caller]
fn assert_error(text: &str, column: &CodeColumn, expected: &str) -> String {
    let Err(error) = parse_text(text, column) else { panic!("{text:?} was accepted") };
    let message = error.to_string();
    assert!(message.contains(expected), "{text:?}: {message}");
    message
}

#[test]
fn table_layouts_give_the_same_codes() {
    for text in [
        "code\nA1\nB2",
        "Coupon Code\r\nA1\r\n\r\nB2\r\n",
        "兑换码\rA1\rB2\r",
        "```csv\ncode\nA1\nB2\n```\n",
        "code,\nA1,\nB2,,\n",
        "code\nA1,\nB2;\n",
        "Coupon Code;\nA1;\nB2;\n",
        "sep=;\nNo;Coupon Code;Note\n1;A1;a, b, c\n2;B2;code sent\n",
        "Postcode\tCODE\n8000\tA1\n8001\tB2\n",
        "no, code\n1, \"A1\"\n2, B2\u{200b}\n",
        "Promo codes 2027\ncode\nA1\nB2\n",
        "Codes\n\ncode\nA1\n\u{feff}Code\nB2\n",
        "Voucher codes\nExported on 8 January\ncode\nA1\nB2\n",
        "Codes,,\n,,\nNo,Code,Note\n1,A1,\"a\n\"\"b\"\"\"\n2,B2\n",
        "Codes, spring\nNo|Coupon Code\n1|A1\n2|B2\n",
        "Coupon Code,Type\nA1,code\nB2,code\n",
    ] {
        assert_codes(text, &CodeColumn::Default, &["A1", "B2"]);
    }
}

#[test]
fn missing_or_ambiguous_header_names_both_flags() {
    for text in [
        "2027\nK7QZ11223344\nK7QZ55667788\n",
        "CODE-001\nCODE-002\n",
        "CODE-AB\nCODE-CD\n",
        "K7QZ\nXCODEQ\nW8RT\n",
        "Voucher codes\nCoupon Code\nK7QZ\n",
        "Voucher codes\nVoucher\nK7QZ\n",
        "Voucher codes,Spring\nno,code\n1,K7QZ\n",
        "Codes\nK7QZ\ncode\nW8RT\n",
        "Codes\nK7QZ\nNo,Code\n1,W8RT\n",
        "",
    ] {
        let message = assert_error(text, &CodeColumn::Default, "--column");
        assert!(message.contains("--no-header") && !message.contains("K7QZ"), "{message}");
    }
}

#[test]
fn several_matching_headers_require_a_column_name() {
    let text = "Barcode,Coupon Code\n4006381333931,A1\n";
    assert_error(text, &CodeColumn::Default, "\"Barcode\", \"Coupon Code\"");
    assert_error("CODE-AB,CODE-CD\n", &CodeColumn::Default, "column 1, column 2");
    assert_codes(text, &CodeColumn::Named("coupon code".into()), &["A1"]);
    assert_codes("Codes\nPIN 2027\nA1\n", &CodeColumn::Named("PIN 2027".into()), &["A1"]);
    assert_error(text, &CodeColumn::Named("PIN".into()), "--column \"PIN\"");
}

#[test]
fn header_that_could_hide_a_code_is_reported() {
    let get_notice = |text| parse_text(text, &CodeColumn::Default).unwrap().header_notice;
    assert_eq!(get_notice("PROMOCODE\nA1\n").unwrap(), "read column 1, below the header in row 1");
    assert!(get_notice("A1\ncode\nB2\n").is_some());
    assert_eq!(get_notice("Batch 7\ncode\nB2\n"), None);
}

#[test]
fn no_header_reads_a_single_column() {
    for text in ["CODE-001\nVIP\n", "CODE-001,\nVIP,\n", "sep=;\nCODE-001;;\nVIP;;\n"] {
        assert_codes(text, &CodeColumn::First, &["CODE-001", "VIP"]);
    }
    for text in ["A1,B2\n", "A1;B2\n", "A1\tB2\n"] {
        assert_error(text, &CodeColumn::First, "row 1, column code: is followed by a cell");
    }
    assert_error("code\nA1\n", &CodeColumn::First, "row 1, column code: is a header");
}

#[test]
fn codes_may_have_any_length_and_shape() {
    let codes = "SAVE10|WELCOME|VIP|PROMOCODE|TOTAL10|SUM-2027|SUMMER|1E10|12E-345|00123|1234 5678 9012|#WIN1|$5OFF|春节快乐|15";
    let codes: Vec<_> = codes.split('|').collect();
    assert_codes(&format!("code\n{}", codes.join("\n")), &CodeColumn::Default, &codes);
    assert_codes("code\n=\"007\"\n'008\n", &CodeColumn::Default, &["007", "008"]);
}

#[test]
fn generated_values_are_rejected_without_being_quoted() {
    for (cells, expected) in [
        ("#VALUE!|#N/A|#DIV/0!|#NAME?|#WERT!|#¡VALOR!|#Н/Д|#ARVO!|####|Err:502|NaN", "error value"),
        ("48213977.0|48213977,00|1,234,567|12,34,567|1'234|1 234,50|$25|25 €|15%", "formatted"),
        ("1.23E+11|1,23e+11|1E+15", "rounded"),
        (
            "Totals|TOTAL|Grand Total|Subtotal|Total: 1|Total 2 codes|Summe|合计：2|共2条|(2 rows)",
            "totals",
        ),
        ("A\u{7}1|A\u{200b}1|A\n1", "control"),
        ("Coupon Code|Gift Card Code|giftCode|兑换码", "is a header"),
        ("-----|...", "no letter or digit"),
        ("# end of list|Exported: 8 January", "is a comment"),
    ] {
        for cell in cells.split('|') {
            let text = format!("code\nA1\n\"{cell}\"\n");
            let message = assert_error(&text, &CodeColumn::Default, expected);
            assert!(message.contains("row 3") && !message.contains(cell), "{message}");
        }
    }
}

#[test]
fn malformed_rows_are_rejected_by_number() {
    for (text, expected) in [
        ("no,code\n1,A1\nCount,1\n", "row 3, column code: is in a totals row"),
        ("no,code\r\n\r\n1,\r\n", "row 3, column code: is empty"),
        ("code\nA1\nB2,code sent\n", "row 3, column code: is followed by a cell"),
        ("code,\n48213977,0\n", "row 2, column code: is followed by a cell"),
        ("Spring\ncode\nA1\nSpring\ncode\nB2\n", "row 4, column code: repeats row 1"),
        ("code,note\nA1,\"a\nA2,b\n", "row 2, column 2: has an unclosed quote"),
        ("code,note\nA1,\"a\nA2,\"b\nA3,c\n", "row 2, column 2: has an unclosed quote"),
    ] {
        assert_error(text, &CodeColumn::Default, expected);
    }
}

#[test]
fn duplicates_are_compared_after_unicode_case_folding() {
    let text = "code\nGRÜN-7\ngrün-7\nＡＢ１２\nab12\nGRUN-7\n";
    let parsed = parse_text(text, &CodeColumn::Default).unwrap();
    assert_eq!(parsed.codes, ["GRÜN-7", "ＡＢ１２", "GRUN-7"]);
    assert_eq!(parsed.duplicate_rows, [(3, 2), (5, 4)]);
}
