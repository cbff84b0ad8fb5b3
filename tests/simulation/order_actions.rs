//! The workload on existing orders: reads, cancellations, payments and refunds.

use rust_decimal::Decimal;
use seckill::domain::*;

use crate::context::SimulationContext;

/// An order that a client has seen in a reply.
#[derive(Clone)]
pub struct KnownOrder {
    pub sale: ItemKey,
    order_no: OrderNo,
    variants: Vec<Option<ItemId>>,
    /// `None` if the reply was an entry, which has no prices.
    amount_minor: Option<u64>,
}

impl KnownOrder {
    pub fn from_order(sale: &ItemKey, order: &Order) -> Self {
        Self {
            sale: sale.clone(),
            order_no: order.order_no,
            variants: order.lines.iter().map(|line| line.selection.variant.clone()).collect(),
            amount_minor: Some(order.get_amount().minor),
        }
    }

    pub fn from_entry(sale: &ItemKey, entry: &Entry) -> Option<Self> {
        let variants = entry.lines.iter().map(|line| line.variant.clone()).collect();
        Some(Self { sale: sale.clone(), order_no: entry.order_no?, variants, amount_minor: None })
    }

    pub fn generate_command(&self, context: &SimulationContext) -> Command {
        let action = match context.sample_range(0..20) {
            0..3 => OrderAction::Get,
            3..6 => OrderAction::Cancel { forgive: context.sample_one_in(3) },
            6..13 => OrderAction::Pay(self.generate_payment(context).into()),
            _ => OrderAction::Refund(self.generate_refund(context).into()),
        };
        Command::ActOnOrder { order_no: self.order_no, buyer: None, action }
    }

    fn generate_payment(&self, context: &SimulationContext) -> PaymentRequest {
        let is_id_shared = context.sample_one_in(4);
        let id_prefix =
            if is_id_shared { "shared".into() } else { self.order_no.index.to_string() };
        let extra_minor = context.sample_one_in(3).then_some(500);
        let amount_minor = self.amount_minor.filter(|_| !context.sample_one_in(4)).map(|minor| {
            // A mismatch is the order's amount with the extra left out, or one minor unit too many.
            match (extra_minor, context.sample_one_in(6)) {
                (Some(extra_minor), true) => minor.max(extra_minor + 1),
                (None, true) => minor + 1,
                (_, false) => minor + extra_minor.unwrap_or(0),
            }
        });
        let currency = match context.sample_range(0..16) {
            0 => "USD".parse().ok(),
            1 => "CNY".parse().ok(),
            _ => None,
        };
        PaymentRequest {
            id: format!("{id_prefix}-{}", context.sample_range(0..2)).parse().unwrap(),
            amount: amount_minor.map(PaidAmount::Minor),
            extra_amount: extra_minor.map(PaidAmount::Minor),
            currency,
            is_split: is_id_shared && context.sample_one_in(2),
        }
    }

    /// Different requests with one `refund_id` never have the same effect, so the model can
    /// distinguish a retry from a mismatch: an explicit amount is never a default one.
    fn generate_refund(&self, context: &SimulationContext) -> RefundRequest {
        let restock = Some(!context.sample_one_in(3));
        if context.sample_one_in(4) {
            return RefundRequest { restock, ..RefundRequest::default() };
        }
        let quantity = 1 + u32::from(context.sample_one_in(5));
        let units = (!context.sample_one_in(4)).then(|| match &self.variants[..] {
            [_] => RefundUnits::Quantity(quantity),
            variants => {
                RefundUnits::Lines(vec![(context.choose_item(variants).unwrap(), quantity)])
            }
        });
        let amount = (units.is_none() || context.sample_one_in(3))
            .then(|| Decimal::new(context.choose_item(&[301, 301, 1201]).unwrap(), 2));
        let id = context.sample_range(0..3).to_string().parse().ok();
        RefundRequest { id, restock: restock.filter(|_| units.is_some()), units, amount }
    }
}
