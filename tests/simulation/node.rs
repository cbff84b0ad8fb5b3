//! One server: the real authority and routing, with its own wall clock.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use seckill::{
    authority::{Authority, AuthoritySettings, Environment},
    cluster::Cluster,
    domain::Timestamp,
    event_log::{LogError, PerPartition},
};
use tokio::{task::JoinSet, time::Instant};

use crate::{
    context::SimulationContext,
    log::{Broker, LogClient},
    network::SimulatedNetwork,
};

tokio::task_local! {
    /// Set in tasks that act for a caller, which `should_panic` must not affect.
    pub static IS_CLIENT_TASK: ();
}

/// Dropping a `Node` simulates a crash.
pub struct Node {
    pub cluster: Arc<Cluster>,
    pub log_client: LogClient,
    pub environment: Arc<SimulatedEnvironment>,
    _tasks: JoinSet<()>,
}

/// The errors with which a node or a projector stopped.
pub type FatalErrors = Arc<Mutex<Vec<LogError>>>;

pub struct SimulatedEnvironment {
    context: Arc<SimulationContext>,
    origin: Instant,
    pub skew_millis: AtomicI64,
    /// Makes the next `get_time` outside a client task panic. Actors call it for each message.
    pub should_panic: AtomicBool,
}

impl Environment for SimulatedEnvironment {
    fn get_time(&self) -> Timestamp {
        if IS_CLIENT_TASK.try_get().is_err() && self.should_panic.swap(false, Ordering::Relaxed) {
            self.context.increment_counter("panic");
            std::panic::resume_unwind(Box::new("simulated"));
        }
        let millis = 1_800_000_000_000 + self.origin.elapsed().as_millis() as u64;
        Timestamp::saturating_from_millis(
            millis.saturating_add_signed(self.skew_millis.load(Ordering::Relaxed)),
        )
    }

    fn generate_random(&self) -> u64 {
        self.context.sample_range(0..u64::MAX)
    }
}

impl Node {
    /// If `is_in_group` is false, the node claims every partition and competes with all others.
    pub fn start(
        broker: &Arc<Broker>,
        network: &Arc<SimulatedNetwork>,
        fatal_errors: &FatalErrors,
        origin: Instant,
        is_in_group: bool,
    ) -> Self {
        let context = Arc::clone(&broker.context);
        let settings = AuthoritySettings {
            grace_period: Duration::from_secs(1),
            orders_in_flight_max: context.sample_range(2..10) as u32,
        };
        let environment = Arc::new(SimulatedEnvironment {
            context,
            origin,
            skew_millis: 0.into(),
            should_panic: false.into(),
        });
        let authority = Arc::new(Authority::new(settings, environment.clone()));
        let log_client = LogClient::new(broker);
        let (address, mut inbound_links) = network.bind_listener();
        let cluster = Cluster::new(Arc::clone(&authority), &address, network.clone());

        let mut tasks = JoinSet::new();
        for &partition in broker.coordinator.partitions.lock().iter() {
            let authority = Arc::clone(&authority);
            let log_client = log_client.clone();
            let fatal_errors = Arc::clone(fatal_errors);
            tasks.spawn(async move {
                let error = authority.lead_partition(&log_client, partition).await;
                fatal_errors.lock().push(error);
            });
        }
        if is_in_group {
            let member_cluster = Arc::clone(&cluster);
            let server_cluster = Arc::clone(&cluster);
            let log_client = log_client.clone();
            tasks.spawn(
                async move { panic!("{}", member_cluster.run_membership(&log_client).await) },
            );
            tasks.spawn(IS_CLIENT_TASK.scope((), async move {
                let inbound_links =
                    stream::poll_fn(|task_context| inbound_links.poll_recv(task_context));
                inbound_links
                    .for_each_concurrent(None, |channel| server_cluster.serve_link(channel))
                    .await;
            }));
        } else {
            authority.assign_partitions(PerPartition::from_fn(|_| true));
        }
        Self { _tasks: tasks, cluster, log_client, environment }
    }
}
