//! One file per resource, with its endpoint table, its handlers and its list filters.
//!
//! The order in which a handler parses the path, headers and body determines which error a request
//! with several invalid parts receives.

mod batches;
mod clock;
mod cluster;
mod console;
mod dead_letters;
mod draw_results;
mod draws;
mod entries;
pub mod metrics;
mod orders;
mod payments;
mod refunds;
mod sales;
mod status;

use super::endpoint::Endpoint;

pub static ENDPOINT_TABLES: &[&[Endpoint]] = &[
    console::ENDPOINTS,
    status::ENDPOINTS,
    metrics::ENDPOINTS,
    cluster::ENDPOINTS,
    clock::ENDPOINTS,
    sales::ENDPOINTS,
    orders::ENDPOINTS,
    entries::ENDPOINTS,
    payments::ENDPOINTS,
    batches::ENDPOINTS,
    refunds::ENDPOINTS,
    draws::ENDPOINTS,
    draw_results::ENDPOINTS,
    dead_letters::ENDPOINTS,
];
