//! Wiring: the components that each command starts, and their start and stop order.

mod audit;
mod data_dir;
mod import_export;
mod lifecycle;
mod logging;
mod move_log;
mod project;
mod reconcile;
mod rehearse;
mod runtime;
mod serve;
mod storage;
mod supervisor;
mod tasks;
mod telemetry;
mod terminal;
mod token;
mod watchdog;

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

use self::{
    logging::{DroppedLines, Logging},
    runtime::{block_on, get_default_thread_count},
    terminal::print_line,
};
use crate::{
    cli::{Cli, Command},
    config::Config,
};

pub fn main() -> ExitCode {
    let config = match Config::load_settings() {
        Ok(config) => config,
        Err(error) => {
            eprintln!("error: {error:#}");
            return ExitCode::from(2);
        }
    };
    let logging = Logging::start_logging(&config.cli.common);
    let exit_code = run_command(&config, logging.dropped_lines.clone()).unwrap_or_else(|error| {
        match config.cli.command {
            // These print multi-line errors for an interactive user.
            Command::Import(_) | Command::Export(_) | Command::Rehearse(_) => {
                eprintln!("error: {error:#}")
            }
            Command::Serve(_)
            | Command::Project(_)
            | Command::Audit(_)
            | Command::MoveLog
            | Command::Token(_)
            | Command::Completions { .. } => tracing::error!("{error:#}"),
        }
        ExitCode::FAILURE
    });
    logging.flush_queue();
    exit_code
}

fn run_command(config: &Config, dropped_lines: DroppedLines) -> Result<ExitCode> {
    match &config.cli.command {
        Command::Serve(flags) => block_on(
            flags.threads.map_or_else(get_default_thread_count, usize::from),
            serve::run_server(config, flags, dropped_lines),
        ),
        Command::Project(flags) => {
            block_on(1, project::run_projector(config, flags, dropped_lines))
        }
        Command::Audit(flags) => {
            block_on(1, async { Ok(audit::run_audit_command(config, flags).await) })
        }
        Command::MoveLog => block_on(1, move_log::move_log(config)),
        Command::Rehearse(flags) => block_on(1, rehearse::run_rehearsal_command(config, flags)),
        Command::Import(flags) => block_on(1, import_export::run_import(config, flags)),
        Command::Export(flags) => block_on(1, import_export::run_export(config, flags)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "seckill", &mut script);
            print_line(&String::from_utf8(script)?);
            Ok(ExitCode::SUCCESS)
        }
        Command::Token(flags) => token::print_token(config, flags),
    }
}
