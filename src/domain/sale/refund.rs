//! Refunds of a paid order: of all that remains, of some units, or of money alone.

use xxhash_rust::xxh3::Xxh3Default;

use super::state::Sale;
use crate::domain::{
    Change, ItemId, Money, Order, OrderCause, OrderLine, OrderStatus, Refund, RefundRequest,
    RefundUnits, Rejection, Timestamp, ValidationError, check_line_count,
};

/// Far above real use. Bounds the size of an order reply, which lists all refunds.
const REFUNDS_PER_ORDER_MAX: usize = 1000;

/// A valid request. `None` is a part that the caller left out.
struct RefundTerms {
    /// In the order of the order's lines.
    quantities: Option<Vec<u32>>,
    amount: Option<Money>,
    restock: bool,
}

impl Sale {
    pub(super) fn refund_order(
        &self,
        mut order: Order,
        request: RefundRequest,
        now: Timestamp,
    ) -> Result<Option<Change>, Rejection> {
        let terms = RefundTerms::parse(&request, &order)?;
        let request_hash = terms.to_hash();
        let refunds = self.orders.get_refunds(order.order_no.index);
        match refunds.iter().find(|refund| request.id.is_some() && refund.id == request.id) {
            Some(existing) if existing.request_hash == request_hash => return Ok(None),
            Some(_) => return Err(Rejection::RefundMismatch),
            None if refunds.len() >= REFUNDS_PER_ORDER_MAX && terms.is_partial() => {
                let rule =
                    format!("an order takes at most {REFUNDS_PER_ORDER_MAX} partial refunds");
                return Err(ValidationError::new(rule).for_field("refund_id").into());
            }
            None => {}
        }
        match order.state.status {
            OrderStatus::Paid | OrderStatus::Refunded => {}
            OrderStatus::Reserved | OrderStatus::Cancelled | OrderStatus::Expired => {
                return Err(Rejection::OrderNotPaid);
            }
        }
        let restock = terms.restock;
        let (quantities, amount) = terms.resolve_for_order(&order)?;
        let has_units = quantities.iter().any(|&quantity| quantity > 0);
        if !has_units && amount.minor == 0 {
            return Ok(None);
        }

        for (line, quantity) in order.lines.iter_mut().zip(&quantities) {
            line.refunded_quantity += quantity;
        }
        order.refunded_minor += amount.minor;
        if order.get_refunded_quantity() == order.get_quantity() {
            order.state.status = OrderStatus::Refunded;
            order.state.refunded_at.get_or_insert(now);
        }
        let refund = Refund {
            index: refunds.len() as u32,
            request_hash: if request.id.is_some() { request_hash } else { 0 },
            id: request.id,
            quantities,
            amount,
            restock: restock && has_units,
            created_at: now,
        };
        Ok(Some(self.make_order_change(OrderCause::Refunded(Box::new(refund)), order)))
    }
}

impl RefundTerms {
    fn parse(request: &RefundRequest, order: &Order) -> Result<Self, ValidationError> {
        let make_error = |field, rule| Err(ValidationError::new(rule).for_field(field));
        let quantities =
            request.units.as_ref().map(|units| parse_units(units, order)).transpose()?;
        let amount = request.amount.map(|amount| Money::from_amount(amount, order.get_currency()));
        let amount = amount.transpose().map_err(|error| error.for_field("amount"))?;
        let restock = match (&quantities, amount, request.restock) {
            (None, Some(Money { minor: 0, .. }), _) => {
                return make_error("amount", "must be above 0 if no units are returned");
            }
            (None, Some(_), _) => false,
            (.., Some(restock)) => restock,
            (.., None) => {
                return make_error("restock", "is required, unless only `amount` is given");
            }
        };
        let terms = Self { quantities, amount, restock };
        if terms.is_partial() && request.id.is_none() {
            let rule =
                "is required with quantity, lines or amount, so that a retry cannot count twice";
            return make_error("refund_id", rule);
        }
        Ok(terms)
    }

    fn is_partial(&self) -> bool {
        self.quantities.is_some() || self.amount.is_some()
    }

    /// The hash is stored, so its input must not change.
    fn to_hash(&self) -> u64 {
        let mut hasher = Xxh3Default::new();
        hasher.update(&[self.restock.into()]);
        hasher.update(&self.amount.map_or(u64::MAX, |amount| amount.minor).to_le_bytes());
        self.quantities
            .iter()
            .flatten()
            .for_each(|quantity| hasher.update(&quantity.to_le_bytes()));
        hasher.digest()
    }

    /// Fills in the defaults, and checks the result against what remains of `order`.
    fn resolve_for_order(self, order: &Order) -> Result<(Vec<u32>, Money), Rejection> {
        let make_error = |field, rule: String| {
            Rejection::RefundExceedsOrder(ValidationError::new(rule).for_field(field))
        };
        let currency = order.get_currency();
        let remaining = Money { minor: order.get_amount().minor - order.refunded_minor, currency };
        if !self.is_partial() {
            let quantities = order.lines.iter().map(OrderLine::get_unrefunded_quantity).collect();
            return Ok((quantities, remaining));
        }
        let quantities = self.quantities.unwrap_or_else(|| vec![0; order.lines.len()]);
        let mut price_minor = 0;
        for (line, &quantity) in order.lines.iter().zip(&quantities) {
            let quantity_max = line.get_unrefunded_quantity();
            if quantity > quantity_max {
                let rule = format!("is {quantity}, and only {quantity_max} can still be refunded");
                return Err(make_error("quantity", rule).for_variant(&line.selection.variant));
            }
            price_minor += line.unit_price.multiply_by(quantity).minor;
        }
        match self.amount {
            Some(amount) if amount.minor > remaining.minor => {
                let rule = format!("is {amount}, and only {remaining} can still be refunded");
                Err(make_error("amount", rule))
            }
            Some(amount) => Ok((quantities, amount)),
            None => Ok((quantities, Money { minor: price_minor.min(remaining.minor), currency })),
        }
    }
}

fn parse_units(units: &RefundUnits, order: &Order) -> Result<Vec<u32>, ValidationError> {
    let check_quantity =
        |quantity| ValidationError::check_range("quantity", quantity, 1..=Money::QUANTITY_MAX);
    let make_error = |field, rule| ValidationError::new(rule).for_field(field);
    let lines = match units {
        RefundUnits::Quantity(quantity) if order.lines.len() == 1 => {
            return Ok(vec![check_quantity(*quantity)?]);
        }
        RefundUnits::Quantity(_) => {
            return Err(make_error("quantity", "is ambiguous for a cart; give `lines`"));
        }
        RefundUnits::Lines(lines) => lines,
    };
    check_line_count(lines.len())?;
    let mut quantities = vec![0; order.lines.len()];
    let mut add_line = |(variant, quantity): &(Option<ItemId>, u32)| {
        let line_index = (order.lines.iter())
            .position(|line| line.selection.variant == *variant)
            .ok_or_else(|| make_error("variant", "must be a variant of this order"))?;
        match std::mem::replace(&mut quantities[line_index], check_quantity(*quantity)?) {
            0 => Ok(()),
            _ => Err(make_error("variant", "is listed twice")),
        }
    };
    for (row_index, line) in lines.iter().enumerate() {
        add_line(line).map_err(|error| error.for_row("lines", row_index))?;
    }
    Ok(quantities)
}
