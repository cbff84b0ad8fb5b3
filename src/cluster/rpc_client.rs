//! The RPC client of a link: one connection to another node, shared by all calls to that node.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::{
    SinkExt, StreamExt,
    stream::{SplitSink, SplitStream},
};
use metrics::counter;
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc},
    time::{Instant, timeout},
};

use super::{
    link::{Link, OutboundRequest},
    message::{
        FramedChannel, Hello, LINK_TIMEOUT, NodeReport, RpcRequest, ServerMessage, receive_message,
        wrap_channel,
    },
    routing_table::Peer,
    service::Cluster,
};
use crate::{
    authority::{CallError, ReplySender},
    backoff::Backoff,
    event_log::encode_message,
};

/// Subtracted from a forwarded deadline, to leave time for the reply's transit.
const REPLY_TRANSIT_TIME: Duration = Duration::from_millis(100);

/// Shared by the sending and receiving halves of a link.
#[derive(Default)]
struct PendingRequests {
    reply_senders: BTreeMap<u64, (ReplySender, Arc<OwnedSemaphorePermit>)>,
    /// The peer's last reported clock, and the local instant of its arrival. The peer's clock was
    /// at least that value by then, so a converted deadline is never later than the original.
    peer_clock: Option<(Duration, Instant)>,
}

/// On drop, removes the peer from the routing table and rejects its unsent `requests`.
struct PeerGuard<'a> {
    cluster: &'a Cluster,
    address: &'a Arc<str>,
    requests: mpsc::UnboundedReceiver<OutboundRequest>,
}

impl Cluster {
    pub(super) async fn maintain_link(&self, address: Arc<str>) -> Infallible {
        let mut backoff = Backoff::new(0);
        let mut logged_error = None;
        loop {
            let on_reachable = || {
                backoff.reset_delay();
                if logged_error.take().is_some() {
                    tracing::info!(node = &*address, "a node is reachable again");
                }
            };
            let Err(error) = self.run_link(&address, on_reachable).await;
            let error = format!("{error:#}");
            if logged_error.replace(error.clone()).is_none_or(|last_error| last_error != error) {
                tracing::warn!(node = &*address, error, "a node is unreachable");
            }
            backoff.wait_before_retry().await;
        }
    }

    async fn run_link(
        &self,
        address: &Arc<str>,
        mut on_reachable: impl FnMut(),
    ) -> Result<Infallible> {
        let connect_result = timeout(LINK_TIMEOUT, self.network.open_channel(address)).await;
        let mut frames = wrap_channel(connect_result.context("the connection timed out")??);
        frames.send(encode_message(&Hello { address: self.address.to_string() })).await?;

        let (sink, source) = frames.split();
        let pending_requests = Mutex::default();
        let (request_sender, requests) = mpsc::unbounded_channel();
        let mut peer_guard = PeerGuard { cluster: self, address, requests };
        let mut last_report = None;
        let on_report = |report: NodeReport| {
            let own_hash = self.routing_table.read_value(|table| table.own_report.cluster_id_hash);
            ensure!(
                report.cluster_id_hash.is_none_or(|hash| Some(hash) == own_hash),
                "its log is in another Kafka cluster"
            );
            on_reachable();
            if last_report.replace(report) != Some(report) {
                self.record_peer_report(
                    address,
                    Peer { report, link: Link(request_sender.clone()) },
                );
            }
            Ok(())
        };
        tokio::select! {
            biased;
            result = receive_replies(source, &pending_requests, on_report) => result,
            result = send_requests(sink, &pending_requests, &mut peer_guard.requests) => result,
        }
    }

    fn record_peer_report(&self, address: &Arc<str>, peer: Peer) {
        let states = peer.report.partition_states;
        self.routing_table
            .update_value(|table| drop(table.peers.insert(Arc::clone(address), peer)));
        for (partition, state) in states.iter() {
            if let Some(epoch) = state.get_epoch() {
                self.authority.step_down_if_older(partition, epoch);
            }
        }
    }
}

async fn receive_replies(
    mut source: SplitStream<FramedChannel>,
    pending_requests: &Mutex<PendingRequests>,
    mut on_report: impl FnMut(NodeReport) -> Result<()>,
) -> Result<Infallible> {
    loop {
        let received = timeout(LINK_TIMEOUT, receive_message(&mut source)).await;
        match received.context("timed out waiting for a message")?? {
            ServerMessage::Report { report, clock } => {
                pending_requests.lock().peer_clock = Some((clock, Instant::now()));
                on_report(*report)?;
            }
            ServerMessage::Reply { id, result } => {
                let (reply_sender, _) = pending_requests
                    .lock()
                    .reply_senders
                    .remove(&id)
                    .context("received a reply with an unknown id")?;
                reply_sender.send(result).ok();
            }
        }
    }
}

async fn send_requests(
    mut sink: SplitSink<FramedChannel, Bytes>,
    pending_requests: &Mutex<PendingRequests>,
    requests: &mut mpsc::UnboundedReceiver<OutboundRequest>,
) -> Result<Infallible> {
    let call_counter = counter!("seckill_forwarded_calls_total");
    let batch_counter = counter!("seckill_forwarded_batches_total");
    let mut next_id = 0;
    loop {
        let Ok(mut next_request) = timeout(LINK_TIMEOUT, requests.recv()).await else {
            sink.send(encode_message(&None::<RpcRequest>)).await?;
            continue;
        };
        ensure!(next_request.is_some(), "the link is closed");
        while let Some(request) = next_request {
            next_id += 1;
            let rpc_request = pending_requests.lock().register_request(next_id, request);
            sink.feed(encode_message(&Some(rpc_request))).await?;
            call_counter.increment(1);
            next_request = requests.try_recv().ok();
        }
        sink.flush().await?;
        batch_counter.increment(1);
    }
}

impl PendingRequests {
    fn register_request(&mut self, id: u64, request: OutboundRequest) -> RpcRequest {
        let OutboundRequest { target, command, priority_class, deadline, reply_sender, permit } =
            request;
        self.reply_senders.insert(id, (reply_sender, permit));
        let to_peer_clock = |(peer_time, received_at): (Duration, Instant)| {
            (peer_time + (deadline - received_at)).saturating_sub(REPLY_TRANSIT_TIME)
        };
        RpcRequest {
            id,
            target,
            command,
            priority_class,
            deadline: self.peer_clock.map_or(Duration::ZERO, to_peer_clock),
        }
    }
}

impl Drop for PeerGuard<'_> {
    fn drop(&mut self) {
        self.cluster.routing_table.update_value(|table| drop(table.peers.remove(self.address)));
        self.requests.close();
        while let Ok(unsent_request) = self.requests.try_recv() {
            unsent_request.reply_sender.send(Err(CallError::Unavailable)).ok();
        }
    }
}
