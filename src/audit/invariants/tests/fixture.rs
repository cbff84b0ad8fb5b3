//! Records the events of one item, and edits them.

use std::{sync::Arc, time::Duration};

use super::{list_violations, replay_events};
use crate::{domain::*, event_log::FORMAT_VERSION};

pub const ADULT: usize = 0;
pub const CHILD: usize = 1;
pub const SMALL: usize = 2;
pub const VENUE: usize = 0;
pub const SHOE: usize = 1;

const RANDOM_SOURCE: RandomSource = RandomSource { salt: 9, next_u64: &|| 7 };

pub struct LogFixture {
    item: Item,
    clock: Timestamp,
    pub events: Vec<Event>,
}

pub fn make_timestamp(offset_seconds: u64) -> Timestamp {
    Timestamp::saturating_from_millis(1_800_000_000_000 + offset_seconds * 1000)
}

pub fn parse_text<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

/// `adult` and `child` share the 4 units of `venue`. `small` and `large` are in `shoe`, with 2 units
/// each. Every unit costs 10.00, and there are no limits.
pub fn make_campaign_creation() -> Command {
    let make_group =
        |id, stock| GroupPatch { id: parse_text(id), stock, listing: ListingPatch::default() };
    let make_variant = |id, group, stock| VariantPatch {
        group: Some(Some(parse_text(group))),
        stock,
        ..VariantPatch::for_id(parse_text(id))
    };
    let patch = SalePatch {
        name: Some("Campaign".into()),
        price: Some(10.into()),
        limit_per_user: Some(None),
        max_abandoned: Some(None),
        rate_limit: Some(None),
        waitlist: Some(true),
        groups: vec![make_group("venue", Some(4)), make_group("shoe", None)],
        variants: vec![
            make_variant("adult", "venue", None),
            make_variant("child", "venue", None),
            make_variant("small", "shoe", Some(2)),
            make_variant("large", "shoe", Some(2)),
        ],
        ..SalePatch::default()
    };
    Command::CreateSale(NewSale::new(parse_text("CNY"), None, patch).unwrap().into())
}

impl LogFixture {
    pub fn for_item(key: ItemKey, creation: Command) -> Self {
        let (number, clock) = (ItemNumber::new(Route::from_item(&key), 7), make_timestamp(0));
        let (item, event, _) = Item::create(key, number, creation, clock);
        Self { item, clock, events: vec![event] }
    }

    pub fn for_campaign() -> Self {
        let key = ItemKey::for_sale(TenantId::default(), parse_text("campaign"));
        Self::for_item(key, make_campaign_creation())
    }

    pub fn send_command(&mut self, command: Command) -> ReplyView {
        let context = DecisionContext {
            wall_clock: self.clock,
            monotonic_time: Duration::ZERO,
            random_source: RANDOM_SOURCE,
            limiter: &mut RateLimiter::default(),
        };
        let (events, reply) = self.item.handle_command(command, context);
        self.events.extend(events);
        reply.unwrap().view
    }

    /// Also runs the scheduled tasks that are due.
    pub fn set_clock(&mut self, offset_seconds: u64) {
        self.clock = make_timestamp(offset_seconds);
        let budget = TaskBudget {
            wall_clock: self.clock,
            grace_cutoff: None,
            cutoff: self.clock,
            events_max: usize::MAX,
        };
        self.events.extend(self.item.run_scheduled_tasks(budget, RANDOM_SOURCE));
    }

