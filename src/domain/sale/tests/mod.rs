//! Sale rules, one per test, with a simulated clock.

mod campaign;
mod campaign_properties;
mod clock_reset;
mod configure;
mod hold;
mod payment;
mod place_order;
pub mod sample;
mod stock_properties;
mod waitlist;
mod waitlist_properties;

use std::{cell::RefCell, time::Duration};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::limits::{ReservationSource, check_limits};
use crate::domain::*;

const START_MILLIS: u64 = 1_800_000_000_000;

struct SaleFixture {
    sale: Sale,
    limiter: RateLimiter,
    clock: Timestamp,
    uptime: Duration,
    rng: RefCell<Xoshiro256PlusPlus>,
    log: Vec<Event>,
}

fn make_timestamp(offset_seconds: u64) -> Timestamp {
    Timestamp::saturating_from_millis(START_MILLIS + offset_seconds * 1000)
}

fn make_new_sale(stock: impl Into<Option<u64>>, settings: SalePatch) -> NewSale {
    let name = settings.name.clone().or(Some("Mug".into()));
    let price = settings.price.or("9.90".parse().ok());
    NewSale::new("CNY".parse().unwrap(), stock, SalePatch { name, price, ..settings }).unwrap()
}

fn make_unlimited_patch() -> SalePatch {
    SalePatch {
        limit_per_user: Some(None),
        max_abandoned: Some(None),
        rate_limit: Some(None),
        ..SalePatch::default()
    }
}

fn make_request(buyer: &str, quantity: u32, key: Option<&str>) -> OrderRequest {
    let key = key.map(|key| key.parse().unwrap());
    OrderRequest { key, ..make_variant_request(buyer, quantity, "") }
}

fn make_variant_request(buyer: &str, quantity: u32, variant: &str) -> OrderRequest {
    OrderRequest::for_variant(buyer.parse().unwrap(), variant.parse().ok(), quantity)
}

fn make_cart_request(buyer: &str, lines: &[(&str, u32)]) -> OrderRequest {
    let to_line = |&(variant, quantity): &(&str, u32)| LineRequest {
        variant: variant.parse().ok(),
        quantity,
        expected_price: None,
    };
    let lines = lines.iter().map(to_line).collect();
    OrderRequest { lines, is_cart: true, ..make_request(buyer, 1, None) }
}

fn expect_price(mut request: OrderRequest, price: &str) -> OrderRequest {
    request.lines[0].expected_price = price.parse().ok();
    request
}

fn make_variant(id: &str, stock: u64, price: Option<&str>) -> VariantPatch {
    let price = price.map(|price| price.parse().ok());
    VariantPatch { stock: Some(stock), price, ..VariantPatch::for_id(id.parse().unwrap()) }
}

/// `adult` and `child` (at most 2) share the 4 units of `venue`. A buyer may have 2 of `s` and `m`
/// together, and 1 `mug`.
fn make_campaign_patch() -> SalePatch {
    let make_limit =
        |limit| ListingPatch { limit_per_user: Some(limit), ..ListingPatch::default() };
    let make_group = |id: &str, stock, limit| GroupPatch {
        id: id.parse().unwrap(),
        stock,
        listing: make_limit(limit),
    };
    let in_group =
        |group: &str, variant| VariantPatch { group: Some(group.parse().ok()), ..variant };
    let make_tier = |id, price| {
        in_group("venue", VariantPatch { stock: None, ..make_variant(id, 0, Some(price)) })
    };
    SalePatch {
        groups: vec![make_group("shirt", None, Some(2)), make_group("venue", Some(4), None)],
        variants: vec![
            in_group("shirt", make_variant("s", 3, None)),
            in_group("shirt", make_variant("m", 3, None)),
            make_tier("adult", "80"),
            VariantPatch { max_units: Some(Some(2)), ..make_tier("child", "40") },
            VariantPatch { listing: make_limit(Some(1)), ..make_variant("mug", 3, None) },
        ],
        waitlist: Some(true),
        ..make_unlimited_patch()
    }
}

fn make_listing_update(variant: &str, listing: ListingPatch) -> SalePatch {
    let variants = vec![VariantPatch { listing, ..VariantPatch::for_id(variant.parse().unwrap()) }];
    SalePatch { variants, ..SalePatch::default() }
}

fn make_payment(id: &str, minor: Option<u64>) -> OrderAction {
    let amount = minor.map(PaidAmount::Minor);
    OrderAction::Pay(
        PaymentRequest { amount, ..PaymentRequest::for_id(id.parse().unwrap()) }.into(),
    )
}

fn make_refund(restock: bool) -> OrderAction {
    OrderAction::Refund(RefundRequest { restock: Some(restock), ..RefundRequest::default() }.into())
}

fn make_line_refund(id: &str, variant: &str, restock: bool) -> OrderAction {
    let units = Some(RefundUnits::Lines(vec![(variant.parse().ok(), 1)]));
    let request =
        RefundRequest { id: id.parse().ok(), units, amount: None, restock: Some(restock) };
    OrderAction::Refund(request.into())
}

