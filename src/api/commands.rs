//! Sends a command to its actor, and renders the reply as a response.

use hyper::{
    StatusCode,
    header::{CACHE_CONTROL, VARY},
};

use super::{
    credentials::{Caller, Role, make_missing_credential_error},
    http::{
        problem::Problem,
        response::{Response, add_headers, build_json_response},
        response_body::CHUNK_BYTES,
        response_budget::ResponseBudget,
    },
    request_context::RequestContext,
};
use crate::{
    cluster::{CallError, Cluster, PriorityClass, Target},
    domain::{Command, DrawCommand, ItemKey, OrderAction, Reply, ReplyView},
    wire::{
        common::List,
        draw::{Codes, Draw, Revocation},
        draw_result::DrawResult,
        entry::Entry,
        order::{Order, OrderDetail, PaymentResult},
        sale::Sale,
    },
};

const ROW_BYTES_ESTIMATE: usize = 320;
const CODES_PER_ROW: usize = 16;

pub type RoutedCommand = (Target, Command);
pub type CommandResult = Result<RoutedCommand, Problem>;

/// The returned future does not borrow `request`, so the caller can drop that before awaiting.
pub fn execute_command<'a>(
    cluster: &'a Cluster,
    budget: &'a ResponseBudget,
    (target, command): RoutedCommand,
    request: &RequestContext<'_>,
) -> impl Future<Output = Result<Response, Problem>> + use<'a> {
    let priority_class = get_priority_class(&command, &request.caller);
    let role = request.caller.role;
    let deadline = request.deadline;
    let tenant = request.caller.tenant.clone();
    let creates_resource = command.creates_item() || requests_units(&command);
    let pending_reply = cluster.call_item(target, command, priority_class, deadline);
    async move {
        let reply = check_visibility(pending_reply.await, role)?;
        let status = if creates_resource && reply.has_changed {
            StatusCode::CREATED
        } else {
            StatusCode::OK
        };
        let serialize = || render_reply(status, &reply, role);
        let estimated_bytes = estimate_response_bytes(&reply.view);
        if estimated_bytes <= CHUNK_BYTES {
            return budget.charge_response(&tenant, serialize());
        }
        Box::pin(budget.serialize_response(&tenant, estimated_bytes, deadline, serialize)).await
    }
}

/// Reads a sale, and renders it unless its response would be large.
pub async fn read_small_sale(
    cluster: &Cluster,
    budget: &ResponseBudget,
    sale: ItemKey,
    request: &RequestContext<'_>,
) -> Result<Option<Response>, Problem> {
    let Caller { role, tenant, .. } = &request.caller;
    let priority_class = get_priority_class(&Command::GetSale, &request.caller);
    let result = cluster
        .call_item(Target::Item(sale), Command::GetSale, priority_class, request.deadline)
        .await;
    let reply = check_visibility(result, *role)?;
    let is_small = estimate_response_bytes(&reply.view) <= CHUNK_BYTES;
    is_small
        .then(|| budget.charge_response(tenant, render_reply(StatusCode::OK, &reply, *role)))
        .transpose()
}

fn estimate_response_bytes(view: &ReplyView) -> usize {
    count_rows(view) * ROW_BYTES_ESTIMATE
}

fn count_rows(view: &ReplyView) -> usize {
    match view {
        ReplyView::Sale(sale) => sale.settings.variants.len() + sale.settings.groups.len(),
        ReplyView::Draw(draw) => draw.counters.len(),
        ReplyView::Orders { orders, .. } => orders.iter().map(|order| order.lines.len()).sum(),
        ReplyView::Order(detail) | ReplyView::Payment(_, detail) => {
            detail.payments.len() + detail.refunds.len() + detail.order.lines.len()
        }
        ReplyView::Codes { generated_codes, .. } => generated_codes.len() / CODES_PER_ROW,
        ReplyView::Placed(_)
        | ReplyView::Entry { .. }
        | ReplyView::Revocation { .. }
        | ReplyView::Result(_)
        | ReplyView::Deleted
        | ReplyView::Batch(_) => 1,
    }
}

fn requests_units(command: &Command) -> bool {
    matches!(
        command,
        Command::PlaceOrder(_) | Command::EnterWaitlist(_) | Command::Draw(DrawCommand::Redeem(_))
    )
}

fn is_cancellation(command: &Command) -> bool {
    matches!(
        command,
        Command::ActOnOrder { action: OrderAction::Cancel { .. }, .. }
            | Command::ActOnEntry { should_leave: true, .. }
    )
}

pub fn get_priority_class(command: &Command, caller: &Caller) -> PriorityClass {
    let is_for_buyer = caller.buyer.is_some();
    if requests_units(command) {
        PriorityClass::Buyer
    } else if caller.role == Role::Anonymous {
        PriorityClass::Public
    } else if is_for_buyer && is_cancellation(command) {
        PriorityClass::Cancels
    } else if !command.is_read_only() {
        PriorityClass::Merchant
    } else if is_for_buyer {
        PriorityClass::Buyer
    } else {
        PriorityClass::Reads
    }
}

/// An anonymous caller gets the same 401 for a private sale as for an unknown one.
#[inline]
fn check_visibility(result: Result<Reply, CallError>, role: Role) -> Result<Reply, Problem> {
    match result {
        _ if role != Role::Anonymous => Ok(result?),
        Ok(reply) if matches!(&reply.view, ReplyView::Sale(sale) if sale.settings.public) => {
            Ok(reply)
        }
        Ok(_) | Err(CallError::Rejected(_)) => Err(make_missing_credential_error()),
        Err(error) => Err(error.into()),
    }
}

fn render_reply(status: StatusCode, reply: &Reply, role: Role) -> Response {
    let Reply { item, view, .. } = reply;
    match view {
        ReplyView::Sale(view) if role == Role::Anonymous => add_headers(
            build_json_response(status, &Sale::new(item, view)),
            [(CACHE_CONTROL, "public, max-age=1"), (VARY, "Origin")],
        ),
        ReplyView::Sale(view) => build_json_response(status, &Sale::new(item, view)),
        ReplyView::Placed(order) => build_json_response(status, &Order::new(item, order)),
        ReplyView::Order(detail) => build_json_response(status, &OrderDetail::new(item, detail)),
        ReplyView::Orders { orders, has_more } => {
            let data = orders.iter().map(|order| Order::new(item, order)).collect();
            let next = orders.last().filter(|_| *has_more).map(|last| last.order_no.to_string());
            build_json_response(status, &List { data, next })
        }
        ReplyView::Payment(payment, detail) => {
            build_json_response(status, &PaymentResult::new(reply, payment, detail))
        }
        ReplyView::Entry { entry, position } => {
            build_json_response(status, &Entry::new(item, entry, *position))
        }
        ReplyView::Draw(view) => build_json_response(status, &Draw::new(item, view, role.is_key())),
        ReplyView::Codes { added_count, duplicate_count, generated_codes } => {
            let codes =
                Codes { added: *added_count, duplicates: *duplicate_count, codes: generated_codes };
            build_json_response(status, &codes)
        }
        &ReplyView::Revocation {
            revoked_count: revoked,
            used_count: used,
            unknown_count: unknown,
        } => build_json_response(status, &Revocation { revoked, used, unknown }),
        ReplyView::Batch(_) => unreachable!("`execute_batch` renders a batch's results"),
        ReplyView::Deleted => {
            let mut response = Response::default();
            *response.status_mut() = StatusCode::NO_CONTENT;
            response
        }
        ReplyView::Result(result) => build_json_response(status, &DrawResult::new(item, result)),
    }
}
