//! Entries with lines, the entry price, and the queue rule.

use super::{fixture::*, list_violations};
use crate::domain::*;

#[test]
fn entry_uses_one_open_counter_within_limits() {
    let mut log = LogFixture::for_campaign();
    log.place_order("ana", &[("adult", 4)]);
    log.enter_waitlist("bo", &[("adult", 1), ("child", 1)]);
    log.assert_violation("several counters", |log| {
        let variant = Some(parse_text("small"));
        log.get_entry().lines[1] = Selection { variant, variant_index: 2, counter: 1, quantity: 1 };
    });
    log.assert_violation("was not open", |log| log.get_variant(CHILD).listing.paused = true);
    log.assert_violation("a variant's limit", |log| {
        log.get_variant(CHILD).listing.limit_per_user = Some(1);
        log.get_entry().lines[1].quantity = 2;
    });
}

#[test]
fn served_order_inherits_entry_and_lower_price() {
    let mut log = LogFixture::for_campaign();
    let order_no = log.place_order("ana", &[("adult", 4)]);
    log.enter_waitlist("bo", &[("adult", 1), ("child", 1)]);
    log.update_variant("adult", |variant| variant.price = Some(Some(99.into())));
    log.update_variant("child", |variant| variant.price = Some(Some(5.into())));
    log.cancel_order(order_no);
    log.assert_violation("differ from its entry's", |log| log.get_order().metadata = None);
    log.assert_violation("differ from its entry's", |log| log.get_order().lines.truncate(1));
    log.assert_violation("unit_price", |log| log.get_order().lines[CHILD].unit_price.minor = 1000);
    let use_current_price =
        |log: &mut LogEditor| log.get_order().lines[ADULT].unit_price.minor = 9900;
    log.assert_violation("unit_price", use_current_price);

    let event_count = log.events.len();
    assert_eq!(log.list_violations_after(event_count, use_current_price), [""; 0]);
    assert_eq!(log.list_violations_after(event_count - 1, |_| {}), [""; 0]);
}

#[test]
fn units_are_kept_for_fillable_entry_except_in_format_1() {
    for (is_served, expected) in
        [(false, "reserved for the waitlist"), (true, "not the next eligible entry")]
    {
        let mut log = LogFixture::for_campaign();
        log.update_sale(SalePatch { hold_seconds: Some(None), ..SalePatch::default() });
        let order_no = log.place_order("ana", &[("small", 1)]);
        log.enter_waitlist("bo", &[("small", 2)]);
        match is_served {
            true => log.enter_waitlist("cy", &[("small", 1)]),
            false => drop(log.place_order("cy", &[("small", 1)])),
        }
        log.act_on_order(order_no, OrderAction::Extend { expires_at: make_timestamp(60) });
        // Once the hold has a deadline, its unit and the available one could fill the pair.
        let extend_hold_earlier = |log: &mut LogEditor| {
            log.get_balances().counters[0].1 = Stock { available: 1, reserved: 1, sold: 0 };
            log.0[3..].rotate_right(1);
            log.0.iter_mut().zip(1..).for_each(|(event, sequence)| event.sequence = sequence);
        };
        log.assert_violation(expected, extend_hold_earlier);
        assert_eq!(log.list_violations_after(usize::MAX, extend_hold_earlier), [""; 0]);
    }
}

#[test]
fn entry_of_paused_variant_is_passed_over() {
    let mut log = LogFixture::for_campaign();
    let order_no = log.place_order("ana", &[("adult", 4)]);
    log.enter_waitlist("bo", &[("child", 1)]);
    log.enter_waitlist("cy", &[("adult", 1)]);
    log.update_variant("child", |variant| variant.listing.paused = Some(true));
    log.cancel_order(order_no);
    log.assert_violation("not the next eligible entry", |log| {
        log.get_variant(CHILD).listing.paused = false
    });
}

#[test]
fn entry_of_capped_variant_is_passed_over() {
    let mut log = LogFixture::for_campaign();
    log.update_variant("child", |variant| variant.max_units = Some(Some(0)));
    log.enter_waitlist("bo", &[("child", 4)]);
    log.place_order("cy", &[("adult", 1)]);
    log.assert_violation("reserved for the waitlist", |log| {
        log.get_variant(CHILD).max_units = Some(4)
    });
}

#[test]
fn rest_of_max_units_is_kept_for_entry() {
    let mut log = LogFixture::for_campaign();
    log.update_variant("child", |variant| variant.max_units = Some(Some(1)));
    log.enter_waitlist("bo", &[("child", 2)]);
    log.place_order("cy", &[("child", 1)]);
    log.assert_violation("takes from max_units", |log| log.get_variant(CHILD).max_units = Some(2));
}

#[test]
fn entry_is_closed_only_after_its_variant_ends() {
    let mut log = LogFixture::for_campaign();
    log.update_variant("child", |variant| variant.listing.ends_at = Some(Some(make_timestamp(5))));
    log.place_order("ana", &[("adult", 4)]);
    log.enter_waitlist("bo", &[("adult", 1), ("child", 1)]);
    log.set_clock(5);
    log.assert_violation("transition is not allowed", |log| {
        log.get_variant(CHILD).listing.ends_at = Some(make_timestamp(6))
    });
}

/// While the sale is paused, the head of a queue is not served although its units are available.
#[test]
fn late_payment_in_paused_sale_leaves_exactly_the_eligible_demand() {
    // The second entry is over its cap in the first case, and eligible but unfillable in the other.
    for (max_units, first_variant, quantity) in [(1, "child", 3), (9, "adult", 5)] {
        let mut log = LogFixture::for_campaign();
        log.update_variant("child", |variant| variant.max_units = Some(Some(max_units)));
        let late_order = log.place_order("ana", &[("adult", 1)]);
        log.set_clock(900);
        let order_no = log.place_order("bo", &[("adult", 4)]);
        log.enter_waitlist("cy", &[(first_variant, 1)]);
        log.enter_waitlist("di", &[("child", quantity)]);
        log.update_sale(SalePatch { paused: Some(true), ..SalePatch::default() });
        log.cancel_order(order_no);
        log.pay_order(late_order, "late");
        assert_eq!(list_violations(&log.events), [""; 0], "max_units {max_units}");
    }
}
