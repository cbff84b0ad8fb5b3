//! The workload of a campaign: groups, a shared counter, carts, entries and edits.

use seckill::domain::*;

use crate::{
    commands::{build_order_request, build_sale_patch, build_stock_request, get_timestamp},
    context::SimulationContext,
};

/// They share one counter. `child` has `max_units`, and `matinee` has a window.
const VENUE_VARIANTS: [&str; 3] = ["adult", "child", "matinee"];
/// Each has its own counter, and their group has a limit.
const SHOE_VARIANTS: [&str; 2] = ["42", "43"];
const BUYER_COUNT: u64 = 6;

fn parse_id(id: &str) -> ItemId {
    id.parse().unwrap()
}

fn build_limit_patch(limit: u32) -> ListingPatch {
    ListingPatch { limit_per_user: Some(Some(limit)), ..ListingPatch::default() }
}

pub fn create_campaign(stock: u64) -> Command {
    let build_variant = |id, group| VariantPatch {
        group: Some(Some(parse_id(group))),
        ..VariantPatch::for_id(parse_id(id))
    };
    let [adult, mut child, mut matinee] = VENUE_VARIANTS.map(|id| build_variant(id, "venue"));
    child.price = Some("4.00".parse().ok());
    child.max_units = Some(Some(2));
    matinee.listing.starts_at = Some(Some(get_timestamp(2)));
    matinee.listing.ends_at = Some(Some(get_timestamp(12)));
    let [small_shoe, mut large_shoe] =
        SHOE_VARIANTS.map(|id| VariantPatch { stock: Some(stock), ..build_variant(id, "shoe") });
    large_shoe.listing = build_limit_patch(1);
    let patch = SalePatch {
        limit_per_user: Some(Some(5)),
        max_per_order: Some(Some(3)),
        max_abandoned: Some(Some(4)),
        waitlist: Some(true),
        offer_seconds: Some(Some(2)),
        groups: vec![
            GroupPatch {
                id: parse_id("venue"),
                stock: Some(stock + 2),
                listing: Default::default(),
            },
            GroupPatch { id: parse_id("shoe"), stock: None, listing: build_limit_patch(2) },
        ],
        variants: vec![adult, child, matinee, small_shoe, large_shoe],
        ..build_sale_patch()
    };
    Command::CreateSale(NewSale::new("CNY".parse().unwrap(), None, patch).unwrap().into())
}

pub fn generate_campaign_command(context: &SimulationContext) -> Command {
    match context.sample_range(0..20) {
        0 => Command::GetSale,
        1 | 2 => Command::UpdateSale(generate_patch(context).into()),
        3 => {
            let key = context.sample_range(0..6);
            let mut request = build_stock_request(key);
            match key % 3 {
                0 => request.variant_or_slot = Some(parse_id(SHOE_VARIANTS[0])),
                _ => request.group = Some(parse_id("venue")),
            }
            Command::ChangeStock(request.into())
        }
        4 => Command::ActOnEntry {
            buyer: generate_cart(context, &VENUE_VARIANTS).buyer,
            should_leave: context.sample_one_in(2),
        },
        5..9 => Command::EnterWaitlist(generate_cart(context, &VENUE_VARIANTS)),
        _ => {
            let key = context.sample_range(0..8);
            let variants = [&VENUE_VARIANTS[..], &SHOE_VARIANTS].concat();
            let key = (key > 0).then(|| key.to_string().parse().unwrap());
            Command::PlaceOrder(OrderRequest { key, ..generate_cart(context, &variants) })
        }
    }
}

/// Up to three of `variants`, in a random order.
fn generate_cart(context: &SimulationContext, variants: &[&str]) -> OrderRequest {
    let mut variants = variants.to_vec();
    let generate_line = |_| {
        let variant = variants.remove(context.sample_range(0..variants.len() as u64) as usize);
        let quantity = 1 + u32::from(context.sample_one_in(4));
        LineRequest { variant: Some(parse_id(variant)), quantity, expected_price: None }
    };
    let line_count = context.choose_item(&[1, 1, 2, 2, 3]).unwrap();
    let lines = (0..line_count).map(generate_line).collect();
    let buyer = context.sample_range(0..BUYER_COUNT);
    let metadata = format!(r#"{{"cart":{}}}"#, context.sample_range(0..100));
    OrderRequest {
        lines,
        is_cart: true,
        metadata: Some(Metadata::new(&metadata).unwrap()),
        ..build_order_request(buyer, None, 1)
    }
}

/// Resumes or pauses the sale, and changes the `paused`, `price` or `max_units` of one variant.
fn generate_patch(context: &SimulationContext) -> SalePatch {
    let variant_id = context.choose_item(&VENUE_VARIANTS[..2]).unwrap();
    let mut variant = VariantPatch::for_id(parse_id(variant_id));
    match context.sample_range(0..3) {
        0 => variant.listing.paused = Some(context.sample_one_in(3)),
        1 => variant.price = Some(Some(context.sample_range(3..12).into())),
        _ => variant.max_units = Some(Some(context.sample_range(1..5))),
    }
    SalePatch {
        paused: Some(context.sample_one_in(6)),
        variants: vec![variant],
        ..SalePatch::default()
    }
}

/// Whether `settings` has every value that a patch of `generate_patch` sets.
pub fn is_patch_applied(patch: &SalePatch, settings: &SaleSettings) -> bool {
    patch.paused == Some(settings.paused)
        && patch.variants.iter().all(|row| {
            let variant = settings.variants.iter().find(|variant| variant.id == row.id).unwrap();
            row.listing.paused.is_none_or(|paused| paused == variant.listing.paused)
                && row.price.is_none_or(|price| price == variant.price.map(Money::to_decimal))
                && row.max_units.is_none_or(|max_units| max_units == variant.max_units)
        })
}
