//! Groups, carts and shared counters.

use super::*;

fn make_fixture() -> SaleFixture {
    SaleFixture::with_settings(None, make_campaign_patch())
}

fn place_cart(
    fixture: &mut SaleFixture,
    buyer: &str,
    lines: &[(&str, u32)],
) -> Result<OrderNo, Rejection> {
    let key = fixture.log.len().to_string().parse().ok();
    fixture
        .place_order(OrderRequest { key, ..make_cart_request(buyer, lines) })
        .map(|order| order.order_no)
}

#[test]
fn lines_are_summed_by_limit_and_by_counter() {
    let mut fixture = make_fixture();
    for (lines, variant, cause) in [
        (&[("s", 1), ("mug", 1), ("m", 2)][..], "m", Rejection::LimitReached),
        (&[("s", 1), ("mug", 2)], "mug", Rejection::LimitReached),
        (&[("child", 2), ("adult", 3)], "adult", Rejection::InsufficientStock { available: 4 }),
        (&[("adult", 1), ("child", 3)], "child", Rejection::InsufficientStock { available: 2 }),
    ] {
        assert_eq!(place_cart(&mut fixture, "ana", lines), Err(name_variant(variant, cause)));
    }
    assert_eq!(fixture.get_units(), [13, 0, 0]);
}

#[test]
fn group_limit_spans_orders_and_is_freed_by_a_partial_refund() {
    let mut fixture = make_fixture();
    let order_no = place_cart(&mut fixture, "ana", &[("s", 1), ("mug", 1)]).unwrap();
    place_cart(&mut fixture, "ana", &[("m", 1)]).unwrap();
    let rejection = name_variant("m", Rejection::LimitReached);
    assert_eq!(place_cart(&mut fixture, "ana", &[("m", 1)]), Err(rejection));
    fixture.act_on_order(order_no, make_payment("p", None)).unwrap();
    fixture.act_on_order(order_no, make_line_refund("r", "s", true)).unwrap();
    assert_eq!(fixture.get_status(order_no), OrderStatus::Paid);
    place_cart(&mut fixture, "ana", &[("m", 1)]).unwrap();
}

#[test]
fn entry_is_served_when_its_variant_opens() {
    let mut fixture = make_fixture();
    let order_no = place_cart(&mut fixture, "ana", &[("adult", 4)]).unwrap();
    fixture.enter_waitlist(make_cart_request("bo", &[("adult", 1), ("child", 1)])).unwrap();
    let listing =
        ListingPatch { starts_at: Some(Some(make_timestamp(60))), ..ListingPatch::default() };
    fixture.update_settings(make_listing_update("child", listing));
    fixture.act_on_order(order_no, CANCEL).unwrap();
    assert_eq!(fixture.sale.get_next_deadline(None), Some(make_timestamp(60)));
    fixture.advance_clock(60);
    assert_eq!(fixture.get_entry("bo").0.status, EntryStatus::Served);
}

#[test]
fn current_settings_repeat_creation_after_a_group_is_added() {
    let mut initial = make_campaign_patch();
    initial.groups.truncate(1);
    initial.variants.truncate(2);
    let mut fixture = SaleFixture::with_settings(None, initial);
    fixture.update_settings(make_campaign_patch());
    let command = Command::CreateSale(make_new_sale(None, make_campaign_patch()).into());
    assert!(!fixture.send_command(command).unwrap().has_changed);
}

#[test]
fn revisions_share_unchanged_variants() {
    let mut fixture = make_fixture();
    fixture.update_settings(make_campaign_patch());
    let listing = ListingPatch { paused: Some(true), ..ListingPatch::default() };
    let mut patch = make_campaign_patch();
    patch.variants[0].listing = listing;
    fixture.update_settings(patch);
    let [first, second] = &fixture.sale.revisions[..] else { panic!("expected two revisions") };
    let pairs = first.variants.iter().zip(&second.variants);
    let is_shared = Vec::from_iter(pairs.map(|(old, new)| std::sync::Arc::ptr_eq(old, new)));
    assert_eq!(is_shared, [false, true, true, true, true]);
}

/// 100 variants share the stock of a group that has started, and each has `max_units` if given.
fn make_seating_fixture(max_units: Option<u64>) -> SaleFixture {
    let listing =
        ListingPatch { starts_at: Some(Some(make_timestamp(0))), ..ListingPatch::default() };
    let make_seat = |index: u32| VariantPatch {
        group: Some("venue".parse().ok()),
        max_units: Some(max_units),
        ..VariantPatch::for_id(index.to_string().parse().unwrap())
    };
    SaleFixture::with_settings(
        None,
        SalePatch {
            groups: vec![GroupPatch { id: "venue".parse().unwrap(), stock: Some(0), listing }],
            variants: (0..100).map(make_seat).collect(),
            ..make_campaign_patch()
        },
    )
}

/// Enters each of the 4,950 pairs of variants, and returns the number of accepted entries.
fn enter_all_pairs(fixture: &mut SaleFixture) -> usize {
    let pairs = (0..100).flat_map(|first| {
        (0..first).map(move |second| [first, second].map(|id: u32| id.to_string()))
    });
    let enter_pair = |[first, second]: &[String; 2]| {
        let request = make_cart_request(&format!("{first}+{second}"), &[(first, 1), (second, 1)]);
        fixture.enter_waitlist(request).is_ok()
    };
    pairs.filter(enter_pair).count()
}

#[test]
fn carts_with_one_window_need_no_subqueue() {
    let mut fixture = make_seating_fixture(None);
    assert_eq!(enter_all_pairs(&mut fixture), 4950);
    assert_eq!(fixture.sale.waitlist.queues[0].list_queues().count(), 1);
}

#[test]
fn combinations_of_capped_variants_are_limited() {
    assert_eq!(enter_all_pairs(&mut make_seating_fixture(Some(9))), 4096);
}

#[test]
fn edit_of_a_mistyped_group_is_rejected() {
    let listing = ListingPatch { paused: Some(true), ..ListingPatch::default() };
    let groups = vec![GroupPatch { id: "Shirt".parse().unwrap(), stock: None, listing }];
    let command = Command::UpdateSale(SalePatch { groups, ..SalePatch::default() }.into());
    let rejection = make_fixture().send_command(command).unwrap_err();
    assert!(rejection.to_string().starts_with("groups: `Shirt` is not a group"), "{rejection}");
}
