//! Property test of a campaign with random carts, entries, payments, refunds and edits. The audit's
//! invariants verify the log, and a linear scan verifies that no entry is left unserved.

use proptest::{option, prelude::*, sample::Index};

use super::{
    waitlist_properties::{
        assert_audit_and_replay_agree, compute_expected_positions, get_positions, is_quiescent,
    },
    *,
};

const VARIANTS: &[&str] = &["s", "m", "adult", "child", "mug"];

#[derive(Clone, Debug)]
enum Step {
    SendCommand(Command),
    ActOnOrder(Index, OrderAction),
    AdvanceClock(u64),
    RunScheduledTasks(usize),
}

fn generate_request(variants: &'static [&'static str]) -> impl Strategy<Value = OrderRequest> {
    let line_variants = prop::sample::subsequence(variants, 1..=2).prop_shuffle();
    ("[a-h]", line_variants, [1..3_u32, 1..3], option::of("[w-z]")).prop_map(
        |(buyer, variants, quantities, key)| {
            let lines = Vec::from_iter(variants.into_iter().zip(quantities));
            OrderRequest {
                key: key.map(|key| key.parse().unwrap()),
                ..make_cart_request(&buyer, &lines)
            }
        },
    )
}

fn generate_listing() -> impl Strategy<Value = ListingPatch> {
    let time = || option::of((0..40_u64).prop_map(make_timestamp));
    let unchanged = ListingPatch::default;
    prop_oneof![
        prop::bool::weighted(0.4)
            .prop_map(move |paused| ListingPatch { paused: Some(paused), ..unchanged() }),
        time().prop_map(move |time| ListingPatch { starts_at: Some(time), ..unchanged() }),
        time().prop_map(move |time| ListingPatch { ends_at: Some(time), ..unchanged() }),
        option::of(1..4_u32)
            .prop_map(move |limit| ListingPatch { limit_per_user: Some(limit), ..unchanged() }),
    ]
}

fn generate_patch() -> impl Strategy<Value = SalePatch> {
    let unchanged = |id: &str| VariantPatch::for_id(id.parse().unwrap());
    let variant = prop_oneof![
        ("adult|child", option::of(0..4_u64))
            .prop_map(move |(id, units)| VariantPatch { max_units: Some(units), ..unchanged(&id) }),
        ("s|mug", option::of("shirt")).prop_map(move |(id, group)| VariantPatch {
            group: Some(group.map(|group| group.parse().unwrap())),
            ..unchanged(&id)
        }),
        ("adult|m", 1..99_u32).prop_map(move |(id, price)| VariantPatch {
            price: Some(Some(price.into())),
            ..unchanged(&id)
        }),
    ];
    prop_oneof![
        4 => (prop::sample::select(VARIANTS), generate_listing()).prop_map(|(id, listing)| make_listing_update(id, listing)),
        2 => ("shirt|venue", generate_listing()).prop_map(|(id, listing)| SalePatch {
            groups: vec![GroupPatch { id: id.parse().unwrap(), stock: None, listing }],
            ..SalePatch::default()
        }),
        3 => variant.prop_map(|variant| SalePatch { variants: vec![variant], ..SalePatch::default() }),
        1 => (option::of(2..5_u32), option::of(1..9_u32), prop::bool::weighted(0.2)).prop_map(|(units, seconds, paused)| SalePatch {
            max_per_order: Some(units),
            offer_seconds: Some(seconds),
            paused: Some(paused),
            ..SalePatch::default()
        }),
    ]
}

