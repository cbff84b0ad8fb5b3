//! The public JSON types, one file per resource. They are separate from the stored types, so that
//! each can change independently.
//!
//! A type's name is its OpenAPI schema name, and its doc comments are the schema's descriptions.
//! This module imports only `domain`, because the fuzz target includes it by path.

pub mod batch;
pub mod body;
pub mod clock;
pub mod cluster;
pub mod common;
pub mod dead_letter;
pub mod draw;
pub mod draw_result;
pub mod entry;
pub mod event;
pub mod order;
pub mod order_request;
pub mod payment;
pub mod refund;
pub mod sale;
mod schema;
pub mod status;
mod values;
pub mod variant;

pub use self::{
    schema::SLUG_PATTERN,
    values::{Id, Text},
};
