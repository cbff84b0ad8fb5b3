//! The simulated cluster, and the history of the calls made to it.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use parking_lot::Mutex;
use seckill::{
    cluster::{CallError, Cluster, PriorityClass, Target},
    domain::{Command, DrawCommand, ItemKey, OrderNo, Rejection, Reply},
};
use tokio::time::{Instant, sleep};

use crate::{
    context::{LogicalTime, SimulationContext},
    database::SimulatedDatabase,
    history::{Call, get_partition},
    log::Broker,
    network::SimulatedNetwork,
    node::{FatalErrors, IS_CLIENT_TASK, Node},
    order_actions::KnownOrder,
};

const CALL_TIMEOUT: Duration = Duration::from_millis(3500);

/// Runs `scenario` on a clock that advances to the next timer only when every task is idle.
pub fn run_on_paused_clock<T>(scenario: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(scenario)
}

pub struct Simulator {
    pub context: Arc<SimulationContext>,
    pub broker: Arc<Broker>,
    /// The first two share a partition; the third is in another. The second has variants and a
    /// raffle.
    pub sales: [ItemKey; 3],
    /// A sale with groups, in the partition of the third sale.
    pub campaign: ItemKey,
    /// Has the same id as the first sale.
    pub draw: ItemKey,
    pub known_results: Mutex<Vec<OrderNo>>,
    pub initial_stock: u64,
    pub known_orders: Mutex<Vec<KnownOrder>>,
    pub history: Mutex<Vec<Call>>,
    pub fatal_errors: FatalErrors,
    pub database: SimulatedDatabase,
    pub nodes: Mutex<Vec<Node>>,
    origin: Instant,
    network: Arc<SimulatedNetwork>,
    /// If false, each node claims every partition.
    pub nodes_form_group: bool,
}

impl Simulator {
    pub fn new(seed: u64) -> Self {
        let context = Arc::new(SimulationContext::new(seed));
        let build_sale_key = |number: u32| {
            ItemKey::for_sale(Default::default(), number.to_string().parse().unwrap())
        };
        let find_sale_key = |shares_first_partition| {
            (1..).map(build_sale_key).find(|sale| {
                (get_partition(sale) == get_partition(&build_sale_key(0))) == shares_first_partition
            })
        };
        let broker = Broker::new(&context);
        let sales =
            [build_sale_key(0), find_sale_key(true).unwrap(), find_sale_key(false).unwrap()];
        let is_campaign_key =
            |key: &ItemKey| *key != sales[2] && get_partition(key) == get_partition(&sales[2]);
        let campaign = (1..).map(build_sale_key).find(is_campaign_key).unwrap();
        *broker.coordinator.partitions.lock() =
            vec![get_partition(&sales[0]), get_partition(&sales[2])];
        Self {
            broker,
            draw: ItemKey::for_draw(Default::default(), build_sale_key(0).id),
            known_results: Mutex::default(),
            sales,
            campaign,
            network: SimulatedNetwork::new(&context),
            nodes_form_group: seed / 4 % 2 == 1,
            initial_stock: context.sample_range(1..7),
            known_orders: Mutex::default(),
            history: Mutex::default(),
            fatal_errors: FatalErrors::default(),
            database: SimulatedDatabase::new(&context),
            nodes: Mutex::default(),
            origin: Instant::now(),
            context,
        }
    }

    /// The node accepts no calls until `skip_identity_file` is called.
    pub fn start_node(&self) -> Arc<Cluster> {
        let node = Node::start(
            &self.broker,
            &self.network,
            &self.fatal_errors,
            self.origin,
            self.nodes_form_group,
        );
        Arc::clone(&self.nodes.lock().push_mut(node).cluster)
    }

    pub fn start_ready_node(&self) -> Arc<Cluster> {
        let node = self.start_node();
        node.get_authority().skip_identity_file();
        node
    }

    /// Starts a node, waits for it to lead, and calls it with `command` on the first sale.
    pub async fn start_leader_and_call(&self, command: Command) -> Arc<Cluster> {
        let node = self.start_ready_node();
        sleep(Duration::from_secs(2)).await;
        self.call_item(&node, &self.sales[0], command).await.unwrap();
        node
    }

