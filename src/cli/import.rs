//! The flags of `seckill import`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use encoding_rs::Encoding;
use jiff::tz::Offset;
use reqwest::Url;

use crate::{
    client::{DEFAULT_URL, import::DateOrder},
    domain::ItemId,
    http_client::parse_http_url,
};

#[derive(Args)]
pub struct ImportFlags {
    /// The server
    #[arg(long, global = true, default_value = DEFAULT_URL, value_parser = parse_http_url)]
    pub url: Url,

    /// The encoding of a file without a byte order mark, such as gbk, cp932 or windows-1252
    #[arg(long, global = true, default_value = "utf-8", value_parser = parse_encoding)]
    pub encoding: &'static Encoding,

    #[command(subcommand)]
    pub command: ImportCommand,
}

#[derive(Subcommand)]
pub enum ImportCommand {
    /// Create sales from a row for each sale, or for each variant
    ///
    /// The columns are the API's names, with `id` for the sale. With a column `variant`, the rows
    /// of one id are a campaign, and columns such as `variant_name`, `group` and `group_stock`
    /// describe each row's variant and its group.
    Sales {
        file: PathBuf,
        /// The UTC offset of times that have none, such as +08:00
        #[arg(long, value_name = "OFFSET", allow_hyphen_values = true, value_parser = parse_utc_offset)]
        utc_offset: Option<Offset>,
        /// `.` or `,` [default: inferred from the file's numbers]
        #[arg(long, value_name = "MARK", value_parser = parse_decimal_mark)]
        decimal_mark: Option<char>,
        /// `dmy` or `mdy`, for dates with the year last [default: inferred from the file's dates]
        #[arg(long, value_name = "ORDER", value_parser = parse_date_order)]
        date_order: Option<DateOrder>,
    },
    /// Add a column of codes to a draw
    Codes {
        file: PathBuf,
        /// The draw
        #[arg(long, value_name = "ID")]
        draw: ItemId,
        /// The header of the codes [default: `code`, or else the only one that contains `code` or `码`]
        #[arg(long, value_name = "NAME")]
        column: Option<String>,
        /// The file has one column and no header: every row is a code
        #[arg(long, conflicts_with = "column")]
        no_header: bool,
    },
}

/// Accepts a WHATWG label or a Windows code page.
fn parse_encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    let find_code_page = || {
        let label = label.to_ascii_lowercase();
        let number =
            ["cp", "windows", "ms", ""].iter().find_map(|prefix| label.strip_prefix(prefix))?;
        codepage::to_encoding_no_replacement(number.trim_start_matches('-').parse().ok()?)
    };
    Encoding::for_label_no_replacement(label.as_bytes())
        .or_else(find_code_page)
        .ok_or("it must be a supported encoding or Windows code page, such as gbk or cp936")
}

fn parse_decimal_mark(text: &str) -> Result<char, &'static str> {
    text.parse().ok().filter(|mark| matches!(mark, '.' | ',')).ok_or("it must be '.' or ','")
}

fn parse_date_order(text: &str) -> Result<DateOrder, &'static str> {
    match &*text.to_ascii_lowercase() {
        "dmy" => Ok(DateOrder::DayFirst),
        "mdy" => Ok(DateOrder::MonthFirst),
        _ => Err("it must be dmy or mdy"),
    }
}

fn parse_utc_offset(text: &str) -> Result<Offset, &'static str> {
    let parsed = jiff::fmt::strtime::parse("%:z", text).ok();
    parsed.and_then(|fields| fields.offset()).ok_or("it must look like +08:00")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn import_encoding_accepts_windows_code_pages() {
        for (label, expected) in [
            ("cp936", "GBK"),
            ("CP932", "Shift_JIS"),
            ("cp949", "EUC-KR"),
            ("windows-950", "Big5"),
            ("65001", "UTF-8"),
            ("latin1", "windows-1252"),
        ] {
            assert_eq!(parse_encoding(label).map(Encoding::name), Ok(expected));
        }
        assert!(parse_encoding("cp1").is_err());
    }
}
