//! `seckill import` and `seckill export`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, Result};
use reqwest::Url;
use serde_json::Value;

use super::terminal::{create_progress_bar, print_line};
use crate::{
    cli::{self, ExportCommand, ImportCommand},
    client::{
        ApiClient,
        export::{self, ORDER_COLUMNS, PAYMENT_COLUMNS, REFUND_COLUMNS},
        import::{CodeColumn, CsvFile, SalesOptions, import_codes, import_sales},
    },
    config::Config,
};

pub(super) async fn connect_client(config: &Config, url: &Url) -> Result<(ApiClient, Value)> {
    let key =
        config.get_client_key().context("set SECKILL_KEY to the admin key or a tenant's key")?;
    ApiClient::connect(url.clone(), key).await
}

pub(super) async fn run_import(config: &Config, flags: &cli::ImportFlags) -> Result<ExitCode> {
    let (ImportCommand::Sales { file, .. } | ImportCommand::Codes { file, .. }) = &flags.command;
    let file = CsvFile::read(file, flags.encoding)?;
    let progress_bar = create_progress_bar()?.with_message("importing");
    let (client, _) = connect_client(config, &flags.url).await?;
    let summary = match &flags.command {
        &ImportCommand::Sales { utc_offset, decimal_mark, date_order, .. } => {
            let options = SalesOptions { utc_offset, decimal_mark, date_order };
            import_sales(&client, &file, options, &progress_bar).await
        }
        ImportCommand::Codes { draw, column, no_header, .. } => {
            let column = match column {
                Some(name) => CodeColumn::Named(name.clone()),
                None if *no_header => CodeColumn::First,
                None => CodeColumn::Default,
            };
            import_codes(&client, &file, draw, &column, &progress_bar).await
        }
    };
    progress_bar.finish_and_clear();
    print_line(&summary?);
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn run_export(config: &Config, flags: &cli::ExportFlags) -> Result<ExitCode> {
    let (client, _) = connect_client(config, &flags.url).await?;
    let mut output = io::stdout().lock();
    let (list_path, columns, mut filters) = match &flags.command {
        ExportCommand::Orders { sale, status } => {
            ("orders", ORDER_COLUMNS, vec![("sale", sale), ("status", status)])
        }
        ExportCommand::Payments { outcome } => {
            ("payments", PAYMENT_COLUMNS, vec![("outcome", outcome)])
        }
        ExportCommand::Refunds { sale } => ("refunds", REFUND_COLUMNS, vec![("sale", sale)]),
    };
    filters.extend([("from", &flags.from), ("to", &flags.to)]);
    if flags.bom {
        output.write_all("\u{feff}".as_bytes())?;
    }
    match export::export_list(&client, list_path, &filters, columns, output).await {
        Err(error) if !is_closed_pipe(&error) => Err(error.context("the export is incomplete")),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let cause = match error.downcast_ref::<csv::Error>().map(csv::Error::kind) {
        Some(csv::ErrorKind::Io(cause)) => Some(cause),
        _ => error.downcast_ref::<io::Error>(),
    };
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
