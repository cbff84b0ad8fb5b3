//! Refunds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    common::{LineQuantity, Time},
    values::{Amount, Id, Text},
};
use crate::domain::{
    self, ItemId, Money, OrderNo, RefundId, RefundUnits, ValidationError, check_line_count,
};

/// Without `quantity`, `lines` and `amount`, it refunds all that remains.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RefundRequest {
    /// Required, unless only `amount` is given.
    restock: Option<bool>,
    /// Required with `quantity`, `lines` or `amount`.
    refund_id: Option<Id<RefundId>>,
    quantity: Option<u32>,
    lines: Option<Vec<RefundLineRequest>>,
    amount: Option<Amount>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `variant` and `quantity`")]
struct RefundLineRequest {
    variant: Option<Id<ItemId>>,
    quantity: Option<u32>,
}

impl RefundRequest {
    pub fn into_request(self) -> Result<domain::RefundRequest, ValidationError> {
        let to_line =
            |line: RefundLineRequest| (line.variant.map(|Id(id)| id), line.quantity.unwrap_or(1));
        let units = match (self.quantity, self.lines) {
            (Some(_), Some(_)) => {
                return Err(ValidationError::new("give quantity or lines, not both"));
            }
            (quantity, None) => quantity.map(RefundUnits::Quantity),
            (None, Some(lines)) => {
                check_line_count(lines.len())?;
                Some(RefundUnits::Lines(lines.into_iter().map(to_line).collect()))
            }
        };
        Ok(domain::RefundRequest {
            id: self.refund_id.map(|Id(id)| id),
            units,
            amount: self.amount.map(|Amount(amount)| amount),
            restock: self.restock,
        })
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Refund<'a> {
    /// The index among its order's refunds, from 0.
    refund_no: u32,
    refund_id: Option<&'a str>,
    quantity: u32,
    amount: Text<Money>,
    currency: &'a str,
    restock: bool,
    lines: Vec<LineQuantity<'a>>,
    created_at: Time,
}

impl<'a> Refund<'a> {
    /// `variants` has the variant of each of `refund.quantities`.
    pub fn new(
        refund: &'a domain::Refund,
        variants: impl Iterator<Item = &'a Option<ItemId>>,
    ) -> Self {
        let lines = variants.zip(&refund.quantities).filter(|(_, quantity)| **quantity > 0);
        Self {
            refund_no: refund.index,
            refund_id: refund.id.as_ref().map(RefundId::as_str),
            quantity: refund.get_quantity(),
            amount: Text(refund.amount),
            currency: refund.amount.currency.get_code(),
            restock: refund.restock,
            lines: lines
                .map(|(variant, &quantity)| LineQuantity { variant: variant.as_ref(), quantity })
                .collect(),
            created_at: Text(refund.created_at),
        }
    }

    pub fn for_order(refund: &'a domain::Refund, order: &'a domain::Order) -> Self {
        Self::new(refund, order.lines.iter().map(|line| &line.selection.variant))
    }
}

#[derive(Serialize, JsonSchema)]
pub struct ListedRefund<'a> {
    pub order_no: Text<OrderNo>,
    pub sale: &'a ItemId,
    pub user: &'a str,
    #[serde(flatten)]
    pub refund: Refund<'a>,
}
