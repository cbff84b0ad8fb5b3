//! The RPC server of a link. Requests go only to this node's actors and are never forwarded again,
//! so they cannot loop.

use std::{convert::Infallible, pin::pin, sync::Arc};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::{
    FutureExt, SinkExt, StreamExt,
    stream::{self, FuturesUnordered},
};
use tokio::time::timeout;

use super::{
    message::{
        Hello, LINK_TIMEOUT, NodeReport, REPORT_INTERVAL, RpcRequest, ServerMessage,
        receive_message, wrap_channel,
    },
    network::Channel,
    routing_table::RoutingTable,
    service::Cluster,
};
use crate::event_log::encode_message;

/// The link closes after this many reports without a message from the client: 80 s when idle, and
/// more than any burst of state changes.
const REPORTS_WITHOUT_MESSAGE_MAX: u32 = 200;

impl Cluster {
    /// Serves an authenticated node's requests until the link fails.
    pub async fn serve_link(&self, channel: Box<dyn Channel>) {
        let Err(error) = self.serve_requests(channel).await;
        tracing::debug!(%error, "a link from another node has ended");
    }

    async fn serve_requests(&self, channel: Box<dyn Channel>) -> Result<Infallible> {
        let mut frames = wrap_channel(channel);
        let Hello { address } = timeout(LINK_TIMEOUT, receive_message(&mut frames)).await??;
        let _connection_guard = InboundConnectionGuard::new(self, address.into());

        let next_report = async |last_report| {
            let report = self.wait_for_report(last_report).await;
            Some((report, Some(report)))
        };
        let mut reports = pin!(stream::unfold(None, next_report));
        let mut replies = FuturesUnordered::new();
        let mut needs_flush = false;
        let mut reports_since_message = 0;
        loop {
            let message = tokio::select! {
                biased;
                Some(report) = reports.next() => {
                    reports_since_message += 1;
                    ensure!(
                        reports_since_message < REPORTS_WITHOUT_MESSAGE_MAX,
                        "the other node has stopped sending"
                    );
                    ServerMessage::Report { report: Box::new(report), clock: self.started_at.elapsed() }
                }
                Some(reply) = replies.next() => reply,
                // Flushes only when no further reply is ready, so that replies are batched.
                () = async {}, if needs_flush => {
                    timeout(LINK_TIMEOUT, SinkExt::<Bytes>::flush(&mut frames)).await??;
                    needs_flush = false;
                    continue;
                }
                request = receive_message(&mut frames) => {
                    reports_since_message = 0;
                    let Some(request) = request? else { continue };
                    let RpcRequest { id, target, command, priority_class, deadline } = request;
                    let deadline = self.started_at + deadline;
                    let reply = self.authority.call_item(target, command, priority_class, deadline);
                    replies.push(reply.map(move |result| ServerMessage::Reply { id, result }));
                    continue;
                }
            };
            timeout(LINK_TIMEOUT, frames.feed(encode_message(&message))).await??;
            needs_flush = true;
        }
    }

    async fn wait_for_report(&self, last_report: Option<NodeReport>) -> NodeReport {
        let changed = self.routing_table.wait_until(|table| Some(table.own_report) != last_report);
        timeout(REPORT_INTERVAL, changed).await.ok();
        self.routing_table.read_value(|table| table.own_report)
    }
}

/// While this guard exists, this node maintains a link back to `address`.
struct InboundConnectionGuard<'a> {
    cluster: &'a Cluster,
    address: Arc<str>,
}

impl<'a> InboundConnectionGuard<'a> {
    fn new(cluster: &'a Cluster, address: Arc<str>) -> Self {
        cluster.routing_table.update_value(|table| {
            *table.inbound_link_counts.entry(Arc::clone(&address)).or_default() += 1
        });
        Self { cluster, address }
    }
}

impl Drop for InboundConnectionGuard<'_> {
    fn drop(&mut self) {
        self.cluster.routing_table.update_value(|RoutingTable { inbound_link_counts, .. }| {
            inbound_link_counts
                .entry(Arc::clone(&self.address))
                .and_modify(|link_count| *link_count -= 1);
            inbound_link_counts.retain(|_, link_count| *link_count > 0);
        });
    }
}
