//! Draw rules, one per test, with a seeded random source.

use std::{cell::RefCell, time::Duration};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::domain::*;

struct DrawFixture {
    draw: Draw,
    limiter: RateLimiter,
    rng: RefCell<Xoshiro256PlusPlus>,
    log: Vec<Event>,
}

fn make_slot(machine: &str, id: &str, stock: u64, weight: Option<u32>) -> SlotPatch {
    let prize = Some(format!("Prize {id}"));
    let machine = machine.parse().ok();
    SlotPatch { id: id.parse().unwrap(), machine, prize, weight: Some(weight), stock: Some(stock) }
}

fn make_new_draw(slots: Vec<SlotPatch>) -> Result<NewDraw, ValidationError> {
    NewDraw::new(DrawPatch { name: Some("Lucky".into()), slots, ..DrawPatch::default() })
}

impl DrawFixture {
    /// Adds the numbers below `code_count` as codes.
    fn with_slots(slots: Vec<SlotPatch>, code_count: u32) -> Self {
        let key = ItemKey::for_draw(TenantId::default(), "lucky".parse().unwrap());
        let number = ItemNumber::new(Route::from_item(&key), 8);
        let event =
            Event::new(key, 1, Timestamp::MIN, make_new_draw(slots).unwrap().into_change(number));
        let draw = Draw::from_creation_event(&event).unwrap();
        let rng = RefCell::new(Xoshiro256PlusPlus::seed_from_u64(2027));
        let mut fixture = Self { draw, limiter: RateLimiter::default(), rng, log: vec![event] };
        let codes =
            (0..code_count).flat_map(|code| fixture.parse_code(&code.to_string())).collect();
        fixture.send_command(DrawCommand::AddCodes(codes)).unwrap();
        fixture
    }

    fn parse_code(&self, code: &str) -> Option<Code> {
        Code::parse(&self.draw.metadata.key, code).ok()
    }

    fn send_command(&mut self, command: DrawCommand) -> Result<ReplyView, Rejection> {
        let random_source = RandomSource { salt: 9, next_u64: &|| self.rng.borrow_mut().random() };
        let wall_clock = Timestamp::MIN;
        let limiter = &mut self.limiter;
        let context =
            DecisionContext { wall_clock, monotonic_time: Duration::ZERO, random_source, limiter };
        let (events, reply) = self.draw.handle_command(Command::Draw(command), context);
        self.log.extend(events);
        reply.map(|reply| reply.view)
    }

    fn request_result(&mut self, command: DrawCommand) -> Result<DrawResult, Rejection> {
        let view = self.send_command(command)?;
        let ReplyView::Result(result) = view else { panic!("unexpected reply: {view:?}") };
        Ok(*result)
    }

    fn redeem_code(
        &mut self,
        buyer: &str,
        code: &str,
        machine: &str,
    ) -> Result<DrawResult, Rejection> {
        let buyer = buyer.parse().unwrap();
        let machine = machine.parse().ok();
        self.request_result(DrawCommand::Redeem(Redemption {
            buyer,
            code: self.parse_code(code),
            machine,
        }))
    }

    fn act_on_result(
        &mut self,
        result_no: ResultNo,
        action: ResultAction,
    ) -> Result<ResultStatus, Rejection> {
        self.request_result(DrawCommand::ActOnResult {
            result_no,
            buyer: None,
            machine: None,
            action,
        })
        .map(|result| result.status)
    }

    fn update_settings(&mut self, patch: DrawPatch) -> Result<ReplyView, Rejection> {
        self.send_command(DrawCommand::Update(patch.into()))
    }
}

fn make_dispense(key: &str) -> ResultAction {
    ResultAction::Dispense { key: key.parse().ok() }
}

/// The golden files encode these events, so only append.
pub fn make_draw_events() -> Vec<Event> {
    let mut fixture = DrawFixture::with_slots(vec![make_slot("m1", "15", 2, Some(3))], 2);
    fixture
        .update_settings(DrawPatch {
            slots: vec![make_slot("m2", "15", 1, Some(1))],
            ..DrawPatch::default()
        })
        .unwrap();
    fixture
        .send_command(DrawCommand::GenerateCodes { key: "batch".parse().unwrap(), count: 1 })
        .unwrap();
    let result_no = fixture.redeem_code("ana", "0", "m1").unwrap().result_no;
    for action in [
        make_dispense("drop"),
        ResultAction::Report { ok: false },
        ResultAction::Report { ok: true },
    ] {
        fixture.act_on_result(result_no, action).unwrap();
    }
    fixture.log
}

