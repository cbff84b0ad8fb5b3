//! Serves one HTTP connection and closes it after `idle_timeout`, or after 1 s idle while
//! `connections_max` is reached.

use std::{
    convert::Infallible,
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
    task::{Poll, Waker},
    time::Duration,
};

use futures_util::FutureExt;
use hyper::{
    header::{CONNECTION, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, time::Instant};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{connection_limiter::ConnectionSlot, service::Service};

const HEAD_BYTES_MAX: usize = 32 * 1024;
/// Closes a connection whose client reads nothing for this long while a response is waiting.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

const KEEP_OPEN: u8 = 0;
const CLOSE_AFTER_REQUEST: u8 = 1;
const CLOSE_IF_IDLE: u8 = 2;

/// Shared by a connection's task and its idle watcher.
struct ConnectionState {
    slot: ConnectionSlot,
    /// `KEEP_OPEN`, `CLOSE_AFTER_REQUEST` or `CLOSE_IF_IDLE`.
    close_mode: AtomicU8,
}

/// Runs as a separate task, so that its timer is not polled twice for each request.
async fn watch_idle_timeout(
    state: Arc<ConnectionState>,
    shutdown: CancellationToken,
    connection_waker: Waker,
) {
    let is_idle = shutdown.run_until_cancelled(state.slot.wait_until_idle()).await.is_some();
    state.close_mode.store(if is_idle { CLOSE_IF_IDLE } else { CLOSE_AFTER_REQUEST }, Relaxed);
    connection_waker.wake();
}

/// Must be spawned as its own task, because the idle watcher keeps the task's first waker.
pub async fn serve_connection(
    stream: TcpStream,
    slot: ConnectionSlot,
    service: Arc<impl Service>,
    shutdown: CancellationToken,
) {
    stream.set_nodelay(true).ok();
    let state = Arc::new(ConnectionState { slot, close_mode: KEEP_OPEN.into() });
    let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
    let _idle_watcher = AbortOnDropHandle::new(tokio::spawn(watch_idle_timeout(
        Arc::clone(&state),
        shutdown,
        waker,
    )));
    let service = &*service;
    let ConnectionState { slot, close_mode } = &*state;
    let handler = service_fn(|request| {
        let arrived_at = Instant::now();
        slot.record_request_start(arrived_at);
        service.handle_request(request, arrived_at).map(|mut response| {
            slot.record_request_end();
            if slot.is_limiter_full() && !response.status().is_informational() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        })
    });
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(WRITE_TIMEOUT));
    let connection = http1::Builder::new()
        .half_close(true)
        .writev(false)
        .max_buf_size(HEAD_BYTES_MAX)
        .serve_connection(TokioIo::new(Box::pin(stream)), handler)
        .with_upgrades();
    let mut connection = pin!(connection);
    poll_fn(|context| {
        match close_mode.load(Relaxed) {
            KEEP_OPEN => {}
            // A request may have started since the idle check.
            CLOSE_IF_IDLE if !slot.is_busy() => return Poll::Ready(()),
            _ => connection.as_mut().graceful_shutdown(),
        }
        // Errors are caused by the client (a reset or invalid HTTP) and are ignored.
        connection.as_mut().poll(context).map(drop)
    })
    .await;
}
