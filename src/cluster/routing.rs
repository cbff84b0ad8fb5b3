//! Routes one call to its partition's leader.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::Either};
use metrics::counter;
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::{Instant, timeout_at},
};

use super::{
    link::OutboundRequest,
    routing_table::{Leader, RoutingTable},
    service::Cluster,
};
use crate::{
    authority::{CallError, PriorityClass, Target, wait_for_reply},
    domain::{Command, Reply},
};

/// The maximum wait for a partition in handover, which normally takes slightly more than 1 s.
const HANDOVER_TIMEOUT: Duration = Duration::from_millis(2000);

struct RoutedRequest<'a> {
    cluster: &'a Cluster,
    target: Target,
    command: Command,
    priority_class: PriorityClass,
    deadline: Instant,
    /// Acquired only if the call is forwarded or waits. A local call gets its permit from
    /// `Authority`.
    permit: Option<Arc<OwnedSemaphorePermit>>,
}

impl Cluster {
    /// Resolves by `deadline`. A reply or a rejection reflects only durable state.
    pub fn call_item(
        &self,
        target: Target,
        command: Command,
        priority_class: PriorityClass,
        deadline: Instant,
    ) -> impl Future<Output = Result<Reply, CallError>> + use<'_> {
        if self.routing_table.read_value(|table| table.peers.is_empty()) {
            return Either::Left(self.authority.call_item(
                target,
                command,
                priority_class,
                deadline,
            ));
        }
        let request = RoutedRequest {
            cluster: self,
            target,
            command,
            priority_class,
            deadline,
            permit: None,
        };
        Either::Right(Box::pin(request.route_to_leader()))
    }
}

impl RoutedRequest<'_> {
    /// Retries only `Unavailable`, which guarantees that nothing changed, and only at a higher
    /// epoch.
    async fn route_to_leader(mut self) -> Result<Reply, CallError> {
        let partition = self.target.get_partition();
        let mut tried_epoch = None;
        let handover_deadline = Instant::now() + HANDOVER_TIMEOUT;
        loop {
            let is_untried = |leader: &Leader| Some(leader.epoch) > tried_epoch;
            // `None` means that the call should wait for a handover.
            let find_untried_leader = |table: &RoutingTable| {
                let leader = table.find_leader(partition).filter(is_untried);
                match leader {
                    Some(leader) => Some(Ok(leader)),
                    None if table.is_handover_in_progress(partition) => None,
                    None => Some(Err(CallError::Unavailable)),
                }
            };
            let leader = match self.cluster.routing_table.read_value(find_untried_leader) {
                Some(lookup) => lookup?,
                None => {
                    self.acquire_permit()?;
                    let lookup = self.cluster.routing_table.wait_for_value(find_untried_leader);
                    let result = timeout_at(handover_deadline.min(self.deadline), lookup).await;
                    result.map_err(|_| CallError::Unavailable)??
                }
            };
            tried_epoch = Some(leader.epoch);
            let result = self.send_to_leader(leader).await;
            let should_retry =
                matches!(result, Err(CallError::Unavailable)) && Instant::now() < handover_deadline;
            if !should_retry {
                return result;
            }
        }
    }

    async fn send_to_leader(&mut self, leader: Leader) -> Result<Reply, CallError> {
        let target = self.target.clone();
        let command = self.command.clone();
        let Self { cluster, priority_class, deadline, .. } = *self;
        let Some(link) = leader.link else {
            return cluster.authority.call_item(target, command, priority_class, deadline).await;
        };
        let (reply_sender, reply_receiver) = oneshot::channel();
        let missing_reply_error = CallError::for_missing_reply(&command);
        link.send_request(OutboundRequest {
            target,
            command,
            priority_class,
            deadline,
            reply_sender,
            permit: self.acquire_permit()?,
        });
        wait_for_reply(reply_receiver, deadline, missing_reply_error).inspect(count_failure).await
    }

    fn acquire_permit(&mut self) -> Result<Arc<OwnedSemaphorePermit>, CallError> {
        let permit = match self.permit.take() {
            Some(permit) => permit,
            None => Arc::new(self.cluster.admission.acquire_permit(
                self.target.get_tenant(),
                self.priority_class,
                self.command.count_requests(),
            )?),
        };
        Ok(Arc::clone(self.permit.insert(permit)))
    }
}

fn count_failure(result: &Result<Reply, CallError>) {
    let outcome = match result {
        Ok(_) | Err(CallError::Rejected(_)) => return,
        Err(CallError::Overloaded) => "overloaded",
        Err(CallError::Unavailable) => "unavailable",
        Err(CallError::OutcomeUnknown) => "outcome_unknown",
    };
    counter!("seckill_forwarding_failures_total", "outcome" => outcome).increment(1);
}