/// `golden-v2.txt` encodes these events, so only append.
pub fn make_deleted_draw_events() -> Vec<Event> {
    let mut fixture = DrawFixture::with_slots(vec![make_slot("", "a", 1, None)], 2);
    fixture
        .send_command(DrawCommand::RevokeCodes(Vec::from_iter(fixture.parse_code("1"))))
        .unwrap();
    fixture.update_settings(DrawPatch { archived: Some(true), ..DrawPatch::default() }).unwrap();
    fixture.log.push(fixture.draw.metadata.make_event(Change::ItemDeleted, Timestamp::MIN));
    fixture.log
}

#[test]
fn codes_are_compared_under_nfkc_case_folding() {
    for (left, right) in [
        ("GRÜN-7", "gru\u{308}n-7"),
        ("STRASSE", "straße"),
        ("ＡＢ１２", "ab\u{200b}12"),
        ("ΟΔΟΣ", "οδος"),
    ] {
        assert_eq!(fold_code(left), fold_code(right));
    }
    assert_ne!(fold_code("kıt"), fold_code("KIT"));
}

#[test]
fn code_spent_in_format_1_never_wins_again() {
    let mut fixture = DrawFixture::with_slots(vec![make_slot("", "a", 9, None)], 0);
    let codes =
        ["GRÜN-7", "Über-grün"].map(|text| CodeHash::from_text(&fixture.draw.metadata.key, text));
    let change = Change::CodesAdded { codes: codes.into(), generation: None };
    fixture.draw.apply_event(&fixture.draw.metadata.make_event(change, Timestamp::MIN));
    for (first_spelling, second_spelling) in [("GRÜN-7", "grün-7"), ("Über-grün", "üBER-GRÜN")]
    {
        fixture.redeem_code("ana", first_spelling, "").unwrap();
        let codes = Vec::from_iter(fixture.parse_code(second_spelling));
        let view = fixture.send_command(DrawCommand::AddCodes(codes)).unwrap();
        assert!(matches!(view, ReplyView::Codes { added_count: 0, duplicate_count: 1, .. }));
        assert_eq!(fixture.redeem_code("bo", second_spelling, ""), Err(Rejection::CodeUsed));
    }
}

/// Pearson's chi-squared statistic for 20,000 redemptions. With two degrees of freedom, it exceeds
/// 13.8 with probability 0.001.
fn compute_chi_squared(slots: [(u64, Option<u32>); 3], probabilities: [f64; 3]) -> f64 {
    let sample_count = 20_000;
    let slots = (0..)
        .zip(slots)
        .map(|(id, (stock, weight))| make_slot("", &format!("{id}"), stock, weight));
    let mut fixture = DrawFixture::with_slots(slots.collect(), sample_count);
    let mut observed = [0.0; 3];
    for code in (0..sample_count).map(|code| code.to_string()) {
        observed[usize::from(fixture.redeem_code(&code, &code, "").unwrap().counter)] += 1.0;
    }
    let expected = probabilities.map(|probability| probability * f64::from(sample_count));
    observed
        .iter()
        .zip(expected)
        .map(|(observed, expected)| (observed - expected).powi(2) / expected)
        .sum()
}

#[test]
fn slot_selection_follows_weights_or_else_stock() {
    let large_stock = 1_000_000_000;
    let weighted = [(large_stock, Some(1)), (large_stock * 5, Some(9)), (large_stock, Some(90))];
    assert!(compute_chi_squared(weighted, [0.01, 0.09, 0.9]) < 13.8);
    assert!(
        compute_chi_squared(weighted, [0.02, 0.08, 0.9]) > 13.8,
        "the test must detect wrong probabilities"
    );
    assert!(
        compute_chi_squared(
            [(large_stock, None), (large_stock * 3, None), (large_stock * 6, None)],
            [0.1, 0.3, 0.6]
        ) < 13.8
    );
}

#[test]
fn machine_awards_only_its_slots_and_rejected_code_stays_valid() {
    let mut fixture = DrawFixture::with_slots(
        vec![make_slot("m1", "a", 1, Some(1)), make_slot("m2", "b", 1, Some(1000))],
        2,
    );
    assert_eq!(fixture.redeem_code("ana", "0", "m1").unwrap().prize, "Prize a");
    assert_eq!(fixture.redeem_code("bo", "1", "m1"), Err(Rejection::SoldOut { may_return: false }));
    for machine in ["", "m3"] {
        assert!(matches!(fixture.redeem_code("bo", "1", machine), Err(Rejection::Invalid(_))));
    }
    assert_eq!(fixture.redeem_code("bo", "1", "m2").unwrap().prize, "Prize b");
}