    pub fn choose_node(&self) -> Arc<Cluster> {
        let nodes = self.nodes.lock();
        Arc::clone(&nodes[self.context.sample_range(0..nodes.len() as u64) as usize].cluster)
    }

    /// Sends `command` to `node`, and records the call and its result in `history`.
    pub async fn call_item(
        &self,
        node: &Cluster,
        sale: &ItemKey,
        command: Command,
    ) -> Result<Reply, CallError> {
        let target = get_target(sale, &command);
        let priority = if matches!(command, Command::PlaceOrder(_)) {
            PriorityClass::Buyer
        } else {
            PriorityClass::Merchant
        };
        let sent_at = self.context.next_logical_time();
        let deadline = Instant::now() + CALL_TIMEOUT;
        let command_copy = command.clone();
        let mut reply = pin!(IS_CLIENT_TASK.scope((), async move {
            node.call_item(target, command_copy, priority, deadline).await
        }));
        let immediate = (&mut reply).now_or_never();
        let is_immediate = immediate.is_some();
        let result = match immediate {
            Some(result) => result,
            None => reply.await,
        };
        if let Err(CallError::Rejected(rejection)) = &result
            && matches!(rejection.get_cause(), Rejection::SoldOut { .. })
            && is_immediate
        {
            self.context.increment_counter("sold-out cache hit");
        }
        if result.is_ok() && !is_leader(node, sale) {
            self.context.increment_counter("forwarded call");
        }
        self.record_calls(sale, sent_at, deadline, [(command, result.clone())]);
        result
    }

    /// Sends `commands`, which are all orders or all payments, to `node` as one batch, and records
    /// one call for each in `history`.
    pub async fn call_batch(
        &self,
        node: &Cluster,
        sale: &ItemKey,
        commands: Vec<Command>,
    ) -> Vec<Result<Reply, CallError>> {
        let target = get_target(sale, &commands[0]);
        let priority = if matches!(commands[0], Command::PlaceOrder(_)) {
            PriorityClass::BatchOrders
        } else {
            PriorityClass::BatchPayments
        };
        let sent_at = self.context.next_logical_time();
        let deadline = Instant::now() + CALL_TIMEOUT;
        let mut results = Vec::new();
        let push_result = |result| results.push(result);
        let call = node.call_batch(&target, commands.clone(), priority, deadline, push_result);
        IS_CLIENT_TASK.scope((), call).await;
        assert_eq!(results.len(), commands.len(), "a batch must have one result for each command");
        if results.iter().any(Result::is_ok) && !is_leader(node, sale) {
            self.context.increment_counter("forwarded batch");
        }
        self.record_calls(sale, sent_at, deadline, commands.into_iter().zip(results.clone()));
        results
    }

    fn record_calls(
        &self,
        sale: &ItemKey,
        sent_at: LogicalTime,
        deadline: Instant,
        calls: impl IntoIterator<Item = (Command, Result<Reply, CallError>)>,
    ) {
        assert!(Instant::now() <= deadline, "the reply arrived after the deadline");
        let replied_at = self.context.next_logical_time();
        let build_call =
            |(command, result)| Call { sale: sale.clone(), command, sent_at, replied_at, result };
        self.history.lock().extend(calls.into_iter().map(build_call));
    }
}

fn get_target(sale: &ItemKey, command: &Command) -> Target {
    match command {
        Command::ActOnOrder { order_no: number, .. }
        | Command::Draw(DrawCommand::ActOnResult { result_no: number, .. }) => {
            Target::ByNumber(sale.tenant.clone(), number.item_number)
        }
        Command::CreateSale(_)
        | Command::UpdateSale(_)
        | Command::ChangeStock(_)
        | Command::GetSale
        | Command::PlaceOrder(_)
        | Command::ListBuyerOrders { .. }
        | Command::EnterWaitlist(_)
        | Command::ActOnEntry { .. }
        | Command::Draw(_)
        | Command::ResetClock
        | Command::DeleteItem => Target::Item(sale.clone()),
        Command::Batch(_) => unreachable!("only `Cluster::call_batch` builds a `Command::Batch`"),
    }
}

fn is_leader(node: &Cluster, sale: &ItemKey) -> bool {
    let partition_states = node.get_authority().get_partition_states().get_value();
    partition_states[get_partition(sale)].get_epoch().is_some()
}
