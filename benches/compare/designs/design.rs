//! The interface that every compared design implements.

use anyhow::Result;
use async_trait::async_trait;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Accepted,
    SoldOut,
    /// Rejected while stock was available, or failed with an error.
    Failed,
}

#[async_trait]
pub trait Design: Send + Sync {
    async fn create_sale(&self, sale: &str, stock: u64) -> Result<()>;
    async fn place_order(&self, sale: &str, buyer: &str) -> Result<Outcome>;
    /// Returns when MySQL holds `_order_count` orders of `_sale`.
    async fn wait_for_rows(&self, _sale: &str, _order_count: u64) -> Result<()> {
        Ok(())
    }
}
