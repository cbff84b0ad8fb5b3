//! The watchdog: keeps `log-identity.json` current, and detects a lost log while the server is
//! idle.

use std::{cell::Cell, convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::data_dir::DataDir;
use crate::{
    api::Api,
    authority::Authority,
    event_log::{
        EventLog, LogError, LogIdentity, Offset, Partition, PerPartition, check_offset_range,
    },
};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Watchdog {
    data_dir: DataDir,
    authority: Arc<Authority>,
    log: Arc<dyn EventLog>,
    api: Arc<Api>,
    saved_identity: Cell<Option<LogIdentity>>,
}

impl Watchdog {
    pub fn new(
        data_dir: DataDir,
        authority: Arc<Authority>,
        log: Arc<dyn EventLog>,
        api: Arc<Api>,
    ) -> Self {
        Self { data_dir, authority, log, api, saved_identity: Cell::new(None) }
    }

    /// Fails on a fatal log error, or if the first write of the log identity fails.
    pub async fn run_checks(&self) -> Result<Infallible> {
        tokio::select! {
            result = self.save_identity_periodically() => result,
            fatal_error = self.monitor_log() => Err(fatal_error.into()),
        }
    }

    async fn save_identity_periodically(&self) -> Result<Infallible> {
        loop {
            let is_first_write =
                timeout(CHECK_INTERVAL, self.authority.wait_for_unsaved_identity()).await.is_ok();
            match self.save_identity().await {
                // A stale identity only weakens the startup check, so this is not fatal.
                Err(error) if !is_first_write => tracing::warn!("{error:#}"),
                result => result?,
            }
        }
    }

    async fn monitor_log(&self) -> LogError {
        let mut was_reachable = true;
        loop {
            let end_offsets = match self.fetch_end_offsets(&Partition::list_all()).await {
                Ok(end_offsets) => {
                    if !std::mem::replace(&mut was_reachable, true) {
                        tracing::info!("the log is reachable again");
                    }
                    end_offsets.into_iter().map(Some).collect()
                }
                Err(fatal_error @ LogError::Fatal(_)) => return fatal_error,
                Err(error) => {
                    if std::mem::take(&mut was_reachable) {
                        tracing::warn!(%error, "some or all partitions are unreachable");
                    }
                    // With one broker of three down, the node must stay ready for the other partitions.
                    let fetch_end_offset =
                        async |partition| Some(self.fetch_end_offsets(&[partition]).await.ok()?[0]);
                    let end_offsets = join_all(Partition::list_all().map(fetch_end_offset)).await;
                    // The probe makes an idle writer detect the outage before the next order does.
                    for (partition, end_offset) in
                        Partition::list_all().into_iter().zip(&end_offsets)
                    {
                        if end_offset.is_none() {
                            self.authority.probe_log(partition);
                        }
                    }
                    end_offsets
                }
            };
            self.api.set_log_ends(PerPartition::from_fn(|partition| {
                end_offsets[usize::from(partition.get_number())]
            }));
            sleep(CHECK_INTERVAL).await;
        }
    }

    async fn fetch_end_offsets(&self, partitions: &[Partition]) -> Result<Vec<Offset>, LogError> {
        let positions = self.authority.get_positions();
        let ranges = self.log.fetch_offset_ranges(partitions).await?;
        let check_range = |(&partition, range)| {
            check_offset_range(partition, &range, &positions[partition], "this node")
                .map(|()| range.end)
        };
        partitions.iter().zip(ranges).map(check_range).collect()
    }

    pub async fn save_identity(&self) -> Result<()> {
        let identity = LogIdentity {
            backend: self.log.get_backend(),
            positions: self.authority.get_positions(),
        };
        if self.saved_identity.get() != Some(identity) {
            let data_dir = self.data_dir.clone();
            tokio::task::spawn_blocking(move || data_dir.write_identity(&identity)).await??;
            self.saved_identity.set(Some(identity));
        }
        self.authority.record_saved_identity(&identity.positions);
        Ok(())
    }
}
