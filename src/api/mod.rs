//! The HTTP API.
//!
//! `service` finds a request's endpoint, authorizes the request, reads its body and calls the
//! endpoint's handler. Each layer imports only the layers below it:
//!
//! 1. `service`, `metrics_service`: what a listener serves.
//! 2. `routes`, `router`, `openapi`, `http_metrics`: built from all endpoint tables.
//! 3. `resources`: one file per resource, with its endpoint table, handlers and list filters.
//! 4. `endpoint`, `state`, `request_context`, `commands`, `lists`: shared by the resources.
//! 5. `credentials`: authentication and authorization.
//! 6. `http`: connections, bodies, CORS and problem responses.

mod batch;
mod commands;
mod credentials;
mod endpoint;
mod http;
mod http_metrics;
mod lists;
mod metrics_service;
mod openapi;
mod request_context;
mod resources;
mod router;
mod routes;
mod service;
mod state;

pub use self::{
    credentials::{Claims, JwksSettings, Role, TenantSettings, TokenRole},
    http::{listener::Listener, service::Service},
    metrics_service::MetricsService,
    routes::list_routes,
    service::Api,
};
