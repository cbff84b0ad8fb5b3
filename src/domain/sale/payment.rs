//! Payments. A provider calls after it has charged the buyer, so a payment is recorded with an
//! outcome instead of being rejected.

use super::{limits::ReservationSource, state::Sale};
use crate::domain::{
    Change, Currency, Money, Order, OrderCause, OrderIndex, OrderStatus, PaidAmount, Payment,
    PaymentId, PaymentRequest, RefundReason, Rejection, ResourceKind, Timestamp, ValidationError,
};

/// Far above real use. Bounds the size of an order reply, which lists all payments.
const PAYMENTS_PER_ORDER_MAX: usize = 1000;

impl Sale {
    pub(super) fn record_payment(
        &self,
        mut order: Order,
        request: &PaymentRequest,
        now: Timestamp,
    ) -> Result<Option<Change>, Rejection> {
        let order_index = order.order_no.index;
        let reported = parse_payment(request, &order, now);
        let states_correct_amount = request.amount.is_some()
            && reported.as_ref().is_ok_and(|payment| get_net_amount(payment) == order.get_amount());
        match self.payments.find_payment(order_index, &request.id) {
            Some(existing) if !(is_correctable(existing) && states_correct_amount) => {
                return Ok(None);
            }
            None if self.payments.list_payments(order_index).len() >= PAYMENTS_PER_ORDER_MAX => {
                let rule = format!("an order takes at most {PAYMENTS_PER_ORDER_MAX} payments");
                return Err(ValidationError::new(rule).for_field("payment_id").into());
            }
            _ => self.check_payment_id(order_index, request)?,
        }

        let mut payment = Box::new(reported?);
        payment.refund_due = self.find_refund_reason(&order, get_net_amount(&payment), now);
        if payment.refund_due.is_some() {
            return Ok(Some(self.make_order_change(OrderCause::PaymentRecorded(payment), order)));
        }
        let is_late = order.state.status == OrderStatus::Expired;
        let cause = if is_late { OrderCause::PaidLate(payment) } else { OrderCause::Paid(payment) };
        order.state.status = OrderStatus::Paid;
        order.state.is_abandoned = false;
        order.state.paid_at = Some(now);
        Ok(Some(self.make_order_change(cause, order)))
    }

    fn check_payment_id(
        &self,
        order_index: OrderIndex,
        request: &PaymentRequest,
    ) -> Result<(), Rejection> {
        match self.payments.find_on_other_order(order_index, &request.id) {
            Some((other_index, other)) if !(other.is_split && request.is_split) => {
                Err(Rejection::PaymentIdUsed { order_no: self.get_order_no(other_index) })
            }
            _ => Ok(()),
        }
    }

    fn find_refund_reason(
        &self,
        order: &Order,
        net_amount: Money,
        now: Timestamp,
    ) -> Option<RefundReason> {
        match order.state.status {
            OrderStatus::Paid | OrderStatus::Refunded => Some(RefundReason::AlreadyPaid),
            OrderStatus::Cancelled => Some(RefundReason::Cancelled),
            OrderStatus::Reserved | OrderStatus::Expired if net_amount != order.get_amount() => {
                Some(match net_amount.currency == order.get_currency() {
                    true => RefundReason::AmountMismatch,
                    false => RefundReason::CurrencyMismatch,
                })
            }
            OrderStatus::Reserved => None,
            OrderStatus::Expired => {
                let buyer = self.orders.find_buyer(&order.buyer);
                let lines = order.list_selections();
                let reservation =
                    self.check_reservation(ReservationSource::LatePayment, buyer, &lines, now);
                reservation.err().map(|_| RefundReason::Expired)
            }
        }
    }

    pub(super) fn settle_refund(
        &self,
        order: Order,
        id: &PaymentId,
        now: Timestamp,
    ) -> Result<Option<Change>, Rejection> {
        let payment = (self.payments.find_payment(order.order_no.index, id))
            .ok_or(Rejection::NotFound(ResourceKind::Payment))?;
        payment.refund_due.ok_or(Rejection::NoRefundDue)?;
        Ok(payment.settled_at.is_none().then(|| {
            let settled = Payment { settled_at: Some(now), ..payment.clone() };
            self.make_order_change(OrderCause::PaymentRecorded(Box::new(settled)), order)
        }))
    }
}

