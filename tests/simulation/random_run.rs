//! One seed's run: clients and faults concurrently, then a fault-free phase in which the cluster
//! must recover.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::future::join_all;
use seckill::{
    domain::{Command, Reply, ReplyView},
    projection::{Projector, StopCondition},
};
use tokio::time::{sleep, timeout};

use crate::{
    clients::{self, Workload},
    coverage,
    history::RunResult,
    log::LogClient,
    simulator::Simulator,
};

/// One element for each client.
const WORKLOADS: [Workload; 7] = {
    use Workload::{Campaign, Drops};
    [Drops, Drops, Drops, Drops, Drops, Campaign, Campaign]
};
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(120);

pub async fn run_seed(seed: u64) -> RunResult {
    let simulator = Simulator::new(seed);
    for _ in 0..if simulator.nodes_form_group { 2 } else { 1 } {
        simulator.start_ready_node();
    }
    tokio::select! {
        biased;
        _ = join_all(WORKLOADS.map(|workload| clients::run_client(&simulator, workload))) => {}
        _ = join_all((0..2).map(|_| run_crashing_projector(&simulator))) => {}
        () = inject_node_faults(&simulator) => {}
    }
    timeout(RECOVERY_TIMEOUT, wait_for_recovery(&simulator))
        .await
        .expect("recovery exceeded RECOVERY_TIMEOUT");
    assert_eq!(*simulator.fatal_errors.lock(), [], "a valid log caused a fatal error");
    collect_result(simulator)
}

async fn inject_node_faults(simulator: &Simulator) {
    loop {
        sleep(Duration::from_millis(simulator.context.sample_range(0..4000))).await;
        inject_node_fault(simulator).await;
        if simulator.nodes.lock().is_empty() {
            simulator.start_ready_node();
        }
    }
}

async fn inject_node_fault(simulator: &Simulator) {
    let context = &simulator.context;
    let node_count = simulator.nodes.lock().len() as u64;
    let node_index = context.sample_range(0..node_count) as usize;
    match context.sample_range(0..10) {
        0..3 if node_count < 3 => {
            context.increment_counter("rival leader");
            simulator.start_ready_node();
        }
        0..6 if node_count > 1 || context.sample_one_in(3) => {
            context.increment_counter("crash");
            simulator.nodes.lock().remove(node_index);
        }
        6 => {
            context.increment_counter("broker disconnection");
            simulator.nodes.lock()[node_index]
                .log_client
                .connection
                .disconnect_for(Duration::from_millis(context.sample_range(0..8000)));
        }
        7 => simulator.nodes.lock()[node_index]
            .environment
            .should_panic
            .store(true, Ordering::Relaxed),
        8 => {
            context.increment_counter("clock jump");
            let skew_millis = context.sample_range(0..20_000).cast_signed() - 10_000;
            simulator.nodes.lock()[node_index]
                .environment
                .skew_millis
                .store(skew_millis, Ordering::Relaxed);
        }
        _ if node_count > 1 && simulator.nodes_form_group => {
            context.increment_counter("graceful stop");
            let node = Arc::clone(&simulator.nodes.lock()[node_index].cluster);
            timeout(Duration::from_secs(5), node.hand_over_partitions()).await.ok();
            simulator.nodes.lock().remove(node_index);
        }
        _ => {}
    }
}

async fn run_projector(simulator: &Simulator, stop_condition: StopCondition) {
    let error = Projector::new(&LogClient::new(&simulator.broker), &simulator.database)
        .run_projection(stop_condition)
        .await
        .err();
    simulator.fatal_errors.lock().extend(error);
}

async fn run_crashing_projector(simulator: &Simulator) {
    loop {
        let lifetime = Duration::from_millis(simulator.context.sample_range(1..20_000));
        timeout(lifetime, run_projector(simulator, StopCondition::Dropped))
            .await
            .expect_err("a projector stopped with a fatal error");
        simulator.context.increment_counter("projector crash");
    }
}

/// Disables faults, keeps one node, and waits until every hold has expired and is projected.
async fn wait_for_recovery(simulator: &Simulator) {
    simulator.context.disable_faults();
    simulator.nodes.lock().sort_by_key(|node| node.cluster.is_leaving());
    simulator.nodes.lock().truncate(1);
    // Longer than the maximum delay of an in-flight record.
    sleep(Duration::from_secs(13)).await;
    for sale in simulator.sales.iter().chain([&simulator.campaign]) {
        let mut command = clients::build_create_command(simulator, sale);
        loop {
            match simulator.call_item(&simulator.choose_node(), sale, command.clone()).await {
                Ok(Reply { view: ReplyView::Sale(view), .. })
                    if view.get_total_stock().reserved == 0 =>
                {
                    break;
                }
                Ok(_) => command = Command::GetSale,
                Err(_) => {}
            }
            sleep(Duration::from_secs(1)).await;
        }
    }
    run_projector(simulator, StopCondition::CaughtUp).await;
}

fn collect_result(simulator: Simulator) -> RunResult {
    let mut run = RunResult {
        history: simulator.history.into_inner(),
        records: simulator.broker.records.lock().clone(),
        order_rows: simulator.database.order_rows.into_inner(),
        counters: simulator.context.counters.lock().clone(),
    };
    for name in coverage::list_counter_names(&run) {
        *run.counters.entry(name).or_default() += 1;
    }
    run
}
