//! Payments.

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    batch::with_batch_fields,
    common::Time,
    values::{Amount, Id, ReportedCurrency, Text},
};
use crate::domain::{self, ItemId, Money, OrderNo, PaidAmount, PaymentId, ValidationError};

with_batch_fields! {
    PaymentRequest {
        payment_id: Id<PaymentId>,
        amount: Option<Amount>,
        amount_minor: Option<u64>,
        /// The part of `amount` that is not for the order, such as shipping.
        extra_amount: Option<Amount>,
        extra_amount_minor: Option<u64>,
        currency: Option<ReportedCurrency>,
        /// True on each of the orders that one payment is for.
        split: Option<bool>,
    }
    BatchedPaymentRequest {
        order_no: Id<CompactString>,
    }
}

impl PaymentRequest {
    pub fn into_request(self) -> Result<domain::PaymentRequest, ValidationError> {
        Ok(domain::PaymentRequest {
            id: self.payment_id.0,
            amount: choose_amount("amount", self.amount, self.amount_minor)?,
            extra_amount: choose_amount(
                "extra_amount",
                self.extra_amount,
                self.extra_amount_minor,
            )?,
            currency: self.currency.map(|ReportedCurrency(currency)| currency),
            is_split: self.split.unwrap_or(false),
        })
    }
}

fn choose_amount(
    field: &str,
    decimal: Option<Amount>,
    minor: Option<u64>,
) -> Result<Option<PaidAmount>, ValidationError> {
    match (decimal, minor) {
        (Some(_), Some(_)) => {
            Err(ValidationError::new(format!("give {field} or {field}_minor, not both")))
        }
        (Some(Amount(decimal)), None) => Ok(Some(PaidAmount::Decimal(decimal))),
        (None, minor) => Ok(minor.map(PaidAmount::Minor)),
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Payment<'a> {
    payment_id: &'a str,
    amount: Text<Money>,
    extra_amount: Text<Money>,
    currency: &'a str,
    split: bool,
    outcome: &'static str,
    reason: Option<&'static str>,
    received_at: Time,
    settled_at: Option<Time>,
}

impl<'a> From<&'a domain::Payment> for Payment<'a> {
    fn from(payment: &'a domain::Payment) -> Self {
        Self {
            payment_id: payment.id.as_str(),
            amount: Text(payment.amount),
            extra_amount: Text(payment.get_extra_amount()),
            currency: payment.amount.currency.get_code(),
            split: payment.is_split,
            outcome: payment.get_outcome(),
            reason: payment.refund_due.map(Into::into),
            received_at: Text(payment.received_at),
            settled_at: payment.settled_at.map(Text),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct ListedPayment<'a> {
    pub order_no: Text<OrderNo>,
    pub sale: &'a ItemId,
    #[serde(flatten)]
    pub payment: Payment<'a>,
}
