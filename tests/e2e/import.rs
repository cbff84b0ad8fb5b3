//! `seckill import`, and the export of an imported campaign. The rules for cells and headers have unit tests.

use std::fs;

use crate::{commands::start_with_key, support::*};

async fn run_import(
    deployment: &Deployment,
    arguments: &str,
    content: impl AsRef<[u8]>,
) -> ProcessOutput {
    fs::write(deployment.directory.path().join("in.csv"), content).unwrap();
    deployment.run_command(&Vec::from_iter(format!("import {arguments} in.csv").split(' '))).await
}

#[tokio::test]
async fn csv_dialects_give_the_same_sale() {
    let mut deployment = Deployment::new_embedded();
    let client = start_with_key(&mut deployment).await;
    let clean = "id,name,price,currency,stock,starts_at,public,limit_per_user,product.sku\n\
                 007,\"搪瓷杯, 白\",1234.50,CNY,1000,2027-03-01T10:00:00+08:00,true,null,0042\n";
    assert_eq!(
        run_import(&deployment, "sales", clean).await.expect_success(),
        "1 sales created, 0 already there\n"
    );
    let sale = client.send_get("/v1/sales/007").await.expect_status(200);
    assert_eq!(
        (&sale["name"], &sale["product"], &sale["limit_per_user"]),
        (&json!("搪瓷杯, 白"), &json!({"sku": "0042"}), &Value::Null)
    );

    let excel = "\u{feff}Spring sale;;\r\n\r\nID;Name;Price;Currency;Stock;Starts At;Public;Limit per user;Product.SKU;\r\n;;;\r\n\
                 007; 搪瓷杯, 白 ;1.234,50;cny;1.000;2027/3/1 10:00;TRUE;NULL;=\"0042\";\r\n\r\n";
    let utf16: Vec<u8> = excel
        .replace(';', "\t")
        .replace("1.000", "1000")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let gbk = encoding_rs::GBK.encode(clean).0;
    run_import(&deployment, "sales", &gbk).await.expect_failure("--encoding");
    for (flags, content) in [
        ("--utc-offset +08:00", excel.as_bytes()),
        ("--utc-offset +08:00", &utf16),
        ("--encoding gbk", &gbk),
        ("--encoding cp936", &gbk),
    ] {
        assert_eq!(
            run_import(&deployment, &format!("sales {flags}"), content).await.expect_success(),
            "0 sales created, 1 already there\n"
        );
    }
    run_import(&deployment, "sales", excel)
        .await
        .expect_failure("row 5, column starts_at: 2027/3/1 10:00 has no UTC offset");
}

#[tokio::test]
async fn invalid_file_imports_nothing_and_names_each_row_and_column() {
    let mut deployment = Deployment::new_embedded();
    let client = start_with_key(&mut deployment).await;
    let rows = "id,name,price,currency,stock\r\nfine,Mug,1,USD,1\r\n\r\nb,Mug,9,90,USD,1\r\nc,Mug,9.9999,USD,1\r\nfine,Mug,1,USD,1\r\nd,Mug,1,USD\r\n";
    let stderr =
        run_import(&deployment, "sales", rows).await.expect_failure("nothing was imported");
    for expected in [
        "row 4, column stock",
        "row 5, column price: USD has 2",
        "row 6, column id: is also in row 2",
        "row 7, column stock: is required",
    ] {
        assert_contains(&stderr, expected);
    }
    run_import(&deployment, "sales", "id,name,price,currency,stok\n")
        .await
        .expect_failure("\"stok\" is not a setting");
    let rounded = "id,name,price,currency,stock,product.ean\nfine,Mug,1,USD,1,6.90123E+12\n";
    run_import(&deployment, "sales", rounded)
        .await
        .expect_failure("column product.ean: has been rounded");
    client.send_get("/v1/sales/fine").await.expect_error(404, "not_found");
    client.create_sale(1, json!({})).await;
    run_import(&deployment, "sales", "id,name,price,currency,stock\nmug,Mug,9.90,CNY,2")
        .await
        .expect_failure("row 2: the sale mug exists");
    deployment
        .set_variable("KEY", "wrong")
        .run_command(&["export", "orders"])
        .await
        .expect_failure("does not take SECKILL_KEY");
}

