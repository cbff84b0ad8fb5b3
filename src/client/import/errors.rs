//! Reports the errors of a file's rows and cells.

use std::fmt::Display;

use anyhow::{Result, bail};

pub(super) const LISTED_ROWS_MAX: usize = 20;
pub(super) const NOTHING_IMPORTED: &str = "nothing was imported:";

/// The error is a predicate, to follow the cell's row and column in a message.
pub(super) type CellResult<T> = Result<T, String>;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("row {row_number}{suffix}")]
pub(super) struct RowError {
    pub row_number: usize,
    suffix: String,
}

impl RowError {
    pub fn for_row(row_number: usize, message: impl Display) -> Self {
        Self { row_number, suffix: format!(": {message}") }
    }

    pub fn for_cell(row_number: usize, column: impl Display, predicate: impl Display) -> Self {
        Self { row_number, suffix: format!(", column {column}: {predicate}") }
    }

    pub fn for_totals_row(row_number: usize) -> Self {
        Self::for_row(row_number, "is a totals row; delete it")
    }

    pub fn ensure_none(errors: Vec<Self>) -> Result<(), Vec<Self>> {
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }
}

pub(super) fn ensure_no_errors(errors: &[String], heading: &str) -> Result<()> {
    if errors.is_empty() {
        return Ok(());
    }
    let (listed, omitted) = errors.split_at(errors.len().min(LISTED_ROWS_MAX));
    let mut lines = listed.to_vec();
    if !omitted.is_empty() {
        lines.push(format!("and {} more", omitted.len()));
    }
    bail!("{heading}\n  {}", lines.join("\n  "))
}
