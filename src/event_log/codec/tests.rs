use base64::{Engine, engine::general_purpose::STANDARD};
use proptest::{prelude::*, sample::Index};

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::*;
use crate::domain::{Change, Event, Timestamp, sample};

fn make_frame(frame_index: u64, events: &[Event]) -> Record {
    let mut frame = FrameBuilder::new(Nonce(u64::MAX), frame_index);
    events.iter().for_each(|event| frame.push_event(event));
    frame.finish_record()
}

fn decode_record(bytes: impl Into<Bytes>) -> Result<(RecordHeader, Vec<Event>), DecodeError> {
    let record = Record::decode(bytes.into())?;
    Ok((record.header, record.decode_events().collect::<Result<_, _>>()?))
}

fn append_checksum(mut content: Vec<u8>) -> Vec<u8> {
    content.extend(xxh3_64(&content).to_le_bytes());
    content
}

/// Parses one Base64 record per line.
fn read_golden_file(text: &str) -> (Vec<RecordHeader>, Vec<Event>) {
    let records = text.lines().map(|line| decode_record(STANDARD.decode(line).unwrap()).unwrap());
    let (headers, events): (_, Vec<_>) = records.unzip();
    (headers, events.concat())
}

fn make_records(events: &[Event]) -> Vec<Record> {
    let claims = [
        Record::new_claim(Nonce(1), None),
        Record::new_claim(Nonce(u64::MAX), Some(Nonce(1))),
        make_frame(0, &[]),
    ];
    claims
        .into_iter()
        .chain(
            (1..).zip(events.chunks(1)).map(|(frame_index, event)| make_frame(frame_index, event)),
        )
        .collect()
}

fn make_clock_reset() -> Event {
    Event { change: Change::ClockReset, ..sample::make_all_events().remove(0) }
}

/// If this or the next test fails, existing logs can no longer be read.
#[test]
fn format_1_golden_bytes_decode_to_every_event() {
    let mut events = sample::make_all_events();
    events.iter_mut().for_each(|event| event.withholding_changes.clear());
    let headers = make_records(&events).iter().map(|record| record.header).collect();
    assert_eq!(read_golden_file(include_str!("golden-v1.txt")), (headers, events));
}

#[test]
fn format_2_encodes_to_golden_bytes() {
    let events =
        [sample::make_all_events(), vec![make_clock_reset()], sample::make_campaign_events()]
            .concat();
    let lines =
        make_records(&events).into_iter().map(|record| STANDARD.encode(record.as_bytes()) + "\n");
    let golden = include_str!("golden-v2.txt");
    let lines = lines.collect::<String>();
    assert_eq!(lines, golden);
    assert_eq!(read_golden_file(golden).1, events);
}

#[test]
fn later_record_event_or_field_names_its_format_version() {
    let empty_length = make_frame(0, &[]).as_bytes().len() - 8;
    let frame = make_frame(0, &[make_clock_reset()]);
    let content = frame.as_bytes()[..frame.as_bytes().len() - 8].to_vec();
    let [mut later_record, mut later_event, mut later_field] =
        [content.clone(), content.clone(), content];
    later_record[0] = 3;
    later_event[empty_length + 1] = 4;
    later_field[empty_length] += 3;
    later_field.extend([5, 0, 1]);
    for (content, version) in [(later_record, 3), (later_event, 4), (later_field, 5)] {
        let error = decode_record(append_checksum(content)).unwrap_err().to_string();
        assert!(error.contains(&format!("needs format version {version}")), "{error}");
    }
}

fn generate_events() -> impl Strategy<Value = Vec<Event>> {
    let event = (
        prop::sample::select([sample::make_all_events(), sample::make_campaign_events()].concat()),
        any::<[u64; 3]>(),
        ".{1,30}",
    );
    let randomized_event = event.prop_map(|(mut event, [sequence, millis, units], buyer)| {
        event.sequence = sequence;
        event.timestamp = Timestamp::saturating_from_millis(millis >> 17);
        if let Change::OrderChanged { order, balances, .. } = &mut event.change {
            order.buyer = buyer.parse().unwrap();
            order.lines[0].unit_price.minor = units;
            balances.counters[0].1.sold = units >> 40;
        }
        event
    });
    prop::collection::vec(randomized_event, 0..8)
}

proptest! {
    #![proptest_config(crate::make_proptest_config(256))]

    #[test]
    fn frame_round_trips(frame_index: u64, events in generate_events()) {
        let frame = make_frame(frame_index, &events);
        prop_assert_eq!(decode_record(frame.as_bytes().clone()).unwrap(), (frame.header, events));
    }

    /// `FrameBuilder::has_room_for` relies on this.
    #[test]
    fn order_size_estimate_is_an_upper_bound(events in generate_events()) {
        for event in events.chunks(1).filter(|event| matches!(event[0].change, Change::OrderChanged { .. })) {
            prop_assert!(make_frame(0, event).as_bytes().len() <= event[0].change.estimate_bytes());
        }
    }

    #[test]
    fn bit_flip_or_truncation_is_detected(events in generate_events(), byte_index: Index, bit in 0..8) {
        let mut bytes = make_frame(0, &events).as_bytes().to_vec();
        let byte_index = byte_index.index(bytes.len());
        prop_assert!(decode_record(bytes[..byte_index].to_vec()).is_err());
        bytes[byte_index] ^= 1_u8 << bit;
        prop_assert!(decode_record(bytes).is_err());
    }

    /// Simulates a record from a build with an incompatible format.
    #[test]
    fn trailing_bytes_with_valid_checksum_are_rejected(events in generate_events(), extra in prop::collection::vec(any::<u8>(), 1..6)) {
        let frame = make_frame(0, &events);
        let content = &frame.as_bytes()[..frame.as_bytes().len() - 8];
        prop_assert!(decode_record(append_checksum([content, &extra].concat())).is_err());
    }
}
