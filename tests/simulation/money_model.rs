//! Reference model of payments, refunds and revenue.

use rust_decimal::Decimal;
use seckill::domain::*;

use crate::{
    allocation_model::list_order_lines,
    reference_model::{OrderModel, SaleState},
};

/// The units of each line, and an amount in minor units.
type Portion = (Vec<u32>, u64);

fn sum_prices(order: &Order, quantities: impl Iterator<Item = u32>) -> u64 {
    let lines = order.lines.iter().zip(quantities);
    lines.map(|(line, quantity)| line.unit_price.minor * u64::from(quantity)).sum()
}

fn sum_order_minor(order: &Order) -> u64 {
    sum_prices(order, order.lines.iter().map(|line| line.selection.quantity))
}

fn get_minor(amount: Option<PaidAmount>) -> Option<u64> {
    amount.map(|amount| match amount {
        PaidAmount::Minor(minor) => minor,
        PaidAmount::Decimal(_) => unreachable!("the workload pays in minor units"),
    })
}

/// Whether `payment` stores what `request` reported for `order`.
pub fn is_payment_for(request: &PaymentRequest, payment: &Payment, order: &Order) -> bool {
    let extra_minor = get_minor(request.extra_amount).unwrap_or(0);
    let amount = Money {
        minor: get_minor(request.amount).unwrap_or(sum_order_minor(order) + extra_minor),
        currency: request.currency.unwrap_or(order.lines[0].unit_price.currency),
    };
    (&payment.id, payment.amount, payment.extra_minor, payment.is_split)
        == (&request.id, amount, extra_minor, request.is_split)
}

impl OrderModel {
    pub fn find_payment(&self, id: &PaymentId) -> Option<&Payment> {
        self.payments.iter().find(|payment| payment.id == *id)
    }

    /// Whether `request` must be decided, instead of being answered with an earlier payment.
    pub fn is_new_or_correction(&self, request: &PaymentRequest) -> bool {
        let charge_minor =
            sum_order_minor(&self.order) + get_minor(request.extra_amount).unwrap_or(0);
        self.find_payment(&request.id).is_none_or(|payment| {
            payment.refund_due == Some(RefundReason::AmountMismatch)
                && get_minor(request.amount) == Some(charge_minor)
                && request.currency.is_none_or(|currency| currency == payment.amount.currency)
        })
    }

    /// What remains after the first `refund_count` refunds, or `None` if they exceed the order.
    pub fn compute_remainder(&self, refund_count: usize) -> Option<Portion> {
        let mut quantities: Vec<u32> =
            self.order.lines.iter().map(|line| line.selection.quantity).collect();
        let mut minor = sum_order_minor(&self.order);
        for refund in &self.refunds[..refund_count] {
            minor = minor.checked_sub(refund.amount.minor)?;
            for (quantity, returned) in quantities.iter_mut().zip(&refund.quantities) {
                *quantity = quantity.checked_sub(*returned)?;
            }
        }
        Some((quantities, minor))
    }

    /// What `request` returns after the first `refund_count` refunds, or `None` if less remains.
    pub fn predict_refund(&self, request: &RefundRequest, refund_count: usize) -> Option<Portion> {
        let (remaining_quantities, remaining_minor) = self.compute_remainder(refund_count)?;
        let get_quantity = |line: &OrderLine| match &request.units {
            Some(RefundUnits::Quantity(quantity)) => *quantity,
            Some(RefundUnits::Lines(lines)) => {
                lines.iter().find(|(id, _)| *id == line.selection.variant).map_or(0, |line| line.1)
            }
            None => 0,
        };
        let quantities: Vec<u32> = self.order.lines.iter().map(get_quantity).collect();
        let minor = match (request.amount, &request.units) {
            (Some(amount), _) => u64::try_from(amount * Decimal::ONE_HUNDRED).unwrap(),
            (None, Some(_)) => {
                sum_prices(&self.order, quantities.iter().copied()).min(remaining_minor)
            }
            (None, None) => return Some((remaining_quantities, remaining_minor)),
        };
        let has_units =
            quantities.iter().zip(&remaining_quantities).all(|(units, rest)| units <= rest);
        (has_units && minor <= remaining_minor).then_some((quantities, minor))
    }

