use super::*;

#[test]
fn hold_expires_exactly_at_deadline() {
    let mut fixture = SaleFixture::with_stock(1);
    let order_no = fixture.order_one_unit("ana").unwrap();
    fixture.advance_clock(899);
    assert_eq!(fixture.get_status(order_no), OrderStatus::Reserved);
    fixture.advance_clock(1);
    assert_eq!(
        (fixture.get_status(order_no), fixture.get_units()),
        (OrderStatus::Expired, [1, 0, 0])
    );
    assert_eq!(fixture.sale.get_next_deadline(None), None);
}

#[test]
fn order_without_hold_never_expires() {
    let mut fixture = SaleFixture::with_settings(
        1,
        SalePatch { hold_seconds: Some(None), ..SalePatch::default() },
    );
    let order_no = fixture.order_one_unit("ana").unwrap();
    fixture.advance_clock(1_000_000_000);
    assert_eq!(fixture.get_status(order_no), OrderStatus::Reserved);
}

#[test]
fn expiry_respects_events_max_and_grace_cutoff() {
    let mut fixture = SaleFixture::with_stock(9);
    let orders = ["a", "b", "c", "d"]
        .map(|buyer| (fixture.order_one_unit(buyer).unwrap(), fixture.advance_clock(1)).0);
    assert_eq!(
        fixture
            .sale
            .run_scheduled_tasks(
                TaskBudget {
                    wall_clock: make_timestamp(999),
                    grace_cutoff: Some(make_timestamp(900)),
                    cutoff: make_timestamp(999),
                    events_max: 2
                },
                RandomSource { salt: 9, next_u64: &|| 0 }
            )
            .len(),
        2
    );
    let expired = orders.map(|order_no| fixture.get_status(order_no) == OrderStatus::Expired);
    assert_eq!(expired, [false, true, true, false]);
}

#[test]
fn extension_applies_only_to_reserved_order() {
    let mut fixture = SaleFixture::with_stock(1);
    let order_no = fixture.order_one_unit("ana").unwrap();
    assert!(matches!(
        fixture.act_on_order(order_no, OrderAction::Extend { expires_at: make_timestamp(0) }),
        Err(Rejection::Invalid(_))
    ));
    fixture
        .act_on_order(order_no, OrderAction::Extend { expires_at: make_timestamp(1800) })
        .unwrap();
    fixture.advance_clock(1799);
    assert_eq!(fixture.get_status(order_no), OrderStatus::Reserved);
    fixture.advance_clock(1);
    assert_eq!(
        fixture.act_on_order(order_no, OrderAction::Extend { expires_at: make_timestamp(3600) }),
        Err(Rejection::OrderNotReserved)
    );
}

#[test]
fn cancellation_releases_units_once() {
    let mut fixture = SaleFixture::with_stock(1);
    let order_no = fixture.order_one_unit("ana").unwrap();
    assert_eq!(
        [fixture.act_on_order(order_no, CANCEL), fixture.act_on_order(order_no, CANCEL)]
            .map(|reply| reply.unwrap().has_changed),
        [true, false]
    );
    fixture.advance_clock(900);
    assert_eq!(
        (fixture.get_status(order_no), fixture.get_units()),
        (OrderStatus::Cancelled, [1, 0, 0])
    );
}

#[test]
fn forgiven_cancellation_is_not_abandoned() {
    let mut fixture = SaleFixture::with_settings(
        1,
        SalePatch { max_abandoned: Some(Some(1)), ..SalePatch::default() },
    );
    let order_no = fixture.order_one_unit("ana").unwrap();
    fixture.act_on_order(order_no, OrderAction::Cancel { forgive: true }).unwrap();
    let order_no = fixture.order_one_unit("ana").unwrap();
    fixture.act_on_order(order_no, CANCEL).unwrap();
    assert_eq!(fixture.order_one_unit("ana"), Err(Rejection::TooManyAbandoned));
}

#[test]
fn backward_clock_step_does_not_reopen_sale() {
    let mut fixture = SaleFixture::with_settings(
        2,
        SalePatch { ends_at: Some(Some(make_timestamp(60))), ..SalePatch::default() },
    );
    let order_no = fixture.order_one_unit("ana").unwrap();
    fixture.advance_clock(61);
    fixture.act_on_order(order_no, CANCEL).unwrap();
    fixture.clock = make_timestamp(1);
    assert_eq!(fixture.order_one_unit("bo"), Err(Rejection::Ended));
}
