//! Other traffic patterns, each as a percentage of the rate of new buyers on one sale.

use anyhow::{Context, Result, ensure};
use seckill::{
    api::{Claims, TokenRole},
    domain::{OrderNo, Timestamp},
    wire::Id,
};
use serde_json::{Value, json};

use crate::{
    harness::{
        ADMIN_KEY, Deployment, JWT_SECRET, Server, UNLIMITED_STOCK, compute_median,
        generate_unique_name,
    },
    load::{
        COUNTER_PLACEHOLDER, ROUND_COUNT, ROUND_SECONDS, build_new_buyer_order, format_request,
        run_load, run_order_load,
    },
};

const CONNECTION_COUNT: usize = 256;

#[derive(Clone, Copy, Debug, strum::VariantArray)]
enum Shape {
    Payments,
    Cancels,
    OrderReads,
    SaleReads,
    BuyerTokens,
    IdempotencyKeys,
    AThousandSales,
    ProductOf4KiB,
}

pub async fn run_benchmark() -> Result<()> {
    println!("| Traffic | Requests/s | Share of `accept` |\n|---|--:|--:|");
    for &shape in <Shape as strum::VariantArray>::VARIANTS {
        let deployment = Deployment::new(false)?;
        let server = deployment.start_server(&["--no-project"]).await?;
        let mut rates = Vec::new();
        for _ in 0..ROUND_COUNT {
            let accept =
                run_order_load(&server, UNLIMITED_STOCK, CONNECTION_COUNT, ROUND_SECONDS - 1)
                    .await?;
            let requests = build_requests(&server, shape, accept.request_count * 2).await?;
            let round = run_load(&server, &requests, CONNECTION_COUNT, ROUND_SECONDS - 1).await?;
            let is_single_use =
                matches!(shape, Shape::Payments | Shape::Cancels | Shape::BuyerTokens);
            ensure!(
                round.rejected_count == 0
                    && (!is_single_use || round.request_count <= requests.len() as u64),
                "{shape:?}: {round:?}"
            );
            rates.push((round.get_rate(), round.get_rate() / accept.get_rate()));
        }
        let rate = compute_median(rates.iter().map(|sample| sample.0));
        let ratio = compute_median(rates.iter().map(|sample| sample.1));
        println!("| {shape:?} | {rate:.0} | {:.0}% |", ratio * 100.0);
    }
    Ok(())
}

/// `request_count` is the number of requests to build for a shape whose requests must not repeat.
async fn build_requests(server: &Server, shape: Shape, request_count: u64) -> Result<Vec<String>> {
    let product = matches!(shape, Shape::ProductOf4KiB).then(|| json!({"text": "杯".repeat(1360)}));
    let sale = server.create_sale(UNLIMITED_STOCK, product.into()).await?;
    let post_order = format!("POST {sale}/orders");
    let build_order_requests = async |method, action, body: &str| {
        let build_order_request = |order_no: OrderNo| {
            let body = body.replace("ORDER_NO", &order_no.to_string());
            format_request(&format!("{method} /v1/orders/{order_no}{action}"), ADMIN_KEY, "", &body)
        };
        let order_numbers = place_orders(server, &sale, request_count).await?;
        anyhow::Ok(order_numbers.map(build_order_request).collect())
    };
    Ok(match shape {
        Shape::Payments => {
            build_order_requests(
                "POST",
                "/payments",
                r#"{"payment_id":"4200ORDER_NO","amount_minor":990}"#,
            )
            .await?
        }
        Shape::Cancels => build_order_requests("POST", "/cancel", "").await?,
        Shape::OrderReads => build_order_requests("GET", "", "").await?,
        Shape::SaleReads => vec![format_request(&format!("GET {sale}"), ADMIN_KEY, "", "")],
        Shape::ProductOf4KiB => vec![build_new_buyer_order(&sale)],
        Shape::BuyerTokens => (0..request_count)
            .map(|buyer| Ok(format_request(&post_order, &sign_buyer_token(buyer)?, "", "{}")))
            .collect::<Result<_>>()?,
        Shape::IdempotencyKeys => {
            let headers = format!(
                "Idempotency-Key: {:036x}\r\nSeckill-User: {}-and-as-long-{COUNTER_PLACEHOLDER}\r\n",
                rand::random::<u128>(),
                generate_unique_name()
            );
            vec![format_request(
                &post_order,
                ADMIN_KEY,
                &headers,
                r#"{"quantity":1,"expected_price":"9.90"}"#,
            )]
        }
        Shape::AThousandSales => {
            let mut requests = Vec::new();
            for _ in 0..1000 {
                requests.push(build_new_buyer_order(
                    &server.create_sale(UNLIMITED_STOCK, Value::Null).await?,
                ));
            }
            requests
        }
    })
}

fn sign_buyer_token(buyer: u64) -> Result<String> {
    let claims = Claims {
        sub: Id(format!("buyer-{buyer}").parse()?),
        tenant: None,
        sale: None,
        seckill_role: TokenRole::Buyer,
    };
    Ok(claims.sign_token(JWT_SECRET, "2099-01-01T00:00:00Z".parse::<Timestamp>()?)?)
}

/// Places at least `count` orders and returns `count` order numbers, which differ only in `index`.
async fn place_orders(
    server: &Server,
    sale: &str,
    count: u64,
) -> Result<impl Iterator<Item = OrderNo>> {
    let first_order = server.send_request("POST", &format!("{sale}/orders"), json!({})).await?;
    let first_order_no: OrderNo =
        first_order["order_no"].as_str().context("the response has no order_no")?.parse()?;
    while UNLIMITED_STOCK - server.fetch_available_units(sale).await? < count {
        run_load(server, &[build_new_buyer_order(sale)], CONNECTION_COUNT, 1).await?;
    }
    Ok((0..count as u32).map(move |index| {
        let mut order_no = first_order_no;
        order_no.index = index;
        order_no
    }))
}
