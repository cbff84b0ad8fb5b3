//! The request pipeline: CORS, routing, authorization, the body, the handler and metrics.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use hyper::{
    Request,
    body::{Body, Incoming},
    header::{EXPECT, HeaderValue},
};
use metrics_exporter_prometheus::PrometheusHandle;
use parking_lot::Mutex;
use secrecy::SecretString;
use tokio::time::{Instant, timeout_at};

use super::{
    batch::BatchExecutor,
    commands::execute_command,
    credentials::{Authorization, Authorizer, TenantSettings},
    endpoint::{Endpoint, Handler},
    http::{
        cors::Cors,
        headers::check_head_size,
        problem::{ErrorCode, Problem},
        read_coalescer::ReadCoalescer,
        request_body::{BodyReader, RequestBody, drain_or_close},
        response::Response,
        response_budget::ResponseBudget,
        service::{RESPONSE_TIMEOUT, Service},
    },
    http_metrics::HttpMetrics,
    request_context::RequestContext,
    router::Router,
    state::ApiState,
};
use crate::{
    cluster::{Cluster, TlsTransport},
    domain::TenantId,
    event_log::{Offset, PerPartition},
    outbox::{DeadLetterRetrier, Outbox},
    projection::{Database, DatabaseError},
};

pub struct Api {
    pub(super) state: ApiState,
    authorizer: Authorizer,
    cors: Cors,
    router: Router,
    /// Separate budgets, so that callers without a key cannot exhaust the one for a key's uploads.
    key_body_reader: BodyReader,
    other_body_reader: BodyReader,
    batch_executor: BatchExecutor,
    metrics: HttpMetrics,
}

/// Filled in while a request is handled, and used afterwards on success and on failure.
struct RequestProgress {
    endpoint_index: Option<usize>,
    origin: Option<HeaderValue>,
    tenant: Option<TenantId>,
    unread_body: Option<Incoming>,
    expects_continue: bool,
}

impl Api {
    pub fn new(
        cluster: Arc<Cluster>,
        tls: Arc<TlsTransport>,
        database: Database,
        admin_keys: Vec<SecretString>,
        tenants: &BTreeMap<TenantId, TenantSettings>,
        prometheus: PrometheusHandle,
    ) -> anyhow::Result<Self> {
        let rehearsal_tenants = tenants
            .iter()
            .filter(|(_, settings)| settings.is_for_rehearsals)
            .map(|(tenant, _)| tenant.clone());
        let allowed_origins = tenants.iter().flat_map(|(tenant, settings)| {
            settings.cors_origins.iter().map(|origin| (tenant.clone(), origin.clone()))
        });
        let state = ApiState {
            cluster,
            tls,
            database,
            rehearsal_tenants: rehearsal_tenants.collect(),
            dead_letter_retrier: OnceLock::new(),
            prometheus,
            write_response_budget: ResponseBudget::new(ErrorCode::OutcomeUnknown),
            key_read_response_budget: ResponseBudget::new(ErrorCode::Overloaded),
            other_read_response_budget: ResponseBudget::new(ErrorCode::Overloaded),
            sale_reads: ReadCoalescer::new(),
            is_started: AtomicBool::new(false),
            log_ends: Mutex::new(PerPartition::from_fn(|_| Some(0))),
        };
        Ok(Self {
            state,
            authorizer: Authorizer::new(admin_keys, tenants)?,
            cors: Cors::new(allowed_origins.collect()),
            router: Router::new(),
            key_body_reader: BodyReader::new(),
            other_body_reader: BodyReader::new(),
            batch_executor: BatchExecutor::new(),
            metrics: HttpMetrics::new(),
        })
    }

    pub fn set_outbox(&self, outbox: Arc<Outbox>) {
        self.state.dead_letter_retrier.set(DeadLetterRetrier::new(outbox)).ok();
    }

    pub fn set_started(&self) {
        self.state.is_started.store(true, Ordering::Release);
    }

    pub fn set_log_ends(&self, log_ends: PerPartition<Option<Offset>>) {
        *self.state.log_ends.lock() = log_ends;
    }

    async fn dispatch_request(
        &self,
        request: Request<Incoming>,
        progress: &mut RequestProgress,
        deadline: Instant,
    ) -> Result<Response, Problem> {
        // The block drops the request before the wait for the log, while it is in the CPU cache.
        let pending_response = {
            let (head, body) = request.into_parts();
            if !body.is_end_stream() {
                progress.unread_body = Some(body);
                progress.expects_continue = head.headers.contains_key(EXPECT);
            }
            if let Some(preflight_result) = self.cors.handle_preflight(&head) {
                return preflight_result;
            }
            let (endpoint_index, Endpoint { access, handler, .. }, params) =
                self.router.find_endpoint(&head.method, head.uri.path())?;
            progress.endpoint_index = Some(endpoint_index);
            check_head_size(&head)?;
            let caller = match self.authorizer.authorize_request(&head, *access)? {
                Authorization::Granted(caller) => caller,
                Authorization::UnverifiedToken(token, hash) => {
                    self.authorizer.authorize_token(token, hash, &head, *access, deadline).await?
                }
            };
            if progress.origin.is_some() {
                progress.tenant = Some(caller.tenant.clone());
            }
            let body_reader =
                if caller.role.is_key() { &self.key_body_reader } else { &self.other_body_reader };
            let body = match &mut progress.unread_body {
                Some(body) => body_reader.read_body(body, deadline).await?,
                None => RequestBody::default(),
            };
            progress.unread_body = None;
            let request =
                RequestContext { caller, params, head: &head, body: &body.bytes, deadline };
            let budget = self.state.get_response_budget(&request);
            match *handler {
                Handler::Command(build_command) => {
                    execute_command(&self.state.cluster, budget, build_command(&request)?, &request)
                }
                Handler::Batch(parse_batch) => {
                    let execution = Box::pin(self.batch_executor.execute_batch(
                        &self.state.cluster,
                        parse_batch(&request)?,
                        deadline,
                    ));
                    // Releases the budget for bodies, which all tenants share.
                    drop(body);
                    return execution.await;
                }
                Handler::List(list_rows) => {
                    let response = timeout_at(deadline, list_rows(&self.state, &request))
                        .await
                        .map_err(|_| DatabaseError::new_timeout())??;
                    return budget.charge_response(&request.caller.tenant, response);
                }
                Handler::Async(handle) => return handle(&self.state, &request).await,
                Handler::Sync(handle) => return handle(&self.state, &request),
            }
        };
        pending_response.await
    }
}

impl Service for Api {
    async fn handle_request(&self, request: Request<Incoming>, arrived_at: Instant) -> Response {
        let mut progress = RequestProgress {
            endpoint_index: None,
            origin: self.cors.get_origin(&request),
            tenant: None,
            unread_body: None,
            expects_continue: false,
        };
        let deadline = arrived_at + RESPONSE_TIMEOUT;
        let outcome = self.dispatch_request(request, &mut progress, deadline).await;
        self.metrics.record_request(progress.endpoint_index, &outcome, arrived_at.elapsed());
        let mut response = outcome.unwrap_or_else(Problem::into_response);
        if let Some(origin) = progress.origin {
            self.cors.add_cors_headers(&mut response, origin, progress.tenant.as_ref());
        }
        if let Some(body) = progress.unread_body {
            Box::pin(drain_or_close(body, progress.expects_continue, &mut response, deadline))
                .await;
        }
        response
    }
}
