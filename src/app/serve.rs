//! `seckill serve`.

use std::{
    convert::Infallible,
    future::pending,
    net::{IpAddr, SocketAddr},
    pin::pin,
    process::ExitCode,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use secrecy::SecretString;
use tokio::{task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    lifecycle::{STOP_TIMEOUT, bind_listener, close_databases, close_log, listen_for_stop_signal},
    logging::DroppedLines,
    reconcile::run_reconciler,
    storage::{LogAccess, Storage},
    supervisor::Supervisor,
    tasks, telemetry,
    terminal::print_line,
    watchdog::Watchdog,
};
use crate::{
    api::{Api, MetricsService},
    authority::{self, Authority, SystemEnvironment},
    cli,
    cluster::{Cluster, TlsTransport},
    config::{Config, Secret},
    domain::TenantId,
    event_log::{EventLog, LogIdentity, LogServices},
    outbox::Outbox,
    projection::Database,
};

/// Not available to HTTP connections: reserved for the log, the database and Kafka's sockets.
const RESERVED_FILE_DESCRIPTORS: u64 = 128;

struct Server<'a> {
    config: &'a Config,
    flags: &'a cli::ServeFlags,
    storage: Storage,
    authority: Arc<Authority>,
    cluster: Arc<Cluster>,
    api: Arc<Api>,
    /// Separate connection pools, so that slow queries cannot delay the projector.
    list_database: Database,
    monitor_database: Database,
    address: SocketAddr,
    stop_listening: CancellationToken,
    listeners: JoinSet<()>,
}

pub(super) async fn run_server(
    config: &Config,
    flags: &cli::ServeFlags,
    dropped_lines: DroppedLines,
) -> Result<ExitCode> {
    let storage = Storage::new(config)?;
    check_flags(config, flags, &storage)?;
    storage.data_dir.create_directory()?;
    let _lock = storage.data_dir.acquire_lock()?;
    let mut stop = pin!(listen_for_stop_signal()?);

    // The listeners start first, so that /healthz responds during a long replay or an outage.
    let mut server = Server::start_listeners(config, flags, storage)?;
    telemetry::start_process_monitors(dropped_lines);
    let database = Database::for_projector(&server.storage.location);
    let result = tokio::select! {
        () = &mut stop => Ok(()),
        opened = server.open_log(&database) => match opened {
            Ok((log, identity)) => server.run_until_stopped(log, identity, &database, stop).await,
            Err(error) => Err(error),
        },
    };
    close_databases([&server.list_database, &server.monitor_database, &database]).await;
    result.map(|()| ExitCode::SUCCESS)
}

fn check_flags(config: &Config, flags: &cli::ServeFlags, storage: &Storage) -> Result<()> {
    let admin_key = config.get_secret(Secret::AdminKey)?;
    config.get_secret(Secret::JwtSecret)?;
    config.get_destinations()?;
    if storage.kafka.is_none() {
        return Ok(());
    }
    if admin_key.is_none() {
        bail!(
            "with --kafka, set SECKILL_ADMIN_KEY: a generated key would differ from node to node"
        );
    }
    let advertised = flags.advertise.clone().unwrap_or_else(|| flags.listen.to_string());
    let host = advertised.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let (host, _) = host.context("--advertise must look like host:port")?;
    if host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) {
        bail!(
            "with --kafka, other nodes cannot reach {advertised}: set --advertise to this node's own address"
        );
    }
    Ok(())
}

fn load_secret(config: &Config, storage: &Storage, secret: Secret) -> Result<Vec<SecretString>> {
    match config.get_secret(secret)? {
        Some(secrets) => Ok(secrets),
        None if storage.kafka.is_some() => Ok(Vec::new()),
        None => storage.data_dir.read_or_generate_secret(secret),
    }
}

