//! The stored types of format 1. They are frozen: `golden-v1.txt` pins their bytes, and format 2
//! reuses them as the required fields of its events.

use std::sync::Arc;

use super::stored_form::{StoredForm, stored_as, stored_enum, stored_struct};
use crate::domain;

/// Milliseconds since 1970.
pub(super) type Timestamp = u64;

stored_as! {
    domain::TenantId => &'a str: domain::TenantId::as_str, domain::TenantId::new_unchecked;
    domain::ItemId => &'a str: domain::ItemId::as_str, domain::ItemId::new_unchecked;
    domain::BuyerId => &'a str: domain::BuyerId::as_str, domain::BuyerId::new_unchecked;
    domain::PaymentId => &'a str: domain::PaymentId::as_str, domain::PaymentId::new_unchecked;
    domain::IdempotencyKey => &'a str: domain::IdempotencyKey::as_str, domain::IdempotencyKey::new_unchecked;
    domain::Product => &'a str: domain::Product::as_json, domain::Product::new_unchecked;
    domain::Timestamp => u64: |value| value.as_millis(), domain::Timestamp::saturating_from_millis;
    domain::ItemNumber => u64: |value| value.0, domain::ItemNumber;
    domain::Seed => [u8; 32]: |value| value.0, domain::Seed;
    domain::CodeHash => [u8; 16]: |value| value.0, domain::CodeHash;
    domain::Currency => ([u8; 3], u8): |value| value.to_parts(), domain::Currency::from_parts;
}

/// A record of format 1 holds these back to back, each followed by a `u32` kind and its payload.
#[derive(bincode::Encode, bincode::BorrowDecode)]
pub(super) struct EventHeader<'a> {
    pub item: ItemKey<'a>,
    pub sequence: u64,
    pub timestamp: Timestamp,
}

stored_enum!(ItemKind for ItemKind { Sale, Draw });
stored_struct!(ItemKey<'a> for ItemKey { tenant: &'a str, kind: ItemKind, id: &'a str });
stored_struct!(Money for Money { minor: u64, currency: ([u8; 3], u8) });
stored_struct!(Stock for Stock { available: u64, reserved: u64, sold: u64 });
stored_struct!(RateLimit for RateLimit { requests: u32, per_seconds: u32 });
stored_struct!(OrderNo for OrderNo { item_number: u64, index: u32, salt: u32 });
stored_struct!(StockChange<'a> for StockChange {
    key: &'a str,
    counter: u16,
    delta: i64,
    reason: Option<&'a str>,
});

stored_struct!(SaleSettings<'a> for SaleSettings {
    name: &'a str,
    price: Money,
    product: Option<&'a str>,
    starts_at: Option<Timestamp>,
    ends_at: Option<Timestamp>,
    paused: bool,
    limit_per_user: Option<u32>,
    hold_seconds: Option<u32>,
    max_abandoned: Option<u32>,
    rate_limit: Option<RateLimit>,
    public: bool,
    gated: bool,
    waitlist: bool,
    offer_seconds: OfferSeconds,
    draws_at: Option<Timestamp>,
    variants: Variants<'a>,
} ..make_default_sale_settings());

/// Format 2 stores `null` as 0, which format 1 never has.
#[derive(bincode::Encode, bincode::BorrowDecode)]
pub(super) struct OfferSeconds(u32);

stored_as! {
    Option<u32> => OfferSeconds:
        |seconds| OfferSeconds(seconds.unwrap_or(0)), |stored| Some(stored.0).filter(|&seconds| seconds > 0);
}

/// Each variant's id and price. Its counter is its index.
#[derive(bincode::Encode, bincode::BorrowDecode)]
pub(super) struct Variants<'a>(Vec<(&'a str, Option<Money>)>);

impl Variants<'_> {
    pub fn can_store(variants: &[Arc<domain::Variant>]) -> bool {
        variants.iter().zip(0..).all(|(variant, counter)| {
            **variant == domain::Variant::new(variant.id.clone(), variant.price, counter)
        })
    }
}

impl<'a> StoredForm<'a, Vec<Arc<domain::Variant>>> for Variants<'a> {
    /// Empty unless it can store them all.
    fn from_domain(variants: &'a Vec<Arc<domain::Variant>>) -> Self {
        let variants = if Self::can_store(variants) { &variants[..] } else { &[] };
        let to_stored = |variant: &'a Arc<domain::Variant>| {
            (variant.id.as_str(), StoredForm::from_domain(&variant.price))
        };
        Self(variants.iter().map(to_stored).collect())
    }

    fn into_domain(self) -> Vec<Arc<domain::Variant>> {
        let to_variant = |((id, price), counter): ((&str, Option<Money>), _)| {
            Arc::new(domain::Variant::new(id.into_domain(), price.into_domain(), counter))
        };
        self.0.into_iter().zip(0..=u16::MAX).map(to_variant).collect()
    }
}

stored_enum!(OrderStatus for OrderStatus { Reserved, Paid, Cancelled, Expired, Refunded });
stored_enum!(EntryStatus for EntryStatus { Waiting, Served, Left, Closed });

stored_struct!(DrawSettings<'a> for DrawSettings {
    name: &'a str,
    starts_at: Option<Timestamp>,
    ends_at: Option<Timestamp>,
    paused: bool,
    limit_per_user: Option<u32>,
    rate_limit: Option<RateLimit>,
    slots: Vec<Slot<'a>>,
} ..domain::DrawSettings::default());
stored_struct!(Slot<'a> for Slot {
    id: &'a str,
    machine: Option<&'a str>,
    prize: &'a str,
    weight: Option<u32>,
});
stored_struct!(Generation<'a> for CodeGeneration { key: &'a str, seed: [u8; 32], count: u32 });
stored_struct!(DrawResult<'a> for DrawResult {
    result_no: OrderNo,
    buyer: &'a str,
    machine: Option<&'a str>,
    counter: u16,
    slot: &'a str,
    prize: &'a str,
    status: ResultStatus,
    created_at: Timestamp,
    updated_at: Timestamp,
});
stored_enum!(ResultStatus for ResultStatus { Won, Dispensing, Dispensed, Failed });
stored_enum!(ResultCause<'a> for ResultCause {
    Won { code as code_hash: [u8; 16] },
    Dispensing { key as idempotency_key: Option<&'a str> },
    Reported,
});

/// Supplies the settings added after format 1. The stored price replaces the placeholder.
fn make_default_sale_settings() -> domain::SaleSettings {
    let currency = domain::Currency::from_parts((*b"XXX", 0));
    domain::SaleSettings::with_defaults(domain::Money { minor: 0, currency })
}
