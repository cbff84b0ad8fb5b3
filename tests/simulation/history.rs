//! What a run records for the checker.

use std::collections::BTreeMap;

use seckill::{
    cluster::CallError,
    domain::{Command, ItemKey, Reply, Route},
    event_log::Partition,
    projection::Value,
};

use crate::{context::LogicalTime, log::LogRecords};

/// The calls of one batch are adjacent in the history, in request order, and only they have equal
/// values of `sent_at`.
#[derive(Debug)]
pub struct Call {
    pub sale: ItemKey,
    pub command: Command,
    pub sent_at: LogicalTime,
    pub replied_at: LogicalTime,
    pub result: Result<Reply, CallError>,
}

pub struct RunResult {
    pub history: Vec<Call>,
    pub records: LogRecords,
    pub order_rows: Vec<Vec<Value>>,
    pub counters: BTreeMap<&'static str, u64>,
}

pub fn get_partition(sale: &ItemKey) -> Partition {
    Partition::from_route(Route::from_item(sale))
}
