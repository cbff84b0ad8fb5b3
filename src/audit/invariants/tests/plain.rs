//! Sales without groups, raffles and draws.

use super::list_violations;
use crate::domain::{Change, Event, Order, OrderCause, OrderStatus, ResultCause, Stock, sample};

/// Applies `corrupt` to the first order event that `matches_cause`, and returns the first
/// violation.
fn find_violation_after(
    matches_cause: fn(&OrderCause) -> bool,
    corrupt: impl FnOnce(&mut Order, &mut Stock),
) -> String {
    let mut events = sample::make_plain_sale_events();
    let target = events.iter_mut().find_map(|event| {
        let Change::OrderChanged { cause, order, balances } = &mut event.change else {
            return None;
        };
        matches_cause(cause).then_some((order, &mut balances.counters[0].1))
    });
    let (order, balance) = target.unwrap();
    corrupt(order, balance);
    list_violations(&events).remove(0)
}

#[test]
fn valid_log_has_no_violations() {
    for events in [
        sample::make_plain_sale_events(),
        sample::make_raffle_sale_events(),
        sample::make_draw_events(),
    ] {
        assert_eq!(list_violations(&events), [""; 0]);
    }
}

#[test]
fn each_kind_of_invalid_order_is_detected() {
    let is_reservation = |cause: &OrderCause| matches!(cause, OrderCause::Reserved { .. });
    assert!(
        find_violation_after(is_reservation, |order, _| order.lines[0].selection.quantity = 999)
            .contains("exceeds limit_per_user; the counter is oversold")
    );
    assert!(
        find_violation_after(is_reservation, |_, balance| balance.available -= 1)
            .contains("but its orders make")
    );
    assert!(
        find_violation_after(
            |cause| matches!(cause, OrderCause::Paid(_)),
            |order, _| order.lines[0].unit_price.minor = 1
        )
        .contains("field of the order has changed; the payment's outcome is confirmed")
    );
    assert!(
        find_violation_after(is_reservation, |order, _| order.lines[0].unit_price.minor = 1)
            .contains("price")
    );
    assert!(
        find_violation_after(
            |cause| *cause == OrderCause::Cancelled,
            |order, _| order.state.status = OrderStatus::Paid
        )
        .contains("status")
    );
    assert!(
        find_violation_after(
            |cause| *cause == OrderCause::Expired,
            |order, _| order.buyer = "x".parse().unwrap()
        )
        .contains("an immutable field of the order has changed")
    );
}

#[test]
fn missing_or_duplicate_event_is_detected() {
    let events = sample::make_plain_sale_events();
    for index in 1..events.len() - 1 {
        assert!(
            list_violations(&[&events[..index], &events[index + 1..]].concat())[0]
                .contains("a gap or a duplicate")
        );
        assert!(
            list_violations(&[&events[..=index], &events[index..]].concat())[0]
                .contains("a gap or a duplicate")
        );
    }
}

#[test]
fn raffle_winner_inconsistent_with_seed_is_detected() {
    let check_with_seed = |byte| {
        let mut events = sample::make_raffle_sale_events();
        for event in &mut events {
            if let Change::RaffleDrawn { seed } = &mut event.change {
                seed.0[0] = byte;
            }
        }
        list_violations(&events)
    };
    let violations: Vec<String> = (0..20).flat_map(check_with_seed).collect();
    assert!(
        !violations.is_empty()
            && violations.iter().all(|violation| violation.contains("not the next eligible entry")),
        "{violations:?}"
    );
}

#[test]
fn code_redeemed_twice_is_detected() {
    let mut events = sample::make_draw_events();
    let is_win = |event: &&Event| {
        matches!(event.change, Change::ResultChanged { cause: ResultCause::Won { .. }, .. })
    };
    let duplicate =
        Event { sequence: events.len() as u64 + 1, ..events.iter().find(is_win).unwrap().clone() };
    events.push(duplicate);
    assert!(list_violations(&events)[0].contains("the code was already spent"));
}
