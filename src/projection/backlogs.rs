//! Gauges of dead letters and due refunds. They are counted in SQL, since any process may change
//! them.

use std::{convert::Infallible, time::Duration};

use metrics::gauge;

use super::{Database, DatabaseError, Value, run_with_timeout, select::Column};
use crate::domain::{Payment, TenantId};

const COUNT_INTERVAL: Duration = Duration::from_secs(5);
const COUNT_TIMEOUT: Duration = Duration::from_secs(30);

impl Database {
    pub async fn report_backlogs(
        &self,
        tenants: impl Iterator<Item = &TenantId> + Clone,
    ) -> Infallible {
        loop {
            if let Ok(count) = self.count_rows("FROM dead_letters", &[]).await {
                gauge!("seckill_dead_letters").set(count);
                for tenant in tenants.clone() {
                    let refunds_due =
                        "FROM payments WHERE tenant = ? AND outcome = ? AND is_settled = 0";
                    if let Ok(count) = self
                        .count_rows(
                            refunds_due,
                            &[tenant.as_str().into(), Payment::REFUND_DUE.into()],
                        )
                        .await
                    {
                        gauge!("seckill_refunds_due", "tenant" => tenant.to_string()).set(count);
                    }
                }
            }
            tokio::time::sleep(COUNT_INTERVAL).await;
        }
    }

    async fn count_rows(&self, from_clause: &str, values: &[Value]) -> Result<f64, DatabaseError> {
        let columns = [Column { alias: "row_count", expression: "count(*)" }];
        let select = async {
            self.begin_transaction().await?.select_one_row(&columns, from_clause, values).await
        };
        run_with_timeout(COUNT_TIMEOUT, select).await?.get_column("row_count")
    }
}
