//! The cluster overview, and inbound links from other nodes.

use std::{sync::Arc, time::Duration};

use hyper::{Method, StatusCode, upgrade::OnUpgrade};

use crate::{
    api::{
        credentials::Access,
        endpoint::{Endpoint, Handler, HandlerResult, Operation},
        http::{
            problem::{ErrorCode, Problem},
            response::{Response, build_json_response},
        },
        request_context::RequestContext,
        state::ApiState,
    },
    cluster::{ClusterOverview, LINK_PATH},
    event_log::{Partition, PerPartition},
    projection::{ProjectionStore, run_with_timeout},
    wire,
};

const DATABASE_TIMEOUT: Duration = Duration::from_secs(1);

pub static ENDPOINTS: &[Endpoint] = &[
    Endpoint {
        method: Method::GET,
        path: "/v1/cluster",
        access: Access::Admin,
        handler: Handler::Async(|state, request| Box::pin(get_cluster(state, request))),
        operation: Some(Operation::new::<wire::cluster::Cluster>(
            "get_the_cluster",
            "Get the cluster",
        )),
    },
    // The handler authenticates the node.
    Endpoint {
        method: Method::GET,
        path: LINK_PATH,
        access: Access::Anyone,
        handler: Handler::Sync(accept_link),
        operation: None,
    },
];

async fn get_cluster(state: &ApiState, _: &RequestContext<'_>) -> HandlerResult {
    // If the database is down, only the lag is unknown.
    let log_identity =
        run_with_timeout(DATABASE_TIMEOUT, state.database.read_log_identity()).await.ok();
    let projected_offsets = log_identity.map(|identity| {
        identity.map_or_else(PerPartition::default, |identity| identity.get_next_offsets())
    });
    let log_ends = *state.log_ends.lock();
    let ClusterOverview { nodes, leaders, assignees, format_version } =
        state.cluster.get_overview();

    let describe_partition = |partition: Partition| wire::cluster::Partition {
        partition: partition.get_number(),
        leader: leaders[partition].as_deref(),
        assigned_to: assignees[partition].as_deref(),
        records: log_ends[partition],
        lag: log_ends[partition]
            .zip(projected_offsets)
            .map(|(end, offsets)| end.saturating_sub(offsets[partition])),
    };
    let partitions = Vec::from(Partition::list_all().map(describe_partition));
    let nodes = nodes.iter().map(|node| wire::cluster::Node {
        address: &node.address,
        state: match (node.is_reachable, node.is_leaving) {
            (false, _) => "unreachable",
            (true, true) => "leaving",
            (true, false) => "up",
        },
        leads: partitions
            .iter()
            .filter(|partition| partition.leader == Some(&node.address))
            .count(),
    });
    let overview = wire::cluster::Cluster {
        node: state.cluster.get_address(),
        format_version,
        nodes: nodes.collect(),
        partitions: &partitions,
        lag: partitions.iter().map(|partition| partition.lag).sum(),
    };
    Ok(build_json_response(StatusCode::OK, &overview))
}

fn accept_link(state: &ApiState, request: &RequestContext<'_>) -> HandlerResult {
    let upgrade_request =
        state.tls.check_upgrade_request(&request.head.headers).map_err(make_link_error)?;
    let on_upgrade = request.head.extensions.get::<OnUpgrade>().cloned();
    let on_upgrade =
        on_upgrade.ok_or(Problem::new(ErrorCode::Malformed, "a link needs HTTP/1.1"))?;
    let cluster = Arc::clone(&state.cluster);
    let headers = upgrade_request.make_response_headers();
    tokio::spawn(async move {
        match upgrade_request.accept_link(on_upgrade).await {
            Ok(channel) => cluster.serve_link(channel).await,
            Err(error) => tracing::warn!(%error, "a link from another node was rejected"),
        }
    });
    let mut response = Response::default();
    *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
    *response.headers_mut() = headers;
    Ok(response)
}

fn make_link_error(status: StatusCode) -> Problem {
    match status {
        StatusCode::UNAUTHORIZED => {
            Problem::new_unauthenticated("only a node of this cluster may link")
        }
        StatusCode::FORBIDDEN => Problem::new(
            ErrorCode::Forbidden,
            "this node supports none of the offered link protocols",
        ),
        _ => Problem::new(ErrorCode::Overloaded, "too many links are being set up"),
    }
}
