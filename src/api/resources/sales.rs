//! Sales, their stock and their stock ledger.

use hyper::Method;

use crate::{
    api::{
        commands::{CommandResult, execute_command, get_priority_class, read_small_sale},
        credentials::Access,
        endpoint::{Endpoint, Handler, HandlerResult, Operation},
        lists::{check_item_exists, parse_list_query, parse_page_request, render_page},
        request_context::RequestContext,
        state::ApiState,
    },
    cluster::Target,
    domain::{Command, ItemKey},
    wire::{
        Text,
        body::EmptyBody,
        common::List,
        sale::{LedgerRow, Sale, SaleRequest, StockChangeRequest},
    },
};

pub(super) const LIST_FILTERS: &[&str] = &["archived"];

pub static ENDPOINTS: &[Endpoint] = &[
    Endpoint {
        method: Method::GET,
        path: "/v1/sales",
        access: Access::Read,
        handler: Handler::List(|state, request| Box::pin(list_sales(state, request))),
        operation: Some(
            Operation::new::<List<Sale>>("list_sales", "List sales").with_parameters(LIST_FILTERS),
        ),
    },
    Endpoint {
        method: Method::PUT,
        path: "/v1/sales/{sale}",
        access: Access::Manage,
        handler: Handler::Command(create_sale),
        operation: Some(
            Operation::new::<Sale>("create_sale", "Create a sale")
                .with_body::<SaleRequest>()
                .with_required_fields(&["name", "price", "currency"])
                .with_created_status(),
        ),
    },
    Endpoint {
        method: Method::GET,
        path: "/v1/sales/{sale}",
        access: Access::Public,
        handler: Handler::Async(|state, request| Box::pin(get_sale(state, request))),
        operation: Some(
            Operation::new::<Sale>("get_sale", "Get a sale").with_parameters(&["tenant"]),
        ),
    },
    Endpoint {
        method: Method::PATCH,
        path: "/v1/sales/{sale}",
        access: Access::Manage,
        handler: Handler::Command(update_sale),
        operation: Some(
            Operation::new::<Sale>("edit_sale", "Edit a sale").with_body::<SaleRequest>(),
        ),
    },
    Endpoint {
        method: Method::DELETE,
        path: "/v1/sales/{sale}",
        access: Access::Manage,
        handler: Handler::Command(delete_sale),
        operation: Some(Operation::without_content("delete_sale", "Delete an unused sale")),
    },
    Endpoint {
        method: Method::POST,
        path: "/v1/sales/{sale}/stock",
        access: Access::Manage,
        handler: Handler::Command(change_stock),
        operation: Some(
            Operation::new::<Sale>("restock_sale", "Restock a sale")
                .with_body::<StockChangeRequest>()
                .with_parameters(&["!Idempotency-Key"]),
        ),
    },
    Endpoint {
        method: Method::GET,
        path: "/v1/sales/{sale}/ledger",
        access: Access::Read,
        handler: Handler::List(|state, request| Box::pin(list_ledger(state, request))),
        operation: Some(Operation::new::<List<LedgerRow>>(
            "list_stock_movements",
            "List stock movements",
        )),
    },
];

async fn list_sales(state: &ApiState, request: &RequestContext<'_>) -> HandlerResult {
    let (page, filters) = parse_list_query(request, LIST_FILTERS)?;
    let now = state.cluster.get_authority().get_time();
    let sales = state.database.list_sales(&page, filters.includes_archived, now).await?;
    Ok(render_page(&sales, |(id, view)| Sale::new(id, view)))
}

fn create_sale(request: &RequestContext<'_>) -> CommandResult {
    let sale = ItemKey::for_sale(request.caller.tenant.clone(), request.parse_new_id("sale id")?);
    let new_sale = request.parse_json::<SaleRequest>()?.into_new_sale()?;
    Ok((Target::Item(sale), Command::CreateSale(Box::new(new_sale))))
}

async fn get_sale(state: &ApiState, request: &RequestContext<'_>) -> HandlerResult {
    let sale = request.parse_sale_key()?;
    let key = (sale.clone(), get_priority_class(&Command::GetSale, &request.caller));
    let budget = state.get_response_budget(request);
    if !state.sale_reads.is_tracked(&key)
        && let Some(response) =
            read_small_sale(&state.cluster, budget, sale.clone(), request).await?
    {
        return Ok(response);
    }
    let command = (Target::Item(sale), Command::GetSale);
    state
        .sale_reads
        .read_resource(key, || execute_command(&state.cluster, budget, command, request))
        .await
}

fn delete_sale(request: &RequestContext<'_>) -> CommandResult {
    request.parse_json::<EmptyBody>()?;
    route_to_sale(request, Command::DeleteItem)
}

fn update_sale(request: &RequestContext<'_>) -> CommandResult {
    let patch = request.parse_json::<SaleRequest>()?.into_patch()?;
    route_to_sale(request, Command::UpdateSale(Box::new(patch)))
}

fn change_stock(request: &RequestContext<'_>) -> CommandResult {
    let key = request.require_idempotency_key()?;
    let stock_request = request.parse_json::<StockChangeRequest>()?.into_request(key);
    route_to_sale(request, Command::ChangeStock(stock_request.into()))
}

async fn list_ledger(state: &ApiState, request: &RequestContext<'_>) -> HandlerResult {
    let page = parse_page_request(request)?;
    let sale = request.parse_sale_key()?;
    let ledger = state.database.list_ledger(&page, &sale.id).await?;
    check_item_exists(state, request, &sale, &ledger).await?;
    Ok(render_page(&ledger, |row| LedgerRow {
        sequence: row.sequence,
        created_at: Text(row.created_at),
        cause: &row.cause,
        variant: row.variant.as_ref(),
        group: row.group.as_ref(),
        order_no: row.order_no.map(Text),
        reason: row.reason.as_deref(),
        quantity: row.quantity,
        delta: row.delta,
        balance: row.balance.into(),
    }))
}

pub(super) fn route_to_sale(request: &RequestContext<'_>, command: Command) -> CommandResult {
    Ok((Target::Item(request.parse_sale_key()?), command))
}
