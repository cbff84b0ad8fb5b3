//! Groups, limits, windows and lines.

use super::fixture::*;
use crate::domain::*;

fn record_cart() -> LogFixture {
    let mut log = LogFixture::for_campaign();
    log.place_order("ana", &[("adult", 1), ("child", 2), ("small", 1), ("large", 1)]);
    log
}

#[test]
fn limits_are_summed_over_lines() {
    let log = record_cart();
    log.assert_violation("exceeds limit_per_user", |log| {
        log.get_settings().limit_per_user = Some(4)
    });
    log.assert_violation("max_per_order", |log| log.get_settings().max_per_order = Some(4));
    log.assert_violation("a group's limit", |log| {
        log.get_group(SHOE).listing.limit_per_user = Some(1)
    });
    log.assert_violation("a variant's limit", |log| {
        log.get_variant(CHILD).listing.limit_per_user = Some(1)
    });
}

#[test]
fn group_limit_counts_variant_that_has_joined_group() {
    let mut log = LogFixture::for_campaign();
    log.update_variant("small", |variant| variant.group = Some(None));
    log.place_order("ana", &[("small", 1)]);
    log.update_variant("small", |variant| variant.group = Some(Some(parse_text("shoe"))));
    log.place_order("ana", &[("large", 1)]);
    log.assert_violation("a group's limit", |log| {
        log.get_group(SHOE).listing.limit_per_user = Some(1)
    });
}

#[test]
fn shared_counter_and_max_units_are_not_exceeded() {
    let mut log = record_cart();
    log.assert_violation("oversold", |log| log.get_order().lines[ADULT].selection.quantity = 3);
    log.place_order("bo", &[("child", 1)]);
    log.assert_violation("exceeds max_units", |log| log.get_variant(CHILD).max_units = Some(2));
}

#[test]
fn windows_of_group_and_variant_apply() {
    let log = record_cart();
    let expected = "a variant or its group was not open";
    let corruptions: [fn(&mut Listing); 3] = [
        |listing| listing.paused = true,
        |listing| listing.starts_at = Some(make_timestamp(1)),
        |listing| listing.ends_at = Some(make_timestamp(0)),
    ];
    for corrupt in corruptions {
        log.assert_violation(expected, |log| corrupt(&mut log.get_variant(SMALL).listing));
        log.assert_violation(expected, |log| corrupt(&mut log.get_group(VENUE).listing));
    }
}

#[test]
fn balances_cover_every_line() {
    let log = record_cart();
    log.assert_violation("counter 2 has no balance", |log| {
        log.get_balances().counters.retain(|(counter, _)| *counter != 2)
    });
    log.assert_violation("has no balance", |log| log.get_balances().variants.clear());
    log.assert_violation("reserved and sold, but", |log| log.get_balances().variants[1].1.sold = 1);
    log.assert_violation("does not belong to the order", |log| {
        log.get_balances().variants.push((2, VariantUnits::default()))
    });
}

#[test]
fn new_order_matches_settings() {
    let log = record_cart();
    log.assert_violation("unit_price differs", |log| log.get_order().lines[3].unit_price.minor = 1);
    log.assert_violation("does not match the counter", |log| {
        log.get_order().lines[CHILD].selection.counter = 1
    });
    log.assert_violation("listed twice", |log| {
        let lines = &mut log.get_order().lines;
        lines[CHILD] = lines[ADULT].clone();
    });
    log.assert_violation("out of range", |log| log.get_order().lines.clear());
    log.assert_violation("revision or deadline", |log| log.get_order().state.expires_at = None);
}

#[test]
fn lines_and_metadata_are_immutable() {
    let mut log = LogFixture::for_campaign();
    let order_no = log.place_order("ana", &[("adult", 1), ("small", 1)]);
    log.cancel_order(order_no);
    log.assert_violation("immutable", |log| log.get_order().lines.truncate(1));
    log.assert_violation("immutable", |log| log.get_order().metadata = None);
}

#[test]
fn only_forgiven_order_stops_counting_as_abandoned() {
    let mut log = LogFixture::for_campaign();
    let order_no = log.place_order("ana", &[("adult", 1)]);
    log.cancel_order(order_no);
    log.act_on_order(order_no, OrderAction::Cancel { forgive: true });
    log.assert_violation("transition", |log| log.get_order().state.is_abandoned = true);
    let order_no = log.place_order("ana", &[("adult", 1)]);
    let lower_limit = |log: &mut LogEditor| log.get_settings().max_abandoned = Some(1);
    assert_eq!(log.list_violations_after(0, lower_limit), [""; 0]);
    log.cancel_order(order_no);
    log.place_order("ana", &[("adult", 1)]);
    log.assert_violation("max_abandoned", lower_limit);
}

#[test]
fn settings_keep_their_structure() {
    let mut log = LogFixture::for_campaign();
    log.assert_violation("does not match its group", |log| log.get_variant(CHILD).counter = 1);
    log.assert_violation("does not match its group", |log| {
        log.get_variant(SMALL).max_units = Some(1)
    });
    log.assert_violation("exactly one owner", |log| log.get_variant(SMALL).counter = 0);
    log.assert_violation("the same id", |log| log.get_variant(CHILD).id = parse_text("adult"));
    log.assert_violation("archived and not paused", |log| log.get_settings().archived = true);
    log.update_variant("adult", |variant| variant.listing.paused = Some(true));
    log.assert_violation("was removed", |log| log.get_settings().variants.swap(ADULT, CHILD));
    log.assert_violation("revision is not the next", |log| {
        let change = log.get_last_change().clone();
        log.append_change(change);
    });
}
