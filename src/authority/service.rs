//! [`Authority`]: dispatches calls to the partitions that this node leads, and reports their state.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use super::{
    admission::{AdmissionControl, PermitRequest, PriorityClass},
    call::{CallError, ReplyReceiver, Target, wait_for_reply},
    environment::Environment,
    leadership_inputs::{IdentityStatus, LeadershipInputs},
    partition_state::{Epoch, PartitionState, PartitionStates},
    term::Term,
};
use crate::{
    domain::{Command, ItemKey, Reply, ReplyView, SaleView, Timestamp},
    event_log::{FencePosition, Partition, PerPartition},
    observable::Observable,
};

/// Bounds the number of metric series, and the work of one reconciliation.
const LIVE_SALES_MAX: usize = 100;
const LIVE_SALES_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct AuthoritySettings {
    /// How long after an outage the holds whose deadline passed during it are kept.
    pub grace_period: Duration,
    /// The maximum number of one tenant's orders that await a reply.
    pub orders_in_flight_max: u32,
}

pub struct Authority {
    pub(super) settings: AuthoritySettings,
    pub(super) environment: Arc<dyn Environment>,
    admission: AdmissionControl,
    pub(super) inputs: Observable<PerPartition<LeadershipInputs>>,
    pub(super) states: Arc<PartitionStates>,
    /// The locks guard only the lookup of actors, never the state of a sale.
    pub(super) terms: PerPartition<RwLock<Option<Term>>>,
    /// The furthest position that this node has ever read or written.
    pub(super) positions: PerPartition<Mutex<FencePosition>>,
}

impl Authority {
    /// A partition serves no call until it is assigned and claimed, and its log identity is saved.
    pub fn new(settings: AuthoritySettings, environment: Arc<dyn Environment>) -> Self {
        let admission = AdmissionControl::new(settings.orders_in_flight_max);
        Self {
            settings,
            environment,
            admission,
            inputs: Observable::default(),
            states: Arc::default(),
            terms: PerPartition::default(),
            positions: PerPartition::default(),
        }
    }

    pub fn get_settings(&self) -> &AuthoritySettings {
        &self.settings
    }

    fn update_all_inputs(&self, update: impl Fn(Partition, &mut LeadershipInputs)) {
        self.inputs.update_value(|inputs| {
            for partition in Partition::list_all() {
                update(partition, &mut inputs[partition]);
            }
        });
    }

    pub fn assign_partitions(&self, assignment: PerPartition<bool>) {
        self.update_all_inputs(|partition, inputs| inputs.is_assigned = assignment[partition]);
    }

    /// Ends this node's term on `partition` if its epoch is lower than `peer_epoch`.
    pub fn step_down_if_older(&self, partition: Partition, peer_epoch: Epoch) {
        self.inputs.update_value(|inputs| inputs[partition].record_peer_epoch(peer_epoch));
    }

    /// Returns when a claimed partition needs [`Self::record_saved_identity`] before it can sell.
    pub async fn wait_for_unsaved_identity(&self) {
        let is_unsaved =
            |(_, inputs): (_, &LeadershipInputs)| inputs.identity_status == IdentityStatus::Unsaved;
        self.inputs.wait_until(|inputs| inputs.iter().any(is_unsaved)).await;
    }

    /// Call once `positions`, from [`Self::get_positions`], are durable in the data directory.
    pub fn record_saved_identity(&self, positions: &PerPartition<FencePosition>) {
        self.update_all_inputs(|partition, inputs| {
            if positions[partition].identity.is_some() {
                inputs.identity_status = IdentityStatus::Saved;
            }
        });
    }

    /// For the simulation and the benchmarks, which have no data directory for the log identity.
    pub fn skip_identity_file(&self) {
        self.update_all_inputs(|_, inputs| inputs.identity_status = IdentityStatus::Saved);
    }

    pub fn get_partition_states(&self) -> &Observable<PerPartition<PartitionState>> {
        self.states.as_observable()
    }

    pub fn count_led_partitions(&self) -> usize {
        self.get_partition_states()
            .read_value(|states| states.iter().filter(|(_, state)| state.is_leading()).count())
    }

    /// Whether no partition is replaying, claiming or stalled.
    pub fn is_steady(&self) -> bool {
        self.get_partition_states()
            .read_value(|states| states.iter().all(|(_, state)| state.is_steady()))
    }

