//! One process's connection to the broker, shared by its log client and its group membership.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::context::SimulationContext;

#[derive(Clone)]
pub struct BrokerConnection {
    context: Arc<SimulationContext>,
    disconnected_until: Arc<Mutex<Instant>>,
}

impl BrokerConnection {
    pub fn new(context: &Arc<SimulationContext>) -> Self {
        Self {
            context: Arc::clone(context),
            disconnected_until: Arc::new(Mutex::new(Instant::now())),
        }
    }

    pub fn disconnect_for(&self, duration: Duration) {
        *self.disconnected_until.lock() = Instant::now() + duration;
    }

    pub fn is_disconnected(&self) -> bool {
        Instant::now() < *self.disconnected_until.lock()
    }

    /// Waits until the connection is restored, and then for a random network delay.
    pub async fn simulate_latency(&self) {
        let disconnected_until = *self.disconnected_until.lock();
        tokio::time::sleep_until(disconnected_until).await;
        self.context.sleep_random_delay(20).await;
    }
}
