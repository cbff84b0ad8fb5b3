//! The real actors, writer, fence, routing and projector, over a simulated log, network and clock.
//!
//! `SECKILL_SEEDS=1234` runs one seed, and `SECKILL_SEEDS=0..100000` a range.

mod admission;
mod allocation_model;
mod campaign;
mod causes;
mod checker;
mod clients;
mod commands;
mod connection;
mod context;
mod coverage;
mod data_loss;
mod database;
mod drop_model;
mod grace_period;
mod group;
mod history;
mod lease;
mod log;
mod money_model;
mod network;
mod node;
mod order_actions;
mod random_run;
mod reference_model;
mod replies;
mod simulator;
mod sold_out_cache;

use std::{cell::Cell, collections::BTreeMap, env, ops::Range, panic, thread};

use seckill::domain::{Reply, ReplyView};

use crate::{history::Call, random_run::run_seed, simulator::run_on_paused_clock};

thread_local! {
    /// A partition recovers from an actor's panic, so only the panic hook sees a failed assertion
    /// in the rules. An injected panic does not call the hook.
    static HAS_PANICKED: Cell<bool> = const { Cell::new(false) };
}

fn install_panic_hook() {
    let print_panic = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        HAS_PANICKED.set(true);
        print_panic(info);
    }));
}

fn parse_seed_range() -> Range<u64> {
    let value = env::var("SECKILL_SEEDS").unwrap_or("0..300".into());
    let parse_seed =
        |text: &str| text.parse().expect("SECKILL_SEEDS must be a seed (7) or a range (0..100)");
    match value.split_once("..") {
        Some((first, end)) => parse_seed(first)..parse_seed(end),
        None => parse_seed(&value)..parse_seed(&value) + 1,
    }
}

fn check_seeds(seeds: impl Iterator<Item = u64>) -> Vec<BTreeMap<&'static str, u64>> {
    let check_seed = |seed| {
        let run = run_on_paused_clock(run_seed(seed));
        if HAS_PANICKED.take() {
            return Err("a task panicked".into());
        }
        checker::check_run(&run).map(|()| run.counters)
    };
    let check_or_panic = |seed| match panic::catch_unwind(|| check_seed(seed)) {
        Ok(Ok(counters)) => counters,
        Ok(Err(violation)) => panic!("SECKILL_SEEDS={seed}: {violation}"),
        Err(_) => panic!("SECKILL_SEEDS={seed} panicked"),
    };
    seeds.map(check_or_panic).collect()
}

#[test]
fn no_seed_violates_an_invariant() {
    install_panic_hook();
    let seeds = parse_seed_range();
    let thread_count = thread::available_parallelism().unwrap().get();
    let mut totals = BTreeMap::<_, u64>::new();
    thread::scope(|scope| {
        let select_seeds = |worker_index| seeds.clone().skip(worker_index).step_by(thread_count);
        let workers: Vec<_> = (0..thread_count)
            .map(|worker_index| scope.spawn(move || check_seeds(select_seeds(worker_index))))
            .collect();
        for (name, count) in workers.into_iter().flat_map(|worker| worker.join().unwrap()).flatten()
        {
            *totals.entry(name).or_default() += count;
        }
    });
    println!("seeds {seeds:?}: {totals:#?}");

    // Coverage check: a simulation without faults or orders would also satisfy the invariants.
    if seeds.count() >= 100 {
        for name in [
            "record lost",
            "record delayed",
            "record duplicated",
            "report lost",
            "report wrong",
            "rival leader",
            "rebalance",
            "assigned twice",
            "graceful stop",
            "forwarded call",
            "link stalled",
            "link reset",
            "crash",
            "broker disconnection",
            "panic",
            "clock jump",
            "projector crash",
            "projector position conflict",
            "fenced record",
            "order placed",
            "hold expired",
            "entry served",
            "raffle drawn",
            "prize won",
            "paid late",
            "refund due",
            "cart placed",
            "cart served",
            "cart paid late",
            "cart paid too late",
            "entry closed",
            "sale updated",
            "group or variant limit reached",
            "max_per_order reached",
            "order forgiven",
            "payment with extra",
            "split payment",
            "payment id used",
            "currency mismatch",
            "partial refund",
            "last unit refunded",
            "refund id reused",
            "refund exceeds order",
            "duplicate order",
            "sold out",
            "sold-out cache hit",
            "outcome unknown",
            "overloaded",
            "batch placed several orders",
            "batch recorded several payments",
            "batch outcome unknown",
            "forwarded batch",
        ] {
            assert!(totals.contains_key(name), "no seed incremented the counter {name:?}");
        }
    }
}

#[test]
fn same_seed_reproduces_run() {
    let format_run = |seed| {
        let run = run_on_paused_clock(run_seed(seed));
        format!("{:?}{:?}{:?}", run.history, run.records, run.counters)
    };
    for seed in 0..10 {
        assert!(format_run(seed) == format_run(seed), "seed {seed} is not deterministic");
    }
    assert!(format_run(0) != format_run(1));
}

#[test]
fn checker_detects_batch_decided_out_of_request_order() {
    let is_placed = |call: &Call| {
        matches!(call.result, Ok(Reply { has_changed: true, view: ReplyView::Placed(_), .. }))
    };
    let is_ordered_pair = |[call, next_call]: &[Call; 2]| {
        call.sent_at == next_call.sent_at && is_placed(call) && is_placed(next_call)
    };
    let reorder_batch = |seed| {
        let mut run = run_on_paused_clock(run_seed(seed));
        let index = run.history.array_windows().position(is_ordered_pair)?;
        run.history.swap(index, index + 1);
        Some(run)
    };
    let run = (0..100).find_map(reorder_batch).expect("no batch placed two adjacent orders");
    let violation = checker::check_run(&run).unwrap_err();
    assert!(violation.contains("precedes an earlier request of its batch"), "{violation}");
}