impl<'a> Server<'a> {
    fn start_listeners(
        config: &'a Config,
        flags: &'a cli::ServeFlags,
        storage: Storage,
    ) -> Result<Self> {
        let prometheus = telemetry::start_metrics()?;
        let admin_keys = load_secret(config, &storage, Secret::AdminKey)?;
        let link_keys = if storage.kafka.is_some() { &admin_keys[..] } else { &[] };
        let tls = Arc::new(TlsTransport::new(link_keys, &config.cli.common.topic)?);
        let mut tenants = config.get_tenants().settings.clone();
        let default_jwt_secrets = &mut tenants.entry(TenantId::default()).or_default().jwt_secrets;
        default_jwt_secrets.extend(load_secret(config, &storage, Secret::JwtSecret)?);
        let grace_period = Duration::from_secs(flags.grace_seconds);
        let settings = authority::AuthoritySettings {
            grace_period,
            orders_in_flight_max: flags.max_in_flight,
        };
        let authority = Arc::new(Authority::new(settings, Arc::new(SystemEnvironment)));

        let descriptors_max = rlimit::increase_nofile_limit(u64::MAX)
            .context("cannot raise the limit on open files")?;
        let mut listener = bind_listener(flags.listen, "the API")?;
        listener.idle_timeout = Duration::from_secs(flags.idle_timeout_seconds);
        let reserved_count = RESERVED_FILE_DESCRIPTORS.min(descriptors_max / 2);
        listener.connections_max =
            (descriptors_max - reserved_count).min(flags.max_connections.into()) as usize;
        let address = listener.get_address()?;

        let advertised = flags.advertise.clone().unwrap_or_else(|| address.to_string());
        let cluster = Cluster::new(Arc::clone(&authority), &advertised, tls.clone());
        let monitor_database = Database::new(&storage.location, 2);
        let list_database = Database::for_lists(&storage.location);
        let api = Arc::new(Api::new(
            Arc::clone(&cluster),
            tls,
            list_database.clone(),
            admin_keys,
            &tenants,
            prometheus,
        )?);

        let stop_listening = CancellationToken::new();
        let mut listeners = JoinSet::new();
        listeners.spawn(listener.serve_connections(Arc::clone(&api), stop_listening.clone()));
        if let Some(address) = flags.metrics.metrics_listen {
            let service = Arc::new(MetricsService::Server(Arc::clone(&api)));
            listeners.spawn(
                bind_listener(address, "metrics")?
                    .serve_connections(service, stop_listening.clone()),
            );
        }
        Ok(Self {
            config,
            flags,
            storage,
            authority,
            cluster,
            api,
            list_database,
            monitor_database,
            address,
            stop_listening,
            listeners,
        })
    }

    /// Returns the log and the identity saved in the data directory, which is empty on a first
    /// start.
    async fn open_log(&self, database: &Database) -> Result<(Arc<dyn LogServices>, LogIdentity)> {
        let mut saved_identities = Vec::from_iter(self.storage.read_data_dir_identity()?);
        let identity = match saved_identities.first() {
            Some((_, identity)) => *identity,
            None => LogIdentity::new_empty(self.storage.get_backend()),
        };
        saved_identities.extend(self.storage.read_database_identity(database).await);
        let log = self.storage.open_log(LogAccess::Write, &saved_identities).await?;
        Ok((log, identity))
    }

