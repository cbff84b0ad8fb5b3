//! The commands and their flags. `config` adds each flag's environment variable and file key.

mod import;

use std::{net::SocketAddr, path::PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use reqwest::Url;

pub use self::import::{ImportCommand, ImportFlags};
use crate::{
    client::DEFAULT_URL,
    domain::{BuyerId, ItemId, TenantId},
    http_client::parse_http_url,
};

/// A flash-sale engine that never oversells and never loses an acknowledged order.
///
/// Each flag can also be given as a SECKILL_* variable or as a key in the --config file. Secrets
/// are never flags: set SECKILL_ADMIN_KEY and SECKILL_JWT_SECRET, or put them in the file.
#[derive(Parser)]
#[command(name = "seckill", version)]
pub struct Cli {
    #[command(flatten)]
    pub common: CommonFlags,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct CommonFlags {
    /// A TOML file of settings
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Holds the embedded log and database, generated secrets, and the log identity
    #[arg(long, global = true, value_name = "DIR", default_value = "./seckill-data")]
    pub data_dir: PathBuf,

    /// Bootstrap brokers, as host:port,host:port; without them the log is embedded
    #[arg(long, global = true, value_name = "BROKERS", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub kafka: Option<String>,

    /// The log topic; the names of consumer groups derive from it
    #[arg(long, global = true, default_value = "seckill.log")]
    pub topic: String,

    /// A mysql:// URL, best given as the variable; without it, SQLite in the data dir
    #[arg(long, global = true, value_name = "URL", hide_default_value = true)]
    pub database: Option<String>,

    /// How diagnostics are written to standard error
    #[arg(long, global = true, value_enum, default_value = "text")]
    pub log_format: LogFormat,

    /// The least severe diagnostics to write
    #[arg(long, global = true, default_value = "info", value_name = "LEVEL")]
    pub log_level: tracing::Level,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Load-test a synthetic sale and verify its counts; exits 1 if they are inconsistent
    Rehearse(RehearseFlags),
    /// Run the server: the HTTP API, the actors, the projector and the outbox
    Serve(ServeFlags),
    /// Fill the orders database from the log, and send the events; any number may run
    Project(ProjectFlags),
    /// Check the log's invariants and compare it with SQL. Exits 0 if they match, 1 if they differ,
    /// and 2 if the audit is incomplete
    Audit(AuditFlags),
    /// Copy the embedded log to the brokers of --kafka and disable the embedded copy. Stop the
    /// server first. If it is interrupted, run it again
    MoveLog,
    /// Print a token for a buyer or a machine
    Token(TokenFlags),
    /// Read a CSV file into a running server, with SECKILL_KEY
    Import(ImportFlags),
    /// Write a list as CSV to standard output, with SECKILL_KEY
    Export(ExportFlags),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct ServeFlags {
    /// Where the API listens
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080", value_parser = parse_address)]
    pub listen: SocketAddr,

    /// The address at which other nodes reach this one [default: the listen address]
    #[arg(long, value_name = "ADDRESS")]
    pub advertise: Option<String>,

    #[command(flatten)]
    pub metrics: MetricsFlags,

    /// Leave the orders database and the events to `seckill project`
    #[arg(long)]
    pub no_project: bool,

    /// How long holds that expired during an outage are kept after it
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = value_parser!(u64).range(..=3600))]
    pub grace_seconds: u64,

    /// How long a stop waits for other nodes to take over this one's partitions
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = value_parser!(u64).range(..=3600))]
    pub handover_seconds: u64,

    /// How often live sales are compared with SQL; less often if that takes over 1% of the time
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = value_parser!(u64).range(1..=86_400))]
    pub reconcile_seconds: u64,

    /// Close a connection that is idle for this long; keep it above the load balancer's idle
    /// timeout
    #[arg(long, value_name = "SECONDS", default_value = "620", value_parser = value_parser!(u64).range(4..=3600))]
    pub idle_timeout_seconds: u64,

    /// How many orders of one tenant may await a response; more get 503
    #[arg(long, value_name = "COUNT", default_value = "16384", value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub max_in_flight: u32,

    /// How many connections may be open; more wait to be accepted
    #[arg(long, value_name = "COUNT", default_value = "100000", value_parser = value_parser!(u32).range(1..=10_000_000))]
    pub max_connections: u32,

    /// Threads for HTTP and the actors [default: one less than the cores]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

