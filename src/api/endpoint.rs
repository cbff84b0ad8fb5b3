//! The types of an endpoint table: route, access level, handler and OpenAPI operation.

use futures_util::future::BoxFuture;
use hyper::Method;
use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::{
    batch::ParsedBatch,
    commands::CommandResult,
    credentials::Access,
    http::{problem::Problem, response::Response},
    request_context::RequestContext,
    state::ApiState,
};

pub struct Endpoint {
    pub method: Method,
    pub path: &'static str,
    pub access: Access,
    pub handler: Handler,
    /// `None` omits the endpoint from the OpenAPI document.
    pub operation: Option<Operation>,
}

pub type HandlerResult = Result<Response, Problem>;

/// Boxed, so that these rare and large futures do not enlarge the future of every order.
type AsyncHandler =
    for<'a> fn(&'a ApiState, &'a RequestContext<'a>) -> BoxFuture<'a, HandlerResult>;

#[derive(Clone, Copy)]
pub enum Handler {
    /// Builds a command for an actor, whose reply becomes the response. No future is boxed.
    Command(fn(&RequestContext<'_>) -> CommandResult),
    /// Builds a command for each of a batch's requests.
    Batch(fn(&RequestContext<'_>) -> Result<ParsedBatch, Problem>),
    /// Reads a page from SQL. It is cancelled at the request's deadline, its response is charged
    /// to a budget, and its operation also has the paging parameters.
    List(AsyncHandler),
    Async(AsyncHandler),
    Sync(fn(&ApiState, &RequestContext<'_>) -> HandlerResult),
}

type SchemaFactory = fn(&mut SchemaGenerator) -> Schema;

/// An endpoint's entry in the OpenAPI document. It does not affect request handling.
#[derive(Clone, Copy)]
pub struct Operation {
    /// The `operationId`. Generated clients name their methods after it, so it must not change.
    pub id: &'static str,
    pub summary: &'static str,
    pub body_schema: Option<SchemaFactory>,
    /// The body fields that a `PUT` requires.
    pub required_fields: &'static [&'static str],
    /// `None` for 204.
    pub response_schema: Option<SchemaFactory>,
    /// Header and query parameters. A `!` prefix marks a required one.
    pub parameters: &'static [&'static str],
    pub has_created_status: bool,
}

impl Operation {
    pub const fn new<ResponseBody: JsonSchema>(id: &'static str, summary: &'static str) -> Self {
        let response_schema: SchemaFactory = SchemaGenerator::subschema_for::<ResponseBody>;
        Self { response_schema: Some(response_schema), ..Self::without_content(id, summary) }
    }

    pub const fn without_content(id: &'static str, summary: &'static str) -> Self {
        Self {
            id,
            summary,
            body_schema: None,
            required_fields: &[],
            response_schema: None,
            parameters: &[],
            has_created_status: false,
        }
    }

    pub const fn with_body<RequestBody: JsonSchema>(self) -> Self {
        Self { body_schema: Some(SchemaGenerator::subschema_for::<RequestBody>), ..self }
    }

    pub const fn with_required_fields(self, required_fields: &'static [&'static str]) -> Self {
        Self { required_fields, ..self }
    }

    pub const fn with_parameters(self, parameters: &'static [&'static str]) -> Self {
        Self { parameters, ..self }
    }

    /// Documents 201 for the first request, and 200 for a retry.
    pub const fn with_created_status(self) -> Self {
        Self { has_created_status: true, ..self }
    }
}
