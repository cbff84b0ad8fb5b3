//! End-to-end tests of the `seckill` binary, through HTTP and SQL. Tests that need Kafka and MySQL
//! are ignored unless run through `tests/run`.

#[macro_use]
mod support;

mod audit;
mod authentication;
mod backup;
mod batch_faults;
mod batches;
mod campaign_events;
mod campaign_limits;
mod campaign_sql;
mod campaigns;
mod carts;
mod clock;
mod cluster;
mod commands;
mod connections;
mod console;
mod contract;
mod corrections;
mod deletion;
mod draws;
mod drops;
mod events;
mod failover;
mod faults;
mod import;
mod input_edge_cases;
mod jwks;
mod kafka;
mod kafka_services;
mod lists;
mod log_contract;
mod lost_log;
mod manual;
mod monitoring;
mod move_log;
mod mysql;
mod overload;
mod process_lifecycle;
mod projection;
mod refunds;
mod scenarios;
mod starvation;
mod stored_format;
mod tenants;
mod waitlists;
mod webhook_delivery;