#[derive(Args)]
pub struct MetricsFlags {
    /// A second listener that serves /metrics without a key
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    pub metrics_listen: Option<SocketAddr>,
}

#[derive(Args)]
pub struct ProjectFlags {
    #[command(flatten)]
    pub metrics: MetricsFlags,

    /// Empty the database, refill it from the log, and exit
    #[arg(long)]
    pub rebuild: bool,

    /// Retry each rejected row and event, and exit; with 1 if any is rejected again
    #[arg(long, conflicts_with = "rebuild")]
    pub retry_dead_letters: bool,
}

#[derive(Args)]
pub struct AuditFlags {
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct TokenFlags {
    /// The buyer
    #[arg(long, value_name = "ID")]
    pub user: Option<BuyerId>,

    /// The machine
    #[arg(long, value_name = "ID")]
    pub machine: Option<ItemId>,

    /// The tenant whose secret signs it
    #[arg(long, default_value = "default")]
    pub tenant: TenantId,

    /// Adds a `sale` claim
    #[arg(long, value_name = "ID")]
    pub sale: Option<ItemId>,

    /// How long the token is valid
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = value_parser!(u32).range(1..))]
    pub ttl_seconds: u32,
}

#[derive(Args)]
pub struct RehearseFlags {
    /// The server, with SECKILL_KEY of a tenant reserved for rehearsals [default: a temporary
    /// server]
    #[arg(long, value_parser = parse_http_url)]
    pub url: Option<Url>,

    /// How many buyers there are
    #[arg(long,  value_name = "COUNT", default_value = "10000", value_parser = value_parser!(u32).range(1..=100_000_000))]
    pub buyers: u32,

    /// How many units are on sale
    #[arg(long, value_name = "COUNT", default_value = "100", value_parser = value_parser!(u32).range(..=100_000_000))]
    pub stock: u32,

    /// How many requests are in flight at once: the largest batch, or with --no-batch the number of
    /// connections
    #[arg(long, value_name = "COUNT", default_value = "100", value_parser = value_parser!(u32).range(1..=20_000))]
    pub connections: u32,

    /// Send each order and payment in a call of its own, as browsers do
    #[arg(long)]
    pub no_batch: bool,

    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ExportFlags {
    /// The server
    #[arg(long, global = true, default_value = DEFAULT_URL, value_parser = parse_http_url)]
    pub url: Url,

    /// The earliest time to include
    #[arg(long, global = true, value_name = "TIME")]
    pub from: Option<String>,

    /// The earliest time to exclude
    #[arg(long, global = true, value_name = "TIME")]
    pub to: Option<String>,

    /// Write a byte order mark, from which Excel detects UTF-8
    #[arg(long, global = true)]
    pub bom: bool,

    #[command(subcommand)]
    pub command: ExportCommand,
}

#[derive(Subcommand)]
pub enum ExportCommand {
    /// Every order, oldest first
    Orders {
        /// Only orders of this sale
        #[arg(long, value_name = "ID")]
        sale: Option<String>,
        /// Only orders with this status
        #[arg(long)]
        status: Option<String>,
    },
    /// Every payment, oldest first
    Payments {
        /// `confirmed`, or `refund_due` for payments with an unsettled refund
        #[arg(long)]
        outcome: Option<String>,
    },
    /// Every refund of an order, whole or partial, by the time of the refund
    Refunds {
        /// Only refunds of this sale
        #[arg(long, value_name = "ID")]
        sale: Option<String>,
    },
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let mut addresses = std::net::ToSocketAddrs::to_socket_addrs(text)
        .map_err(|error| format!("{error}; it must look like 127.0.0.1:8080"))?;
    addresses.next().ok_or_else(|| "the name has no address".into())
}
