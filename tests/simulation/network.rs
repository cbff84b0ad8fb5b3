//! Links between nodes that delay, stall, or close in the middle of a message.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;
use seckill::cluster::{Channel, Network};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, duplex, split},
    sync::mpsc,
};

use crate::context::SimulationContext;

const BUFFER_BYTES: usize = 4096;

pub struct SimulatedNetwork {
    context: Arc<SimulationContext>,
    listeners: Mutex<BTreeMap<String, mpsc::UnboundedSender<Box<dyn Channel>>>>,
}

impl SimulatedNetwork {
    pub fn new(context: &Arc<SimulationContext>) -> Arc<Self> {
        Arc::new(Self { context: Arc::clone(context), listeners: Mutex::default() })
    }

    /// Returns a new address and the receiver of its inbound links.
    pub fn bind_listener(&self) -> (String, mpsc::UnboundedReceiver<Box<dyn Channel>>) {
        let mut listeners = self.listeners.lock();
        let (sender, receiver) = mpsc::unbounded_channel();
        let address = format!("node-{:03}", listeners.len());
        listeners.insert(address.clone(), sender);
        (address, receiver)
    }
}

#[async_trait]
impl Network for SimulatedNetwork {
    async fn open_channel(&self, address: &str) -> Result<Box<dyn Channel>> {
        self.context.sleep_random_delay(20).await;
        ensure!(!self.context.inject_fault("link refused"), "simulated");
        let (client, client_relay) = duplex(BUFFER_BYTES);
        let (server, server_relay) = duplex(BUFFER_BYTES);
        self.listeners.lock()[address].send(Box::new(server)).ok().context("the node is down")?;
        let context = Arc::clone(&self.context);
        tokio::spawn(async move {
            let (from_client, to_client) = split(client_relay);
            let (from_server, to_server) = split(server_relay);
            tokio::select! {
                biased;
                _ = relay_bytes(&context, from_client, to_server) => {}
                _ = relay_bytes(&context, from_server, to_client) => {}
            }
        });
        Ok(Box::new(client))
    }
}

async fn relay_bytes(
    context: &SimulationContext,
    mut reader: impl AsyncRead + Unpin,
    mut writer: impl AsyncWrite + Unpin,
) -> Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let length = reader.read(&mut buffer).await?;
        ensure!(length > 0, "closed");
        let may_fail = context.sample_one_in(3);
        let is_stalled = may_fail && context.inject_fault("link stalled");
        context.sleep_random_delay(if is_stalled { 6000 } else { 10 }).await;
        if may_fail && context.inject_fault("link reset") {
            let delivered_bytes =
                context.sample_range(0..2 * length as u64).min(length as u64) as usize;
            writer.write_all(&buffer[..delivered_bytes]).await?;
            return Ok(());
        }
        writer.write_all(&buffer[..length]).await?;
    }
}
