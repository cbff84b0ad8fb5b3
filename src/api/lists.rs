//! Paging, filters and rendering for the lists that are read from SQL, which may lag or be down.

use hyper::StatusCode;
use serde::{Deserialize, Serialize};

use super::{
    http::{
        problem::Problem,
        response::{Response, build_json_response},
    },
    request_context::RequestContext,
    state::ApiState,
};
use crate::{
    cluster::{CallError, PriorityClass, Target},
    domain::{
        BuyerId, Command, DrawCommand, ItemId, ItemKey, ItemKind, Timestamp, ValidationError,
    },
    projection::{Cursor, ItemRowFilter, ListPage, PageRequest},
    wire::{Text, common::List},
};

const PAGE_SIZE_DEFAULT: usize = 100;
pub const PAGE_SIZE_MAX: usize = 1000;

/// The query parameters of all lists.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Query {
    limit: Option<usize>,
    after: Option<Text<Cursor>>,
    from: Option<String>,
    to: Option<String>,
    sale: Option<Text<ItemId>>,
    user: Option<Text<BuyerId>>,
    status: Option<String>,
    outcome: Option<String>,
    settled: Option<bool>,
    archived: Option<bool>,
}

/// Each list validates `status` and `outcome` against its own values.
pub struct ListFilters {
    pub sale: Option<ItemId>,
    /// `user`, or else the buyer that the caller acts for.
    pub buyer: Option<BuyerId>,
    pub status: Option<String>,
    pub outcome: Option<String>,
    pub settled: Option<bool>,
    pub includes_archived: bool,
}

impl ListFilters {
    pub fn into_item_row_filter(
        self,
        item: &ItemKey,
        statuses: &[&'static str],
    ) -> Result<ItemRowFilter, ValidationError> {
        let status = parse_choice("status", self.status, statuses)?;
        Ok(ItemRowFilter { item: item.id.clone(), buyer: self.buyer, status })
    }
}

/// Rejects a filter that is not in `supported_filters`: if it were ignored, the client would
/// treat an unfiltered list as filtered.
pub fn parse_list_query(
    request: &RequestContext<'_>,
    supported_filters: &[&str],
) -> Result<(PageRequest, ListFilters), ValidationError> {
    let Query { limit, after, from, to, sale, user, status, outcome, settled, archived } =
        request.parse_query()?;
    for (name, is_set) in [
        ("sale", sale.is_some()),
        ("user", user.is_some()),
        ("status", status.is_some()),
        ("outcome", outcome.is_some()),
        ("settled", settled.is_some()),
        ("archived", archived.is_some()),
    ] {
        if is_set && !supported_filters.contains(&name) {
            return Err(ValidationError::new("is not a filter of this list").for_field(name));
        }
    }
    let page = PageRequest {
        tenant: request.caller.tenant.clone(),
        limit: validate_page_size(limit.unwrap_or(PAGE_SIZE_DEFAULT))?,
        after: after.map(|Text(cursor)| cursor),
        from: parse_time("from", from.as_deref())?,
        to: parse_time("to", to.as_deref())?,
    };
    let sale = sale.map(|Text(sale)| sale);
    let buyer = user.map(|Text(buyer)| buyer).or_else(|| request.caller.buyer.clone());
    let includes_archived = archived.unwrap_or(false);
    Ok((page, ListFilters { sale, buyer, status, outcome, settled, includes_archived }))
}

/// For a list that has no filters.
pub fn parse_page_request(request: &RequestContext<'_>) -> Result<PageRequest, ValidationError> {
    parse_list_query(request, &[]).map(|(page, _)| page)
}

pub fn validate_page_size(limit: usize) -> Result<usize, ValidationError> {
    ValidationError::check_range("limit", limit, 1..=PAGE_SIZE_MAX)
}

fn parse_time(name: &str, text: Option<&str>) -> Result<Option<Timestamp>, ValidationError> {
    let parse = |text: &str| match text.parse::<Timestamp>() {
        Err(_) if text.contains(' ') => {
            Err(ValidationError::new("is not a time; in a URL, write `+` as `%2B`"))
        }
        parsed => parsed,
    };
    text.map(parse).transpose().map_err(|error| error.for_field(name))
}

pub fn parse_choice(
    name: &str,
    value: Option<String>,
    choices: &[&'static str],
) -> Result<Option<&'static str>, ValidationError> {
    let Some(value) = value else { return Ok(None) };
    let choice = choices.iter().copied().find(|choice| *choice == value);
    choice.map(Some).ok_or_else(|| make_choice_error(name, choices))
}

pub fn make_choice_error(name: &str, choices: &[&str]) -> ValidationError {
    ValidationError::new(format!("must be one of {}", choices.join(", "))).for_field(name)
}

pub fn render_page<'a, Row, WireRow: Serialize>(
    page: &'a ListPage<Row>,
    to_wire_row: impl Fn(&'a Row) -> WireRow,
) -> Response {
    let data = page.items.iter().map(to_wire_row).collect();
    let next = page.next.as_ref().map(Cursor::to_string);
    build_json_response(StatusCode::OK, &List { data, next })
}

/// If `page` is empty, queries the actor: SQL cannot distinguish an item that does not exist from
/// one that is not projected yet.
pub async fn check_item_exists<Row>(
    state: &ApiState,
    request: &RequestContext<'_>,
    item: &ItemKey,
    page: &ListPage<Row>,
) -> Result<(), Problem> {
    if !page.items.is_empty() {
        return Ok(());
    }
    let command = match item.kind {
        ItemKind::Sale => Command::GetSale,
        ItemKind::Draw => Command::Draw(DrawCommand::Get),
    };
    let target = Target::Item(item.clone());
    let result =
        state.cluster.call_item(target, command, PriorityClass::Reads, request.deadline).await;
    if let Err(CallError::Rejected(rejection)) = result {
        return Err(rejection.into());
    }
    Ok(())
}
