//! Startup and shutdown steps that several commands share.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

use crate::{api::Listener, event_log::EventLog, projection::Database};

/// Limits each shutdown step: projector catch-up, closing the log, and closing the databases.
pub(super) const STOP_TIMEOUT: Duration = Duration::from_secs(3);

/// Installs the SIGTERM and SIGINT handlers on the call, before the future is first polled.
pub(super) fn listen_for_stop_signal() -> Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
    })
}

pub(super) fn bind_listener(address: SocketAddr, purpose: &str) -> Result<Listener> {
    let listener =
        Listener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!(address = %listener.get_address()?, "listening for {purpose}");
    Ok(listener)
}

pub(super) async fn close_log(log: &dyn EventLog) {
    tokio::time::timeout(STOP_TIMEOUT, log.close_log()).await.ok();
}

/// The last of `databases` must be the writer, which checkpoints SQLite's write-ahead log.
pub(super) async fn close_databases<const N: usize>(databases: [&Database; N]) {
    let close_all = async {
        databases[N - 1].checkpoint_wal().await;
        for database in databases {
            database.close_connections().await;
        }
    };
    tokio::time::timeout(STOP_TIMEOUT, close_all).await.ok();
}
