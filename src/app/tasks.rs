//! The supervised tasks that `serve` and `project` share.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::supervisor::Supervisor;
use crate::{
    config::Config,
    event_log::EventLog,
    outbox::Outbox,
    projection::{Database, Projector, StopCondition},
};

/// `node_address` is `None` outside a server. After the returned token is cancelled, the task
/// finishes as soon as `database` has caught up with `log`.
pub(super) fn spawn_projector(
    supervisor: &mut Supervisor,
    log: Arc<dyn EventLog>,
    database: Database,
    node_address: Option<String>,
) -> CancellationToken {
    let drain_token = CancellationToken::new();
    let task_token = drain_token.clone();
    supervisor.spawn_task("projector", async move || {
        let mut projector = Projector::new(&*log, &database);
        if let Some(address) = &node_address {
            projector = projector.with_node_address(address);
        }
        let drain = async {
            task_token.cancelled().await;
            projector.wait_until_caught_up().await;
        };
        tokio::select! {
            result = projector.run_projection(StopCondition::Dropped) => Ok(result?),
            () = drain => Ok(()),
        }
    });
    drain_token
}

/// `node_address` is `None` outside a server.
pub(super) fn spawn_outbox(
    supervisor: &mut Supervisor,
    outbox: Arc<Outbox>,
    node_address: Option<String>,
) {
    supervisor.spawn_task("outbox", async move || {
        match outbox.run_deliveries(node_address.as_deref()).await {}
    });
}

pub(super) fn spawn_backlog_reporter(
    supervisor: &mut Supervisor,
    database: Database,
    config: &Config,
) {
    let tenants: Vec<_> = config.get_tenants().settings.keys().cloned().collect();
    supervisor.spawn_task("backlog_reporter", async move || {
        match database.report_backlogs(tenants.iter()).await {}
    });
}
