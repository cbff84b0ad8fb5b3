//! Consumer group membership. The consumer only receives assignments, and reads no records.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use rdkafka::{
    ClientContext, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::{KafkaError, RDKafkaErrorCode},
    types::RDKafkaRespErr,
};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::client::{
    KafkaSettings, LoggingContext, MEMBER, make_config_error, make_unavailable_error,
};
use crate::{
    event_log::{ConsumerGroup, LogError, Membership, Partition, PartitionAssignment},
    observable::Observable,
};

/// A member's client id is this prefix and its address.
const ADDRESS_PREFIX: &str = "seckill@";
const POLL_TIMEOUT: Duration = Duration::from_millis(50);
/// Members are also listed after each rebalance. The interval detects changes without one.
const MEMBER_LIST_INTERVAL: Duration = Duration::from_secs(5);
const MEMBER_LIST_TIMEOUT: Duration = Duration::from_secs(1);

const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

struct RebalanceListener {
    assignment: Weak<Observable<PartitionAssignment>>,
    has_rebalanced: AtomicBool,
}

/// `task_token` is held until the consumer has left the group.
pub(super) fn join_group(
    settings: &KafkaSettings,
    group: &ConsumerGroup,
    address: Option<&str>,
    task_token: TaskTrackerToken,
) -> Result<Membership, LogError> {
    let membership = Membership::default();
    let group_id = format!("{}.{group}", settings.topic);
    let mut config = settings.build_config(&MEMBER);
    config.set("group.id", &group_id);
    if let Some(address) = address {
        // A process that restarts at the same address replaces its old membership without waiting
        // for the session timeout.
        config.set("group.instance.id", address);
        config.set("client.id", format!("{ADDRESS_PREFIX}{address}"));
    }
    let listener =
        RebalanceListener { assignment: Arc::downgrade(&membership), has_rebalanced: false.into() };
    let consumer: BaseConsumer<RebalanceListener> =
        config.create_with_context(listener).map_err(make_config_error)?;
    consumer.subscribe(&[&settings.topic]).map_err(make_unavailable_error)?;

    let listed_group = (*group == ConsumerGroup::Nodes).then_some(group_id);
    let run_member = move || {
        poll_membership(&consumer, listed_group.as_deref());
        leave_group(consumer);
        drop(task_token);
    };
    thread::Builder::new()
        .name("kafka-member".into())
        .spawn(run_member)
        .map_err(make_unavailable_error)?;
    Ok(membership)
}

fn poll_membership(consumer: &BaseConsumer<RebalanceListener>, listed_group: Option<&str>) {
    let listener = consumer.context();
    let mut listed_at = Instant::now();
    while listener.assignment.strong_count() > 0 {
        if let Some(Err(error)) = consumer.poll(POLL_TIMEOUT) {
            tracing::warn!(%error, "polling the consumer group failed");
        }
        if let Some((code, cause)) = consumer.client().fatal_error() {
            listener.update_assignment(|assignment| {
                assignment.expulsion_error = Some(make_expulsion_error(code, &cause))
            });
            return;
        }
        let is_due = listener.has_rebalanced.swap(false, Ordering::Relaxed)
            || listed_at.elapsed() > MEMBER_LIST_INTERVAL;
        if let Some(group) = listed_group.filter(|_| is_due) {
            match list_member_addresses(consumer, group) {
                Ok(addresses) => {
                    listener.update_assignment(|assignment| assignment.addresses = addresses)
                }
                Err(error) => {
                    // Listing fails while any broker is unresponsive.
                    tracing::warn!(%error, "the other nodes could not be listed");
                    listener.has_rebalanced.store(true, Ordering::Relaxed);
                    thread::sleep(MEMBER_LIST_TIMEOUT / 4);
                }
            }
            listed_at = Instant::now();
        }
    }
}

fn list_member_addresses(
    consumer: &BaseConsumer<RebalanceListener>,
    group: &str,
) -> Result<Vec<String>, KafkaError> {
    let list = consumer.fetch_group_list(Some(group), MEMBER_LIST_TIMEOUT)?;
    let members = list.groups().iter().flat_map(|group| group.members());
    let addresses = members.filter_map(|member| member.client_id().strip_prefix(ADDRESS_PREFIX));
    Ok(addresses.map(String::from).collect())
}

/// A member can also fence itself, with a request that timed out and then arrived.
fn make_expulsion_error(code: RDKafkaErrorCode, cause: &str) -> LogError {
    make_unavailable_error(if code == RDKafkaErrorCode::FencedInstanceId {
        "the group has another member at this address; if that recurs, give each node its own --advertise"
    } else {
        cause
    })
}

/// A member with an instance id stays in the group when it closes, unless it unsubscribes.
fn leave_group(consumer: BaseConsumer<RebalanceListener>) {
    consumer.unsubscribe();
    // librdkafka defers unsubscribing during a rebalance.
    let started_at = Instant::now();
    while started_at.elapsed() < LEAVE_TIMEOUT
        && consumer.subscription().is_ok_and(|topics| topics.count() > 0)
    {
        consumer.poll(POLL_TIMEOUT);
    }
    // The first poll serves the revocation, after which librdkafka sends the request.
    for _ in 0..3 {
        consumer.poll(POLL_TIMEOUT);
    }
}

impl RebalanceListener {
    fn update_assignment(&self, change: impl FnOnce(&mut PartitionAssignment)) {
        if let Some(assignment) = self.assignment.upgrade() {
            assignment.update_value(change);
        }
    }
}

impl ClientContext for RebalanceListener {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        LoggingContext.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        LoggingContext.error(error, reason);
    }
}

impl ConsumerContext for RebalanceListener {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        kind: RDKafkaRespErr,
        changed_partitions: &mut TopicPartitionList,
    ) {
        let is_assignment = kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        let changed_partitions = changed_partitions.elements();
        self.update_assignment(|assignment| {
            for partition in changed_partitions
                .iter()
                .filter_map(|element| Partition::from_number(element.partition()))
            {
                assignment.partitions[partition] = is_assignment;
            }
        });
        self.has_rebalanced.store(true, Ordering::Relaxed);

        // Either call completes the rebalance. librdkafka tracks the group's assignment separately
        // from the fetch list, which stays empty.
        let empty_list = TopicPartitionList::new();
        let result = match is_assignment {
            true => consumer.incremental_assign(&empty_list),
            false => consumer.incremental_unassign(&empty_list),
        };
        if let Err(error) = result {
            tracing::warn!(%error, "acknowledging a rebalance failed");
        }
    }
}