/// The part of the payment that is for the order.
fn get_net_amount(payment: &Payment) -> Money {
    Money { minor: payment.amount.minor - payment.extra_minor, ..payment.amount }
}

/// A payment with a mismatched amount may be reported again with the correct one, until its refund
/// is settled.
fn is_correctable(payment: &Payment) -> bool {
    payment.refund_due == Some(RefundReason::AmountMismatch) && payment.settled_at.is_none()
}

/// The payment as reported, before it has an outcome.
fn parse_payment(
    request: &PaymentRequest,
    order: &Order,
    now: Timestamp,
) -> Result<Payment, ValidationError> {
    let order_amount = order.get_amount();
    // The order keeps the digits that its currency had, so only the codes are compared.
    let is_foreign = |currency: &Currency| currency.get_code() != order_amount.currency.get_code();
    let currency = request.currency.filter(is_foreign).unwrap_or(order_amount.currency);
    let extra = request.extra_amount.map(|extra| parse_amount("extra_amount", extra, currency));
    let extra_minor = extra.transpose()?.map_or(0, |extra| extra.minor);
    let amount = match request.amount {
        Some(amount) => parse_amount("amount", amount, currency)?,
        None => {
            let minor = order_amount.round_to_currency(currency).minor + extra_minor;
            let amount = PaidAmount::Decimal(Money { minor, currency }.to_decimal());
            parse_amount("the order's amount plus extra_amount", amount, currency)?
        }
    };
    if extra_minor > amount.minor {
        let rule = format!("is part of `amount`, so it must be at most {amount}");
        return Err(ValidationError::new(rule).for_field("extra_amount"));
    }
    let payment = Payment {
        id: request.id.clone(),
        amount,
        extra_minor,
        is_split: request.is_split,
        refund_due: None,
        received_at: now,
        settled_at: None,
    };
    check_minor_units(request, get_net_amount(&payment), order_amount)?;
    Ok(payment)
}

fn parse_amount(
    field: &str,
    amount: PaidAmount,
    currency: Currency,
) -> Result<Money, ValidationError> {
    match amount {
        PaidAmount::Decimal(decimal) => {
            Money::from_amount(decimal, currency).map_err(|error| error.for_field(field))
        }
        PaidAmount::Minor(minor) if minor <= Money::AMOUNT_MINOR_MAX => {
            Ok(Money { minor, currency })
        }
        PaidAmount::Minor(_) => {
            let rule = format!("must be from 0 to {}", Money::AMOUNT_MINOR_MAX);
            Err(ValidationError::new(rule).for_field(&format!("{field}_minor")))
        }
    }
}

/// Rejects a mismatch that the provider's other minor unit may have caused.
fn check_minor_units(
    request: &PaymentRequest,
    net_amount: Money,
    order_amount: Money,
) -> Result<(), ValidationError> {
    let field = match (request.amount, request.extra_amount) {
        (Some(PaidAmount::Minor(_)), _) => "amount",
        (_, Some(PaidAmount::Minor(_))) => "extra_amount",
        (None | Some(PaidAmount::Decimal(_)), None | Some(PaidAmount::Decimal(_))) => return Ok(()),
    };
    let currency = order_amount.currency;
    if !currency.has_ambiguous_minor_unit()
        || net_amount.currency != currency
        || net_amount == order_amount
    {
        return Ok(());
    }
    let (code, digits) = (currency.get_code(), currency.get_digits());
    Err(ValidationError::new(format!(
        "{field}_minor: makes the payment {net_amount} {code} with the {digits} decimals of ISO \
         4217, and the order is {order_amount} {code}. Stripe uses other decimals for {code}, so \
         send `{field}` instead; nothing was recorded"
    )))
}