#[test]
fn redemption_checks_duplicate_rate_window_code_limit_then_stock() {
    let mut fixture = DrawFixture::with_slots(vec![make_slot("", "a", 1, None)], 3);
    fixture
        .update_settings(DrawPatch { limit_per_user: Some(Some(1)), ..DrawPatch::default() })
        .unwrap();
    let result = fixture.redeem_code("ana", "0", "").unwrap();
    assert_eq!(fixture.redeem_code("ana", "1", ""), Err(Rejection::LimitReached));
    assert_eq!(fixture.redeem_code("bo", "0", ""), Err(Rejection::CodeUsed));
    for unknown_code in ["7", " ", &"x".repeat(65)] {
        assert_eq!(fixture.redeem_code("ana", unknown_code, ""), Err(Rejection::UnknownCode));
    }
    let renamed = SlotPatch { prize: Some("Other".into()), ..make_slot("", "a", 1, None) };
    fixture
        .update_settings(DrawPatch {
            paused: Some(true),
            slots: vec![renamed],
            ..DrawPatch::default()
        })
        .unwrap();
    assert_eq!(fixture.redeem_code("bo", "7", ""), Err(Rejection::Paused));
    assert!(matches!(fixture.redeem_code("ana", "1", ""), Err(Rejection::RateLimited { .. })));
    assert_eq!(fixture.redeem_code("ana", " 0 ", ""), Ok(result));
}

#[test]
fn prize_is_dispensed_once_and_failure_does_not_restock() {
    let mut fixture = DrawFixture::with_slots(vec![make_slot("", "a", 1, None)], 2);
    let result_no = fixture.redeem_code("ana", "0", "").unwrap().result_no;
    let success_report = ResultAction::Report { ok: true };
    let failure_report = ResultAction::Report { ok: false };
    for (action, expected) in [
        (make_dispense("first"), Ok(ResultStatus::Dispensing)),
        (make_dispense("first"), Ok(ResultStatus::Dispensing)),
        (make_dispense("second"), Err(Rejection::AlreadyDispensed)),
        (make_dispense(""), Err(Rejection::AlreadyDispensed)),
        (failure_report.clone(), Ok(ResultStatus::Failed)),
        (make_dispense("first"), Err(Rejection::AlreadyDispensed)),
        (success_report.clone(), Ok(ResultStatus::Dispensed)),
        (success_report, Ok(ResultStatus::Dispensed)),
        (failure_report, Err(Rejection::AlreadyDispensed)),
    ] {
        assert_eq!(fixture.act_on_result(result_no, action), expected);
    }
    assert_eq!(fixture.redeem_code("bo", "1", ""), Err(Rejection::SoldOut { may_return: false }));
}

#[test]
fn machine_and_weight_are_set_on_all_slots_or_none() {
    for (slots, expected_message) in [
        (
            vec![make_slot("m1", "a", 1, None), make_slot("", "b", 1, None)],
            "`machine` must be on all",
        ),
        (
            vec![make_slot("", "a", 1, Some(1)), make_slot("", "b", 1, None)],
            "`weight` must be on all",
        ),
        (vec![make_slot("", "a", 1, Some(0))], "slots[0].weight"),
        (
            vec![make_slot("m", "a", 1, None), make_slot("m", "a", 1, None)],
            "slots[1].id: is listed twice",
        ),
        (Vec::new(), "1 to 5000"),
    ] {
        assert!(
            make_new_draw(slots).unwrap_err().to_string().contains(expected_message),
            "{expected_message}"
        );
    }
}

#[test]
fn reset_moves_draw_time_back_once() {
    let mut fixture = DrawFixture::with_slots(vec![make_slot("", "a", 1, None)], 1);
    fixture.draw.metadata.last_event_at = Timestamp::saturating_from_millis(10_000);
    let wall_clock = Timestamp::saturating_from_millis(100);
    for expected_changes in [vec![Change::ClockReset], Vec::new()] {
        let context = DecisionContext {
            wall_clock,
            monotonic_time: Duration::ZERO,
            random_source: RandomSource { salt: 9, next_u64: &|| 0 },
            limiter: &mut fixture.limiter,
        };
        let (events, reply) = fixture.draw.handle_command(Command::ResetClock, context);
        assert_eq!(reply.unwrap().has_changed, !expected_changes.is_empty());
        let changes: Vec<_> = events.into_iter().map(|event| event.change).collect();
        assert_eq!(changes, expected_changes);
        assert_eq!(fixture.draw.metadata.last_event_at, wall_clock);
    }
}
