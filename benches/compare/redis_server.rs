//! A temporary Redis server, and connections to it.

use std::process::Command;

use anyhow::Result;
use redis::{
    AsyncConnectionConfig, IntoConnectionInfo, aio::MultiplexedConnection, io::tcp::TcpSettings,
};
use tempfile::TempDir;

use crate::harness::{Process, create_temporary_directory, find_free_port, wait_until};

/// A Redis server that calls fsync before each reply.
pub struct RedisServer {
    pub port: u16,
    pub process: Process,
    _directory: TempDir,
}

impl RedisServer {
    pub async fn start() -> Result<Self> {
        let port = find_free_port()?;
        let directory = create_temporary_directory()?;
        let mut command = Command::new("redis-server");
        command
            .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
            .current_dir(&directory);
        command.args(
            "--appendonly yes --appendfsync always --auto-aof-rewrite-percentage 0".split(' '),
        );
        let process = Process::spawn(&mut command)?;
        wait_until(async || connect_to_redis(port).await.is_ok()).await?;
        Ok(Self { port, process, _directory: directory })
    }
}

/// Opens one connection that pipelines concurrent commands.
pub async fn connect_to_redis(port: u16) -> Result<MultiplexedConnection> {
    let address = ("127.0.0.1", port)
        .into_connection_info()?
        .set_tcp_settings(TcpSettings::default().set_nodelay(true));
    let config =
        AsyncConnectionConfig::new().set_response_timeout(None).set_pipeline_buffer_size(4096);
    Ok(redis::Client::open(address)?.get_multiplexed_async_connection_with_config(&config).await?)
}
