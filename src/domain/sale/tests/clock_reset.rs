//! `Command::ResetClock`, after the wall clock was ahead.

use super::*;

const NO_RANDOMNESS: RandomSource<'_> = RandomSource { salt: 9, next_u64: &|| 0 };

/// One order at 0 s and three at 10,000 s, each with a hold of 900 s. The wall clock then returns to
/// 100 s.
fn make_misdated_sale() -> SaleFixture {
    let mut fixture = SaleFixture::with_stock(9);
    fixture.order_one_unit("early").unwrap();
    fixture.clock = make_timestamp(10_000);
    for buyer in ["ana", "bo", "cy"] {
        fixture.order_one_unit(buyer).unwrap();
    }
    fixture.clock = make_timestamp(100);
    fixture
}

/// Returns the changes that the command appended to the log.
fn reset_clock(fixture: &mut SaleFixture) -> Vec<Change> {
    let event_count = fixture.log.len();
    fixture.send_command(Command::ResetClock).unwrap();
    fixture.log[event_count..].iter().map(|event| event.change.clone()).collect()
}

fn list_deadlines(sale: &Sale) -> Vec<Timestamp> {
    let orders = (0..sale.orders.get_next_index()).map(|index| sale.get_order(index));
    orders.filter_map(|order| order.state.get_deadline()).collect()
}

#[test]
fn reset_moves_item_time_back_to_wall_clock() {
    let mut fixture = make_misdated_sale();
    assert_eq!(fixture.sale.metadata.get_item_time(fixture.clock), make_timestamp(10_000));

    assert_eq!(reset_clock(&mut fixture), [Change::ClockReset]);
    assert_eq!(fixture.log.last().unwrap().timestamp, make_timestamp(100));
    let order = fixture.place_order(make_request("di", 1, None)).unwrap();
    assert_eq!(order.state.created_at, make_timestamp(100));
}

#[test]
fn reset_changes_nothing_unless_item_time_is_ahead() {
    let mut fixture = make_misdated_sale();
    for seconds in [10_000, 10_001] {
        fixture.clock = make_timestamp(seconds);
        assert_eq!(reset_clock(&mut fixture), []);
    }
}

#[test]
fn misdated_holds_are_corrected_once_over_several_steps() {
    let mut fixture = make_misdated_sale();
    reset_clock(&mut fixture);
    assert_eq!(fixture.sale.get_next_deadline(None), Some(make_timestamp(100)));

    assert_eq!(fixture.run_scheduled_tasks(2), 2);
    assert_eq!(list_deadlines(&fixture.sale), [900, 1000, 1000, 10_900].map(make_timestamp));

    // A later step still counts from the time of the reset.
    fixture.clock = make_timestamp(150);
    assert_eq!(fixture.run_scheduled_tasks(2), 1);
    assert_eq!(fixture.run_scheduled_tasks(2), 0);
    assert_eq!(list_deadlines(&fixture.sale), [900, 1000, 1000, 1000].map(make_timestamp));

    fixture.advance_clock(849);
    assert_eq!(fixture.get_units(), [6, 3, 0]);
    fixture.advance_clock(1);
    assert_eq!(fixture.get_units(), [9, 0, 0]);
}

#[test]
fn second_reset_does_not_correct_holds_again() {
    let mut fixture = make_misdated_sale();
    reset_clock(&mut fixture);
    assert_eq!(fixture.run_scheduled_tasks(1), 1);
    assert_eq!(reset_clock(&mut fixture), []);
    assert_eq!(fixture.run_scheduled_tasks(usize::MAX), 2);

    // The corrected orders keep a `created_at` that is later than this reset too.
    fixture.clock = make_timestamp(50);
    assert_eq!(reset_clock(&mut fixture), [Change::ClockReset]);
    assert_eq!(fixture.run_scheduled_tasks(usize::MAX), 0);
    assert_eq!(list_deadlines(&fixture.sale), [900, 1000, 1000, 1000].map(make_timestamp));
}

#[test]
fn replay_resumes_only_pending_corrections() {
    for corrected_count in 0..=3 {
        let mut fixture = make_misdated_sale();
        reset_clock(&mut fixture);
        fixture.run_scheduled_tasks(corrected_count);

        let mut replayed = Sale::from_creation_event(&fixture.log[0]).unwrap();
        fixture.log[1..].iter().for_each(|event| drop(replayed.apply_event(event)));
        assert_eq!(replayed.metadata.last_event_at, make_timestamp(100));
        assert_eq!(list_deadlines(&replayed), list_deadlines(&fixture.sale));

        let now = make_timestamp(150);
        let budget =
            TaskBudget { wall_clock: now, grace_cutoff: None, cutoff: now, events_max: usize::MAX };
        assert_eq!(replayed.run_scheduled_tasks(budget, NO_RANDOMNESS).len(), 3 - corrected_count);
        assert_eq!(list_deadlines(&replayed), [900, 1000, 1000, 1000].map(make_timestamp));
    }
}