    /// Sends `command` before the future is polled, and resolves by `deadline`. A reply or a
    /// rejection reflects only durable state.
    pub fn call_item(
        &self,
        target: Target,
        command: Command,
        priority_class: PriorityClass,
        deadline: Instant,
    ) -> impl Future<Output = Result<Reply, CallError>> + use<> {
        let missing_reply_error = CallError::for_missing_reply(&command);
        let permit_request = PermitRequest {
            admission: &self.admission,
            priority_class,
            request_count: command.count_requests(),
            deadline,
        };
        let sent = self.send_command(target, command, permit_request);
        async move { wait_for_reply(sent?, deadline, missing_reply_error).await }
    }

    fn send_command(
        &self,
        target: Target,
        command: Command,
        permit_request: PermitRequest<'_>,
    ) -> Result<ReplyReceiver, CallError> {
        let term_lock = &self.terms[target.get_partition()];
        match target {
            Target::Item(key) if command.creates_item() => {
                let mut guard = term_lock.write();
                let term = guard.as_mut().ok_or(CallError::Unavailable)?;
                term.create_item(key, command, permit_request)
            }
            Target::Item(_) | Target::ByNumber(..) => {
                let guard = term_lock.read();
                let term = guard.as_ref().ok_or(CallError::Unavailable)?;
                term.send_command(&target, command, permit_request)
            }
        }
    }

    /// Whether at least one partition is stalled and none is leading.
    pub fn is_stalled(&self) -> bool {
        self.count_led_partitions() == 0
            && self
                .get_partition_states()
                .read_value(|states| states.iter().any(|(_, state)| state.is_stalled()))
    }

    /// Makes the writer of `partition` append a frame, so that it detects an outage while idle.
    pub fn probe_log(&self, partition: Partition) {
        self.terms[partition].read().iter().for_each(Term::probe_log);
    }

    pub fn get_time(&self) -> Timestamp {
        self.environment.get_time()
    }

    /// Restores the `positions` that an earlier process saved. Call before leading any partition.
    pub fn restore_positions(&self, positions: &PerPartition<FencePosition>) {
        for (partition, position) in positions.iter() {
            *self.positions[partition].lock() = *position;
        }
        self.record_saved_identity(positions);
    }

    pub fn get_positions(&self) -> PerPartition<FencePosition> {
        PerPartition::from_fn(|partition| *self.positions[partition].lock())
    }

    /// The number of admitted requests in `priority_class` that await a reply.
    pub fn get_queue_depth(&self, priority_class: PriorityClass) -> usize {
        self.admission.count_in_flight(priority_class)
    }

    /// The `LIVE_SALES_MAX` most recently changed sales that have not ended, except those that do
    /// not reply within `LIVE_SALES_TIMEOUT`.
    pub async fn list_live_sales(&self) -> Vec<(ItemKey, SaleView)> {
        let deadline = Instant::now() + LIVE_SALES_TIMEOUT;
        let fetch_view = async |key: ItemKey| {
            let target = Target::Item(key.clone());
            let call =
                self.call_item(target, Command::GetSale, PriorityClass::Monitoring, deadline);
            let Ok(Reply { view: ReplyView::Sale(view), .. }) = call.await else { return None };
            Some((key, view))
        };
        let keys = self.list_recently_changed(LIVE_SALES_MAX);
        join_all(keys.into_iter().map(fetch_view)).await.into_iter().flatten().collect()
    }

    /// The items that this node leads whose last event has a timestamp in the future.
    pub fn list_items_ahead(&self) -> Vec<ItemKey> {
        let now = self.environment.get_time();
        let mut items = Vec::new();
        for (_, term) in self.terms.iter() {
            items.extend(term.read().iter().flat_map(|term| term.list_items_ahead(now)).cloned());
        }
        items
    }

    fn list_recently_changed(&self, count_max: usize) -> Vec<ItemKey> {
        let now = self.environment.get_time();
        let mut live_sales: Vec<(Timestamp, ItemKey)> = Vec::new();
        for (_, term) in self.terms.iter() {
            live_sales.extend(term.read().iter().flat_map(|term| term.list_live_sales(now)));
            if live_sales.len() > count_max {
                live_sales.select_nth_unstable_by(count_max, |left, right| right.cmp(left));
                live_sales.truncate(count_max);
            }
        }
        live_sales.into_iter().map(|(_, key)| key).collect()
    }
}
