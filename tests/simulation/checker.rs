//! Linearizability checker. Every reply must match its sale at one position in the log. That
//! position must be durable at `replied_at`, and not precede that of any reply received before
//! `sent_at`, nor that of an earlier request of the same batch.

use std::collections::BTreeMap;

use seckill::{
    audit::Invariants,
    authority::CallError,
    domain::*,
    event_log::FORMAT_VERSION,
    projection::{Table, Value},
};

use crate::{
    causes::{is_caused_by, is_timer_driven},
    context::LogicalTime,
    history::{Call, RunResult, get_partition},
    reference_model::{self, SaleState},
    replies::is_reply_consistent,
};

pub fn check_run(run: &RunResult) -> Result<(), String> {
    let mut timelines = reference_model::build_timelines(&run.records)?;
    let mut invariants = Invariants::default();
    for (_, event) in reference_model::decode_accepted_events(&run.records).0 {
        invariants
            .check_event(get_partition(&event.item), FORMAT_VERSION, &event)
            .map_err(|violation| format!("{violation:?}"))?;
    }
    let mut calls = BTreeMap::<_, Vec<&Call>>::new();
    run.history.iter().for_each(|call| calls.entry(&call.sale).or_default().push(call));
    for (sale, calls) in calls {
        let states = timelines.remove(sale).unwrap_or(vec![SaleState::default()]);
        let acknowledged = check_replies(&states, &calls)?;
        check_causes(&states, &calls, &acknowledged)?;
    }
    check_projection(run)
}

/// Returns the indexes in `states` of the events that were acknowledged to their callers. `calls`
/// must be sorted by `replied_at`.
fn check_replies(states: &[SaleState], calls: &[&Call]) -> Result<Vec<usize>, String> {
    let mut observed: Vec<(LogicalTime, usize)> = Vec::new();
    let mut acknowledged = Vec::new();
    let mut previous_sent_at = None;
    for call in
        calls.iter().filter(|call| matches!(call.result, Ok(_) | Err(CallError::Rejected(_))))
    {
        let is_change = call.result.as_ref().is_ok_and(|reply| reply.has_changed);
        let is_candidate = |&index: &usize| {
            // A reply to a write may include the waitlist allocations of the same decision.
            let served = states[index + 1..].iter().take_while(|later| {
                is_change
                    && later.appended_at == states[index].appended_at
                    && is_timer_driven(later)
            });
            std::iter::once(&states[index])
                .chain(served)
                .any(|state| is_reply_consistent(call, state))
                && (!is_change
                    || is_caused_by(call, &states[index]) && !acknowledged.contains(&index))
        };
        let oldest_index = observed
            .iter()
            .filter(|(replied_at, _)| *replied_at < call.sent_at)
            .map(|observed| observed.1)
            .max()
            .unwrap_or(0);
        let batch_index = (observed.last())
            .filter(|_| previous_sent_at == Some(call.sent_at))
            .map_or(0, |observed| observed.1);
        let durable_index =
            states.iter().rposition(|state| state.appended_at <= call.replied_at).unwrap_or(0);
        let first_index = oldest_index.max(batch_index) + usize::from(is_change);
        let Some(index) = (first_index..=durable_index).find(is_candidate) else {
            let violation = match (0..states.len()).find(is_candidate) {
                Some(index) if index > durable_index => "was sent before its state was durable",
                Some(_) if batch_index > oldest_index => "precedes an earlier request of its batch",
                Some(_) => "shows stale state",
                None => "matches no state in the log",
            };
            return Err(format!("this reply {violation}: {call:?}"));
        };
        previous_sent_at = Some(call.sent_at);
        observed.push((call.replied_at, index));
        acknowledged.extend(is_change.then_some(index));
    }
    Ok(acknowledged)
}

/// Checks that each unacknowledged event is timer-driven or caused by a call with an unknown
/// outcome. A rejection, `overloaded` and `unavailable` all guarantee that nothing changed.
fn check_causes(
    states: &[SaleState],
    calls: &[&Call],
    acknowledged: &[usize],
) -> Result<(), String> {
    for (_, state) in
        states.iter().enumerate().skip(1).filter(|(index, _)| !acknowledged.contains(index))
    {
        let is_possible_cause = |call: &&Call| {
            call.result == Err(CallError::OutcomeUnknown) && is_caused_by(call, state)
        };
        if !is_timer_driven(state) && !calls.iter().any(is_possible_cause) {
            return Err(format!(
                "no call with a successful or unknown outcome caused this event: {:?}",
                state.event
            ));
        }
    }
    Ok(())
}

/// Checks that the database received exactly one row for each order event, and no other.
fn check_projection(run: &RunResult) -> Result<(), String> {
    let find_column =
        |name| Table::Orders.list_columns().position(|column| column == name).unwrap();
    let select_columns = |row: &Vec<Value>| {
        ["order_no", "version", "status"].map(|name| row[find_column(name)].clone())
    };
    let mut actual_rows: Vec<[Value; 3]> = run.order_rows.iter().map(select_columns).collect();
    let build_row = |(_, event): (_, Event)| {
        let Change::OrderChanged { order, .. } = event.change else { return None };
        Some([
            order.order_no.into(),
            event.sequence.into(),
            <&str>::from(order.state.status).into(),
        ])
    };
    let mut expected_rows: Vec<[Value; 3]> = reference_model::decode_accepted_events(&run.records)
        .0
        .into_iter()
        .filter_map(build_row)
        .collect();
    actual_rows.sort();
    expected_rows.sort();
    if actual_rows == expected_rows {
        Ok(())
    } else {
        Err(format!("the database has {actual_rows:?}, but the log has {expected_rows:?}"))
    }
}
