//! Property test of variants, the waitlist and the raffle with random commands and clock steps. The
//! audit's invariants verify the log, and a linear scan verifies the positions.

use proptest::{option, prelude::*, sample::Index};

use super::*;
use crate::{
    audit::Invariants,
    event_log::{FORMAT_VERSION, Partition},
};

#[derive(Clone, Debug)]
enum Step {
    SendCommand(Command),
    ActOnOrder(Index, OrderAction),
    AdvanceClock(u64),
    RunScheduledTasks(usize),
}

fn generate_step() -> impl Strategy<Value = Step> {
    let generate_request = || {
        ("[a-h]", 1..4_u32, "4[123]", option::of("[yz]")).prop_map(
            |(buyer, quantity, variant, key)| OrderRequest {
                key: key.map(|key| key.parse().unwrap()),
                ..make_variant_request(&buyer, quantity, &variant)
            },
        )
    };
    let action = prop_oneof![
        any::<bool>().prop_map(|forgive| OrderAction::Cancel { forgive }),
        any::<bool>().prop_map(make_refund),
        "[p-z]".prop_map(|id| make_payment(&id, None)),
    ];
    let patch = prop_oneof![
        prop::bool::weighted(0.3)
            .prop_map(|paused| SalePatch { paused: Some(paused), ..SalePatch::default() }),
        option::of(1..5_u32)
            .prop_map(|limit| SalePatch { limit_per_user: Some(limit), ..SalePatch::default() }),
        option::of(1..4_u32)
            .prop_map(|limit| SalePatch { max_abandoned: Some(limit), ..SalePatch::default() }),
        option::of(10..90_u64).prop_map(|end| SalePatch {
            ends_at: Some(end.map(make_timestamp)),
            ..SalePatch::default()
        }),
        prop::bool::weighted(0.8).prop_map(|is_enabled| SalePatch {
            waitlist: Some(is_enabled),
            ..SalePatch::default()
        }),
        option::of(0..30_u64).prop_map(|seconds| SalePatch {
            draws_at: Some(seconds.map(make_timestamp)),
            waitlist: Some(true),
            ..SalePatch::default()
        }),
        option::of(0..30_u64).prop_map(|seconds| SalePatch {
            starts_at: Some(seconds.map(make_timestamp)),
            ..SalePatch::default()
        }),
        Just(SalePatch {
            variants: vec![make_variant("43", 2, Some("5"))],
            ..SalePatch::default()
        }),
    ];
    let stock = ("[k-t]", "4[123]", -2..4_i64).prop_map(|(key, variant, delta)| {
        let key = key.parse().unwrap();
        let variant_or_slot = variant.parse().ok();
        Command::ChangeStock(
            StockRequest { key, variant_or_slot, group: None, machine: None, delta, reason: None }
                .into(),
        )
    });
    prop_oneof![
        8 => generate_request().prop_map(|request| Step::SendCommand(Command::EnterWaitlist(request))),
        3 => generate_request().prop_map(|request| Step::SendCommand(Command::PlaceOrder(request))),
        1 => "[a-h]".prop_map(|buyer| Step::SendCommand(Command::ActOnEntry { buyer: buyer.parse().unwrap(), should_leave: true })),
        6 => (any::<Index>(), action).prop_map(|(order, action)| Step::ActOnOrder(order, action)),
        2 => stock.prop_map(Step::SendCommand),
        2 => patch.prop_map(|patch| Step::SendCommand(Command::UpdateSale(patch.into()))),
        3 => (0..5_u64).prop_map(Step::AdvanceClock),
        2 => (1..4_usize).prop_map(Step::RunScheduledTasks),
    ]
}

/// Each waiting buyer's position, by the seed's tickets and then by arrival.
pub(super) fn compute_expected_positions(fixture: &SaleFixture) -> Vec<(BuyerId, Option<u32>)> {
    let draw_event_index =
        fixture.log.iter().position(|event| matches!(event.change, Change::RaffleDrawn { .. }));
    let is_new_entry = |event: &&Event| matches!(&event.change, Change::EntryChanged { entry, .. } if entry.status == EntryStatus::Waiting);
    let raffle_entry_count =
        fixture.log[..draw_event_index.unwrap_or(0)].iter().filter(is_new_entry).count() as u32;
    let mut waiting: Vec<Entry> = (0..fixture.sale.waitlist.get_next_index())
        .map(|index| fixture.sale.get_entry(index))
        .collect();
    waiting.retain(|entry| entry.status == EntryStatus::Waiting);
    let get_ticket = |entry: &Entry| {
        fixture
            .sale
            .waitlist
            .raffle_draw
            .filter(|_| entry.index < raffle_entry_count)
            .map(|raffle| raffle.seed.get_ticket(entry.index))
    };
    waiting.sort_by_key(|entry| get_ticket(entry).unwrap_or(u128::MAX));
    let get_position = |index: usize| {
        waiting[..=index]
            .iter()
            .filter(|entry| entry.get_counter() == waiting[index].get_counter())
            .count() as u32
    };
    (0..waiting.len())
        .map(|index| (waiting[index].buyer.clone(), Some(get_position(index))))
        .collect()
}

pub(super) fn get_positions(
    sale: &Sale,
    expected: &[(BuyerId, Option<u32>)],
) -> Vec<(BuyerId, Option<u32>)> {
    let get_position = |buyer| sale.waitlist.get_position(sale.waitlist.find_latest_entry(buyer)?);
    expected.iter().map(|(buyer, _)| (buyer.clone(), get_position(buyer))).collect()
}

