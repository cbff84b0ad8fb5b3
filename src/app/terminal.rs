//! Command output and progress bars.

use std::io::Write;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

/// Ignores write errors, so that a closed pipe does not cause a panic.
pub(super) fn print_line(text: &str) {
    writeln!(std::io::stdout(), "{text}").ok();
}

/// The bar is hidden unless standard error is a terminal.
pub(super) fn create_progress_bar() -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg:20} {wide_bar} {human_pos}/{human_len} {eta}")?;
    Ok(ProgressBar::no_length().with_style(style))
}