    async fn run_until_stopped(
        &mut self,
        log: Arc<dyn LogServices>,
        identity: LogIdentity,
        database: &Database,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        self.authority.restore_positions(&identity.positions);
        let outbox =
            Arc::new(Outbox::open(Arc::clone(&log), self.config.get_destinations()?).await?);
        self.api.set_outbox(Arc::clone(&outbox));
        let log: Arc<dyn EventLog> = log;
        let mut leaders = self.authority.lead_all_partitions(&log);
        let cluster = Arc::clone(&self.cluster);
        let membership_log = Arc::clone(&log);
        leaders.spawn(async move { cluster.run_membership(&*membership_log).await });

        let watchdog = Rc::new(Watchdog::new(
            self.storage.data_dir.clone(),
            Arc::clone(&self.authority),
            Arc::clone(&log),
            Arc::clone(&self.api),
        ));
        let mut background = self.spawn_monitors(Rc::clone(&watchdog));
        // Separate from `background`, because the projector stops last.
        let mut projection = Supervisor::default();
        let mut drain_token = None;
        if !self.flags.no_project {
            let node_address = Some(self.cluster.get_address().to_owned());
            tasks::spawn_outbox(&mut background, outbox, node_address.clone());
            drain_token = Some(tasks::spawn_projector(
                &mut projection,
                Arc::clone(&log),
                database.clone(),
                node_address,
            ));
        }

        let result = tokio::select! {
            result = self.hand_over_on_stop(stop) => result,
            Some(joined) = leaders.join_next() => Err(joined.map_or_else(|error| anyhow!(error), Into::into)),
            error = projection.wait_for_fatal_error() => Err(error),
            error = background.wait_for_fatal_error() => Err(error),
            never = self.announce_when_ready() => match never {},
        };
        if result.is_err() {
            leaders.shutdown().await;
            projection.stop_tasks().await;
        }
        background.stop_tasks().await;
        self.stop_listening.cancel();
        while self.listeners.join_next().await.is_some() {}
        leaders.shutdown().await;
        let save_result = watchdog.save_identity().await;

        if let Some(drain_token) = drain_token {
            drain_token.cancel();
            // A timeout or an error loses nothing: the next start projects the remaining records.
            timeout(STOP_TIMEOUT, projection.join_tasks()).await.ok();
        }
        projection.stop_tasks().await;
        close_log(&*log).await;
        result.and(save_result)
    }

    /// Spawns the watchdog, the reconciler and the backlog reporter.
    fn spawn_monitors(&self, watchdog: Rc<Watchdog>) -> Supervisor {
        let mut supervisor = Supervisor::default();
        supervisor.spawn_task("watchdog", async move || match watchdog.run_checks().await? {});

        let authority = Arc::clone(&self.authority);
        let database = self.monitor_database.clone();
        let interval = Duration::from_secs(self.flags.reconcile_seconds);
        supervisor.spawn_task("reconciler", async move || {
            match run_reconciler(&authority, &database, interval).await {}
        });

        tasks::spawn_backlog_reporter(&mut supervisor, self.monitor_database.clone(), self.config);
        supervisor
    }

    /// Waits for `stop`, then hands over the partitions. A second signal aborts the handover.
    async fn hand_over_on_stop(&self, stop: impl Future<Output = ()>) -> Result<()> {
        stop.await;
        let handover_timeout = Duration::from_secs(self.flags.handover_seconds);
        tokio::select! {
            () = listen_for_stop_signal()? => {}
            result = timeout(handover_timeout, self.cluster.hand_over_partitions()) => if result.is_err() {
                tracing::warn!("stopping before the other nodes have taken over");
            }
        }
        Ok(())
    }

    async fn announce_when_ready(&self) -> Infallible {
        self.cluster.wait_until_converged().await;
        self.api.set_started();
        self.print_banner();
        pending().await
    }

    fn print_banner(&self) {
        let Storage { data_dir, location, .. } = &self.storage;
        let key_source = match self.config.get_secret(Secret::AdminKey) {
            Ok(None) => format!("in {}", data_dir.get_secret_path(Secret::AdminKey).display()),
            _ => "as configured".into(),
        };
        let address = self.address;
        let log = self.storage.describe_log();
        let banner = format!(
            "seckill is ready at http://{address}\n  admin key  {key_source}\n  log        {log}\n  orders     {location}"
        );
        // Prints on another thread, since standard output may be a full pipe.
        std::thread::spawn(move || print_line(&banner));
        tracing::info!("ready");
    }
}
