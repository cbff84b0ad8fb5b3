//! Builders of the commands that the workload and the directed tests send.

use seckill::domain::*;

/// The wall clock of a node without skew, `elapsed_seconds` after the start of a run.
pub fn get_timestamp(elapsed_seconds: u64) -> Timestamp {
    Timestamp::saturating_from_millis(1_800_000_000_000 + elapsed_seconds * 1000)
}

pub fn build_sale_patch() -> SalePatch {
    SalePatch {
        name: Some("Mug".into()),
        price: "9.90".parse().ok(),
        limit_per_user: Some(Some(3)),
        hold_seconds: Some(Some(2)),
        max_abandoned: Some(None),
        rate_limit: Some(None),
        ..SalePatch::default()
    }
}

pub fn create_sale(stock: u64) -> Command {
    Command::CreateSale(Box::new(
        NewSale::new("CNY".parse().unwrap(), stock, build_sale_patch()).unwrap(),
    ))
}

pub fn build_order_request(buyer: u64, key: Option<u64>, quantity: u32) -> OrderRequest {
    let buyer = buyer.to_string().parse().unwrap();
    let key = key.map(|key| key.to_string().parse().unwrap());
    OrderRequest { key, ..OrderRequest::for_variant(buyer, None, quantity) }
}

pub fn place_order(buyer: u64, key: Option<u64>, quantity: u32) -> Command {
    Command::PlaceOrder(build_order_request(buyer, key, quantity))
}

/// `key` is below 6, and determines the delta, so that every use of a key is a retry.
pub fn build_stock_request(key: u64) -> StockRequest {
    StockRequest {
        key: key.to_string().parse().unwrap(),
        variant_or_slot: None,
        group: None,
        machine: None,
        delta: [1, 2, 3, 1, -1, -2][key as usize],
        reason: None,
    }
}
