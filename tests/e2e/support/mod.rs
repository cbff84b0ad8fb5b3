//! Helpers for the end-to-end tests, which import them all with `use crate::support::*`.

mod background_load;
mod batch;
mod browser;
mod campaign;
mod client;
mod cluster;
mod deployment;
mod json;
mod preload;
mod process;
mod receiver;
mod services;
mod text;
mod wait;

pub use serde_json::{Value, json};

pub use self::{
    background_load::BackgroundLoad,
    batch::{count_outcome_runs, make_order_request, make_payment_request},
    browser::Browser,
    campaign::{FUTURE_TIME, PAST_TIME, format_time_after, make_cart, start_campaign},
    client::{TestClient, TestResponse, run_concurrently},
    cluster::TestCluster,
    deployment::Deployment,
    json::{assert_fields, merge_fields},
    process::{Process, ProcessOutput},
    receiver::{MockReceiver, WEBHOOK_SECRET, list_event_types},
    services::{
        DedicatedService, KafkaAdmin, find_stable_port, get_kafka_brokers, get_mysql_url,
        make_unique_name,
    },
    text::{assert_contains, read_code_block},
    wait::{TEST_TIMEOUT, wait_until, wait_until_equal, wait_until_past},
};

/// Generates two tests from each `async fn(&mut Deployment)`: one on the embedded back end, and
/// one on Kafka with MySQL.
macro_rules! test_on_both_backends {
    ($($test:ident),* $(,)?) => {
        mod embedded {$(
            #[tokio::test]
            async fn $test() {
                super::$test(&mut crate::support::Deployment::new_embedded()).await;
            }
        )*}
        mod on_kafka_and_mysql {$(
            #[tokio::test]
            #[ignore = "needs Kafka and MySQL: use tests/run"]
            async fn $test() {
                let mut deployment = crate::support::Deployment::new_on_services();
                super::$test(&mut deployment).await;
                deployment.remove_resources().await;
            }
        )*}
    };
}
