//! `seckill rehearse`.

use std::{
    env,
    process::{ExitCode, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use secrecy::ExposeSecret;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{
    import_export::connect_client,
    lifecycle::listen_for_stop_signal,
    terminal::{create_progress_bar, print_line},
};
use crate::{
    cli,
    client::{
        ApiClient,
        rehearse::{RehearsalPlan, run_rehearsal},
    },
    config::{Config, Secret},
};

pub(super) async fn run_rehearsal_command(
    config: &Config,
    flags: &cli::RehearseFlags,
) -> Result<ExitCode> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let stop = listen_for_stop_signal()?;
    let mut temporary_server = None;
    let rehearsal = async {
        let client = match &flags.url {
            Some(url) => connect_to_rehearsal_tenant(config, url).await?,
            None => temporary_server.insert(TemporaryServer::new()?).start_process().await?,
        };
        let plan = RehearsalPlan {
            buyers: flags.buyers,
            stock: flags.stock,
            connections: flags.connections,
            batched: !flags.no_batch,
        };
        let progress_bar = create_progress_bar()?;
        run_rehearsal(&client, plan, &progress_bar)
            .await
            .inspect(|_| progress_bar.finish_and_clear())
    };
    let report = tokio::select! {
        report = rehearsal => report,
        () = stop => Err(anyhow::anyhow!("interrupted")),
    };
    // The process must exit before its data directory is deleted.
    if let Some(server) = temporary_server.as_mut().and_then(|server| server.process.as_mut()) {
        server.kill().await?;
    }
    let report = report?;
    print_line(&if flags.json {
        serde_json::to_string_pretty(&report)?
    } else {
        report.to_string()
    });
    Ok(if report.adds_up { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn connect_to_rehearsal_tenant(config: &Config, url: &reqwest::Url) -> Result<ApiClient> {
    let (client, caller) = connect_client(config, url).await?;
    ensure!(
        caller["rehearsal"] == true,
        "SECKILL_KEY is of tenant {}, whose reports and webhooks would receive synthetic orders. Give the \
         server a [tenants.rehearsal] with a `manage` key, and use that",
        caller["tenant"]
    );
    Ok(client)
}

struct TemporaryServer {
    process: Option<Child>,
    data_dir: TempDir,
}

impl TemporaryServer {
    fn new() -> Result<Self> {
        Ok(Self { process: None, data_dir: TempDir::with_prefix("seckill-rehearsal-")? })
    }

    /// Removes the `SECKILL_*` variables, since they may name a production log or database.
    async fn start_process(&mut self) -> Result<ApiClient> {
        let key = Secret::generate_secret();
        let mut command = Command::new(env::current_exe()?);
        for (name, _) in
            env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("SECKILL_"))
        {
            command.env_remove(name);
        }
        command
            .args(["serve", "--listen", "127.0.0.1:0", "--log-level", "error", "--data-dir"])
            .arg(self.data_dir.path());
        command
            .env(Secret::AdminKey.get_variable_name(), key.expose_secret())
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        let stdout = self
            .process
            .insert(command.spawn()?)
            .stdout
            .take()
            .context("the server has no output")?;
        let Some(ready_line) = BufReader::new(stdout).lines().next_line().await? else {
            bail!("the server did not start")
        };
        let url = ready_line.rsplit(' ').next().unwrap_or_default().parse()?;
        Ok(ApiClient::connect(url, key).await?.0)
    }
}
