//! A rush on one sold-out size while another size sells and is paid for, against `stampede`.

use anyhow::{Context, Result, ensure};
use seckill::domain::OrderNo;
use serde_json::json;

use crate::{
    harness::{ADMIN_KEY, Deployment, UNLIMITED_STOCK, compute_median, generate_unique_name},
    load::{COUNTER_PLACEHOLDER, ROUND_SECONDS, format_request, run_load, run_order_load},
};

const ROUND_COUNT: usize = 9;
const RUSH_CONNECTION_COUNT: usize = 256;
/// For the orders of the other size, and again for the payments.
const OTHER_CONNECTION_COUNT: usize = 4;

pub async fn run_benchmark() -> Result<()> {
    let deployment = Deployment::new(false)?;
    let server = deployment.start_server(&["--no-project"]).await?;
    let mut samples = Vec::new();
    for _ in 0..ROUND_COUNT {
        let stampede = run_order_load(&server, 100, RUSH_CONNECTION_COUNT, ROUND_SECONDS).await?;
        let sale = format!("/v1/sales/{}", generate_unique_name());
        let variants = json!([{"id": "S", "stock": 100}, {"id": "M", "stock": UNLIMITED_STOCK}]);
        let settings =
            json!({"name": "Shirt", "price": "9.90", "currency": "CNY", "variants": variants});
        server.send_request("PUT", &sale, settings).await?;
        let build_orders = |size: &str| {
            let buyer =
                format!("Seckill-User: {}-{COUNTER_PLACEHOLDER}\r\n", generate_unique_name());
            [format_request(
                &format!("POST {sale}/orders"),
                ADMIN_KEY,
                &buyer,
                &json!({"variant": size}).to_string(),
            )]
        };
        let first_order =
            server.send_request("POST", &format!("{sale}/orders"), json!({"variant": "M"})).await?;
        let first_order_no: OrderNo =
            first_order["order_no"].as_str().context("the response has no order_no")?.parse()?;
        let unpaid_count =
            run_load(&server, &build_orders("M"), RUSH_CONNECTION_COUNT, 1).await?.request_count;
        let build_payment = |index| {
            let order_no = OrderNo { index, ..first_order_no };
            let body = json!({"payment_id": order_no.to_string()}).to_string();
            format_request(&format!("POST /v1/orders/{order_no}/payments"), ADMIN_KEY, "", &body)
        };
        let payments = Vec::from_iter((0..unpaid_count as u32).map(build_payment));
        let (rush_orders, other_orders) = (build_orders("S"), build_orders("M"));
        let (rush, orders, payments) = tokio::try_join!(
            run_load(&server, &rush_orders, RUSH_CONNECTION_COUNT, ROUND_SECONDS),
            run_load(&server, &other_orders, OTHER_CONNECTION_COUNT, ROUND_SECONDS),
            run_load(&server, &payments, OTHER_CONNECTION_COUNT, ROUND_SECONDS),
        )?;
        ensure!(rush.request_count - rush.rejected_count == 100, "{rush:?}");
        ensure!(orders.rejected_count + payments.rejected_count == 0, "{orders:?} {payments:?}");
        let share = 100.0 * rush.get_rate() / stampede.get_rate();
        samples.push([
            rush.get_rate(),
            share,
            rush.p99_micros / 1e3,
            orders.get_rate() + payments.get_rate(),
        ]);
    }
    let [rate, share, p99_millis, other_rate] =
        [0, 1, 2, 3].map(|index| compute_median(samples.iter().map(|sample| sample[index])));
    println!(
        "| Requests/s | Share of `stampede` | p99 ms | Other orders and payments/s |\n|--:|--:|--:|--:|"
    );
    println!("| {rate:.0} | {share:.0}% | {p99_millis:.1} | {other_rate:.0} |");
    Ok(())
}
