//! Sample event histories for the tests of the log's consumers.

use super::*;
use crate::domain::draw;

/// Uses what format 1 cannot store. `golden-v2.txt` encodes these events, so only append.
pub fn make_campaign_events() -> Vec<Event> {
    let settings = SalePatch {
        max_per_order: Some(Some(5)),
        offer_seconds: Some(None),
        ..make_campaign_patch()
    };
    let mut fixture = SaleFixture::with_settings(None, settings);
    let make_cart = |buyer, lines: &[_]| OrderRequest {
        metadata: Metadata::new(r#"{"cart":7}"#).ok(),
        ..make_cart_request(buyer, lines)
    };
    let ana = fixture.place_order(make_cart("ana", &[("adult", 3), ("child", 1), ("mug", 1)]));
    let bo = fixture.place_order(make_cart("bo", &[("s", 1)]));
    let [ana, bo] = [ana, bo].map(|order| order.unwrap().order_no);
    fixture.enter_waitlist(make_cart("cy", &[("adult", 1), ("child", 1)])).unwrap();
    let make_split_payment = |currency: &str| {
        let extra_amount = Some(PaidAmount::Minor(500));
        let request = PaymentRequest::for_id("shared".parse().unwrap());
        OrderAction::Pay(
            PaymentRequest {
                extra_amount,
                currency: currency.parse().ok(),
                is_split: true,
                ..request
            }
            .into(),
        )
    };
    for (order_no, action) in [
        (ana, make_split_payment("CNY")),
        (bo, make_split_payment("USD")),
        (ana, make_line_refund("first", "child", true)),
        (ana, make_line_refund("second", "adult", true)),
        (bo, CANCEL),
        (bo, OrderAction::Cancel { forgive: true }),
    ] {
        fixture.act_on_order(order_no, action).unwrap();
    }
    let listing = ListingPatch {
        name: Some(Some("Mug".into())),
        product: Some(Product::new(r#"{"sku":"00417"}"#).ok()),
        starts_at: Some(Some(make_timestamp(1))),
        ends_at: Some(Some(make_timestamp(2))),
        ..ListingPatch::default()
    };
    fixture
        .update_settings(SalePatch { archived: Some(true), ..make_listing_update("mug", listing) });
    [fixture.log, draw::tests::make_deleted_draw_events()].concat()
}

/// What format 1 can store. The golden files encode these events, so only append.
pub fn make_all_events() -> Vec<Event> {
    [make_plain_sale_events(), make_raffle_sale_events(), make_draw_events()].concat()
}

pub fn make_draw_events() -> Vec<Event> {
    draw::tests::make_draw_events()
}

pub fn make_raffle_sale_events() -> Vec<Event> {
    let mut fixture = SaleFixture::with_settings(
        None,
        SalePatch {
            variants: vec![make_variant("42", 1, Some("12"))],
            draws_at: Some(Some(make_timestamp(60))),
            ends_at: Some(Some(make_timestamp(90))),
            public: Some(true),
            ..SalePatch::default()
        },
    );
    fixture.update_settings(SalePatch {
        variants: vec![make_variant("43", 1, None)],
        ..SalePatch::default()
    });
    for buyer in ["ana", "bo", "cy"] {
        fixture
            .enter_waitlist(OrderRequest {
                key: "k".parse().ok(),
                ..make_variant_request(buyer, 1, "42")
            })
            .unwrap();
    }
    fixture
        .send_command(Command::ActOnEntry { buyer: "cy".parse().unwrap(), should_leave: true })
        .unwrap();
    fixture.advance_clock(60);
    fixture.advance_clock(30);
    fixture.log
}

pub fn make_plain_sale_events() -> Vec<Event> {
    let product = Some(Product::new(r#"{"id":"杯"}"#).ok());
    let settings = SalePatch {
        product,
        starts_at: Some(Some(make_timestamp(0))),
        ends_at: Some(Some(make_timestamp(9999))),
        ..SalePatch::default()
    };
    let mut fixture = SaleFixture::with_settings(4, settings);
    let ana = fixture.place_order(make_request("ana", 1, Some("key"))).unwrap().order_no;
    let [bo, cy, di] = ["bo", "cy", "di"].map(|buyer| fixture.order_one_unit(buyer).unwrap());
    for (order_no, action) in [
        (ana, OrderAction::Extend { expires_at: make_timestamp(1800) }),
        (ana, make_payment("short", Some(1))),
        (ana, make_payment("right", None)),
        (ana, make_payment("twice", None)),
        (ana, OrderAction::Settle("twice".parse().unwrap())),
        (ana, make_refund(false)),
        (bo, CANCEL),
        (bo, make_payment("after-cancel", None)),
    ] {
        fixture.act_on_order(order_no, action).unwrap();
    }
    fixture.advance_clock(900);
    fixture.act_on_order(cy, make_payment("late", None)).unwrap();
    let reason = Some("broken".into());
    fixture
        .send_command(Command::ChangeStock(
            StockRequest {
                key: "k".parse().unwrap(),
                variant_or_slot: None,
                group: None,
                machine: None,
                delta: -2,
                reason,
            }
            .into(),
        ))
        .unwrap();
    fixture.act_on_order(di, make_payment("too-late", None)).unwrap();
    fixture.update_settings(SalePatch {
        paused: Some(true),
        hold_seconds: Some(None),
        ..make_unlimited_patch()
    });
    fixture.log
}
