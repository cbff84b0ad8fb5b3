//! The interface to the network, which the simulation replaces.

use tokio::io::{AsyncRead, AsyncWrite};

/// Opens an encrypted byte stream to a node that has authenticated as a member of this cluster.
#[async_trait::async_trait]
pub trait Network: Send + Sync + 'static {
    async fn open_channel(&self, address: &str) -> anyhow::Result<Box<dyn Channel>>;
}

pub trait Channel: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Channel for T {}
