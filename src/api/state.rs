//! The dependencies and server state that handlers share.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use metrics_exporter_prometheus::PrometheusHandle;
use parking_lot::Mutex;

use super::{
    http::{read_coalescer::ReadCoalescer, response_budget::ResponseBudget},
    request_context::RequestContext,
};
use crate::{
    cluster::{Cluster, PriorityClass, TlsTransport},
    domain::{ItemKey, TenantId},
    event_log::{Offset, PerPartition},
    outbox::DeadLetterRetrier,
    projection::Database,
};

pub struct ApiState {
    pub cluster: Arc<Cluster>,
    pub tls: Arc<TlsTransport>,
    pub database: Database,
    pub rehearsal_tenants: Vec<TenantId>,
    /// Set once the log is open.
    pub dead_letter_retrier: OnceLock<DeadLetterRetrier>,
    pub prometheus: PrometheusHandle,
    /// Separate budgets, so that unread responses to buyers cannot fail a key's read, and unread
    /// lists cannot fail a payment.
    pub write_response_budget: ResponseBudget,
    pub key_read_response_budget: ResponseBudget,
    pub other_read_response_budget: ResponseBudget,
    /// Callers of one priority class get the same response, and do not wait for another class.
    pub sale_reads: ReadCoalescer<(ItemKey, PriorityClass)>,
    pub is_started: AtomicBool,
    /// The end offsets that the watchdog last read; `None` for an unreachable partition.
    pub log_ends: Mutex<PerPartition<Option<Offset>>>,
}

impl ApiState {
    pub fn get_response_budget(&self, request: &RequestContext<'_>) -> &ResponseBudget {
        if !request.head.method.is_safe() {
            &self.write_response_budget
        } else if request.caller.role.is_key() && request.caller.buyer.is_none() {
            &self.key_read_response_budget
        } else {
            &self.other_read_response_budget
        }
    }

    /// The error is the reason why the server is not ready.
    pub fn check_ready(&self) -> Result<(), &'static str> {
        if !self.is_started.load(Ordering::Acquire) {
            Err("the server is opening and reading the log")
        } else if self.cluster.is_leaving() {
            Err("the server is stopping")
        } else if self.log_ends.lock().iter().all(|(_, end)| end.is_none())
            || self.cluster.get_authority().is_stalled()
        {
            Err("the log is unreachable")
        } else {
            Ok(())
        }
    }
}
