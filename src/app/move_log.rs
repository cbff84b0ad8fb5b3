//! `seckill move-log`. Every step is idempotent, and at no point do both logs accept orders.

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    lifecycle::close_databases,
    storage::Storage,
    terminal::{create_progress_bar, print_line},
};
use crate::{
    config::{Config, Secret},
    event_log::{
        Backend, EventLog, FencePosition, IfMissing, LogIdentity, LogServices, Partition,
        PerPartition, ReaderRole, Transfer, kafka::KafkaLog, sqlite::SqliteLog,
    },
    projection::{Batch, Database, ProjectionStore, Projector, RowBatch, StopCondition},
};

pub(super) async fn move_log(config: &Config) -> Result<ExitCode> {
    let storage = Storage::new(config)?;
    let Storage { data_dir, location, kafka } = &storage;
    let kafka = kafka.as_ref().context("give the brokers to move to with --kafka")?;
    let source = SqliteLog::open_read_only(&data_dir.get_log_path())
        .with_context(|| format!("{} does not exist", data_dir.get_log_path().display()))?;
    let _lock = data_dir.acquire_lock().context("stop the server first")?;
    let saved_identity = data_dir.read_identity()?;
    if let Some(identity) = saved_identity.filter(|identity| identity.backend == Backend::Embedded)
    {
        identity.verify_log(&source, ReaderRole::Audit, &data_dir.get_description()).await?;
    }

    let database = Database::new(location, 1);
    let projected_positions = catch_up_database(&source, &database).await?;
    let moved_topic = data_dir.read_moved_topic()?;
    if let Some(topic) = moved_topic.as_ref().filter(|topic| **topic != kafka.topic) {
        bail!("this log is being moved, or has moved, to the topic {topic}");
    }
    // The topic is created before `moved-to-topic` is written, so a missing topic means that
    // `--kafka` names another cluster.
    let if_missing = if moved_topic.is_some() { IfMissing::Report } else { IfMissing::Create };
    let target = KafkaLog::open(kafka, if_missing).await?;
    let target = target.with_context(|| {
        format!(
            "this log is being moved, or has moved, but {} does not exist",
            storage.describe_log()
        )
    })?;

    if let Some(identity) = saved_identity.filter(|identity| identity.backend == Backend::Kafka) {
        identity.verify_log(&target, ReaderRole::Audit, &data_dir.get_description()).await?;
    }
    let prepare = |partition| Transfer::prepare_copy(&source, &target, partition);
    let mut transfers: Vec<_> =
        stream::iter(Partition::list_all()).then(prepare).try_collect().await?;
    ensure!(
        moved_topic.is_none() || transfers.iter().all(Transfer::has_started),
        "this log is being moved, or has moved, but not to {}; a second copy would sell everything again",
        storage.describe_log()
    );
    for transfer in &mut transfers {
        transfer.start_copy().await?;
    }
    data_dir.write_moved_topic(&kafka.topic)?;

    // Outbox checkpoints count events, so they are valid in the copy. After the copy has finished,
    // Kafka may hold newer ones, which must not be overwritten.
    if !transfers.iter().all(Transfer::has_finished) {
        let entries =
            source.list_entries("").await?.into_iter().map(|(key, value)| (key, Some(value)));
        let entries: Vec<_> = entries.collect();
        for chunk in entries.chunks(1000) {
            target.write_entries(chunk.to_vec()).await?;
        }
    }
    let positions = copy_partitions(&source, transfers).await?;
    let identity = LogIdentity { backend: Backend::Kafka, positions };
    if let Some(from) = projected_positions {
        let batch = Batch { from, to: identity, rows: RowBatch::default() };
        database.write_batch(&batch).await.context("the log has moved; run this again")?;
    }
    if saved_identity.is_none_or(|identity| identity.backend == Backend::Embedded) {
        data_dir.write_identity(&identity)?;
    }
    print_line(&format!(
        "moved {} to {}",
        data_dir.get_log_path().display(),
        storage.describe_log()
    ));
    for secret in [Secret::AdminKey, Secret::JwtSecret] {
        let path = data_dir.get_secret_path(secret);
        if config.get_secret(secret)?.is_none() && path.exists() {
            print_line(&format!(
                "set {} on every node to what {} holds",
                secret.get_variable_name(),
                path.display()
            ));
        }
    }
    close_databases([&database]).await;
    Ok(ExitCode::SUCCESS)
}

/// Projects the rest of `source` into `database` and returns the final positions, or `None` if
/// `database` does not follow the embedded log.
async fn catch_up_database(
    source: &SqliteLog,
    database: &Database,
) -> Result<Option<PerPartition<FencePosition>>> {
    database.migrate_schema().await?;
    if database.read_log_identity().await?.is_none_or(|identity| identity.backend == Backend::Kafka)
    {
        return Ok(None);
    }
    Projector::new(source, database).run_projection(StopCondition::CaughtUp).await?;
    let identity = database.read_log_identity().await?;
    ensure!(identity.is_some(), "the orders database was emptied meanwhile; run this again");
    Ok(identity.map(|identity| identity.positions))
}

async fn copy_partitions(
    source: &dyn EventLog,
    mut transfers: Vec<Transfer<'_>>,
) -> Result<PerPartition<FencePosition>> {
    let progress_bar = create_progress_bar()?.with_message("copying the log");
    progress_bar.set_length(
        source.fetch_end_offsets().await?.count_records_after(&PerPartition::default()),
    );
    for transfer in &mut transfers {
        transfer.copy_frames(|record_count| progress_bar.inc(record_count)).await?;
    }
    progress_bar.finish_and_clear();

    let mut positions = PerPartition::default();
    for (partition, transfer) in Partition::list_all().into_iter().zip(transfers) {
        positions[partition] = transfer.finish_copy().await?;
    }
    Ok(positions)
}
