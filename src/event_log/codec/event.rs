//! The encoding of one event.
//!
//! | Format | Layout |
//! |---|---|
//! | 1 | header, kind, required fields |
//! | 2 | length, [`Tag`], header, required fields, and up to the length any optional fields, each a `Tag` and its value |
//!
//! A new event or field takes a new tag of the next format version, and changes no earlier byte. An
//! optional field is omitted while it has its default, so that older readers can read the event.

use super::{
    error::DecodeError,
    optional::{decode_optional_field, encode_optional_fields},
    stored_form::{StoredForm, get_bincode_config},
    tag::{FORMAT_VERSION, Tag},
    v1::{self, EventHeader},
    v1_orders, v2,
    values::{ByteReader, append_value},
};
use crate::domain::{Change, Event};

/// Declares each event's tag and its required fields in stored order. A row is never edited.
/// Tags (1, 3) and (1, 4) are only read.
macro_rules! stored_events {
    ($(($version:literal, $kind:literal) => $variant:ident { $($field:ident: $type:ty),* },)*) => {
        fn get_tag(change: &Change) -> Tag {
            match change {
                $(Change::$variant { .. } => Tag { version: $version, kind: $kind },)*
            }
        }

        fn encode_required_fields<'a>(change: &'a Change, output: &mut Vec<u8>) {
            match change {$(
                Change::$variant { $($field),* } => {
                    $(append_value(<$type>::from_domain($field), output);)*
                }
            )*}
        }

        #[inline]
        fn decode_required_fields<'a>(
            tag: Tag,
            reader: &mut ByteReader<'a>,
        ) -> Result<Change, DecodeError> {
            Ok(match (tag.version, tag.kind) {
                $(($version, $kind) => Change::$variant {
                    $($field: reader.read_value::<$type>()?.into_domain()),*
                },)*
                (1, 3) => reader.read_value::<v1_orders::OrderChanged>()?.into_change(),
                (1, 4) => reader.read_value::<v1_orders::EntryChanged>()?.into_change(),
                _ => return Err(tag.to_unknown_error()),
            })
        }
    };
}

stored_events! {
    (1, 0) => SaleCreated { number: u64, settings: Box<v1::SaleSettings<'a>>, stock: Vec<u64> },
    (1, 1) => SaleUpdated { created_at: u64, revision: u32, settings: Box<v1::SaleSettings<'a>>, added: Vec<u64> },
    (1, 2) => StockChanged { change: v1::StockChange<'a>, balance: v1::Stock },
    (1, 5) => RaffleDrawn { seed: [u8; 32] },
    (1, 6) => DrawCreated { number: u64, settings: Box<v1::DrawSettings<'a>>, stock: Vec<u64> },
    (1, 7) => DrawUpdated { created_at: u64, settings: Box<v1::DrawSettings<'a>>, added: Vec<u64> },
    (1, 8) => CodesAdded { codes: Vec<[u8; 16]>, generation: Option<Box<v1::Generation<'a>>> },
    (1, 9) => ResultChanged { cause: v1::ResultCause<'a>, result: Box<v1::DrawResult<'a>>, balance: v1::Stock },
    (2, 0) => ClockReset {},
    (2, 1) => OrderChanged { cause: v2::OrderCause<'a>, order: v2::Order<'a>, balances: v2::Balances },
    (2, 2) => EntryChanged { entry: v2::Entry<'a>, key: Option<&'a str> },
    (2, 3) => CodesRevoked { codes: Vec<[u8; 16]> },
    (2, 4) => ItemDeleted {},
}

/// Appends `event` to `output` in format 2.
pub(super) fn encode_event(event: &Event, output: &mut Vec<u8>) {
    // Most events are short enough for a length of one byte.
    let length_index = output.len();
    output.push(0);
    append_value(get_tag(&event.change), output);
    let item = StoredForm::from_domain(&event.item);
    append_value(
        EventHeader { item, sequence: event.sequence, timestamp: event.timestamp.as_millis() },
        output,
    );
    encode_required_fields(&event.change, output);
    encode_optional_fields(event, output);

    let mut length = [0; 9];
    let event_bytes = (output.len() - length_index - 1) as u64;
    let length_bytes = bincode::encode_into_slice(event_bytes, &mut length, get_bincode_config());
    match &length[..length_bytes.expect("a varint has at most nine bytes")] {
        [byte] => output[length_index] = *byte,
        bytes => drop(output.splice(length_index..=length_index, bytes.iter().copied())),
    }
}

/// Reads the next event of a record in format `version`.
#[inline]
pub(super) fn decode_event(version: u8, record: &mut ByteReader<'_>) -> Result<Event, DecodeError> {
    if version == 1 {
        let (header, kind) = record.read_value()?;
        return decode_payload(Tag { version, kind }, header, record);
    }
    let mut reader = ByteReader(record.read_value()?);
    let tag: Tag = reader.read_value()?;
    if tag.version > FORMAT_VERSION {
        return Err(tag.to_unknown_error());
    }
    let mut event = decode_payload(tag, reader.read_value()?, &mut reader)?;
    while !reader.0.is_empty() {
        decode_optional_field(&mut event, &mut reader)?;
    }
    Ok(event)
}

#[inline]
fn decode_payload<'a>(
    tag: Tag,
    header: EventHeader<'a>,
    reader: &mut ByteReader<'a>,
) -> Result<Event, DecodeError> {
    let EventHeader { item, sequence, timestamp } = header;
    let change = decode_required_fields(tag, reader)?;
    Ok(Event::new(item.into_domain(), sequence, timestamp.into_domain(), change))
}