    /// Whether `refund`, one of this order's, is the result of `request`.
    pub fn is_refund_for(&self, request: &RefundRequest, refund: &Refund) -> bool {
        let has_units = refund.quantities.iter().any(|&quantity| quantity > 0);
        refund.id == request.id
            && refund.restock == (has_units && request.restock == Some(true))
            && self.predict_refund(request, refund.index as usize)
                == Some((refund.quantities.clone(), refund.amount.minor))
    }

    pub fn add_refund(&mut self, refund: &Refund) -> Result<(), &'static str> {
        if refund.id.is_some() && self.refunds.iter().any(|earlier| earlier.id == refund.id) {
            return Err("repeats a refund_id");
        } else if refund.index as usize != self.refunds.len() {
            return Err("misnumbers a refund");
        }
        self.refunds.push(refund.clone());
        Ok(())
    }

    /// The order must show the sums of its refunds, and be refunded once it has no units left.
    pub fn check_refund_totals(&self) -> Result<(), &'static str> {
        let (quantities, minor) =
            self.compute_remainder(self.refunds.len()).ok_or("refunds more than remains")?;
        let order = &self.order;
        let shown_quantities =
            order.lines.iter().map(|line| line.selection.quantity - line.refunded_quantity);
        let is_consistent = shown_quantities.eq(quantities.iter().copied())
            && order.refunded_minor + minor == sum_order_minor(order)
            && (order.state.status == OrderStatus::Refunded)
                == quantities.iter().all(|&units| units == 0);
        is_consistent.then_some(()).ok_or("shows totals that differ from the order's refunds")
    }
}

impl SaleState {
    /// The other orders whose payments forbid `id` on `order_no`.
    pub fn list_payment_conflicts(
        &self,
        order_no: OrderNo,
        id: &PaymentId,
        is_split: bool,
    ) -> Vec<OrderNo> {
        let conflicts = self.orders.iter().filter(|(other_no, other)| {
            **other_no != order_no
                && other.find_payment(id).is_some_and(|payment| !(payment.is_split && is_split))
        });
        conflicts.map(|(other_no, _)| *other_no).collect()
    }

    /// Checks `payment` against the state before it.
    pub fn check_payment(
        &self,
        model: &OrderModel,
        payment: &Payment,
        now: Timestamp,
    ) -> Result<(), &'static str> {
        let order = &model.order;
        let is_mismatch =
            |payment: &Payment| payment.refund_due == Some(RefundReason::AmountMismatch);
        if model
            .find_payment(&payment.id)
            .is_some_and(|earlier| !is_mismatch(earlier) || is_mismatch(payment))
        {
            return Err("records a payment twice");
        } else if !self
            .list_payment_conflicts(order.order_no, &payment.id, payment.is_split)
            .is_empty()
        {
            return Err("uses another order's payment_id");
        }
        let lines = list_order_lines(order);
        let expected_reason = match order.state.status {
            OrderStatus::Paid | OrderStatus::Refunded => Some(RefundReason::AlreadyPaid),
            OrderStatus::Cancelled => Some(RefundReason::Cancelled),
            _ if payment.amount.currency != self.get_settings().price.currency => {
                Some(RefundReason::CurrencyMismatch)
            }
            _ if payment.amount.minor != sum_order_minor(order) + payment.extra_minor => {
                Some(RefundReason::AmountMismatch)
            }
            OrderStatus::Reserved => None,
            OrderStatus::Expired => {
                let can_allocate =
                    self.is_within_limits(&order.buyer, &lines) && self.has_free_units(&lines, now);
                (!can_allocate).then_some(RefundReason::Expired)
            }
        };
        (payment.refund_due == expected_reason)
            .then_some(())
            .ok_or("gives a payment the wrong outcome")
    }

    /// Confirmed payments, less extras and refunds, must equal revenue.
    pub fn check_revenue(&self) -> Result<(), &'static str> {
        let (mut received_minor, mut accounted_minor) = (0, 0);
        for OrderModel { order, payments, refunds, .. } in self.orders.values() {
            for payment in payments.iter().filter(|payment| payment.refund_due.is_none()) {
                received_minor += payment.amount.minor;
                accounted_minor += payment.extra_minor;
            }
            accounted_minor += refunds.iter().map(|refund| refund.amount.minor).sum::<u64>();
            if matches!(order.state.status, OrderStatus::Paid | OrderStatus::Refunded) {
                accounted_minor += sum_order_minor(order) - order.refunded_minor;
            }
        }
        (received_minor == accounted_minor)
            .then_some(())
            .ok_or("makes revenue differ from the payments")
    }
}
