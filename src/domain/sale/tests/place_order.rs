use super::*;

#[test]
fn retry_returns_existing_order_after_sellout() {
    let mut fixture = SaleFixture::with_stock(1);
    let placed = fixture.place_order(make_request("ana", 1, None));
    fixture.advance_clock(10);
    assert_eq!(
        fixture.place_order(make_request("ana", 1, None)),
        placed,
        "a retry must not change the deadline"
    );
    assert_eq!(fixture.order_one_unit("bo"), Err(Rejection::SoldOut { may_return: true }));
}

#[test]
fn key_returns_its_order_after_expiry_and_sale_end() {
    let mut fixture = SaleFixture::with_settings(
        1,
        SalePatch { ends_at: Some(Some(make_timestamp(60))), ..SalePatch::default() },
    );
    let placed = fixture.place_order(make_request("ana", 1, Some("k"))).unwrap();
    fixture.advance_clock(1000);
    let retried = fixture.place_order(make_request("ana", 1, Some("k"))).unwrap();
    assert_eq!((retried.order_no, retried.state.status), (placed.order_no, OrderStatus::Expired));
}

#[test]
fn key_is_scoped_to_buyer() {
    let mut fixture = SaleFixture::with_stock(2);
    assert_ne!(
        fixture.place_order(make_request("ana", 1, Some("k"))).unwrap().order_no,
        fixture.place_order(make_request("bo", 1, Some("k"))).unwrap().order_no
    );
}

#[test]
fn mismatched_retry_is_rejected() {
    let mut fixture = SaleFixture::with_settings(9, make_unlimited_patch());
    let order_no = fixture.place_order(make_request("ana", 1, Some("k"))).unwrap().order_no;
    assert_eq!(
        fixture.place_order(make_request("ana", 2, Some("k"))),
        Err(Rejection::IdempotencyMismatch)
    );
    assert_eq!(
        fixture.place_order(make_request("ana", 2, None)),
        Err(Rejection::UnpaidOrderExists { order_no })
    );
    let higher_price_request = expect_price(make_request("ana", 1, Some("k")), "10");
    assert_eq!(fixture.place_order(higher_price_request), Err(Rejection::IdempotencyMismatch));
}

#[test]
fn retry_without_key_returns_oldest_unpaid_order() {
    let mut fixture = SaleFixture::with_settings(9, make_unlimited_patch());
    let keyless = fixture.order_one_unit("ana").unwrap();
    let keyed = fixture.place_order(make_request("ana", 2, Some("k"))).unwrap();
    assert_eq!(fixture.order_one_unit("ana"), Ok(keyless));
    fixture.act_on_order(keyless, make_payment("p", None)).unwrap();
    assert_eq!(fixture.place_order(make_request("ana", 2, None)), Ok(keyed));
}

#[test]
fn rejected_key_can_succeed_later() {
    let mut fixture = SaleFixture::with_stock(0);
    assert_eq!(
        fixture.place_order(make_request("ana", 1, Some("k"))),
        Err(Rejection::SoldOut { may_return: false })
    );
    fixture.send_command(make_stock_change("more", 1)).unwrap();
    assert!(fixture.place_order(make_request("ana", 1, Some("k"))).is_ok());
}

#[test]
fn rate_limit_counts_orders_and_rejections_but_not_duplicates() {
    let mut fixture = SaleFixture::with_stock(9);
    let placed = fixture.order_one_unit("ana");
    for _ in 0..4 {
        assert_eq!(fixture.order_one_unit("ana"), placed);
        assert_eq!(
            fixture.place_order(make_request("ana", 1, Some("k"))),
            Err(Rejection::LimitReached)
        );
    }
    let rate_limited = Rejection::RateLimited { retry_after: Duration::from_secs(1) };
    assert_eq!(fixture.place_order(make_request("ana", 1, Some("k"))), Err(rate_limited));
    assert_eq!(fixture.order_one_unit("ana"), placed);
}

