//! Waitlist and raffle entries.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    common::{LineQuantity, Time, get_variant_field},
    values::{Text, to_raw_json},
};
use crate::domain::{self, ItemId, OrderNo};

#[derive(Serialize, JsonSchema)]
pub struct Entry<'a> {
    /// The index in arrival order, from 0.
    entry_no: u32,
    sale: &'a ItemId,
    /// Null with several lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<Option<&'a ItemId>>,
    user: &'a str,
    quantity: u32,
    status: &'static str,
    /// The position among the waiting entries of the same counter, from 1.
    position: Option<u32>,
    order_no: Option<Text<OrderNo>>,
    created_at: Time,
    lines: Vec<LineQuantity<'a>>,
    metadata: Option<&'a RawValue>,
}

impl<'a> Entry<'a> {
    pub fn new(sale: &'a ItemId, entry: &'a domain::Entry, position: Option<u32>) -> Self {
        let to_line = |line: &'a domain::Selection| LineQuantity {
            variant: line.variant.as_ref(),
            quantity: line.quantity,
        };
        Self {
            entry_no: entry.index,
            sale,
            variant: get_variant_field(entry.get_only_line()),
            user: entry.buyer.as_str(),
            quantity: entry.get_quantity(),
            status: entry.status.into(),
            position,
            order_no: entry.order_no.map(Text),
            created_at: Text(entry.created_at),
            lines: entry.lines.iter().map(to_line).collect(),
            metadata: to_raw_json(&entry.metadata),
        }
    }
}
