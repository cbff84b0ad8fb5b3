//! `seckill audit`.

use std::process::ExitCode;

use anyhow::Result;

use super::{
    storage::{LogAccess, Storage},
    terminal::{create_progress_bar, print_line},
};
use crate::{
    audit::{AuditReport, Verdict, run_audit},
    cli,
    config::Config,
    projection::Database,
};

pub(super) async fn run_audit_command(config: &Config, flags: &cli::AuditFlags) -> ExitCode {
    let mut report = AuditReport::default();
    if let Err(error) = fill_report(config, &mut report).await {
        report.obstacles.push(format!("{error:#}"));
    }
    print_line(&if flags.json { report.to_json() } else { report.to_string() });
    ExitCode::from(match report.get_verdict() {
        Verdict::Agreed => 0,
        Verdict::Differs => 1,
        Verdict::CouldNotTell => 2,
    })
}

async fn fill_report(config: &Config, report: &mut AuditReport) -> Result<()> {
    let storage = Storage::new(config)?;
    let saved_identities = Vec::from_iter(storage.read_data_dir_identity()?);
    let log = storage.try_open_log(LogAccess::Read, &saved_identities).await?;
    let progress_bar = create_progress_bar()?;
    let result =
        run_audit(&*log, &Database::new(&storage.location, 1), &progress_bar, report).await;
    progress_bar.finish_and_clear();
    Ok(result?)
}
