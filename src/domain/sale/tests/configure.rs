use super::*;

fn create_sale(
    fixture: &mut SaleFixture,
    stock: u64,
    settings: SalePatch,
) -> Result<bool, Rejection> {
    fixture
        .send_command(Command::CreateSale(Box::new(make_new_sale(stock, settings))))
        .map(|reply| reply.has_changed)
}

fn make_price_patch(price: &str) -> SalePatch {
    SalePatch { price: price.parse().ok(), ..SalePatch::default() }
}

#[test]
fn creation_with_initial_or_current_settings_is_duplicate() {
    let mut fixture = SaleFixture::with_stock(10);
    fixture.update_settings(SalePatch { paused: Some(true), ..make_price_patch("5") });
    fixture.send_command(make_stock_change("k", 5)).unwrap();
    assert_eq!(create_sale(&mut fixture, 10, make_price_patch("9.9")), Ok(false));
    assert_eq!(create_sale(&mut fixture, 15, make_price_patch("5.00")), Ok(false));
    assert_eq!(create_sale(&mut fixture, 10, make_price_patch("5.00")), Ok(false));
    assert_eq!(
        create_sale(&mut fixture, 11, make_price_patch("5.00")),
        Err(Rejection::AlreadyExists)
    );
    assert_eq!(
        create_sale(&mut fixture, 15, SalePatch { paused: Some(false), ..make_price_patch("5") }),
        Err(Rejection::AlreadyExists)
    );
}

#[test]
fn product_comparison_ignores_json_formatting() {
    let make_product_patch =
        |json| SalePatch { product: Some(Product::new(json).ok()), ..SalePatch::default() };
    let mut fixture = SaleFixture::with_settings(1, make_product_patch(r#"{"a":1,"b":"杯"}"#));
    assert_eq!(
        create_sale(&mut fixture, 1, make_product_patch(r#"{ "b": "\u676f", "a": 1 }"#)),
        Ok(false)
    );
    assert_eq!(
        create_sale(&mut fixture, 1, make_product_patch(r#"{"a":2,"b":"杯"}"#)),
        Err(Rejection::AlreadyExists)
    );
}

#[test]
fn order_keeps_its_settings_snapshot() {
    let mut fixture = SaleFixture::with_stock(2);
    let old_order = fixture.order_one_unit("ana").unwrap();
    fixture.update_settings(SalePatch { name: Some("Cup".into()), ..make_price_patch("20") });
    let new_order = fixture.order_one_unit("bo").unwrap();
    let format_snapshot =
        |detail: OrderDetail| format!("{} {}", detail.snapshot.name, detail.order.get_amount());
    assert_eq!(
        [old_order, new_order].map(|order_no| format_snapshot(fixture.get_order_detail(order_no))),
        ["Mug 9.90", "Cup 20.00"]
    );
}

#[test]
fn patch_is_validated_against_merged_settings() {
    let mut fixture = SaleFixture::with_settings(
        1,
        SalePatch { starts_at: Some(Some(make_timestamp(10))), ..SalePatch::default() },
    );
    let patch = SalePatch { ends_at: Some(Some(make_timestamp(10))), ..SalePatch::default() };
    let rejection = fixture.send_command(Command::UpdateSale(Box::new(patch))).unwrap_err();
    assert_eq!(rejection.to_string(), "ends_at: must be after starts_at");
}

#[test]
fn stock_change_is_idempotent_and_cannot_remove_reserved_units() {
    let mut fixture = SaleFixture::with_stock(3);
    fixture.order_one_unit("ana").unwrap();
    assert_eq!(
        fixture.send_command(make_stock_change("k", -3)),
        Err(Rejection::InsufficientStock { available: 2 })
    );
    fixture.send_command(make_stock_change("k", -2)).unwrap();
    fixture.send_command(make_stock_change("k", -2)).unwrap();
    assert_eq!(
        fixture.send_command(make_stock_change("k", 2)),
        Err(Rejection::IdempotencyMismatch)
    );
    assert_eq!(fixture.get_units(), [0, 1, 0]);
}

#[test]
fn stock_change_never_overflows() {
    let mut fixture = SaleFixture::with_stock(Stock::TOTAL_MAX);
    for delta in [1, i64::MAX, i64::MIN, 0] {
        assert!(fixture.send_command(make_stock_change("k", delta)).is_err(), "{delta}");
    }
}

#[test]
fn patch_to_last_digit_of_product_number_is_kept() {
    let make_product_patch =
        |json| SalePatch { product: Some(Product::new(json).ok()), ..SalePatch::default() };
    let mut fixture =
        SaleFixture::with_settings(1, make_product_patch(r#"{"id":12345678901234567890123}"#));
    fixture.update_settings(make_product_patch(r#"{"id":12345678901234567890124}"#));
    assert!(fixture.sale.get_settings().product.as_ref().unwrap().as_json().ends_with("124}"));
}