#[tokio::test]
async fn flags_resolve_ambiguous_numbers_and_dates() {
    let mut deployment = Deployment::new_embedded();
    let client = start_with_key(&mut deployment).await;
    let rows = "id;name;price;currency;stock;starts_at;notes\nmug;Mug;₹1,299.00;INR;5.000;01/03/2027;draft\n";
    run_import(&deployment, "sales", rows).await.expect_failure("--decimal-mark");
    run_import(&deployment, "sales --decimal-mark .", rows).await.expect_failure("--date-order");
    let arguments = "sales --decimal-mark . --date-order dmy --utc-offset +00:00";
    assert_eq!(
        run_import(&deployment, arguments, rows).await.expect_success(),
        "1 sales created, 0 already there (ignored columns: \"notes\")\n"
    );
    let sale = client.send_get("/v1/sales/mug").await.expect_status(200);
    assert_eq!(sale["price"], "1299.00");
    assert_eq!(sale["stock"]["total"], 5);
    assert_eq!(sale["starts_at"], "2027-03-01T00:00:00Z");
}

#[tokio::test]
async fn workbook_is_reported_as_a_workbook() {
    let deployment = Deployment::new_embedded();
    for content in [&b"PK\x03\x04\x14\0"[..], b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1\0"] {
        run_import(&deployment, "sales", content).await.expect_failure("is a workbook");
    }
}

test_on_both_backends![imported_codes_keep_leading_zeros_and_survive_a_restart];

async fn imported_codes_keep_leading_zeros_and_survive_a_restart(deployment: &mut Deployment) {
    let client = start_with_key(
        deployment.set_variable("LISTEN", &format!("127.0.0.1:{}", find_stable_port())),
    )
    .await;
    client.create_draw(json!([{"id": "a", "prize": "Pin", "stock": 9}]), &[]).await;
    let import_codes = async |deployment: &Deployment, flags: &str, content: &str| {
        run_import(deployment, format!("codes --draw lucky {flags}").trim_end(), content).await
    };
    let rows = "00123\r\n123\r\n ab12 \r\nAB12\r\n\r\n";
    import_codes(deployment, "", rows).await.expect_failure("--no-header");
    import_codes(deployment, "", "code\nSAVE10\n#VALUE!\n")
        .await
        .expect_failure("row 3, column code");
    client.redeem_code("bo", "SAVE10").await.expect_status(404);

    let titled = format!("\u{feff}Batch 7\r\nCode\r\n{rows}");
    assert_eq!(
        import_codes(deployment, "", &titled).await.expect_success(),
        "3 codes added, 1 duplicates\n  row 6 is a duplicate of row 5\n"
    );
    deployment.kill_and_restart().await;
    for (flags, header) in [("--no-header", ""), ("--column pin", "PIN\r\n"), ("", "兑换码\r\n")]
    {
        let stdout =
            import_codes(deployment, flags, &format!("{header}{rows}")).await.expect_success();
        assert_contains(&stdout, "0 codes added, 4 duplicates");
    }
    for code in ["00123", "123", "ab12"] {
        client.redeem_code("ana", code).await.expect_status(201);
    }
}

const CAMPAIGN: &str = "\
ID;Name;Currency;Limit per user;Max per order;Variant;Variant Name;SKU;Price;Stock;Max Units;Group;Group Stock;Group Starts At
fest;Festival;EUR;6;4;adult;Adult;001;80,00;;;venue;5.000;2020-03-01T10:00:00Z
;;;;;child;Child;002;40,00;;500;venue;;
;;;;;mug;Mug;003;9,90;100;;;;
";

