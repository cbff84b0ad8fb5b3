//! The clock reset.

use schemars::JsonSchema;
use serde::Serialize;

use super::common::Time;

#[derive(Serialize, JsonSchema)]
pub struct ClockReset {
    pub server_time: Time,
    /// The change in this node's time.
    pub step_seconds: f64,
    /// The number of sales and draws whose time was moved back.
    pub reset_count: usize,
}
