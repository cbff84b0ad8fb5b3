//! A projection store that appends every order row, so that duplicate writes are detectable.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use seckill::{
    event_log::LogIdentity,
    projection::{Batch, DatabaseError, ProjectionStore, Table, Value},
};

use crate::context::SimulationContext;

pub struct SimulatedDatabase {
    context: Arc<SimulationContext>,
    identity: Mutex<Option<LogIdentity>>,
    pub order_rows: Mutex<Vec<Vec<Value>>>,
}

impl SimulatedDatabase {
    pub fn new(context: &Arc<SimulationContext>) -> Self {
        Self {
            context: Arc::clone(context),
            identity: Mutex::default(),
            order_rows: Mutex::default(),
        }
    }

    async fn simulate_latency(&self) -> Result<(), DatabaseError> {
        self.context.sleep_random_delay(200).await;
        if self.context.inject_fault("database failed") {
            Err(DatabaseError::Unavailable("simulated".into()))
        } else {
            Ok(())
        }
    }

    fn commit_batch(&self, batch: &Batch) -> Result<(), DatabaseError> {
        let mut identity = self.identity.lock();
        let mut next_identity = identity.unwrap_or(LogIdentity::new_empty(batch.to.backend));
        for (partition, position) in batch
            .to
            .positions
            .iter()
            .filter(|(partition, position)| batch.from[*partition] != **position)
        {
            if std::mem::replace(&mut next_identity.positions[partition], *position)
                != batch.from[partition]
            {
                self.context.increment_counter("projector position conflict");
                return Err(DatabaseError::PositionConflict);
            }
        }
        *identity = Some(next_identity);
        let rows = batch
            .rows
            .get_table_rows(Table::Orders)
            .values
            .chunks(Table::Orders.get_column_count());
        self.order_rows.lock().extend(rows.map(<[Value]>::to_vec));
        Ok(())
    }
}

#[async_trait]
impl ProjectionStore for SimulatedDatabase {
    async fn prepare_schema(&self) -> Result<(), DatabaseError> {
        self.simulate_latency().await
    }

    async fn read_log_identity(&self) -> Result<Option<LogIdentity>, DatabaseError> {
        let identity = *self.identity.lock();
        self.simulate_latency().await.map(|()| identity)
    }

    /// May fail before or after the commit.
    async fn write_batch(&self, batch: &Batch) -> Result<(), DatabaseError> {
        self.simulate_latency().await?;
        self.commit_batch(batch)?;
        self.simulate_latency().await
    }
}
