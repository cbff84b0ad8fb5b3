//! Variants, the waitlist and the raffle.

use super::*;

fn make_waitlist_patch() -> SalePatch {
    SalePatch { waitlist: Some(true), ..SalePatch::default() }
}

#[test]
fn variants_have_own_stock_and_price_but_share_limit() {
    let mut fixture = SaleFixture::with_settings(
        None,
        SalePatch {
            variants: vec![make_variant("41", 1, None), make_variant("42", 1, Some("12"))],
            ..SalePatch::default()
        },
    );
    let order = fixture.place_order(make_variant_request("ana", 1, "42")).unwrap();
    assert_eq!(order.get_amount().to_string(), "12.00");
    assert!(matches!(
        fixture.place_order(make_variant_request("ana", 1, "41")),
        Err(Rejection::UnpaidOrderExists { .. })
    ));
    fixture.act_on_order(order.order_no, make_payment("p", Some(1200))).unwrap();
    assert_eq!(
        fixture.place_order(make_variant_request("ana", 1, "41")),
        Err(Rejection::LimitReached)
    );
    assert_eq!(
        fixture.place_order(make_variant_request("bo", 1, "42")),
        Err(name_variant("42", Rejection::SoldOut { may_return: false }))
    );
    assert!(matches!(fixture.order_one_unit("bo"), Err(Rejection::Invalid(_))));

    let make_variant_patch =
        || SalePatch { variants: vec![make_variant("43", 2, None)], ..SalePatch::default() };
    fixture.update_settings(make_variant_patch());
    fixture.update_settings(make_variant_patch());
    assert_eq!(fixture.get_units(), [3, 0, 1]);
}

#[test]
fn cancelled_offer_passes_to_next_entry() {
    let mut fixture = SaleFixture::with_settings(1, make_waitlist_patch());
    let first_order = fixture.order_one_unit("first").unwrap();
    assert_eq!(
        ["ana", "bo"].map(|buyer| fixture.enter_waitlist(make_request(buyer, 1, None)).unwrap().1),
        [Some(1), Some(2)]
    );
    fixture.act_on_order(first_order, CANCEL).unwrap();
    let offer = fixture.get_entry("ana").0.order_no.unwrap();
    assert_eq!(fixture.get_order_detail(offer).order.state.expires_at, Some(make_timestamp(3600)));
    fixture.act_on_order(offer, CANCEL).unwrap();
    assert_eq!(fixture.order_one_unit("cy"), Err(Rejection::SoldOut { may_return: true }));
    assert_eq!(fixture.get_entry("bo").0.status, EntryStatus::Served);
    assert_eq!(fixture.enter_waitlist(make_request("ana", 1, None)).unwrap().1, Some(1));
}

#[test]
fn units_released_while_paused_are_reserved_for_waitlist() {
    let mut fixture = SaleFixture::with_settings(1, make_waitlist_patch());
    let expired_order = fixture.order_one_unit("late").unwrap();
    fixture.enter_waitlist(make_request("ana", 1, None)).unwrap();
    fixture.update_settings(SalePatch { paused: Some(true), ..SalePatch::default() });
    fixture.advance_clock(900);
    fixture.act_on_order(expired_order, make_payment("first", None)).unwrap();
    assert_eq!(
        (fixture.get_status(expired_order), fixture.get_entry("ana").1),
        (OrderStatus::Expired, Some(1))
    );

    fixture.send_command(make_stock_change("more", 1)).unwrap();
    fixture.act_on_order(expired_order, make_payment("second", None)).unwrap();
    fixture.update_settings(SalePatch { paused: Some(false), ..SalePatch::default() });
    assert_eq!(
        (fixture.get_status(expired_order), fixture.get_units()),
        (OrderStatus::Paid, [0, 1, 1])
    );
}

#[test]
fn unfillable_entry_keeps_its_position() {
    let mut fixture = SaleFixture::with_settings(
        0,
        SalePatch {
            waitlist: Some(true),
            ends_at: Some(Some(make_timestamp(60))),
            ..make_unlimited_patch()
        },
    );
    for (buyer, quantity) in [("big", 3), ("small", 1), ("last", 2)] {
        fixture.enter_waitlist(make_request(buyer, quantity, None)).unwrap();
    }
    fixture.send_command(make_stock_change("a", 2)).unwrap();
    assert_eq!(
        ["big", "small", "last"].map(|buyer| fixture.get_entry(buyer).1),
        [Some(1), None, Some(2)]
    );
    fixture.send_command(make_stock_change("b", 2)).unwrap();
    fixture.advance_clock(60);
    assert_eq!(
        ["big", "last"].map(|buyer| fixture.get_entry(buyer).0.status),
        [EntryStatus::Served, EntryStatus::Closed]
    );
}

#[test]
fn duplicate_entry_is_not_served_twice() {
    let mut fixture =
        SaleFixture::with_settings(5, SalePatch { waitlist: Some(true), ..make_unlimited_patch() });
    for key in [None, Some("k")] {
        let served = fixture.enter_waitlist(make_request("ana", 1, key)).unwrap();
        assert_eq!(fixture.enter_waitlist(make_request("ana", 1, key)), Ok(served));
    }
    assert_eq!(
        fixture.enter_waitlist(make_request("ana", 2, Some("k"))),
        Err(Rejection::IdempotencyMismatch)
    );
    fixture.enter_waitlist(make_request("bo", 9, None)).unwrap();
    assert_eq!(fixture.enter_waitlist(make_request("bo", 8, None)), Err(Rejection::EntryExists));
    assert_eq!(fixture.get_units(), [3, 2, 0]);
}