fn generate_step() -> impl Strategy<Value = Step> {
    let action = prop_oneof![
        2 => any::<bool>().prop_map(|forgive| OrderAction::Cancel { forgive }),
        1 => any::<bool>().prop_map(make_refund),
        3 => ("[p-s]", prop::sample::select(VARIANTS), any::<bool>())
            .prop_map(|(id, variant, restock)| make_line_refund(&id, variant, restock)),
        3 => ("[a-z]", any::<bool>(), option::of((0..500_u64).prop_map(PaidAmount::Minor))).prop_map(|(id, is_split, extra_amount)| {
            let request = PaymentRequest { is_split, extra_amount, ..PaymentRequest::for_id(id.parse().unwrap()) };
            OrderAction::Pay(request.into())
        }),
    ];
    let stock = ("[k-t]", -2..4_i64).prop_map(|(key, delta)| {
        let (key, group) = (key.parse().unwrap(), "venue".parse().ok());
        StockRequest { key, variant_or_slot: None, group, machine: None, delta, reason: None }
    });
    prop_oneof![
        6 => generate_request(VARIANTS).prop_map(|request| Step::SendCommand(Command::PlaceOrder(request))),
        6 => generate_request(&["adult", "child"]).prop_map(|request| Step::SendCommand(Command::EnterWaitlist(request))),
        2 => generate_request(&["s", "mug"]).prop_map(|request| Step::SendCommand(Command::EnterWaitlist(request))),
        9 => (any::<Index>(), action).prop_map(|(order, action)| Step::ActOnOrder(order, action)),
        1 => stock.prop_map(|request| Step::SendCommand(Command::ChangeStock(request.into()))),
        3 => generate_patch().prop_map(|patch| Step::SendCommand(Command::UpdateSale(patch.into()))),
        3 => (0..4_u64).prop_map(Step::AdvanceClock),
        3 => (1..6_usize).prop_map(Step::RunScheduledTasks),
    ]
}

proptest! {
    #![proptest_config(crate::make_proptest_config(400))]

    #[test]
    fn campaign_passes_audit_and_serves_every_head(has_raffle: bool, steps in prop::collection::vec(generate_step(), 0..200)) {
        let mut fixture = SaleFixture::with_settings(None, SalePatch {
            draws_at: Some(has_raffle.then(|| make_timestamp(4))),
            hold_seconds: Some(Some(5)),
            offer_seconds: Some(Some(4)),
            limit_per_user: Some(Some(5)),
            max_abandoned: Some(Some(3)),
            ..make_campaign_patch()
        });
        let mut cache = (0, None);
        for step in steps {
            if cache.0 != fixture.sale.sold_out_version {
                cache = (fixture.sale.sold_out_version, fixture.sale.get_sold_out_state());
            }
            let order_count = fixture.sale.orders.get_next_index() as usize;
            match step {
                Step::SendCommand(Command::PlaceOrder(request)) => {
                    let is_new_buyer = fixture.sale.orders.find_buyer(&request.buyer).is_none();
                    let sold_out = cache.1.as_ref().filter(|_| is_new_buyer);
                    let cached_rejection = sold_out.and_then(|state| state.find_rejection(&request, fixture.clock));
                    let rejection = fixture.place_order(request).err();
                    prop_assert!(cached_rejection.is_none() || cached_rejection == rejection, "{cached_rejection:?} differs from {rejection:?}");
                }
                Step::SendCommand(command) => drop(fixture.send_command(command)),
                Step::ActOnOrder(_, _) if order_count == 0 => {}
                Step::ActOnOrder(index, action) => {
                    let order_no = fixture.sale.get_order_no(index.index(order_count) as u32);
                    fixture.act_on_order(order_no, action).ok();
                }
                Step::AdvanceClock(seconds) => fixture.clock = fixture.clock.saturating_add(Duration::from_secs(seconds)),
                Step::RunScheduledTasks(events_max) => {
                    let is_due = fixture.sale.get_next_deadline(None).is_some_and(|deadline| deadline <= fixture.clock);
                    let event_count = fixture.run_scheduled_tasks(events_max);
                    prop_assert!(is_due || event_count == 0, "a task was due without a deadline");
                    prop_assert!(event_count == events_max || is_quiescent(&fixture));
                }
            }
            let expected = compute_expected_positions(&fixture);
            prop_assert_eq!(get_positions(&fixture.sale, &expected), expected);
        }
        assert_audit_and_replay_agree(&fixture);
    }
}
