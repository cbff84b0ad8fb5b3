//! Results of a prize draw: redeeming a code, dispensing the prize and reporting the outcome.

use hyper::Method;
use strum::VariantNames;

use crate::{
    api::{
        commands::CommandResult,
        credentials::Access,
        endpoint::{Endpoint, Handler, HandlerResult, Operation},
        http::problem::{ErrorCode, Problem},
        lists::{check_item_exists, parse_list_query, render_page},
        request_context::RequestContext,
        state::ApiState,
    },
    cluster::Target,
    domain::{
        Code, Command, DrawCommand, Redemption, ResourceKind, ResultAction, ResultNo, ResultStatus,
        ValidationError,
    },
    wire::{
        Id,
        body::EmptyBody,
        common::List,
        draw_result::{DrawResult, RedemptionRequest, ReportRequest},
    },
};

const LIST_FILTERS: &[&str] = &["user", "status"];

pub static ENDPOINTS: &[Endpoint] = &[
    Endpoint {
        method: Method::POST,
        path: "/v1/draws/{draw}/redemptions",
        access: Access::Redeem,
        handler: Handler::Command(redeem_code),
        operation: Some(
            Operation::new::<DrawResult>("redeem_code", "Redeem a code")
                .with_body::<RedemptionRequest>()
                .with_parameters(&["Seckill-User"])
                .with_created_status(),
        ),
    },
    Endpoint {
        method: Method::GET,
        path: "/v1/draws/{draw}/results",
        access: Access::Read,
        handler: Handler::List(|state, request| Box::pin(list_results(state, request))),
        operation: Some(
            Operation::new::<List<DrawResult>>("list_results", "List results")
                .with_parameters(LIST_FILTERS),
        ),
    },
    Endpoint {
        method: Method::GET,
        path: "/v1/results/{result_no}",
        access: Access::BuyersRead,
        handler: Handler::Command(get_result),
        operation: Some(
            Operation::new::<DrawResult>("get_result", "Get a result")
                .with_parameters(&["Seckill-User"]),
        ),
    },
    Endpoint {
        method: Method::POST,
        path: "/v1/results/{result_no}/dispense",
        access: Access::Dispense,
        handler: Handler::Command(dispense_prize),
        operation: Some(
            Operation::new::<DrawResult>("dispense_prize", "Dispense a prize")
                .with_parameters(&["Idempotency-Key"]),
        ),
    },
    Endpoint {
        method: Method::POST,
        path: "/v1/results/{result_no}/report",
        access: Access::Dispense,
        handler: Handler::Command(report_drop),
        operation: Some(
            Operation::new::<DrawResult>("report_drop", "Report a drop")
                .with_body::<ReportRequest>(),
        ),
    },
];

fn redeem_code(request: &RequestContext<'_>) -> CommandResult {
    let RedemptionRequest { code, machine } = request.parse_json()?;
    let machine = match (machine.map(|Id(id)| id), &request.caller.machine) {
        (Some(requested), Some(authenticated)) if requested != *authenticated => {
            return Err(Problem::new(
                ErrorCode::Forbidden,
                "`machine` must be the token's machine",
            ));
        }
        (requested, authenticated) => requested.or_else(|| authenticated.clone()),
    };
    let Id(code) = code.ok_or_else(|| ValidationError::new("is required").for_field("code"))?;
    let draw = request.parse_draw_key()?;
    let buyer = request.require_buyer()?;
    let redemption = Redemption { buyer, code: Code::parse(&draw, &code).ok(), machine };
    Ok((Target::Item(draw), Command::Draw(DrawCommand::Redeem(redemption))))
}

async fn list_results(state: &ApiState, request: &RequestContext<'_>) -> HandlerResult {
    let (page, filters) = parse_list_query(request, LIST_FILTERS)?;
    let draw = request.parse_draw_key()?;
    let filter = filters.into_item_row_filter(&draw, ResultStatus::VARIANTS)?;
    let results = state.database.list_results(&page, &filter).await?;
    check_item_exists(state, request, &draw, &results).await?;
    Ok(render_page(&results, |result| DrawResult::new(&draw.id, result)))
}

fn get_result(request: &RequestContext<'_>) -> CommandResult {
    route_to_result(request, ResultAction::Get)
}

fn dispense_prize(request: &RequestContext<'_>) -> CommandResult {
    request.parse_json::<EmptyBody>()?;
    route_to_result(request, ResultAction::Dispense { key: request.parse_idempotency_key()? })
}

fn report_drop(request: &RequestContext<'_>) -> CommandResult {
    let ReportRequest { ok } = request.parse_json()?;
    route_to_result(request, ResultAction::Report { ok })
}

fn route_to_result(request: &RequestContext<'_>, action: ResultAction) -> CommandResult {
    let result_no: ResultNo = request.parse_param(0, ResourceKind::Result)?;
    let caller = &request.caller;
    let command = DrawCommand::ActOnResult {
        result_no,
        buyer: caller.buyer.clone(),
        machine: caller.machine.clone(),
        action,
    };
    Ok((Target::ByNumber(caller.tenant.clone(), result_no.item_number), Command::Draw(command)))
}
