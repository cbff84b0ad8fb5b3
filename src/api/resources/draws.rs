//! Prize draws, their stock and their codes.

use hyper::Method;

use super::sales::LIST_FILTERS;
use crate::{
    api::{
        commands::CommandResult,
        credentials::Access,
        endpoint::{Endpoint, Handler, HandlerResult, Operation},
        lists::{parse_list_query, render_page},
        request_context::RequestContext,
        state::ApiState,
    },
    cluster::Target,
    domain::{Command, DrawCommand, ItemKey, NewDraw},
    wire::{
        body::EmptyBody,
        common::List,
        draw::{
            Codes, CodesRequest, Draw, DrawRequest, DrawStockChangeRequest, Revocation,
            RevocationRequest,
        },
    },
};

pub static ENDPOINTS: &[Endpoint] = &[
    Endpoint {
        method: Method::GET,
        path: "/v1/draws",
        access: Access::Read,
        handler: Handler::List(|state, request| Box::pin(list_draws(state, request))),
        operation: Some(
            Operation::new::<List<Draw>>("list_draws", "List draws").with_parameters(LIST_FILTERS),
        ),
    },
    Endpoint {
        method: Method::PUT,
        path: "/v1/draws/{draw}",
        access: Access::Manage,
        handler: Handler::Command(create_draw),
        operation: Some(
            Operation::new::<Draw>("create_draw", "Create a draw")
                .with_body::<DrawRequest>()
                .with_required_fields(&["name", "slots"])
                .with_created_status(),
        ),
    },
    Endpoint {
        method: Method::GET,
        path: "/v1/draws/{draw}",
        access: Access::BuyersRead,
        handler: Handler::Command(get_draw),
        operation: Some(Operation::new::<Draw>("get_draw", "Get a draw")),
    },
    Endpoint {
        method: Method::PATCH,
        path: "/v1/draws/{draw}",
        access: Access::Manage,
        handler: Handler::Command(update_draw),
        operation: Some(
            Operation::new::<Draw>("edit_draw", "Edit a draw").with_body::<DrawRequest>(),
        ),
    },
    Endpoint {
        method: Method::POST,
        path: "/v1/draws/{draw}/stock",
        access: Access::Manage,
        handler: Handler::Command(change_stock),
        operation: Some(
            Operation::new::<Draw>("restock_draw", "Restock a draw")
                .with_body::<DrawStockChangeRequest>()
                .with_parameters(&["!Idempotency-Key"]),
        ),
    },
    Endpoint {
        method: Method::POST,
        path: "/v1/draws/{draw}/codes",
        access: Access::Manage,
        handler: Handler::Command(add_codes),
        operation: Some(
            Operation::new::<Codes>("add_codes", "Add codes")
                .with_body::<CodesRequest>()
                .with_parameters(&["Idempotency-Key"]),
        ),
    },
    Endpoint {
        method: Method::POST,
        path: "/v1/draws/{draw}/codes/revoke",
        access: Access::Manage,
        handler: Handler::Command(revoke_codes),
        operation: Some(
            Operation::new::<Revocation>("revoke_codes", "Revoke codes")
                .with_body::<RevocationRequest>(),
        ),
    },
    Endpoint {
        method: Method::DELETE,
        path: "/v1/draws/{draw}",
        access: Access::Manage,
        handler: Handler::Command(delete_draw),
        operation: Some(Operation::without_content("delete_draw", "Delete an unused draw")),
    },
];

async fn list_draws(state: &ApiState, request: &RequestContext<'_>) -> HandlerResult {
    let (page, filters) = parse_list_query(request, LIST_FILTERS)?;
    let now = state.cluster.get_authority().get_time();
    let draws = state.database.list_draws(&page, filters.includes_archived, now).await?;
    Ok(render_page(&draws, |(id, view)| Draw::new(id, view, true)))
}

fn create_draw(request: &RequestContext<'_>) -> CommandResult {
    let draw = ItemKey::for_draw(request.caller.tenant.clone(), request.parse_new_id("draw id")?);
    let new_draw = NewDraw::new(request.parse_json::<DrawRequest>()?.into())?;
    Ok((Target::Item(draw), Command::Draw(DrawCommand::Create(new_draw.into()))))
}

fn get_draw(request: &RequestContext<'_>) -> CommandResult {
    route_to_draw(request, DrawCommand::Get)
}

fn update_draw(request: &RequestContext<'_>) -> CommandResult {
    let patch = request.parse_json::<DrawRequest>()?.into();
    route_to_draw(request, DrawCommand::Update(Box::new(patch)))
}

fn change_stock(request: &RequestContext<'_>) -> CommandResult {
    let body = request.parse_json::<DrawStockChangeRequest>()?;
    let stock_request = body.into_request(request.require_idempotency_key()?);
    Ok((Target::Item(request.parse_draw_key()?), Command::ChangeStock(stock_request.into())))
}

fn add_codes(request: &RequestContext<'_>) -> CommandResult {
    let body = request.parse_json::<CodesRequest>()?;
    let draw = request.parse_draw_key()?;
    let command = body.into_command(&draw, request.parse_idempotency_key()?)?;
    Ok((Target::Item(draw), Command::Draw(command)))
}

fn revoke_codes(request: &RequestContext<'_>) -> CommandResult {
    let body = request.parse_json::<RevocationRequest>()?;
    route_to_draw(request, body.into_command(&request.parse_draw_key()?)?)
}

fn delete_draw(request: &RequestContext<'_>) -> CommandResult {
    request.parse_json::<EmptyBody>()?;
    Ok((Target::Item(request.parse_draw_key()?), Command::DeleteItem))
}

fn route_to_draw(request: &RequestContext<'_>, command: DrawCommand) -> CommandResult {
    Ok((Target::Item(request.parse_draw_key()?), Command::Draw(command)))
}
