//! The metrics recorder, and the tasks that report on the process itself.

use std::time::Duration;

use anyhow::Result;
use metrics::{describe_counter, describe_gauge, describe_histogram};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};

use super::logging::DroppedLines;
use crate::clock;

const SECONDS_BUCKETS: &[f64] =
    &[0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0];
const BYTES_BUCKETS: &[f64] =
    &[64.0, 256.0, 1024.0, 4096.0, 16384.0, 65536.0, 262_144.0, 1_048_576.0];
const COUNT_BUCKETS: &[f64] = &[0.0, 1.0, 4.0, 16.0, 64.0, 256.0, 1024.0, 4096.0];

/// Call after `start_metrics`, if at all: a metric that is registered earlier is not exported.
pub(super) fn start_process_monitors(dropped_lines: DroppedLines) {
    tokio::spawn(clock::monitor_system_clock());
    tokio::spawn(async move { dropped_lines.report_counts().await });
}

pub(super) fn start_metrics() -> Result<PrometheusHandle> {
    let prometheus = PrometheusBuilder::new()
        .set_buckets(SECONDS_BUCKETS)?
        .set_buckets_for_metric(Matcher::Suffix("_bytes".into()), BYTES_BUCKETS)?
        .set_buckets_for_metric(Matcher::Suffix("_events".into()), COUNT_BUCKETS)?
        .install_recorder()?;
    describe_metrics();
    // Without `run_upkeep`, histogram samples accumulate between scrapes.
    let handle = prometheus.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            handle.run_upkeep();
        }
    });
    Ok(prometheus)
}

#[rustfmt::skip]
fn describe_metrics() {
    describe_counter!("seckill_answers_total", "Responses, by route and by outcome: ok, created, or the error's code.");
    describe_counter!("seckill_batch_results_total", "Results in batches, by kind and by outcome: ok, created, or the error's code.");
    describe_histogram!("seckill_request_seconds", "Time from a request's head to its response.");
    describe_histogram!("seckill_commit_seconds", "Time for one frame to become durable.");
    describe_histogram!("seckill_frame_bytes", "Size of the frames written.");
    describe_histogram!("seckill_frame_events", "Events in each frame written.");
    describe_gauge!("seckill_queue_depth", "Requests admitted and awaiting a response, by priority class.");
    describe_gauge!("seckill_ready", "1 while /readyz returns 200.");
    describe_gauge!("seckill_partitions_led", "Partitions that this node leads and can write to.");
    describe_gauge!("seckill_partitions_leaderless", "Partitions without a leader that is reachable from this node.");
    describe_gauge!("seckill_nodes", "Known nodes, including this one, by reachability.");
    describe_counter!("seckill_forwarded_calls_total", "Calls sent to another node.");
    describe_counter!("seckill_forwarded_batches_total", "Socket writes that carried forwarded calls.");
    describe_counter!("seckill_forwarding_failures_total", "Forwarded calls that got no reply from their sale, by outcome.");
    describe_counter!("seckill_terms_begun_total", "Times that this node has taken over a partition.");
    describe_gauge!("seckill_replay_seconds", "How long the last replay of each partition took.");
    describe_counter!("seckill_terms_ended_total", "Times that this node has lost a partition, by cause.");
    describe_gauge!("seckill_projection_up", "1 while the projector can read the log and write to SQL.");
    describe_gauge!("seckill_projection_partitions", "Partitions assigned to this projector.");
    describe_gauge!("seckill_projection_lag_records", "Log records that are not yet projected.");
    describe_gauge!("seckill_projection_lag_seconds", "Age of the oldest record that is not yet projected.");
    describe_gauge!("seckill_dead_letters", "Rows that SQL rejected, awaiting a retry.");
    describe_counter!("seckill_outbox_delivered_total", "Events that a destination has accepted.");
    describe_counter!("seckill_outbox_failures_total", "Failed delivery attempts.");
    describe_gauge!("seckill_outbox_lag_records", "Records of this process's partitions beyond a destination's checkpoint.");
    describe_gauge!("seckill_outbox_lag_seconds", "Age of the oldest record beyond a destination's checkpoint.");
    describe_gauge!("seckill_outbox_dead_letters", "Events that a webhook rejected repeatedly, awaiting redelivery.");
    describe_gauge!("seckill_outbox_disabled", "1 after a webhook has returned 410, until the next start.");
    describe_gauge!("seckill_outbox_concurrency", "Requests that a destination may have in flight.");
    describe_counter!("seckill_outbox_store_failures_total", "Failed reads and writes of the outbox's checkpoints and dead letters.");
    describe_gauge!("seckill_projection_disk_low", "1 while the projector is paused to leave disk space for the log.");
    describe_gauge!("seckill_clock_step_seconds", "The step of the system clock that is being ignored, or 0.");
    describe_gauge!("seckill_clock_items_ahead", "Sales and draws of this node whose last event is dated over a minute in the future.");
    describe_counter!("seckill_log_lines_dropped_total", "Diagnostic lines that were not written, by cause.");
    describe_counter!("seckill_task_restarts_total", "Restarts of a background task after a panic, by task.");
    describe_gauge!("seckill_refunds_due", "Payments with an unsettled refund.");
    describe_gauge!("seckill_drift_units", "Units by which SQL differed from the live sales at the last reconciliation.");
    describe_counter!("seckill_reconciliations_total", "Times that the live sales were compared with SQL.");
    describe_counter!("seckill_projection_batches_total", "Transactions that the projector has committed.");
}
