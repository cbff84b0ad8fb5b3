//! The accept loop and graceful shutdown.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    connection::serve_connection,
    connection_limiter::ConnectionLimiter,
    service::{RESPONSE_TIMEOUT, Service},
};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: u32 = 65_535;

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

pub struct Listener {
    socket: TcpListener,
    /// Further clients wait in the backlog, which leaves file descriptors for the log.
    pub connections_max: usize,
    /// A connection that sends no complete request head for this long is closed.
    pub idle_timeout: Duration,
}

impl Listener {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Self {
            socket: socket.listen(BACKLOG)?,
            connections_max: 16,
            idle_timeout: Duration::from_secs(30),
        })
    }

    pub fn get_address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// After `shutdown`, stops accepting connections and returns when in-flight requests complete.
    pub async fn serve_connections(self, service: Arc<impl Service>, shutdown: CancellationToken) {
        let connections = TaskTracker::new();
        let limiter = ConnectionLimiter::new(self.connections_max, self.idle_timeout);
        let accept_loop = async {
            loop {
                let (stream, slot) = limiter.acquire_slot(self.accept_connection()).await;
                connections.spawn(serve_connection(
                    stream,
                    slot,
                    Arc::clone(&service),
                    shutdown.clone(),
                ));
            }
        };
        shutdown.run_until_cancelled(accept_loop).await;
        drop(self);
        connections.close();
        timeout(RESPONSE_TIMEOUT + Duration::from_millis(500), connections.wait()).await.ok();
    }

    async fn accept_connection(&self) -> TcpStream {
        let mut is_error_logged = false;
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => return stream,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // Most likely out of file descriptors, which resolves as connections close.
                Err(error) => {
                    if !std::mem::replace(&mut is_error_logged, true) {
                        tracing::warn!(%error, "cannot accept a connection");
                    }
                    sleep(ACCEPT_RETRY_DELAY).await;
                }
            }
        }
    }
}