#[test]
fn window_includes_start_and_excludes_end() {
    let window = SalePatch {
        starts_at: Some(Some(make_timestamp(10))),
        ends_at: Some(Some(make_timestamp(20))),
        ..SalePatch::default()
    };
    let mut fixture = SaleFixture::with_settings(9, window);
    assert_eq!(
        fixture.order_one_unit("ana"),
        Err(Rejection::NotStarted { retry_after: Duration::from_secs(10) })
    );
    fixture.advance_clock(10);
    assert!(fixture.order_one_unit("ana").is_ok());
    fixture.advance_clock(10);
    assert_eq!(fixture.order_one_unit("bo"), Err(Rejection::Ended));
}

#[test]
fn pause_blocks_only_new_orders() {
    let mut fixture = SaleFixture::with_stock(9);
    let [ana, bo, _] = ["ana", "bo", "cy"].map(|buyer| fixture.order_one_unit(buyer).unwrap());
    fixture.update_settings(SalePatch { paused: Some(true), ..SalePatch::default() });
    assert_eq!(fixture.order_one_unit("di"), Err(Rejection::Paused));
    fixture.act_on_order(ana, make_payment("p", None)).unwrap();
    fixture.act_on_order(bo, CANCEL).unwrap();
    fixture.advance_clock(900);
    assert_eq!(fixture.get_units(), [8, 0, 1]);
}

#[test]
fn expected_price_mismatch_is_rejected() {
    let mut fixture = SaleFixture::with_stock(9);
    let make_request_at_price = |price| expect_price(make_request("ana", 1, None), price);
    assert_eq!(
        fixture.place_order(make_request_at_price("9.89")),
        Err(Rejection::PriceChanged { price: fixture.sale.get_settings().price })
    );
    assert!(fixture.place_order(make_request_at_price("9.9")).is_ok());
}

#[test]
fn limit_counts_reserved_and_paid_units() {
    let mut fixture = SaleFixture::with_settings(
        9,
        SalePatch { limit_per_user: Some(Some(3)), ..make_unlimited_patch() },
    );
    let paid = fixture.place_order(make_request("ana", 2, Some("a"))).unwrap().order_no;
    fixture.act_on_order(paid, make_payment("p", None)).unwrap();
    assert_eq!(
        fixture.place_order(make_request("ana", 2, Some("b"))),
        Err(Rejection::LimitReached)
    );
    fixture.place_order(make_request("ana", 1, Some("b"))).unwrap();
    fixture.act_on_order(paid, make_refund(false)).unwrap();
    assert!(fixture.place_order(make_request("ana", 2, Some("c"))).is_ok());
}

#[test]
fn order_is_never_partially_filled() {
    let mut fixture = SaleFixture::with_settings(2, make_unlimited_patch());
    assert_eq!(
        fixture.place_order(make_request("ana", 3, None)),
        Err(Rejection::InsufficientStock { available: 2 })
    );
    assert_eq!(fixture.get_units(), [2, 0, 0]);
}

#[test]
fn limit_is_checked_before_stock() {
    assert_eq!(
        SaleFixture::with_stock(0).place_order(make_request("ana", 2, None)),
        Err(Rejection::LimitReached)
    );
}

#[test]
fn order_lookup_requires_full_number_and_matching_buyer() {
    let mut fixture = SaleFixture::with_stock(1);
    let order_no = fixture.order_one_unit("ana").unwrap();
    let not_found = Err(Rejection::NotFound(ResourceKind::Order));
    assert_eq!(
        fixture
            .act_on_order(OrderNo::new(order_no.item_number, order_no.index, 10), OrderAction::Get),
        not_found
    );
    assert_eq!(
        fixture.act_on_order(OrderNo::new(order_no.item_number, 1, 9), OrderAction::Get),
        not_found
    );
    assert_eq!(
        fixture.send_command(Command::ActOnOrder {
            order_no,
            buyer: "bo".parse().ok(),
            action: CANCEL
        }),
        not_found
    );
}