#[tokio::test]
async fn campaign_is_imported_once_and_only_if_every_row_is_valid() {
    let mut deployment = Deployment::new_embedded();
    let client = start_with_key(&mut deployment).await;
    let invalid = format!("{CAMPAIGN}cap;Cap;EUR;;;s;;;5;1;;;;\n;;;;;s;;;5;1;;;;\n");
    run_import(&deployment, "sales", invalid)
        .await
        .expect_failure("row 6, column variant: s is also in row 5");
    client.send_get("/v1/sales/fest").await.expect_error(404, "not_found");

    for expected in ["1 sales created, 0 already there\n", "0 sales created, 1 already there\n"] {
        assert_eq!(run_import(&deployment, "sales", CAMPAIGN).await.expect_success(), expected);
    }
    let sale = client.send_get("/v1/sales/fest").await.expect_status(200);
    assert_eq!((&sale["stock"]["total"], &sale["max_per_order"]), (&json!(5100), &json!(4)));
    assert_eq!(sale["groups"][0]["starts_at"], "2020-03-01T10:00:00Z");
    let child = &sale["variants"][1];
    assert_eq!(
        json!([child["name"], child["product"], child["price"], child["stock"]["available"]]),
        json!(["Child", {"sku": "002"}, "40.00", 500])
    );
    run_import(&deployment, "sales", CAMPAIGN.replace("40,00", "45,00"))
        .await
        .expect_failure("row 2: the sale fest exists");
}

#[tokio::test]
async fn imported_campaign_is_exported_with_lines_extras_and_refunds() {
    let mut deployment = Deployment::new_embedded();
    let client = start_with_key(&mut deployment).await;
    run_import(&deployment, "sales", CAMPAIGN).await.expect_success();
    let lines = json!([{"variant": "adult", "quantity": 2}, {"variant": "mug", "quantity": 1}]);
    let body = json!({"lines": lines, "metadata": {"note": "a;=1"}});
    let order =
        client.with_buyer("ana").send_post("/v1/sales/fest/orders", body).await.expect_status(201);
    let path = format!("/v1/orders/{}", order["order_no"].as_str().unwrap());
    let payment = json!({"payment_id": "p", "extra_amount": "5.00", "split": true});
    client.send_post(&format!("{path}/payments"), payment).await.expect_status(200);
    let refund =
        json!({"refund_id": "=r", "restock": true, "lines": [{"variant": "adult", "quantity": 1}]});
    client.send_post(&format!("{path}/refund"), refund).await.expect_status(200);
    deployment.wait_for_rows("SELECT count(*) FROM refunds", &["1"]).await;

    let export_rows = async |arguments: &str| {
        let arguments = Vec::from_iter(["export"].into_iter().chain(arguments.split(' ')));
        let text = deployment.run_command(&arguments).await.expect_success();
        let rows = csv::Reader::from_reader(text.as_bytes()).into_deserialize::<Vec<String>>();
        Vec::from_iter(rows.map(Result::unwrap))
    };
    let parse_json = |cell: &str| cell.parse::<Value>().unwrap();
    let orders = export_rows("orders").await;
    assert_eq!(orders[0][1..9], ["fest", "", "ana", "3", "", "169.90", "EUR", "paid"]);
    assert_eq!(orders[0][13..15], ["1", "80.00"]);
    assert_eq!(parse_json(&orders[0][15]), json!({"note": "a;=1"}));
    assert_eq!(parse_json(&orders[0][16])[1]["amount"], "9.90");
    let payments = export_rows("payments").await;
    assert_eq!([3, 9, 10].map(|index| &*payments[0][index]), ["174.90", "5.00", "true"]);

    let refunds = export_rows("refunds --sale fest").await;
    assert_eq!(refunds[0][1..9], ["fest", "ana", "0", "'=r", "1", "80.00", "EUR", "true"]);
    let refunded_at = &refunds[0][9];
    assert_eq!(export_rows(&format!("refunds --from {refunded_at}")).await, refunds);
    assert!(export_rows(&format!("refunds --to {refunded_at}")).await.is_empty());
    assert!(export_rows("refunds --sale other").await.is_empty());
}
