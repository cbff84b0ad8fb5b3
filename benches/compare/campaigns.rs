//! Carts in a sale of 2,000 variants, and reads of that sale, each against a plain sale.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    harness::{
        ADMIN_KEY, Deployment, Server, UNLIMITED_STOCK, compute_median, generate_unique_name,
    },
    load::{COUNTER_PLACEHOLDER, ROUND_SECONDS, build_new_buyer_order, format_request, run_load},
};

const ROUND_COUNT: usize = 9;
const VARIANT_COUNT: usize = 2000;
const GROUP_COUNT: usize = 500;
const BUYER_CONNECTION_COUNT: usize = 256;
const READER_CONNECTION_COUNTS: [usize; 3] = [1, 64, 256];

pub async fn run_benchmark() -> Result<()> {
    println!("| Settings | Plain orders/s | Three-line carts/s | Share |\n|---|--:|--:|--:|");
    for flags in [&["--no-project"][..], &[]] {
        let mut rates = Vec::new();
        for _ in 0..ROUND_COUNT {
            let deployment = Deployment::new(false)?;
            let server = deployment.start_server(flags).await?;
            let [(_, orders), (_, carts)] = create_sales(&server).await?;
            rates.push((
                measure_rate(&server, &orders).await?,
                measure_rate(&server, &carts).await?,
            ));
        }
        println!(
            "| {} | {:.0} | {:.0} | {:.0}% |",
            flags.first().unwrap_or(&"default"),
            compute_median(rates.iter().map(|rate| rate.0)),
            compute_median(rates.iter().map(|rate| rate.1)),
            compute_median(rates.iter().map(|rate| 100.0 * rate.1 / rate.0)),
        );
    }

    println!(
        "\n| Readers | Sale | Order rate kept | Reads/s | p99 of reads, ms |\n|--:|---|--:|--:|--:|"
    );
    for reader_count in READER_CONNECTION_COUNTS {
        let mut samples = [Vec::new(), Vec::new()];
        for _ in 0..ROUND_COUNT {
            let deployment = Deployment::new(false)?;
            let server = deployment.start_server(&["--no-project"]).await?;
            for ((sale, orders), samples) in create_sales(&server).await?.iter().zip(&mut samples) {
                let reads = [format_request(&format!("GET {sale}"), ADMIN_KEY, "", "")];
                let rate_alone = measure_rate(&server, orders).await?;
                let new_orders = rename_buyers(orders);
                let (rate, reads) = tokio::try_join!(
                    measure_rate(&server, &new_orders),
                    run_load(&server, &reads, reader_count, ROUND_SECONDS),
                )?;
                ensure!(reads.rejected_count == 0, "{reads:?}");
                samples.push([
                    100.0 * rate / rate_alone,
                    reads.get_rate(),
                    reads.p99_micros / 1000.0,
                ]);
            }
        }
        for (name, samples) in ["plain", "2,000 variants"].iter().zip(samples) {
            let [kept, read_rate, p99] =
                [0, 1, 2].map(|index| compute_median(samples.iter().map(|sample| sample[index])));
            println!("| {reader_count} | {name} | {kept:.0}% | {read_rate:.0} | {p99:.0} |");
        }
    }
    Ok(())
}

/// Returns the path and the order requests of a plain sale, and of a campaign. Every group has a
/// limit, and every second one shares its stock.
async fn create_sales(server: &Server) -> Result<[(String, Vec<String>); 2]> {
    let has_shared_stock = |index: usize| index.is_multiple_of(2);
    let make_group = |index| {
        let stock = has_shared_stock(index).then_some(UNLIMITED_STOCK);
        json!({"id": format!("product-{index}"), "limit_per_user": 3, "stock": stock})
    };
    let make_variant = |index| {
        json!({
            "id": format!("sku-{index}"),
            "name": format!("Runner, size {index}"),
            "group": format!("product-{}", index % GROUP_COUNT),
            "price": format!("{}.90", index % 200),
            "stock": (!has_shared_stock(index)).then_some(UNLIMITED_STOCK),
        })
    };
    let settings = json!({
        "name": "Campaign", "price": "9.90", "currency": "CNY", "limit_per_user": 4,
        "groups": Vec::from_iter((0..GROUP_COUNT).map(make_group)),
        "variants": Vec::from_iter((0..VARIANT_COUNT).map(make_variant)),
    });
    let campaign = format!("/v1/sales/{}", generate_unique_name());
    server.send_request("PUT", &campaign, settings).await?;
    let buyer = format!("Seckill-User: {}-{COUNTER_PLACEHOLDER}\r\n", generate_unique_name());
    let build_cart = |_| {
        let indexes = rand::seq::index::sample(&mut rand::rng(), VARIANT_COUNT, 3);
        let lines =
            indexes.iter().map(|index| json!({"variant": format!("sku-{index}"), "quantity": 1}));
        let body = json!({"lines": Vec::from_iter(lines)}).to_string();
        format_request(&format!("POST {campaign}/orders"), ADMIN_KEY, &buyer, &body)
    };
    let carts = (0..VARIANT_COUNT).map(build_cart).collect();
    let plain_sale = server.create_sale(UNLIMITED_STOCK, Value::Null).await?;
    let orders = vec![build_new_buyer_order(&plain_sale)];
    Ok([(plain_sale, orders), (campaign, carts)])
}

/// Each load counts from 1, so a second one would repeat the first one's orders.
fn rename_buyers(requests: &[String]) -> Vec<String> {
    requests.iter().map(|request| request.replace("Seckill-User: ", "Seckill-User: b")).collect()
}

async fn measure_rate(server: &Server, requests: &[String]) -> Result<f64> {
    let round = run_load(server, requests, BUYER_CONNECTION_COUNT, ROUND_SECONDS).await?;
    ensure!(round.rejected_count == 0, "{round:?}");
    Ok(round.get_rate())
}
