//! Bounds the memory of large responses, and the CPU time spent serializing them.

use std::sync::Arc;

use tokio::{
    sync::{Mutex, Semaphore},
    time::{Instant, timeout_at},
};

use super::{
    problem::{ErrorCode, Problem},
    response::Response,
    response_body::{BudgetPermit, CHUNK_BYTES},
};
use crate::{domain::TenantId, tenant_semaphores::TenantSemaphores};

const TENANT_BYTES_MAX: usize = 32 << 20;
const TOTAL_BYTES_MAX: usize = 128 << 20;

/// The budget of one class of request.
pub struct ResponseBudget {
    total_bytes: Arc<Semaphore>,
    tenant_bytes: TenantSemaphores,
    serializer: Mutex<()>,
    /// `Overloaded` guarantees that nothing changed, so writes use `OutcomeUnknown`.
    error_code: ErrorCode,
}

impl ResponseBudget {
    pub fn new(error_code: ErrorCode) -> Self {
        Self {
            total_bytes: Semaphore::new(TOTAL_BYTES_MAX).into(),
            tenant_bytes: TenantSemaphores::new(TENANT_BYTES_MAX),
            serializer: Mutex::new(()),
            error_code,
        }
    }

    /// Serializes one response at a time, and lets the other ready tasks run before each.
    pub async fn serialize_response(
        &self,
        tenant: &TenantId,
        estimated_bytes: usize,
        deadline: Instant,
        serialize: impl FnOnce() -> Response,
    ) -> Result<Response, Problem> {
        let estimate_permit = self.reserve_bytes(tenant, estimated_bytes)?;
        let lock_result = timeout_at(deadline, self.serializer.lock()).await;
        let _serializer_guard = lock_result.map_err(|_| self.make_error())?;
        tokio::task::yield_now().await;
        drop(estimate_permit);
        self.charge_response(tenant, serialize())
    }

    /// Charges the body's size to the budget until it has been written.
    pub fn charge_response(
        &self,
        tenant: &TenantId,
        mut response: Response,
    ) -> Result<Response, Problem> {
        let body = response.body_mut();
        // Static and shared bodies, such as the console's files, take no memory per response.
        if body.unsent.len() > CHUNK_BYTES && body.unsent.is_unique() {
            body.permit = Some(self.reserve_bytes(tenant, body.unsent.len())?);
        }
        Ok(response)
    }

    fn reserve_bytes(&self, tenant: &TenantId, byte_count: usize) -> Result<BudgetPermit, Problem> {
        // Capped, so that a response larger than the budget succeeds and leaves capacity for others.
        let byte_count = byte_count.min(TENANT_BYTES_MAX / 2) as u32;
        let acquire = |semaphore: Arc<Semaphore>| {
            semaphore.try_acquire_many_owned(byte_count).map_err(|_| self.make_error())
        };
        let tenant_permit = acquire(self.tenant_bytes.get_semaphore(tenant))?;
        Ok(Box::new([tenant_permit, acquire(Arc::clone(&self.total_bytes))?]))
    }

    fn make_error(&self) -> Problem {
        Problem::new(self.error_code, "too many large responses are waiting to be read")
    }
}
