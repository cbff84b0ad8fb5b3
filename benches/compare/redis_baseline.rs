//! The HTTP baseline: axum in front of one Redis script (design 6). It performs the same checks and
//! returns the same responses as seckill.

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Json, Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use jiff::{SignedDuration, Timestamp};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::json;
use subtle::ConstantTimeEq;
use tokio::runtime::Builder;

use crate::{
    harness::ADMIN_KEY,
    lua_stock::{DeductResult, LuaStockClient},
};

pub const COMMAND: &str = "redis-baseline";

type HandlerResult = Result<Response, Response>;

pub fn serve_http(port: u16, redis_port: u16) -> Result<()> {
    // As many threads as seckill has by default.
    let thread_count = std::thread::available_parallelism()?.get().max(2) - 1;
    let mut runtime =
        if thread_count == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    runtime.worker_threads(thread_count).enable_all().build()?.block_on(async {
        let router = Router::new()
            .route("/readyz", get(async || ""))
            .route("/v1/sales/{sale}", get(get_sale).put(create_sale))
            .route("/v1/sales/{sale}/orders", post(place_order))
            .with_state(Arc::new(LuaStockClient::connect(redis_port).await?));
        let listener = tokio::net::TcpSocket::new_v4()?;
        listener.bind(([127, 0, 0, 1], port).into())?;
        Ok(axum::serve(listener.listen(65_535)?, router.into_make_service()).await?)
    })
}

#[derive(Serialize)]
struct Problem<'a> {
    status: u16,
    title: &'a str,
    code: &'a str,
}

fn build_problem(status: StatusCode, code: &str) -> Response {
    let title = status.canonical_reason().unwrap_or_default();
    (status, Json(Problem { status: status.as_u16(), title, code })).into_response()
}

fn build_unavailable<E>(_: E) -> Response {
    build_problem(StatusCode::SERVICE_UNAVAILABLE, "unavailable")
}

#[derive(Deserialize)]
struct NewSale {
    price: String,
    currency: String,
    stock: u64,
}

async fn create_sale(
    State(stock): State<Arc<LuaStockClient>>,
    Path(sale): Path<String>,
    Json(body): Json<NewSale>,
) -> HandlerResult {
    stock
        .create_sale(&sale, body.stock, &body.price, &body.currency)
        .await
        .map_err(build_unavailable)?;
    Ok((StatusCode::CREATED, "{}").into_response())
}

async fn get_sale(
    State(stock): State<Arc<LuaStockClient>>,
    Path(sale): Path<String>,
) -> HandlerResult {
    let (total, available) = stock.fetch_stock(&sale).await.map_err(build_unavailable)?;
    Ok(Json(json!({"stock": {"total": total, "available": available}})).into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewOrder {
    quantity: std::num::NonZeroU32,
}

#[derive(Serialize)]
struct Order<'a> {
    order_no: &'a str,
    sale: &'a str,
    user: &'a str,
    quantity: u32,
    unit_price: &'a str,
    amount: String,
    currency: &'a str,
    status: &'a str,
    created_at: String,
    expires_at: String,
}

async fn place_order(
    State(stock): State<Arc<LuaStockClient>>,
    Path(sale): Path<String>,
    headers: HeaderMap,
    Json(body): Json<NewOrder>,
) -> HandlerResult {
    let get_header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let key = get_header("authorization")
        .and_then(|value| value.strip_prefix("Bearer "))
        .unwrap_or_default();
    if key.as_bytes().ct_ne(ADMIN_KEY.as_bytes()).into() {
        return Err(build_problem(StatusCode::UNAUTHORIZED, "unauthenticated"));
    }
    let buyer = get_header("seckill-user")
        .ok_or_else(|| build_problem(StatusCode::UNPROCESSABLE_ENTITY, "invalid"))?;
    let (status, record) = match stock
        .deduct_stock(&sale, buyer, body.quantity.get())
        .await
        .map_err(build_unavailable)?
    {
        DeductResult::New(record) => (StatusCode::CREATED, record),
        DeductResult::Duplicate(record) => (StatusCode::OK, record),
        DeductResult::Rejected(code) if code == "rate_limited" => {
            return Err(build_problem(StatusCode::TOO_MANY_REQUESTS, &code));
        }
        DeductResult::Rejected(code) => return Err(build_problem(StatusCode::CONFLICT, &code)),
    };
    Ok((status, Json(parse_order(&sale, buyer, &record).map_err(build_unavailable)?))
        .into_response())
}

fn parse_order<'a>(sale: &'a str, buyer: &'a str, record: &'a str) -> Result<Order<'a>> {
    let mut parts = record.split(',');
    let [order_no, quantity, millis, unit_price, currency] =
        [(); 5].map(|()| parts.next().unwrap_or_default());
    let quantity = quantity.parse()?;
    let created_at = Timestamp::from_millisecond(millis.parse()?)?;
    Ok(Order {
        order_no,
        sale,
        user: buyer,
        quantity,
        unit_price,
        amount: (unit_price.parse::<Decimal>()? * Decimal::from(quantity)).to_string(),
        currency,
        status: "reserved",
        created_at: created_at.to_string(),
        expires_at: (created_at + SignedDuration::from_mins(15)).to_string(),
    })
}
