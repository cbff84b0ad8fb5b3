//! Admission control isolates tenants that share a partition.

use std::time::Duration;

use futures_util::future::join_all;
use seckill::{authority::CallError, domain::ItemKey};

use crate::{
    commands::{create_sale, place_order},
    history::get_partition,
    simulator::{Simulator, run_on_paused_clock},
};

#[test]
fn overloaded_tenant_does_not_use_another_tenants_permits() {
    run_on_paused_clock(async {
        let simulator = Simulator::new(0);
        let node = simulator.start_leader_and_call(create_sale(99)).await;
        let busy_sale = &simulator.sales[0];
        let build_sale_key = |number: u32| {
            ItemKey::for_sale(format!("t{number}").parse().unwrap(), busy_sale.id.clone())
        };
        let other_sale = (0..)
            .map(build_sale_key)
            .find(|sale| get_partition(sale) == get_partition(busy_sale))
            .unwrap();
        simulator.call_item(&node, &other_sale, create_sale(1)).await.unwrap();

        simulator.nodes.lock()[0].log_client.connection.disconnect_for(Duration::from_secs(1));
        let burst = join_all(
            (0..20).map(|buyer| simulator.call_item(&node, busy_sale, place_order(buyer, None, 1))),
        );
        let (burst, other_result) = tokio::join!(biased; burst, simulator.call_item(&node, &other_sale, place_order(0, None, 1)));
        assert!(burst.contains(&Err(CallError::Overloaded)));
        assert!(other_result.is_ok(), "{other_result:?}");
    });
}