fn name_variant(variant: &str, cause: Rejection) -> Rejection {
    cause.for_variant(&variant.parse().ok())
}

fn make_stock_change(key: &str, delta: i64) -> Command {
    Command::ChangeStock(
        StockRequest {
            key: key.parse().unwrap(),
            variant_or_slot: None,
            group: None,
            machine: None,
            delta,
            reason: None,
        }
        .into(),
    )
}

const CANCEL: OrderAction = OrderAction::Cancel { forgive: false };

impl SaleFixture {
    fn with_stock(stock: u64) -> Self {
        Self::with_settings(stock, SalePatch::default())
    }

    fn with_settings(stock: impl Into<Option<u64>>, settings: SalePatch) -> Self {
        let key = ItemKey::for_sale(TenantId::default(), "mug".parse().unwrap());
        let number = ItemNumber::new(Route::from_item(&key), 7);
        let change = make_new_sale(stock, settings).into_change(number);
        let event = Event::new(key, 1, make_timestamp(0), change);
        let sale = Sale::from_creation_event(&event).unwrap();
        Self {
            sale,
            limiter: RateLimiter::default(),
            clock: make_timestamp(0),
            uptime: Duration::ZERO,
            rng: Xoshiro256PlusPlus::seed_from_u64(2027).into(),
            log: vec![event],
        }
    }

    fn send_command(&mut self, command: Command) -> Result<Reply, Rejection> {
        let context = DecisionContext {
            wall_clock: self.clock,
            monotonic_time: self.uptime,
            random_source: RandomSource { salt: 9, next_u64: &|| self.rng.borrow_mut().random() },
            limiter: &mut self.limiter,
        };
        let (events, reply) = self.sale.handle_command(command, context);
        self.log.extend(events);
        reply
    }

    fn update_settings(&mut self, patch: SalePatch) {
        self.send_command(Command::UpdateSale(Box::new(patch))).unwrap();
    }

    fn place_order(&mut self, request: OrderRequest) -> Result<Order, Rejection> {
        let view = self.send_command(Command::PlaceOrder(request))?.view;
        let ReplyView::Placed(order) = view else { panic!("unexpected reply: {view:?}") };
        Ok(order)
    }

    fn order_one_unit(&mut self, buyer: &str) -> Result<OrderNo, Rejection> {
        self.place_order(make_request(buyer, 1, None)).map(|order| order.order_no)
    }

    fn act_on_order(&mut self, order_no: OrderNo, action: OrderAction) -> Result<Reply, Rejection> {
        self.send_command(Command::ActOnOrder { order_no, buyer: None, action })
    }

    fn get_order_detail(&mut self, order_no: OrderNo) -> OrderDetail {
        let view = self.act_on_order(order_no, OrderAction::Get).unwrap().view;
        let ReplyView::Order(detail) = view else { panic!("unexpected reply: {view:?}") };
        *detail
    }

    fn get_status(&mut self, order_no: OrderNo) -> OrderStatus {
        self.get_order_detail(order_no).order.state.status
    }

    /// Advances the clock by `seconds` and runs the scheduled tasks that are due.
    fn advance_clock(&mut self, seconds: u64) {
        self.clock = self.clock.saturating_add(Duration::from_secs(seconds));
        self.uptime += Duration::from_secs(seconds);
        while self.run_scheduled_tasks(usize::MAX) > 0 {}
    }

    fn run_scheduled_tasks(&mut self, events_max: usize) -> usize {
        let budget = TaskBudget {
            wall_clock: self.clock,
            grace_cutoff: None,
            cutoff: self.clock,
            events_max,
        };
        let events = self.sale.run_scheduled_tasks(
            budget,
            RandomSource { salt: 9, next_u64: &|| self.rng.borrow_mut().random() },
        );
        self.log.extend(events.clone());
        events.len()
    }

    fn request_entry(&mut self, command: Command) -> Result<(Entry, Option<u32>), Rejection> {
        let view = self.send_command(command)?.view;
        let ReplyView::Entry { entry, position } = view else {
            panic!("unexpected reply: {view:?}")
        };
        Ok((entry, position))
    }

    fn enter_waitlist(&mut self, request: OrderRequest) -> Result<(Entry, Option<u32>), Rejection> {
        self.request_entry(Command::EnterWaitlist(request))
    }

    fn get_entry(&mut self, buyer: &str) -> (Entry, Option<u32>) {
        self.request_entry(Command::ActOnEntry {
            buyer: buyer.parse().unwrap(),
            should_leave: false,
        })
        .unwrap()
    }

    /// The available, reserved and sold units.
    fn get_units(&self) -> [u64; 3] {
        let Stock { available, reserved, sold } = self.sale.stock.get_total();
        [available, reserved, sold]
    }
}
