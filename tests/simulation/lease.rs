//! Lease renewal through the lease counter, for a leader that serves only reads.

use std::time::Duration;

use seckill::{
    authority::CallError,
    domain::{Command, OrderAction, PaymentRequest, ReplyView, Stock},
    event_log::{Record, RecordHeader},
};
use tokio::time::sleep;

use crate::{
    commands::{create_sale, place_order},
    history::get_partition,
    simulator::{Simulator, run_on_paused_clock},
};

/// The leader's lease lasts 1 s, so some reads find it valid and others must renew it.
const READ_INTERVAL: Duration = Duration::from_millis(400);
/// Spans at least 30 lease periods.
const READ_COUNT: usize = 75;

#[test]
fn lease_renewal_does_not_grow_log_or_allow_stale_reads() {
    run_on_paused_clock(async {
        let simulator = Simulator::new(0);
        let sale = &simulator.sales[0];
        let partition = get_partition(sale);
        let old_leader = simulator.start_leader_and_call(create_sale(1)).await;
        let read_stock = async || {
            let reply = simulator.call_item(&old_leader, sale, Command::GetSale).await?;
            let ReplyView::Sale(view) = &reply.view else { panic!("expected a sale: {reply:?}") };
            Ok::<_, CallError>(view.get_total_stock())
        };

        let first_offset = simulator.broker.records.lock()[partition].len();
        let counter_before = simulator.broker.lease_counters.lock()[partition];
        for _ in 0..READ_COUNT {
            sleep(READ_INTERVAL).await;
            assert_eq!(read_stock().await, Ok(Stock::from_available(1)));
        }
        let increment_count = simulator.broker.lease_counters.lock()[partition] - counter_before;
        assert!(increment_count >= 20, "only {increment_count} lease counter increments");
        let appended = simulator.broker.records.lock()[partition][first_offset..].to_vec();
        assert!(appended.len() <= 1, "reads appended {} records", appended.len());
        for (_, bytes) in appended {
            let record = Record::decode(bytes).unwrap();
            assert!(matches!(record.header, RecordHeader::Frame { .. }));
            assert_eq!(record.decode_events().count(), 0);
        }

        // The old leader is idle during the takeover. Only the rival's increment of the lease
        // counter can make its next renewal append a frame, which the log then fences.
        let rival = simulator.start_leader_and_call(place_order(1, None, 1)).await;
        // Without a payment the hold would expire, and the stale stock would be correct again.
        let last_reply = simulator.history.lock().last().unwrap().result.clone().unwrap();
        let ReplyView::Placed(order) = last_reply.view else { panic!("expected an order") };
        let action = OrderAction::Pay(PaymentRequest::for_id("p".parse().unwrap()).into());
        let payment = Command::ActOnOrder { order_no: order.order_no, buyer: None, action };
        simulator.call_item(&rival, sale, payment).await.unwrap();

        // The old leader may claim the partition again, and must then show the paid order.
        for _ in 0..READ_COUNT {
            match read_stock().await {
                Ok(stock) => assert_eq!(stock, Stock { available: 0, reserved: 0, sold: 1 }),
                Err(error) => assert!(!matches!(error, CallError::Rejected(_)), "{error:?}"),
            }
            sleep(READ_INTERVAL).await;
        }
    });
}
