//! Property test with random commands and clock steps. It recounts the orders to verify the
//! counters.

use proptest::{option, prelude::*, sample::Index};

use super::*;

#[derive(Clone, Debug)]
enum Step {
    SendCommand(Command),
    ActOnOrder(Index, OrderAction),
    SetClock(u64),
    RunScheduledTasks(usize),
}

fn generate_step() -> impl Strategy<Value = Step> {
    let action = prop_oneof![
        any::<bool>().prop_map(|forgive| OrderAction::Cancel { forgive }),
        any::<bool>().prop_map(make_refund),
        (0..60_u64).prop_map(|seconds| OrderAction::Extend { expires_at: make_timestamp(seconds) }),
        ("[p-z]", option::of(1..3_u64))
            .prop_map(|(id, units)| make_payment(&id, units.map(|units| units * 990))),
        "[p-z]".prop_map(|id| make_payment(&id, None)),
        "[p-z]".prop_map(|id| OrderAction::Settle(id.parse().unwrap())),
    ];
    let patch = (prop::bool::weighted(0.2), option::of(1..9_u32), option::of(1..4_u32)).prop_map(
        |(paused, hold_seconds, max_abandoned)| SalePatch {
            paused: Some(paused),
            hold_seconds: Some(hold_seconds),
            max_abandoned: Some(max_abandoned),
            ..SalePatch::default()
        },
    );
    prop_oneof![
        8 => ("[a-e]", 1..4_u32, option::of("[w-z]")).prop_map(|(buyer, quantity, key)| {
            Step::SendCommand(Command::PlaceOrder(make_request(&buyer, quantity, key.as_deref())))
        }),
        8 => (any::<Index>(), action).prop_map(|(order, action)| Step::ActOnOrder(order, action)),
        1 => ("[k-p]", -4..5_i64).prop_map(|(key, delta)| Step::SendCommand(make_stock_change(&key, delta))),
        1 => patch.prop_map(|patch| Step::SendCommand(Command::UpdateSale(Box::new(patch)))),
        2 => (0..50_u64).prop_map(Step::SetClock),
        2 => (1..4_usize).prop_map(Step::RunScheduledTasks),
    ]
}

fn list_orders(sale: &Sale) -> Vec<Order> {
    (0..sale.orders.get_next_index()).map(|order_index| sale.get_order(order_index)).collect()
}

fn count_units<'a>(orders: impl IntoIterator<Item = &'a Order>, statuses: &[OrderStatus]) -> u64 {
    let matching_orders = orders.into_iter().filter(|order| statuses.contains(&order.state.status));
    matching_orders.map(|order| u64::from(order.get_quantity())).sum()
}

/// Applies `step`, and returns the change in total stock that its reply implies.
fn apply_step(fixture: &mut SaleFixture, step: Step) -> i64 {
    let orders = list_orders(&fixture.sale);
    let (command, total_delta) = match step {
        Step::SendCommand(Command::ChangeStock(request)) => {
            (Command::ChangeStock(request.clone()), request.delta)
        }
        Step::SendCommand(command) => (command, 0),
        Step::ActOnOrder(_, _) if orders.is_empty() => return 0,
        Step::ActOnOrder(index, action) => {
            let order = index.get(&orders);
            let is_written_off =
                matches!(&action, OrderAction::Refund(refund) if refund.restock == Some(false));
            let total_delta = if is_written_off { -i64::from(order.get_quantity()) } else { 0 };
            (Command::ActOnOrder { order_no: order.order_no, buyer: None, action }, total_delta)
        }
        Step::SetClock(seconds) => {
            fixture.clock = make_timestamp(seconds);
            fixture.uptime += Duration::from_secs(2);
            return 0;
        }
        Step::RunScheduledTasks(events_max) => {
            fixture.run_scheduled_tasks(events_max);
            return 0;
        }
    };
    let state_before = (fixture.log.len(), fixture.get_units(), orders);
    let cached_rejection = if let Command::PlaceOrder(request) = &command
        && fixture.sale.list_buyers_from(0).all(|buyer| *buyer != request.buyer)
    {
        fixture
            .sale
            .get_sold_out_state()
            .and_then(|sold_out| sold_out.find_rejection(request, fixture.clock))
    } else {
        None
    };
    let reply = fixture.send_command(command);
    if cached_rejection.is_some() && !matches!(reply, Err(Rejection::RateLimited { .. })) {
        assert_eq!(reply.clone().err(), cached_rejection, "`SoldOutState` and the sale disagree");
    }
    if reply.is_ok_and(|reply| reply.has_changed) {
        return total_delta;
    }
    assert_eq!(
        (fixture.log.len(), fixture.get_units(), list_orders(&fixture.sale)),
        state_before,
        "a rejection or duplicate changed the state"
    );
    0
}

proptest! {
    #![proptest_config(crate::make_proptest_config(300))]

    #[test]
    fn counters_match_orders_and_replay(stock in 0..12_u64, limit in 1..6_u32, steps in prop::collection::vec(generate_step(), 0..120)) {
        let settings = SalePatch { limit_per_user: Some(Some(limit)), hold_seconds: Some(Some(5)), ..SalePatch::default() };
        let mut fixture = SaleFixture::with_settings(stock, settings);
        let mut total = stock;
        for step in steps {
            total = total.checked_add_signed(apply_step(&mut fixture, step)).unwrap();
            let orders = list_orders(&fixture.sale);
            let reserved = count_units(&orders, &[OrderStatus::Reserved]);
            let sold = count_units(&orders, &[OrderStatus::Paid]);
            prop_assert!(reserved + sold <= total, "oversold");
            prop_assert_eq!(fixture.get_units(), [total - reserved - sold, reserved, sold]);
            for Order { buyer, .. } in &orders {
                let buyer_orders = orders.iter().filter(|order| order.buyer == *buyer);
                prop_assert!(count_units(buyer_orders, &[OrderStatus::Reserved, OrderStatus::Paid]) <= limit.into());
            }
        }

        prop_assert!(fixture.log.is_sorted_by_key(|event| event.timestamp));
        let mut replayed = Sale::from_creation_event(&fixture.log[0]).unwrap();
        fixture.log[1..].iter().for_each(|event| drop(replayed.apply_event(event)));
        prop_assert_eq!(list_orders(&replayed), list_orders(&fixture.sale));
        prop_assert_eq!(replayed.stock.get_total(), fixture.sale.stock.get_total());
        prop_assert_eq!(replayed.get_next_deadline(None), fixture.sale.get_next_deadline(None));
    }
}
