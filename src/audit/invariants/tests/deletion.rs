//! Deleted items and revoked codes.

use super::{fixture::*, replay_events};
use crate::{domain::*, event_log::FORMAT_VERSION};

fn count_sales(log: &LogFixture) -> u64 {
    replay_events(&log.events, |_| FORMAT_VERSION).0.get_counts().sales
}

#[test]
fn deleted_sale_accepts_only_clock_reset_and_creation() {
    let mut log = LogFixture::for_campaign();
    log.set_clock(10);
    log.update_variant("adult", |variant| variant.listing.paused = Some(true));
    let update = log.events[1].change.clone();
    log.send_command(Command::DeleteItem);
    log.set_clock(5);
    log.send_command(Command::ResetClock);
    assert_eq!((count_sales(&log), log.events.len()), (0, 4));
    log.assert_violation("was deleted", |log| log.append_change(update));

    log.send_command(make_campaign_creation());
    assert_eq!(count_sales(&log), 1);
    log.assert_violation("a gap or a duplicate", |log| log.0[4].sequence = 1);
    log.assert_violation("number has changed", |log| {
        if let Change::SaleCreated { number, .. } = log.get_last_change() {
            number.0 += 1;
        }
    });
    log.place_order("ana", &[("adult", 4)]);
    log.assert_violation("revision", |log| log.get_order().state.revision = 1);
    log.assert_violation("deleted after an order", |log| log.append_change(Change::ItemDeleted));
}

#[test]
fn sale_with_entry_is_not_deleted() {
    let mut log = LogFixture::for_campaign();
    log.enter_waitlist("ana", &[("adult", 5)]);
    log.assert_violation("or an entry", |log| log.append_change(Change::ItemDeleted));
}

#[test]
fn revoked_code_does_not_win_and_spent_code_is_not_revoked() {
    let key = ItemKey::for_draw(TenantId::default(), parse_text("lucky"));
    let slot = SlotPatch {
        id: parse_text("pin"),
        machine: None,
        prize: Some("Pin".into()),
        weight: None,
        stock: Some(2),
    };
    let patch = DrawPatch { name: Some("Lucky".into()), slots: vec![slot], ..DrawPatch::default() };
    let [leaked, valid] = ["leaked", "valid"].map(|text| Code::parse(&key, text).unwrap());
    let creation = DrawCommand::Create(NewDraw::new(patch).unwrap().into());
    let mut log = LogFixture::for_item(key, Command::Draw(creation));
    for command in [
        DrawCommand::AddCodes(vec![leaked.clone(), valid.clone()]),
        DrawCommand::RevokeCodes(vec![leaked]),
        DrawCommand::Redeem(Redemption {
            buyer: parse_text("ana"),
            code: Some(valid),
            machine: None,
        }),
    ] {
        log.send_command(Command::Draw(command));
    }
    let Change::CodesAdded { codes, .. } = &log.events[1].change else { panic!("expected codes") };
    let revoke_code = |index: usize| Change::CodesRevoked { codes: vec![codes[index]] };
    log.assert_violation("the code was revoked", |log| log.0[2].change = revoke_code(1));
    for index in [0, 1] {
        log.assert_violation("spent or revoked before", |log| {
            log.append_change(revoke_code(index))
        });
    }
    log.assert_violation("added a second time", |log| {
        log.append_change(Change::CodesAdded { codes: vec![codes[0]], generation: None })
    });
    log.assert_violation("deleted after a result", |log| log.append_change(Change::ItemDeleted));
}