/// The head of the counter's queue, by a linear scan of the entries and the orders.
fn find_expected_head(sale: &Sale, counter: CounterIndex, now: Timestamp) -> Option<Entry> {
    let settings = sale.get_settings();
    let orders = (0..sale.orders.get_next_index()).map(|index| sale.get_order(index));
    let expiring_lines = orders
        .filter(|order| order.state.get_deadline().is_some())
        .flat_map(|order| order.list_selections())
        .filter(|line| line.counter == counter);
    let fillable_units = sale.stock.get_counter(counter).available
        + expiring_lines.map(|line| u64::from(line.quantity)).sum::<u64>();
    let is_line_eligible = |line: &Selection| {
        let variant = settings.get_variant(line.variant_index).unwrap();
        settings.get_variant_window(variant).get_phase(now) == Phase::Open
            && sale
                .count_units_below_cap(line.variant_index)
                .is_none_or(|units| units >= line.quantity.into())
    };
    let is_candidate = |entry: &Entry| {
        let buyer = sale.orders.find_buyer(&entry.buyer);
        entry.status == EntryStatus::Waiting
            && entry.get_counter() == counter
            && u64::from(entry.get_quantity()) <= fillable_units
            && entry.lines.iter().all(is_line_eligible)
            && check_limits(settings, ReservationSource::Waitlist, buyer, &entry.lines).is_ok()
    };
    let entries = (0..sale.waitlist.get_next_index()).map(|index| sale.get_entry(index));
    entries.filter(is_candidate).min_by_key(|entry| sale.waitlist.get_position(entry.index))
}

/// Whether no task is due, and no waiting entry can be served or must be closed.
pub(super) fn is_quiescent(fixture: &SaleFixture) -> bool {
    let sale = &fixture.sale;
    let settings = sale.get_settings();
    let now = sale.metadata.get_item_time(fixture.clock);
    let is_serving = settings.get_window().get_phase(now) == Phase::Open
        && sale.get_pending_raffle_time().is_none();
    let can_serve = |counter| {
        let available = sale.stock.get_counter(counter).available;
        find_expected_head(sale, counter, now)
            .is_some_and(|head| u64::from(head.get_quantity()) <= available)
    };
    let has_ended = |line: &Selection| {
        let variant = settings.get_variant(line.variant_index).unwrap();
        settings.get_variant_window(variant).get_phase(now) == Phase::Ended
    };
    let mut entries = (0..sale.waitlist.get_next_index()).map(|index| sale.get_entry(index));
    sale.get_next_deadline(None).is_none_or(|deadline| now < deadline)
        && !(is_serving && settings.list_counters().any(can_serve))
        && !entries.any(|entry| {
            entry.status == EntryStatus::Waiting
                && (sale.is_waitlist_closed(now) || entry.lines.iter().any(has_ended))
        })
}

pub(super) fn assert_audit_and_replay_agree(fixture: &SaleFixture) {
    let mut audit = Invariants::default();
    let partition = Partition::from_route(fixture.sale.metadata.number.get_route());
    let find_violation = |event| audit.check_event(partition, FORMAT_VERSION, event).err();
    assert_eq!(fixture.log.iter().find_map(find_violation), None);
    let mut replayed = Sale::from_creation_event(&fixture.log[0]).unwrap();
    for event in &fixture.log[1..] {
        assert_eq!(replayed.apply_event(event), event.withholding_changes);
    }
    let expected = compute_expected_positions(fixture);
    assert_eq!(get_positions(&replayed, &expected), expected);
    // A timer step without events can have postponed the leader's deadline.
    let [replayed_deadline, deadline] =
        [&replayed, &fixture.sale].map(|sale| sale.get_next_deadline(None));
    assert!(
        replayed_deadline == deadline
            || replayed_deadline.is_some_and(|time| time <= fixture.clock)
    );
}

proptest! {
    #![proptest_config(crate::make_proptest_config(400))]

    #[test]
    fn positions_match_reference_model_and_replay(has_raffle: bool, stock in 0..4_u64, steps in prop::collection::vec(generate_step(), 0..150)) {
        let mut fixture = SaleFixture::with_settings(None, SalePatch {
            variants: vec![make_variant("41", stock, None), make_variant("42", 2, Some("12"))],
            draws_at: Some(has_raffle.then(|| make_timestamp(6))),
            waitlist: Some(true),
            hold_seconds: Some(Some(3)),
            offer_seconds: Some(Some(4)),
            limit_per_user: Some(Some(3)),
            ..make_unlimited_patch()
        });
        for step in steps {
            match step {
                Step::SendCommand(command) => drop(fixture.send_command(command)),
                Step::ActOnOrder(_, _) if fixture.sale.orders.get_next_index() == 0 => {}
                Step::ActOnOrder(index, action) => {
                    let order_no = fixture.sale.get_order(index.index(fixture.sale.orders.get_next_index() as usize) as u32).order_no;
                    fixture.act_on_order(order_no, action).ok();
                }
                Step::AdvanceClock(seconds) => fixture.clock = fixture.clock.saturating_add(Duration::from_secs(seconds)),
                Step::RunScheduledTasks(events_max) => {
                    let is_due = fixture.sale.get_next_deadline(None).is_some_and(|deadline| deadline <= fixture.clock);
                    let event_count = fixture.run_scheduled_tasks(events_max);
                    prop_assert_eq!(event_count > 0, is_due, "`get_next_deadline` and `run_scheduled_tasks` disagree");
                    prop_assert!(event_count == events_max || is_quiescent(&fixture));
                }
            }
            let expected = compute_expected_positions(&fixture);
            prop_assert_eq!(get_positions(&fixture.sale, &expected), expected);
        }

        assert_audit_and_replay_agree(&fixture);
    }
}
