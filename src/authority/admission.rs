//! Backpressure and load shedding: limits the requests in flight. Mailboxes and the writer's queue
//! are unbounded channels, but every request in them holds a permit from this module.

use std::{collections::HashMap, sync::Arc};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use strum::{EnumCount, VariantArray};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

use super::{
    call::{CallError, ReplyReceiver},
    writer::PendingCall,
};
use crate::domain::TenantId;

/// Each tenant has separate permits in each class, so overload in one cannot starve another. The
/// strum names are the values of the metric label `lane`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    EnumCount,
    VariantArray,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub enum PriorityClass {
    /// Orders, entries, redemptions, and reads by or for a buyer.
    #[strum(serialize = "crowd")]
    Buyer,
    /// Cancellations and waitlist withdrawals, by or for a buyer.
    Cancels,
    /// Reads with an API key, which a merchant may send on behalf of its buyers.
    Reads,
    /// Payments, and every other write with an API key.
    #[strum(serialize = "shop")]
    Merchant,
    /// Reads of public sales, with no credential.
    Public,
    /// The server's own reads, for metrics. They skip the lease and may be stale after a failover,
    /// because a renewal for each scrape would permanently grow an idle log.
    Monitoring,
    /// Each request of a batch takes a permit.
    BatchOrders,
    BatchPayments,
}

const PERMITS_PER_CLASS: u32 = 4096;
const PERMITS_PER_BATCH_CLASS: u32 = 65_536;

type ClassSemaphores = [Arc<Semaphore>; PriorityClass::COUNT];

pub struct AdmissionControl {
    order_permit_count: u32,
    /// Stored separately, so the default tenant needs no lock or lookup.
    default_tenant: ClassSemaphores,
    /// Bounded, because the API admits only configured tenants.
    other_tenants: RwLock<HashMap<TenantId, ClassSemaphores>>,
}

fn get_permit_count(priority_class: PriorityClass, order_permit_count: u32) -> usize {
    let permit_count = match priority_class {
        PriorityClass::Buyer => order_permit_count,
        PriorityClass::BatchOrders | PriorityClass::BatchPayments => PERMITS_PER_BATCH_CLASS,
        PriorityClass::Cancels
        | PriorityClass::Reads
        | PriorityClass::Merchant
        | PriorityClass::Public
        | PriorityClass::Monitoring => PERMITS_PER_CLASS,
    };
    permit_count as usize
}

fn make_semaphores(order_permit_count: u32) -> ClassSemaphores {
    std::array::from_fn(|index| {
        Arc::new(Semaphore::new(get_permit_count(
            PriorityClass::VARIANTS[index],
            order_permit_count,
        )))
    })
}

impl AdmissionControl {
    pub fn new(order_permit_count: u32) -> Self {
        Self {
            order_permit_count,
            default_tenant: make_semaphores(order_permit_count),
            other_tenants: RwLock::default(),
        }
    }

    pub fn acquire_permit(
        &self,
        tenant: &TenantId,
        priority_class: PriorityClass,
        request_count: u32,
    ) -> Result<OwnedSemaphorePermit, CallError> {
        let get_semaphore =
            |semaphores: &ClassSemaphores| Arc::clone(&semaphores[priority_class as usize]);
        let existing_semaphore = if *tenant == TenantId::default() {
            Some(get_semaphore(&self.default_tenant))
        } else {
            self.other_tenants.read().get(tenant).map(get_semaphore)
        };
        let semaphore = existing_semaphore.unwrap_or_else(|| {
            let mut other_tenants = self.other_tenants.write();
            let entry = other_tenants.entry(tenant.clone());
            get_semaphore(entry.or_insert_with(|| make_semaphores(self.order_permit_count)))
        });
        semaphore.try_acquire_many_owned(request_count).map_err(|_| CallError::Overloaded)
    }

    /// Sums over all tenants.
    pub fn count_in_flight(&self, priority_class: PriorityClass) -> usize {
        let count_acquired = |semaphores: &ClassSemaphores| {
            get_permit_count(priority_class, self.order_permit_count)
                - semaphores[priority_class as usize].available_permits()
        };
        count_acquired(&self.default_tenant)
            + self.other_tenants.read().values().map(count_acquired).sum::<usize>()
    }
}

/// The parameters for acquiring a permit. A call that is rejected before it is queued, for example
/// by the sold-out cache, never acquires one.
pub(super) struct PermitRequest<'a> {
    pub admission: &'a AdmissionControl,
    pub priority_class: PriorityClass,
    pub request_count: u32,
    pub deadline: Instant,
}

impl PermitRequest<'_> {
    pub fn admit_call(self, tenant: &TenantId) -> Result<(PendingCall, ReplyReceiver), CallError> {
        let permit =
            self.admission.acquire_permit(tenant, self.priority_class, self.request_count)?;
        let needs_lease = self.priority_class != PriorityClass::Monitoring;
        Ok(PendingCall::new(permit, self.deadline, needs_lease))
    }
}
