//! Payments, refunds and revenue.

use super::fixture::*;
use crate::domain::*;

const CART: &[(&str, u32)] = &[("adult", 2), ("small", 1)];

fn make_payment(id: &str, edit_request: impl FnOnce(&mut PaymentRequest)) -> OrderAction {
    let mut request = PaymentRequest::for_id(parse_text(id));
    edit_request(&mut request);
    OrderAction::Pay(request.into())
}

#[test]
fn payment_id_is_shared_only_if_split_or_in_format_1() {
    for (is_first_split, is_second_split) in
        [(false, false), (false, true), (true, false), (true, true)]
    {
        let mut log = LogFixture::for_campaign();
        for (id, is_split) in [("first", is_first_split), ("second", is_second_split)] {
            let order_no = log.place_order(id, CART);
            log.act_on_order(order_no, make_payment(id, |request| request.is_split = is_split));
        }
        let reuse_id = |log: &mut LogEditor| log.get_payment().id = parse_text("first");
        let event_count = log.events.len();
        let expected = (!is_first_split || !is_second_split)
            .then_some("another order has the same payment_id");
        for legacy_count in [0, event_count - 1] {
            assert_eq!(log.list_violations_after(legacy_count, reuse_id), expected.as_slice());
        }
        assert_eq!(log.list_violations_after(event_count, reuse_id), [""; 0]);
    }
}

#[test]
fn confirmed_payment_less_extra_equals_revenue() {
    let mut log = LogFixture::for_campaign();
    let order_no = log.place_order("ana", CART);
    log.act_on_order(
        order_no,
        make_payment("p", |request| request.extra_amount = Some(PaidAmount::Minor(500))),
    );
    log.assert_violation("is confirmed, and should be amount_mismatch", |log| {
        log.get_payment().extra_minor = 0
    });
    log.assert_violation("change by 2500 minor units, but revenue by 3000", |log| {
        log.get_payment().amount.minor = 3000
    });
    log.assert_violation("extra_amount exceeds", |log| log.get_payment().extra_minor = 3501);
    log.assert_violation("should be currency_mismatch", |log| {
        log.get_payment().amount.currency = parse_text("USD")
    });
}

#[test]
fn only_amount_mismatch_is_corrected() {
    let mut log = LogFixture::for_campaign();
    let order_no = log.place_order("ana", CART);
    let pay_minor =
        |minor| make_payment("p", |request| request.amount = Some(PaidAmount::Minor(minor)));
    log.act_on_order(order_no, pay_minor(3500));
    log.assert_violation("is amount_mismatch, and should be confirmed", |log| {
        log.get_payment().extra_minor = 500
    });
    log.act_on_order(order_no, pay_minor(3000));
    log.act_on_order(
        order_no,
        make_payment("usd", |request| request.currency = Some(parse_text("USD"))),
    );
    log.assert_violation("already recorded", |log| log.get_payment().id = parse_text("p"));
    log.act_on_order(order_no, OrderAction::Settle(parse_text("usd")));
    log.assert_violation("no such refund was due", |log| log.get_payment().amount.minor = 1);
}

#[test]
fn late_payment_takes_all_lines_or_none() {
    let mut log = LogFixture::for_campaign();
    let late_orders =
        ["ana", "bo"].map(|buyer| log.place_order(buyer, &[("small", 1), ("child", 1)]));
    log.set_clock(900);
    log.update_variant("child", |variant| variant.max_units = Some(Some(1)));
    log.pay_order(late_orders[0], "first");
    log.assert_violation("exceeds max_units", |log| log.get_variant(CHILD).max_units = Some(0));
    log.assert_violation("max_per_order", |log| log.get_settings().max_per_order = Some(1));
    log.pay_order(late_orders[1], "second");
    log.assert_violation("could have taken its units", |log| {
        log.get_variant(CHILD).max_units = Some(2)
    });
}

/// A paid cart of 30.00, with two refunds: one unit, and then one unit and 15.00.
fn record_partial_refunds() -> (LogFixture, OrderNo) {
    let mut log = LogFixture::for_campaign();
    let order_no = log.place_order("ana", CART);
    log.pay_order(order_no, "p");
    for (id, variant, amount) in [("first", "small", None), ("second", "adult", Some(15.into()))] {
        let units = Some(RefundUnits::Lines(vec![(Some(parse_text(variant)), 1)]));
        let request =
            RefundRequest { id: Some(parse_text(id)), units, amount, restock: Some(true) };
        log.act_on_order(order_no, OrderAction::Refund(request.into()));
    }
    (log, order_no)
}

#[test]
fn refund_does_not_exceed_remainder() {
    let (log, _) = record_partial_refunds();
    log.assert_violation("remaining amount", |log| {
        log.get_refund().amount.minor += 501;
        log.get_order().refunded_minor += 501;
    });
    log.assert_violation("remaining units", |log| {
        log.get_refund().quantities[1] = 1;
        log.get_order().lines[1].refunded_quantity = 2;
    });
}

#[test]
fn partial_refund_has_own_id_and_next_index() {
    let (log, _) = record_partial_refunds();
    log.assert_violation("already has a refund", |log| {
        log.get_refund().id = Some(parse_text("first"))
    });
    log.assert_violation("has no refund_id", |log| log.get_refund().id = None);
    log.assert_violation("next index", |log| log.get_refund().index = 0);
}

#[test]
fn order_and_stock_follow_refunds() {
    let (mut log, order_no) = record_partial_refunds();
    log.assert_violation("not the sum", |log| log.get_order().lines[0].refunded_quantity = 0);
    log.assert_violation("change by -1500 minor units, but revenue by 0", |log| {
        log.get_order().refunded_minor = 1000
    });
    log.assert_violation("but its orders make", |log| log.get_refund().restock = false);
    log.assert_violation("lines or currency", |log| log.get_refund().quantities.truncate(1));
    log.assert_violation("transition", |log| log.get_order().state.status = OrderStatus::Refunded);

    let money_request = RefundRequest {
        id: Some(parse_text("money")),
        amount: Some(1.into()),
        ..RefundRequest::default()
    };
    log.act_on_order(order_no, OrderAction::Refund(money_request.into()));
    log.assert_violation("restocks no units", |log| log.get_refund().restock = true);
    log.assert_violation("no units and no money", |log| log.get_refund().amount.minor = 0);

    let whole_request = RefundRequest { restock: Some(false), ..RefundRequest::default() };
    log.act_on_order(order_no, OrderAction::Refund(whole_request.into()));
    log.assert_violation("transition", |log| log.get_order().state.status = OrderStatus::Paid);
}
