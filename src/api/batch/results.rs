//! Serializes a batch's results as they arrive, counts their outcomes, and puts them in order.

use std::ops::Range;

use hyper::StatusCode;
use metrics::counter;
use serde::Serialize;

use super::parse::BatchKind;
use crate::{
    api::http::problem::{ErrorCode, Problem},
    domain::{Reply, ReplyView},
    wire::{
        batch::{BatchResult, MinimalOrder, MinimalPayment, MinimalProblem},
        order::{Order, PaymentResult},
    },
};

/// Reached only by full results for large carts or products.
const RESPONSE_BYTES_MAX: usize = 16 << 20;

pub(super) struct ResultWriter {
    kind: BatchKind,
    is_minimal: bool,
    /// The results in arrival order. Each `write_` method returns its range in this.
    json: Vec<u8>,
    /// A batch has few distinct outcomes.
    outcome_counts: Vec<(&'static str, u64)>,
}

impl ResultWriter {
    pub fn new(kind: BatchKind, is_minimal: bool, result_count: usize) -> Self {
        let json = Vec::with_capacity(result_count * if is_minimal { 160 } else { 512 });
        Self { kind, is_minimal, json, outcome_counts: Vec::new() }
    }

    pub fn write_reply(&mut self, reply: &Reply) -> Range<usize> {
        if self.json.len() > RESPONSE_BYTES_MAX {
            let detail = "the response is over 16 MiB; send this request again, or use `Prefer: return=minimal`";
            return self.write_problem(&Problem::new(ErrorCode::OutcomeUnknown, detail));
        }
        let is_created = self.kind == BatchKind::Orders && reply.has_changed;
        let (status, outcome) =
            if is_created { (StatusCode::CREATED, "created") } else { (StatusCode::OK, "ok") };
        self.count_outcome(outcome);
        if let ReplyView::Placed(order) = &reply.view {
            match self.is_minimal {
                true => self.write_result(status, MinimalOrder::from(order), None),
                false => self.write_result(status, Order::new(&reply.item, order), None),
            }
        } else if let ReplyView::Payment(payment, detail) = &reply.view {
            let (outcome, reason) = (payment.get_outcome(), payment.refund_due.map(Into::into));
            match self.is_minimal {
                true => self.write_result(
                    status,
                    MinimalPayment { outcome, reason, repeat: !reply.has_changed },
                    None,
                ),
                false => {
                    self.write_result(status, PaymentResult::new(reply, payment, detail), None)
                }
            }
        } else {
            unreachable!("a batch has only orders or payments")
        }
    }

    pub fn write_problem(&mut self, problem: &Problem) -> Range<usize> {
        let (status, code) = (problem.code.get_status(), problem.code.into());
        let retry_after = problem.get_retry_after_seconds();
        self.count_outcome(code);
        match self.is_minimal {
            true => self.write_result(status, MinimalProblem { code }, retry_after),
            false => self.write_result(status, problem.to_body(), retry_after),
        }
    }

    fn write_result(
        &mut self,
        status: StatusCode,
        body: impl Serialize,
        retry_after: Option<u64>,
    ) -> Range<usize> {
        let start = self.json.len();
        let result = BatchResult { status: status.as_u16(), body, retry_after };
        serde_json::to_writer(&mut self.json, &result).expect("results always serialize to JSON");
        start..self.json.len()
    }

    fn count_outcome(&mut self, outcome: &'static str) {
        match self.outcome_counts.iter_mut().find(|(counted, _)| *counted == outcome) {
            Some((_, count)) => *count += 1,
            None => self.outcome_counts.push((outcome, 1)),
        }
    }

    pub fn finish_body(self, ranges: Vec<Range<usize>>) -> Vec<u8> {
        for (outcome, count) in self.outcome_counts {
            counter!("seckill_batch_results_total", "kind" => <&str>::from(self.kind), "outcome" => outcome)
                .increment(count);
        }
        let mut body = Vec::with_capacity(self.json.len() + ranges.len() + 16);
        body.extend(br#"{"results":["#);
        for range in ranges {
            body.extend_from_slice(&self.json[range]);
            body.push(b',');
        }
        body.pop_if(|byte| *byte == b',');
        body.extend(b"]}");
        body
    }
}