#[test]
fn long_queue_is_served_in_steps_with_its_units_reserved() {
    let mut fixture = SaleFixture::with_settings(0, make_waitlist_patch());
    for buyer in 0..1000 {
        fixture.enter_waitlist(make_request(&buyer.to_string(), 1, None)).unwrap();
    }
    fixture.send_command(make_stock_change("k", 1001)).unwrap();
    assert_eq!(fixture.get_units(), [873, 128, 0]);
    fixture.order_one_unit("spare").unwrap();
    assert_eq!(fixture.order_one_unit("newcomer"), Err(Rejection::SoldOut { may_return: true }));
    fixture.advance_clock(0);
    assert_eq!(
        (fixture.get_units(), fixture.get_entry("999").0.status),
        ([0, 1001, 0], EntryStatus::Served)
    );
}

fn make_raffle(entry_count: u32, stock: u64, seed: u64) -> SaleFixture {
    let mut fixture = SaleFixture::with_settings(
        stock,
        SalePatch { draws_at: Some(Some(make_timestamp(60))), ..SalePatch::default() },
    );
    fixture.rng = Xoshiro256PlusPlus::seed_from_u64(seed).into();
    for buyer in 0..entry_count {
        assert_eq!(
            fixture.enter_waitlist(make_request(&buyer.to_string(), 1, None)).unwrap().1,
            None
        );
    }
    fixture
}

#[test]
fn entry_after_draws_at_ranks_behind_raffle_entries() {
    let mut fixture = make_raffle(5, 2, 0);
    assert_eq!(
        fixture.order_one_unit("bot"),
        Err(Rejection::RafflePending { retry_after: Duration::from_secs(60) })
    );
    fixture.clock = make_timestamp(60);
    assert_eq!(fixture.enter_waitlist(make_request("late", 1, None)).unwrap().1, Some(4));
    fixture.advance_clock(1);
    assert_eq!(
        fixture
            .log
            .iter()
            .filter(|event| matches!(event.change, Change::RaffleDrawn { .. }))
            .count(),
        1
    );
    assert!(
        fixture
            .send_command(Command::UpdateSale(
                SalePatch { draws_at: Some(Some(make_timestamp(99))), ..SalePatch::default() }
                    .into()
            ))
            .is_err()
    );
}

/// The expected value is from an independent SHA-256 implementation. A different ticket would
/// change the winners of stored raffles.
#[test]
fn ticket_is_sha_256_prefix() {
    assert_eq!(Seed([7; 32]).get_ticket(258), 0xc872110c_7f6b2c19_42a0d657_9ac61472);
}

#[test]
fn raffle_is_uniform_over_arrival_order() {
    let raffle_count = 3000;
    let mut win_counts = [0.0_f64; 10];
    for seed in 0..raffle_count {
        let mut fixture = make_raffle(10, 1, seed);
        fixture.advance_clock(60);
        win_counts[fixture.sale.get_order(0).buyer.as_str().parse::<usize>().unwrap()] += 1.0;
    }
    // Pearson's chi-squared statistic. With nine degrees of freedom, it exceeds 27.9 with
    // probability 0.001.
    let expected = raffle_count as f64 / 10.0;
    assert!(
        win_counts.iter().map(|observed| (observed - expected).powi(2) / expected).sum::<f64>()
            < 27.9,
        "{win_counts:?}"
    );
}

#[test]
fn simultaneous_expiries_are_pooled_for_first_entry() {
    let mut fixture =
        SaleFixture::with_settings(2, SalePatch { waitlist: Some(true), ..make_unlimited_patch() });
    for buyer in ["x", "y"] {
        fixture.order_one_unit(buyer).unwrap();
    }
    for (buyer, quantity) in [("ana", 2), ("bo", 1)] {
        fixture.enter_waitlist(make_request(buyer, quantity, None)).unwrap();
    }
    fixture.advance_clock(900);
    assert_eq!(["ana", "bo"].map(|buyer| fixture.get_entry(buyer).1), [None, Some(1)]);
}

#[test]
fn queue_closes_last_entry_first() {
    let mut fixture = SaleFixture::with_settings(0, make_waitlist_patch());
    for buyer in ["ana", "bo", "cy"] {
        fixture.enter_waitlist(make_request(buyer, 1, None)).unwrap();
    }
    fixture.update_settings(SalePatch { waitlist: Some(false), ..SalePatch::default() });
    fixture.run_scheduled_tasks(1);
    assert_eq!(
        ["ana", "bo", "cy"].map(|buyer| fixture.get_entry(buyer).1),
        [Some(1), Some(2), None]
    );
}

#[test]
fn cancelling_raffle_with_entries_requires_explicit_waitlist() {
    let mut fixture = make_raffle(3, 1, 0);
    let cancel_raffle = SalePatch { draws_at: Some(None), ..SalePatch::default() };
    assert!(matches!(
        fixture.send_command(Command::UpdateSale(cancel_raffle.clone().into())),
        Err(Rejection::Invalid(_))
    ));
    fixture.update_settings(SalePatch { waitlist: Some(false), ..cancel_raffle });
    fixture.advance_clock(0);
    assert_eq!(
        (fixture.get_units(), fixture.get_entry("0").0.status),
        ([1, 0, 0], EntryStatus::Closed)
    );
}

#[test]
fn raffle_drawn_after_sale_end_has_no_winners() {
    let mut fixture = make_raffle(3, 1, 0);
    fixture.update_settings(SalePatch {
        ends_at: Some(Some(make_timestamp(90))),
        ..SalePatch::default()
    });
    fixture.advance_clock(90);
    assert_eq!((fixture.get_units(), fixture.sale.waitlist.waiting_count), ([1, 0, 0], 0));
}
