//! One semaphore for each tenant, so that no tenant can use up a shared resource.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::domain::TenantId;

pub struct TenantSemaphores {
    permits_per_tenant: usize,
    /// Bounded, since only configured tenants are authenticated.
    semaphores: Mutex<HashMap<TenantId, Arc<Semaphore>>>,
}

impl TenantSemaphores {
    pub fn new(permits_per_tenant: usize) -> Self {
        Self { permits_per_tenant, semaphores: Mutex::default() }
    }

    pub fn get_semaphore(&self, tenant: &TenantId) -> Arc<Semaphore> {
        let mut semaphores = self.semaphores.lock();
        let semaphore = semaphores.entry(tenant.clone());
        Arc::clone(semaphore.or_insert_with(|| Semaphore::new(self.permits_per_tenant).into()))
    }
}
