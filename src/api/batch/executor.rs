//! Admits a batch, and sends each sale's commands to its actor.

use futures_util::future::join_all;
use hyper::{
    StatusCode,
    header::{HeaderName, HeaderValue},
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    parse::{BatchKind, ParsedBatch},
    results::ResultWriter,
};
use crate::{
    api::http::{
        problem::{ErrorCode, Problem},
        response::{Response, add_headers, build_response},
        response_budget::ResponseBudget,
    },
    cluster::{CallError, Cluster, PriorityClass},
    domain::Reply,
    tenant_semaphores::TenantSemaphores,
};

/// Has room for 65,536 requests of 256 bytes, the average in a batch that reaches both its limits.
const TENANT_BYTES_MAX: usize = 32 << 20;
/// What a parsed request takes beside its text.
const REQUEST_OVERHEAD_BYTES: usize = 256;

/// Has separate budgets for each `BatchKind`, so that orders cannot starve payments.
pub struct BatchExecutor([Budgets; 2]);

struct Budgets {
    request_bytes: TenantSemaphores,
    responses: ResponseBudget,
}

impl BatchExecutor {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| Budgets {
            request_bytes: TenantSemaphores::new(TENANT_BYTES_MAX),
            responses: ResponseBudget::new(ErrorCode::OutcomeUnknown),
        }))
    }

    pub async fn execute_batch(
        &self,
        cluster: &Cluster,
        batch: ParsedBatch,
        deadline: Instant,
    ) -> Result<Response, Problem> {
        let ParsedBatch { kind, tenant, body_bytes, is_minimal, commands_by_sale, sale_indexes } =
            batch;
        let budgets = &self.0[kind as usize];
        let byte_count = body_bytes + REQUEST_OVERHEAD_BYTES * sale_indexes.len();
        let _permit = (budgets.request_bytes.get_semaphore(&tenant))
            .try_acquire_many_owned(byte_count as u32)
            .map_err(|_| CallError::Overloaded)?;
        let priority_class = match kind {
            BatchKind::Orders => PriorityClass::BatchOrders,
            BatchKind::Payments => PriorityClass::BatchPayments,
        };
        let writer = Mutex::new(ResultWriter::new(kind, is_minimal, sale_indexes.len()));
        let calls = commands_by_sale.into_iter().map(async |(target, commands)| {
            let mut ranges = Vec::with_capacity(commands.len());
            let write_result = |result: Result<Reply, CallError>| {
                ranges.push(match result {
                    Ok(reply) => writer.lock().write_reply(&reply),
                    Err(error) => writer.lock().write_problem(&error.into()),
                });
            };
            cluster.call_batch(&target, commands, priority_class, deadline, write_result).await;
            ranges.into_iter()
        });
        let mut ranges_by_sale = join_all(calls).await;

        let mut writer = writer.into_inner();
        let ranges = Vec::from_iter(sale_indexes.into_iter().map(|sale_index| match sale_index {
            Ok(index) => ranges_by_sale[index].next().expect("each command has a result"),
            Err(problem) => writer.write_problem(&problem),
        }));
        let content_type = const { HeaderValue::from_static("application/json") };
        let mut response = build_response(StatusCode::OK, content_type, writer.finish_body(ranges));
        if is_minimal {
            let name = const { HeaderName::from_static("preference-applied") };
            response = add_headers(response, [(name, "return=minimal")]);
        }
        budgets.responses.charge_response(&tenant, response)
    }
}
