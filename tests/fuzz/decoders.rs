//! Feeds each input to every decoder. None may panic, and every accepted value must be usable.

#![no_main]
#![allow(dead_code, unused_imports, reason = "the included modules hold more than their decoders")]

#[path = "../../src/event_log/codec/mod.rs"]
mod codec;
#[path = "../../src/projection/lists/cursor.rs"]
mod cursor;
#[path = "../../src/domain/mod.rs"]
mod domain;
#[path = "../../src/wire/mod.rs"]
mod wire;

use std::{fmt::Debug, str::FromStr};

use domain::*;
use wire::body::parse_body;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    fuzz_record(input);
    fuzz_request_bodies(input);
    if let Ok(text) = str::from_utf8(input) {
        assert_round_trip::<OrderNo>(text);
        assert_round_trip::<Timestamp>(text);
        assert_round_trip::<cursor::Cursor>(text);
    }
});

fn assert_round_trip<T: FromStr + ToString + PartialEq + Debug>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse().ok(), Some(value));
    }
}

/// Appends a valid checksum to `content`, since the checksum would otherwise reject every input.
fn fuzz_record(content: &[u8]) {
    let bytes = [content, &xxhash_rust::xxh3::xxh3_64(content).to_le_bytes()].concat();
    let Ok(record) = codec::Record::decode(bytes.into()) else { return };
    for event in record.decode_events().flatten() {
        if let Change::OrderChanged { order, .. } = &event.change {
            serde_json::to_vec(&wire::order::Order::new(&event.item.id, order)).unwrap();
        }
    }
}

/// Parses `body` as each kind of request, and sends the resulting commands to a sale.
fn fuzz_request_bodies(body: &[u8]) {
    let default_body = br#"{"name": "Mug", "price": "9.90", "currency": "CNY", "stock": 5}"#;
    let parse_new_sale = |body| parse_body::<wire::sale::SaleRequest>(body).ok()?.into_new_sale().ok();
    let new_sale = parse_new_sale(body).or_else(|| parse_new_sale(default_body)).unwrap();
    let key = ItemKey::for_sale(TenantId::default(), "mug".parse().unwrap());
    let number = ItemNumber::new(Route::from_item(&key), 0);
    let now = Timestamp::MIN;
    let (mut sale, ..) = Item::create(key, number, Command::CreateSale(new_sale.into()), now);

    let parse_order = |body, buyer: &str| {
        let order = parse_body::<wire::order_request::OrderRequest>(body).ok()?;
        Some(Command::PlaceOrder(order.into_request(buyer.parse().ok()?, None, true).ok()?))
    };
    let order_no = OrderNo::new(number, 0, 0);
    let make_order_command = |action| Command::ActOnOrder { order_no, buyer: None, action };
    let patch = parse_body::<wire::sale::SaleRequest>(body).ok().and_then(|sale| sale.into_patch().ok());
    let stock_request = parse_body::<wire::sale::StockChangeRequest>(body)
        .ok()
        .map(|change| change.into_request("k".parse().unwrap()));
    let expires_at = parse_body::<wire::order_request::ExtendRequest>(body).ok().map(|extend| extend.expires_at.0);
    let payment =
        parse_body::<wire::payment::PaymentRequest>(body).ok().and_then(|payment| payment.into_request().ok());
    let refund = parse_body::<wire::refund::RefundRequest>(body).ok().and_then(|refund| refund.into_request().ok());
    let commands = [
        parse_order(b"", "ana"),
        parse_order(body, "bo"),
        patch.map(|patch| Command::UpdateSale(patch.into())),
        stock_request.map(|request| Command::ChangeStock(request.into())),
        expires_at.map(|expires_at| make_order_command(OrderAction::Extend { expires_at })),
        payment.map(|payment| make_order_command(OrderAction::Pay(payment.into()))),
        Some(make_order_command(OrderAction::Pay(PaymentRequest::for_id("full".parse().unwrap()).into()))),
        refund.map(|refund| make_order_command(OrderAction::Refund(refund.into()))),
    ];
    drop(parse_body::<wire::draw::DrawRequest>(body).map(|draw| NewDraw::new(draw.into())));
    let mut limiter = RateLimiter::default();
    for command in commands.into_iter().flatten() {
        let context = DecisionContext {
            wall_clock: now,
            monotonic_time: Default::default(),
            random_source: RandomSource { salt: 0, next_u64: &|| 0 },
            limiter: &mut limiter,
        };
        drop(sale.handle_command(command, context));
    }
}
