//! A flash-sale engine. `docs/architecture.md` explains the design.
//!
//! ```text
//! api ──► authority: one actor per item ──► writer ──► event_log: Kafka or SQLite
//!  ▲            (rules in `domain`)            │           ├─► replay, and audit
//!  └───────────── reply, once durable ◄────────┘           ├─► projection: MySQL or SQLite
//!                                                          └─► outbox: webhooks and topics
//! ```
//!
//! An item is a sale or a draw. [`cluster`] routes a call to the item's leader. [`wire`] defines
//! the JSON types, [`client`] calls the API, and [`app`] assembles the components from [`cli`] and
//! [`config`]. The library is public for the binary, the tests and the benchmarks, and is not a
//! stable API.

pub mod api;
pub mod app;
pub mod audit;
pub mod authority;
mod backoff;
pub mod cli;
pub mod client;
mod clock;
pub mod cluster;
pub mod config;
pub mod domain;
pub mod event_log;
mod http_client;
pub mod observable;
pub mod outbox;
pub mod projection;
mod tenant_semaphores;
pub mod wire;

/// Uses a fixed seed, so that property tests generate the same cases on every run.
#[cfg(test)]
fn make_proptest_config(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(2027);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
