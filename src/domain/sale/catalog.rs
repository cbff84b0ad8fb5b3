//! What a sale offers: resolves a request's lines, and checks their windows and prices.

use std::{collections::HashMap, sync::Arc};

use crate::domain::{
    CounterIndex, ItemId, LineRequest, Lines, Money, OrderRequest, Rejection, SaleSettings,
    Selection, StockRequest, Timestamp, ValidationError, VariantIndex, check_line_count,
};

/// The current settings, with the variants indexed by id.
#[derive(Clone, Debug)]
pub(super) struct Catalog {
    pub settings: Arc<SaleSettings>,
    variant_indexes: Arc<HashMap<ItemId, VariantIndex>>,
}

/// The validated lines of a request.
#[derive(Default)]
pub(super) struct Cart {
    pub lines: Lines<Selection>,
    /// In the order of `lines`.
    expected_prices: Lines<Option<Money>>,
}

impl Catalog {
    pub fn new(settings: Arc<SaleSettings>) -> Self {
        let ids = settings.variants.iter().map(|variant| variant.id.clone());
        Self { variant_indexes: Arc::new(ids.zip(0..).collect()), settings }
    }

    pub fn resolve_cart(&self, request: &OrderRequest) -> Result<Cart, ValidationError> {
        check_line_count(request.lines.len())?;
        let mut cart = Cart::default();
        for (line_index, line) in request.lines.iter().enumerate() {
            self.add_line(&mut cart, line).map_err(|error| match request.is_cart {
                true => error.for_row("lines", line_index),
                false => error,
            })?;
        }
        // This also keeps the order's amount within `Money::AMOUNT_MINOR_MAX`.
        if sum_quantities(&cart.lines) > Money::QUANTITY_MAX.into() {
            let rule = format!("the quantities must sum to at most {}", Money::QUANTITY_MAX);
            return Err(ValidationError::new(rule).for_field("lines"));
        }
        Ok(cart)
    }

    fn add_line(&self, cart: &mut Cart, line: &LineRequest) -> Result<(), ValidationError> {
        ValidationError::check_range("quantity", line.quantity, 1..=Money::QUANTITY_MAX)?;
        let currency = self.settings.price.currency;
        let price = line.expected_price.map(|price| Money::from_price(price, currency));
        let price = price.transpose().map_err(|error| error.for_field("expected_price"))?;
        let variant_index = self.find_variant(line.variant.as_ref())?;
        if cart.lines.iter().any(|earlier| earlier.variant_index == variant_index) {
            return Err(ValidationError::new("is listed twice").for_field("variant"));
        }
        cart.lines.push(self.make_selection(variant_index, line.quantity));
        cart.expected_prices.push(price);
        Ok(())
    }

    fn find_variant(&self, id: Option<&ItemId>) -> Result<VariantIndex, ValidationError> {
        let rule = match id.map(|id| self.variant_indexes.get(id)) {
            Some(Some(&index)) => return Ok(index),
            None if self.settings.variants.is_empty() => return Ok(0),
            None => "is required, since this sale has variants",
            Some(None) => "is not a variant of this sale",
        };
        Err(ValidationError::new(rule).for_field("variant"))
    }

    pub fn make_selection(&self, variant_index: VariantIndex, quantity: u32) -> Selection {
        let variant = self.settings.get_variant(variant_index);
        Selection {
            variant: variant.map(|variant| variant.id.clone()),
            variant_index,
            counter: variant.map_or(0, |variant| variant.counter),
            quantity,
        }
    }

    /// The counter that a stock change names.
    pub fn find_counter(&self, request: &StockRequest) -> Result<CounterIndex, ValidationError> {
        let settings = &self.settings;
        if let Some(id) = &request.group {
            let rule = match settings.groups.iter().find(|group| group.id == *id) {
                _ if request.variant_or_slot.is_some() => "cannot be given with `variant`",
                None => "is not a group of this sale",
                Some(group) => match group.counter {
                    Some(counter) => return Ok(counter),
                    None => "has no stock of its own; name a `variant`",
                },
            };
            return Err(ValidationError::new(rule).for_field("group"));
        }
        let index = self.find_variant(request.variant_or_slot.as_ref())?;
        let Some(variant) = settings.get_variant(index) else { return Ok(0) };
        match settings.get_group(variant).filter(|group| group.counter.is_some()) {
            Some(group) => {
                let rule = format!("shares the stock of `{}`; name that `group`", group.id);
                Err(ValidationError::new(rule).for_field("variant"))
            }
            None => Ok(variant.counter),
        }
    }

    /// Checks the windows of the sale, and of each line's group and variant.
    pub fn check_open(&self, cart: &Cart, now: Timestamp) -> Result<(), Rejection> {
        self.settings.get_window().check_open(now)?;
        cart.lines.iter().try_for_each(|line| {
            let Some(variant) = self.settings.get_variant(line.variant_index) else {
                return Ok(());
            };
            let window = self.settings.get_variant_window(variant);
            window.check_open(now).map_err(|cause| cause.for_variant(&line.variant))
        })
    }

    pub fn check_prices(&self, cart: &Cart) -> Result<(), Rejection> {
        for (line, expected_price) in cart.lines.iter().zip(&cart.expected_prices) {
            let price = self.settings.get_price(line.variant_index);
            if expected_price.is_some_and(|expected| expected != price) {
                return Err(Rejection::PriceChanged { price }.for_variant(&line.variant));
            }
        }
        Ok(())
    }
}

impl Cart {
    /// Whether this repeats the request that created `existing_lines`, in any order of lines.
    pub fn matches_lines<'a>(
        &self,
        mut existing_lines: impl ExactSizeIterator<Item = (&'a Selection, Money)>,
    ) -> bool {
        existing_lines.len() == self.lines.len()
            && existing_lines.all(|(existing, price)| {
                self.lines.iter().zip(&self.expected_prices).any(|(line, expected_price)| {
                    line == existing && expected_price.is_none_or(|expected| expected == price)
                })
            })
    }
}

pub(super) fn sum_quantities<'a>(lines: impl IntoIterator<Item = &'a Selection>) -> u64 {
    lines.into_iter().map(|line| u64::from(line.quantity)).sum()
}
