//! The reconciler: periodically compares the live sales with SQL. `audit` is the full check.

use std::{convert::Infallible, time::Duration};

use metrics::{counter, gauge};
use tokio::time::{Instant, sleep};

use crate::{
    authority::Authority,
    domain::{ItemKey, Route, SaleView},
    event_log::{FencePosition, Partition, PerPartition},
    projection::{Database, DatabaseError, SaleTotals, run_with_timeout},
};

/// Time for the projector to reach the state that the actors have just reported.
const PROJECTION_DELAY: Duration = Duration::from_secs(1);
/// Summing a large sale's orders is slow, so the interval is at least this multiple of the duration
/// of the last comparison.
const IDLE_TIME_FACTOR: u32 = 100;
const COMPARISON_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) async fn run_reconciler(
    authority: &Authority,
    database: &Database,
    interval: Duration,
) -> Infallible {
    let mut comparison_time = Duration::ZERO;
    loop {
        sleep(interval.max(comparison_time * IDLE_TIME_FACTOR).saturating_sub(PROJECTION_DELAY))
            .await;
        let sales = authority.list_live_sales().await;
        let log_positions = authority.get_positions();
        // Unavailable sales are omitted from `sales`, which would be reported as zero drift.
        let is_complete = authority.is_steady();
        sleep(PROJECTION_DELAY).await;
        if !is_complete {
            continue;
        }
        let started_at = Instant::now();
        match run_with_timeout(
            COMPARISON_TIMEOUT,
            compute_total_drift(authority, database, &sales, &log_positions),
        )
        .await
        {
            Ok(units) => {
                gauge!("seckill_drift_units").set(units as f64);
                counter!("seckill_reconciliations_total").increment(1);
                comparison_time = started_at.elapsed();
            }
            Err(error) => tracing::warn!(%error, "the live sales could not be compared with SQL"),
        }
    }
}

async fn compute_total_drift(
    authority: &Authority,
    database: &Database,
    sales: &[(ItemKey, SaleView)],
    log_positions: &PerPartition<FencePosition>,
) -> Result<u64, DatabaseError> {
    let mut snapshot = database.begin_snapshot().await?;
    let mut total_units = 0_u64;
    let mut current_sales = None;
    for (sale, view) in sales {
        let partition = Partition::from_route(Route::from_item(sale));
        let has_caught_up = snapshot.log_identity.is_some_and(|identity| {
            identity.positions[partition].next_offset >= log_positions[partition].next_offset
        });
        let totals = snapshot.get_sale_totals(sale).await?;
        if has_caught_up && totals.stock_version == 0 {
            // A sale without rows is no drift if it was deleted after `view` was taken.
            if current_sales.is_none() {
                current_sales = Some(authority.list_live_sales().await);
            }
            let is_same_sale = |(key, current_view): &(ItemKey, SaleView)| {
                key == sale && current_view.created_at == view.created_at
            };
            if !current_sales.iter().flatten().any(is_same_sale) {
                continue;
            }
        }
        let units = compute_sale_drift(&totals, has_caught_up.then_some(view));
        if units > 0 {
            tracing::warn!(%sale, units, "SQL differs from the sale; `seckill audit` says where");
        }
        total_units = total_units.saturating_add(units);
    }
    Ok(total_units)
}

/// The orders in `sql` must match its counters, and the counters must match `actor` unless they are
/// newer.
fn compute_sale_drift(sql: &SaleTotals, actor: Option<&SaleView>) -> u64 {
    let expected = actor
        .filter(|actor| sql.stock_version <= actor.sequence)
        .map_or(sql.stock, SaleView::get_total_stock);
    let pairs = [
        (sql.stock.available, expected.available),
        (sql.stock.reserved, expected.reserved),
        (sql.stock.sold, expected.sold),
        (sql.reserved, expected.reserved),
        (sql.paid, expected.sold),
    ];
    pairs
        .into_iter()
        .map(|(actual, expected)| actual.abs_diff(expected))
        .fold(0, u64::saturating_add)
}
