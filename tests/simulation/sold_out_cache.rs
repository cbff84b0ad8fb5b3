//! Race conditions of the sold-out cache that random seeds rarely reach.

use std::time::Duration;

use seckill::{
    authority::CallError,
    domain::{Command, NewSale, OrderRequest, Rejection, SalePatch, VariantPatch},
};
use tokio::time::sleep;

use crate::{
    commands::{build_sale_patch, build_stock_request, create_sale, place_order},
    simulator::{Simulator, run_on_paused_clock},
};

#[test]
fn replaced_leader_does_not_reply_sold_out() {
    run_on_paused_clock(async {
        let simulator = Simulator::new(0);
        let old_leader = simulator.start_leader_and_call(create_sale(0)).await;
        let sale = &simulator.sales[0];
        let sold_out = Err(Rejection::SoldOut { may_return: false }.into());
        assert_eq!(simulator.call_item(&old_leader, sale, place_order(1, None, 1)).await, sold_out);

        simulator.start_leader_and_call(Command::ChangeStock(build_stock_request(0).into())).await;
        assert_eq!(
            simulator.call_item(&old_leader, sale, place_order(2, None, 1)).await,
            Err(CallError::Unavailable)
        );
    });
}

#[test]
fn sold_out_is_not_returned_until_last_order_is_durable() {
    run_on_paused_clock(async {
        let simulator = Simulator::new(0);
        let node = simulator.start_leader_and_call(create_sale(1)).await;
        let sale = &simulator.sales[0];
        simulator.nodes.lock()[0].log_client.connection.disconnect_for(Duration::from_secs(60));
        let order_after_delay = async |buyer| {
            sleep(Duration::from_millis(10 * buyer)).await;
            simulator.call_item(&node, sale, place_order(buyer, None, 1)).await
        };
        let (_, _, third_result) =
            tokio::join!(order_after_delay(1), order_after_delay(2), order_after_delay(3));
        assert!(
            matches!(third_result, Err(CallError::OutcomeUnknown | CallError::Overloaded)),
            "{third_result:?}"
        );
    });
}

#[test]
fn buyer_who_orders_another_variant_is_not_rejected_from_the_cache() {
    run_on_paused_clock(async {
        let simulator = Simulator::new(0);
        let make_variant = |id: &str, stock| VariantPatch {
            stock: Some(stock),
            ..VariantPatch::for_id(id.parse().unwrap())
        };
        let patch = SalePatch {
            variants: vec![make_variant("s", 0), make_variant("m", 9)],
            ..build_sale_patch()
        };
        let new_sale = NewSale::new("CNY".parse().unwrap(), None, patch).unwrap();
        let node = simulator.start_leader_and_call(Command::CreateSale(new_sale.into())).await;
        let order_variant = async |variant: &str| {
            let request =
                OrderRequest::for_variant("ana".parse().unwrap(), variant.parse().ok(), 1);
            simulator.call_item(&node, &simulator.sales[0], Command::PlaceOrder(request)).await
        };
        assert!(matches!(
            order_variant("s").await,
            Err(CallError::Rejected(Rejection::ForVariant { .. }))
        ));
        order_variant("m").await.unwrap();
        let result = order_variant("s").await;
        assert!(
            matches!(result, Err(CallError::Rejected(Rejection::UnpaidOrderExists { .. }))),
            "{result:?}"
        );
    });
}
