//! The optional fields of events. Each is a [`Tag`] and a value, and is omitted while it has its
//! default.

use std::sync::Arc;

use bincode::Encode;

use super::{
    error::DecodeError,
    stored_form::StoredForm,
    tag::Tag,
    v1, v2,
    values::{ByteReader, append_value},
};
use crate::domain::{Change, Event, SaleSettings};

/// Each is the tag's version and kind.
const WITHHOLDING_CHANGES: (u8, u32) = (2, 0);
const ARCHIVED: (u8, u32) = (2, 1);
const MAX_PER_ORDER: (u8, u32) = (2, 2);
const GROUPS: (u8, u32) = (2, 3);
/// Replaces the variants of `v1::SaleSettings`, which then has none.
const VARIANTS: (u8, u32) = (2, 4);

fn append_field((version, kind): (u8, u32), value: impl Encode, output: &mut Vec<u8>) {
    append_value((Tag { version, kind }, value), output);
}

pub(super) fn encode_optional_fields(event: &Event, output: &mut Vec<u8>) {
    if !event.withholding_changes.is_empty() {
        append_field(WITHHOLDING_CHANGES, &event.withholding_changes, output);
    }
    if let Change::SaleCreated { settings, .. } | Change::SaleUpdated { settings, .. } =
        &event.change
    {
        encode_sale_settings(settings, output);
    } else if let Change::DrawCreated { settings, .. } | Change::DrawUpdated { settings, .. } =
        &event.change
        && settings.archived
    {
        append_field(ARCHIVED, (), output);
    }
}

/// The pattern has no `..`, so a new setting fails to compile here. Bind it, append it unless it
/// has its default, and read its tag in `decode_optional_field`.
fn encode_sale_settings(settings: &SaleSettings, output: &mut Vec<u8>) {
    // `_` is only for the required fields of format 1.
    let SaleSettings {
        name: _,
        price: _,
        product: _,
        starts_at: _,
        ends_at: _,
        paused: _,
        limit_per_user: _,
        hold_seconds: _,
        max_abandoned: _,
        rate_limit: _,
        public: _,
        gated: _,
        waitlist: _,
        offer_seconds: _,
        draws_at: _,
        max_per_order,
        archived,
        groups,
        variants,
    } = settings;
    if *archived {
        append_field(ARCHIVED, (), output);
    }
    if let Some(max_per_order) = max_per_order {
        append_field(MAX_PER_ORDER, max_per_order, output);
    }
    if !groups.is_empty() {
        append_field(GROUPS, <Vec<Box<v2::Group>>>::from_domain(groups), output);
    }
    if !v1::Variants::can_store(variants) {
        append_field(VARIANTS, <Vec<Box<v2::Variant>>>::from_domain(variants), output);
    }
}

/// Skipping an unknown field would give a wrong state, so it is an error.
pub(super) fn decode_optional_field(
    event: &mut Event,
    reader: &mut ByteReader<'_>,
) -> Result<(), DecodeError> {
    let tag: Tag = reader.read_value()?;
    let field = (tag.version, tag.kind);
    if field == WITHHOLDING_CHANGES {
        event.withholding_changes = reader.read_value()?;
    } else if let Change::SaleCreated { settings, .. } | Change::SaleUpdated { settings, .. } =
        &mut event.change
    {
        let settings = Arc::make_mut(settings);
        match field {
            ARCHIVED => settings.archived = true,
            MAX_PER_ORDER => settings.max_per_order = Some(reader.read_value()?),
            GROUPS => settings.groups = reader.read_value::<Vec<Box<v2::Group>>>()?.into_domain(),
            VARIANTS => {
                settings.variants = reader.read_value::<Vec<Box<v2::Variant>>>()?.into_domain()
            }
            _ => return Err(tag.to_unknown_error()),
        }
    } else if let Change::DrawCreated { settings, .. } | Change::DrawUpdated { settings, .. } =
        &mut event.change
        && field == ARCHIVED
    {
        Arc::make_mut(settings).archived = true;
    } else {
        return Err(tag.to_unknown_error());
    }
    Ok(())
}
