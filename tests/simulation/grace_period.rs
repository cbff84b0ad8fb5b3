//! A node that claims a partition long before it accepts calls, as when writing the log identity
//! file is slow.

use std::time::Duration;

use seckill::{
    authority::CallError,
    domain::{Command, Reply, ReplyView},
};
use tokio::time::sleep;

use crate::{
    commands::{create_sale, place_order},
    simulator::{Simulator, run_on_paused_clock},
};

#[test]
fn grace_period_starts_when_node_accepts_calls() {
    run_on_paused_clock(async {
        let simulator = Simulator::new(0);
        let first_node = simulator.start_leader_and_call(create_sale(1)).await;
        let sale = &simulator.sales[0];
        simulator.call_item(&first_node, sale, place_order(1, None, 1)).await.unwrap();

        simulator.nodes.lock().clear();
        let node = simulator.start_node();
        sleep(Duration::from_secs(60)).await;
        assert_eq!(
            simulator.call_item(&node, sale, Command::GetSale).await,
            Err(CallError::Unavailable)
        );
        node.get_authority().skip_identity_file();
        for (delay_millis, expected_reserved) in [(800, 1), (1000, 0)] {
            sleep(Duration::from_millis(delay_millis)).await;
            let result = simulator.call_item(&node, sale, Command::GetSale).await;
            assert!(
                matches!(result, Ok(Reply { view: ReplyView::Sale(sale), .. }) if sale.get_total_stock().reserved == expected_reserved)
            );
        }
    });
}
