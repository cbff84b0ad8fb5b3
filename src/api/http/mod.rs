//! HTTP mechanics that are independent of routes and credentials.

mod connection;
mod connection_limiter;
pub mod cors;
pub mod headers;
pub mod listener;
pub mod problem;
pub mod read_coalescer;
pub mod request_body;
pub mod response;
pub mod response_body;
pub mod response_budget;
pub mod service;
