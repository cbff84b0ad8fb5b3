//! A broker that loses acknowledged records violates the log contract. The leader must then stop.

use std::time::Duration;

use seckill::authority::CallError;
use tokio::time::sleep;

use crate::{
    commands::{create_sale, place_order},
    history::get_partition,
    simulator::{Simulator, run_on_paused_clock},
};

#[test]
fn leader_acknowledges_nothing_after_log_truncation() {
    run_on_paused_clock(async {
        let simulator = Simulator::new(0);
        let node = simulator.start_leader_and_call(create_sale(5)).await;
        let sale = &simulator.sales[0];
        simulator.call_item(&node, sale, place_order(1, None, 1)).await.unwrap();

        simulator.broker.records.lock()[get_partition(sale)].pop();
        assert_eq!(
            simulator.call_item(&node, sale, place_order(2, None, 1)).await,
            Err(CallError::OutcomeUnknown)
        );
        sleep(Duration::from_secs(60)).await;
        assert_eq!(
            simulator.call_item(&node, sale, place_order(3, None, 1)).await,
            Err(CallError::Unavailable)
        );
        let expected_error = format!(
            "the log has lost records: partition {} had 3, and put a new one at offset 2",
            get_partition(sale)
        );
        assert_eq!(
            simulator.fatal_errors.lock().iter().map(ToString::to_string).collect::<Vec<_>>(),
            [expected_error]
        );
    });
}
