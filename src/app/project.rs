//! `seckill project`.

use std::{pin::pin, process::ExitCode, sync::Arc};

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use super::{
    lifecycle::{bind_listener, close_databases, close_log, listen_for_stop_signal},
    logging::DroppedLines,
    storage::{LogAccess, Storage},
    supervisor::Supervisor,
    tasks, telemetry,
    terminal::print_line,
};
use crate::{
    api::MetricsService,
    cli,
    config::Config,
    event_log::read_events,
    outbox::{Destination, Outbox},
    projection::{Database, Location, Projector, StopCondition},
};

pub(super) async fn run_projector(
    config: &Config,
    flags: &cli::ProjectFlags,
    dropped_lines: DroppedLines,
) -> Result<ExitCode> {
    let storage = Storage::new(config)?;
    let stop = listen_for_stop_signal()?;
    let destinations = config.get_destinations()?;
    let is_one_off = flags.rebuild || flags.retry_dead_letters;
    if let Some(address) = flags.metrics.metrics_listen.filter(|_| !is_one_off) {
        let service = Arc::new(MetricsService::Projector(telemetry::start_metrics()?));
        tokio::spawn(
            bind_listener(address, "metrics")?.serve_connections(service, CancellationToken::new()),
        );
    }
    telemetry::start_process_monitors(dropped_lines);
    if storage.kafka.is_some() && matches!(storage.location, Location::Sqlite(_)) {
        storage.data_dir.create_directory()?;
    }
    let database = Database::for_projector(&storage.location);
    let monitor_database = Database::new(&storage.location, 1);
    let one_off = async {
        if flags.rebuild {
            rebuild_database(&storage, &database).await
        } else {
            retry_dead_letters(&storage, &database, destinations.clone()).await
        }
    };
    if is_one_off {
        tokio::select! {
            result = one_off => result?,
            () = stop => bail!("interrupted; run it again"),
        }
    } else {
        // Separate from the projector's, because it also runs while the log is unreachable.
        let mut supervisor = Supervisor::default();
        tasks::spawn_backlog_reporter(&mut supervisor, monitor_database.clone(), config);
        let result = follow_log(&storage, &database, destinations.clone(), stop).await;
        supervisor.stop_tasks().await;
        result?;
    }
    close_databases([&monitor_database, &database]).await;
    Ok(ExitCode::SUCCESS)
}

async fn follow_log(
    storage: &Storage,
    database: &Database,
    destinations: Vec<Destination>,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let saved_identities: Vec<_> = storage
        .read_data_dir_identity()?
        .into_iter()
        .chain(storage.read_database_identity(database).await)
        .collect();
    let mut stop = pin!(stop);
    let log = tokio::select! {
        log = storage.open_log(LogAccess::Read, &saved_identities) => log?,
        () = &mut stop => return Ok(()),
    };
    tracing::info!(log = storage.describe_log(), database = %storage.location, "projecting");
    let outbox = Arc::new(Outbox::open(Arc::clone(&log), destinations).await?);
    let mut supervisor = Supervisor::default();
    tasks::spawn_outbox(&mut supervisor, outbox, None);
    tasks::spawn_projector(&mut supervisor, log.clone(), database.clone(), None);
    let result = tokio::select! {
        error = supervisor.wait_for_fatal_error() => Err(error),
        () = stop => Ok(()),
    };
    supervisor.stop_tasks().await;
    // Leaving the consumer group lets the other projectors take over immediately.
    close_log(&*log).await;
    result
}

/// Does not verify the log against the database's saved identity, which the rebuild replaces.
async fn rebuild_database(storage: &Storage, database: &Database) -> Result<()> {
    let saved_identities = Vec::from_iter(storage.read_data_dir_identity()?);
    let log = storage
        .try_open_log(LogAccess::Read, &saved_identities)
        .await
        .context("nothing was deleted")?;
    read_events(&*log, &log.fetch_end_offsets().await?, |_, _| {})
        .await
        .context("nothing was deleted")?;
    database.clear_tables().await?;
    Projector::new(&*log, database).run_projection(StopCondition::CaughtUp).await?;
    print_line(&format!("rebuilt {} from {}", storage.location, storage.describe_log()));
    Ok(())
}

async fn retry_dead_letters(
    storage: &Storage,
    database: &Database,
    destinations: Vec<Destination>,
) -> Result<()> {
    let (written_count, rejected_count) = database.retry_dead_letters().await?;
    print_line(&format!("dead letters: {written_count} written, {rejected_count} rejected again"));
    if !destinations.is_empty() {
        let log = storage.try_open_log(LogAccess::Read, &[]).await?;
        let (delivered_count, failed_count) =
            Outbox::open(log, destinations).await?.retry_all_dead_letters().await?;
        print_line(&format!("dead events: {delivered_count} delivered, {failed_count} not"));
        if failed_count > 0 {
            bail!("{failed_count} events were not delivered; GET /v1/dead-letters lists them");
        }
    }
    if rejected_count > 0 {
        bail!(
            "the database still rejects {rejected_count} of its dead letters; `error` in the table says why"
        );
    }
    Ok(())
}