    fn make_request(&self, buyer: &str, lines: &[(&str, u32)]) -> OrderRequest {
        let make_line = |&(variant, quantity): &(&str, u32)| LineRequest {
            variant: Some(parse_text(variant)),
            quantity,
            expected_price: None,
        };
        OrderRequest {
            key: Some(parse_text(&self.events.len().to_string())),
            lines: lines.iter().map(make_line).collect(),
            is_cart: true,
            metadata: Metadata::new(r#"{"gift":true}"#).ok(),
            ..OrderRequest::for_variant(parse_text(buyer), None, 1)
        }
    }

    pub fn place_order(&mut self, buyer: &str, lines: &[(&str, u32)]) -> OrderNo {
        let view = self.send_command(Command::PlaceOrder(self.make_request(buyer, lines)));
        let ReplyView::Placed(order) = view else { panic!("unexpected reply: {view:?}") };
        order.order_no
    }

    pub fn enter_waitlist(&mut self, buyer: &str, lines: &[(&str, u32)]) {
        self.send_command(Command::EnterWaitlist(self.make_request(buyer, lines)));
    }

    pub fn act_on_order(&mut self, order_no: OrderNo, action: OrderAction) {
        self.send_command(Command::ActOnOrder { order_no, buyer: None, action });
    }

    pub fn cancel_order(&mut self, order_no: OrderNo) {
        self.act_on_order(order_no, OrderAction::Cancel { forgive: false });
    }

    pub fn pay_order(&mut self, order_no: OrderNo, id: &str) {
        self.act_on_order(
            order_no,
            OrderAction::Pay(PaymentRequest::for_id(parse_text(id)).into()),
        );
    }

    pub fn update_sale(&mut self, patch: SalePatch) {
        self.send_command(Command::UpdateSale(patch.into()));
    }

    pub fn update_variant(&mut self, id: &str, edit_patch: impl FnOnce(&mut VariantPatch)) {
        let mut variant = VariantPatch::for_id(parse_text(id));
        edit_patch(&mut variant);
        self.update_sale(SalePatch { variants: vec![variant], ..SalePatch::default() });
    }

    /// The log must be valid, and its first violation after `corrupt` must contain `expected`.
    #[track_caller]
    pub fn assert_violation(&self, expected: &str, corrupt: impl FnOnce(&mut LogEditor)) {
        assert_eq!(list_violations(&self.events), [""; 0]);
        let violations = self.list_violations_after(0, corrupt);
        assert!(violations.first().is_some_and(|first| first.contains(expected)), "{violations:?}");
    }

    /// The first `legacy_count` events are checked as format 1.
    pub fn list_violations_after(
        &self,
        legacy_count: usize,
        corrupt: impl FnOnce(&mut LogEditor),
    ) -> Vec<String> {
        let mut editor = LogEditor(self.events.clone());
        corrupt(&mut editor);
        replay_events(&editor.0, |index| if index < legacy_count { 1 } else { FORMAT_VERSION }).1
    }
}

pub struct LogEditor(pub Vec<Event>);

impl LogEditor {
    pub fn append_change(&mut self, change: Change) {
        let Event { item, sequence, timestamp, .. } = self.0.last().unwrap().clone();
        self.0.push(Event::new(item, sequence + 1, timestamp, change));
    }

    /// The last revision.
    pub fn get_settings(&mut self) -> &mut SaleSettings {
        let settings = self.0.iter_mut().rev().find_map(|event| {
            let (Change::SaleCreated { settings, .. } | Change::SaleUpdated { settings, .. }) =
                &mut event.change
            else {
                return None;
            };
            Some(settings)
        });
        Arc::make_mut(settings.unwrap())
    }

    pub fn get_variant(&mut self, index: usize) -> &mut Variant {
        Arc::make_mut(&mut self.get_settings().variants[index])
    }

    pub fn get_group(&mut self, index: usize) -> &mut Group {
        Arc::make_mut(&mut self.get_settings().groups[index])
    }

    pub fn get_last_change(&mut self) -> &mut Change {
        &mut self.0.last_mut().unwrap().change
    }

    /// This and the following methods edit the last event.
    fn get_order_change(&mut self) -> (&mut OrderCause, &mut Order, &mut Balances) {
        let Change::OrderChanged { cause, order, balances } = self.get_last_change() else {
            panic!("the last event has no order")
        };
        (cause, order, balances)
    }

    pub fn get_cause(&mut self) -> &mut OrderCause {
        self.get_order_change().0
    }

    pub fn get_order(&mut self) -> &mut Order {
        self.get_order_change().1
    }

    pub fn get_balances(&mut self) -> &mut Balances {
        self.get_order_change().2
    }

    pub fn get_payment(&mut self) -> &mut Payment {
        let (OrderCause::Paid(payment)
        | OrderCause::PaidLate(payment)
        | OrderCause::PaymentRecorded(payment)) = self.get_cause()
        else {
            panic!("the last event has no payment")
        };
        payment
    }

    pub fn get_refund(&mut self) -> &mut Refund {
        let OrderCause::Refunded(refund) = self.get_cause() else {
            panic!("the last event has no refund")
        };
        refund
    }

    pub fn get_entry(&mut self) -> &mut Entry {
        let Change::EntryChanged { entry, .. } = self.get_last_change() else {
            panic!("the last event has no entry")
        };
        entry
    }
}
