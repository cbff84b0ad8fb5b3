use super::*;

/// Returns the refund reason, and whether the request was a duplicate.
fn record_payment(
    fixture: &mut SaleFixture,
    order_no: OrderNo,
    id: &str,
    minor: Option<u64>,
) -> (Option<RefundReason>, bool) {
    let Reply { view, has_changed, .. } =
        fixture.act_on_order(order_no, make_payment(id, minor)).unwrap();
    let ReplyView::Payment(payment, _) = view else { panic!("unexpected reply: {view:?}") };
    (payment.refund_due, !has_changed)
}

fn make_settlement(id: &str) -> OrderAction {
    OrderAction::Settle(id.parse().unwrap())
}

#[test]
fn second_payment_is_refund_due_and_duplicate_changes_nothing() {
    let mut fixture = SaleFixture::with_stock(1);
    let order_no = fixture.order_one_unit("ana").unwrap();
    assert_eq!(record_payment(&mut fixture, order_no, "p", Some(990)), (None, false));
    assert_eq!(record_payment(&mut fixture, order_no, "p", Some(1)), (None, true));
    assert_eq!(record_payment(&mut fixture, order_no, "p", Some(u64::MAX)), (None, true));
    assert_eq!(
        record_payment(&mut fixture, order_no, "q", Some(1)),
        (Some(RefundReason::AlreadyPaid), false)
    );
    fixture.advance_clock(900);
    assert_eq!(
        (fixture.get_units(), fixture.get_order_detail(order_no).payments.len()),
        ([0, 0, 1], 2)
    );
}

#[test]
fn payment_for_cancelled_order_is_refund_due() {
    let mut fixture = SaleFixture::with_stock(1);
    let order_no = fixture.order_one_unit("ana").unwrap();
    fixture.act_on_order(order_no, CANCEL).unwrap();
    assert_eq!(
        record_payment(&mut fixture, order_no, "p", Some(1)),
        (Some(RefundReason::Cancelled), false)
    );
}

#[test]
fn mismatched_amount_is_correctable_until_settled() {
    let mut fixture = SaleFixture::with_stock(2);
    let [ana, bo] = ["ana", "bo"].map(|buyer| fixture.order_one_unit(buyer).unwrap());
    let mismatch = Some(RefundReason::AmountMismatch);
    assert_eq!(record_payment(&mut fixture, ana, "p", Some(99)), (mismatch, false));
    assert_eq!(record_payment(&mut fixture, ana, "p", None), (mismatch, true));
    assert_eq!(fixture.get_status(ana), OrderStatus::Reserved);
    assert_eq!(record_payment(&mut fixture, ana, "p", Some(990)), (None, false));
    assert_eq!(fixture.get_order_detail(ana).payments.len(), 1);

    record_payment(&mut fixture, bo, "q", Some(99));
    fixture.act_on_order(bo, make_settlement("q")).unwrap();
    assert_eq!(record_payment(&mut fixture, bo, "q", Some(990)), (mismatch, true));
}

#[test]
fn late_payment_ignores_ends_at_and_max_abandoned() {
    let settings = SalePatch {
        ends_at: Some(Some(make_timestamp(5))),
        max_abandoned: Some(Some(1)),
        ..SalePatch::default()
    };
    let mut fixture = SaleFixture::with_settings(1, settings);
    let order_no = fixture.order_one_unit("ana").unwrap();
    fixture.advance_clock(900);
    assert_eq!(record_payment(&mut fixture, order_no, "p", None), (None, false));
    assert_eq!(fixture.get_units(), [0, 0, 1]);
    assert!(!fixture.get_order_detail(order_no).order.state.is_abandoned);
}

#[test]
fn refund_stays_due_after_stock_returns() {
    let mut fixture = SaleFixture::with_stock(1);
    let expired_order = fixture.order_one_unit("ana").unwrap();
    fixture.advance_clock(900);
    fixture.order_one_unit("bo").unwrap();
    assert_eq!(
        record_payment(&mut fixture, expired_order, "p", None),
        (Some(RefundReason::Expired), false)
    );
    fixture.advance_clock(900);
    assert_eq!(
        record_payment(&mut fixture, expired_order, "p", Some(990)),
        (Some(RefundReason::Expired), true)
    );
}

#[test]
fn only_refund_due_payment_can_be_settled() {
    let mut fixture = SaleFixture::with_stock(1);
    let order_no = fixture.order_one_unit("ana").unwrap();
    record_payment(&mut fixture, order_no, "p", None);
    record_payment(&mut fixture, order_no, "q", None);
    assert_eq!(fixture.act_on_order(order_no, make_settlement("p")), Err(Rejection::NoRefundDue));
    assert_eq!(
        fixture.act_on_order(order_no, make_settlement("r")),
        Err(Rejection::NotFound(ResourceKind::Payment))
    );
    assert_eq!(
        [make_settlement("q"), make_settlement("q")]
            .map(|action| fixture.act_on_order(order_no, action).unwrap().has_changed),
        [true, false]
    );
}

#[test]
fn refund_without_restock_reduces_total() {
    let mut fixture = SaleFixture::with_stock(2);
    let order_no = fixture.order_one_unit("ana").unwrap();
    assert_eq!(fixture.act_on_order(order_no, make_refund(false)), Err(Rejection::OrderNotPaid));
    record_payment(&mut fixture, order_no, "p", None);
    fixture.act_on_order(order_no, make_refund(false)).unwrap();
    fixture.act_on_order(order_no, make_refund(true)).unwrap();
    assert_eq!(
        (fixture.get_units(), fixture.act_on_order(order_no, CANCEL)),
        ([1, 0, 0], Err(Rejection::OrderPaid))
    );
}
