//! Batches: many orders or payments in one call, each with its own result.

mod executor;
mod parse;
mod results;

pub use self::{
    executor::BatchExecutor,
    parse::{BatchKind, ParsedBatch, parse_batch},
};
