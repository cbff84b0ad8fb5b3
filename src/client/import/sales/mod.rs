//! `seckill import sales`: one `PUT` per sale, from a row per sale or a row per variant.

mod campaign;
#[cfg(test)]
mod campaign_tests;
mod column_types;
mod columns;
mod groups;
mod request;
mod rows;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use anyhow::{Context, Result, anyhow};
use indicatif::ProgressBar;
use reqwest::{Method, StatusCode};

pub use self::rows::SalesOptions;
use self::{
    columns::Header,
    request::SaleRequest,
    rows::{RowParser, SaleRows},
};
use super::{
    cells,
    errors::{LISTED_ROWS_MAX, NOTHING_IMPORTED, RowError, ensure_no_errors},
    file::CsvFile,
};
use crate::client::ApiClient;

/// Returns the summary to print.
pub async fn import_sales(
    client: &ApiClient,
    file: &CsvFile,
    options: SalesOptions,
    progress_bar: &ProgressBar,
) -> Result<String> {
    let table = SalesTable::parse_text(&file.text)?;
    let requests = table.build_requests(options)?;
    let mut created_count = 0;
    let mut conflicts = Vec::new();
    for request in progress_bar.wrap_iter(requests.iter()) {
        let row_number = request.sale.row_number;
        let status = send_request(client, request).await.with_context(|| {
            format!("stopped at row {row_number}; it is safe to run this again")
        })?;
        created_count += usize::from(status == StatusCode::CREATED);
        if status == StatusCode::CONFLICT {
            let message = format!("the sale {} exists, with other settings", request.id);
            conflicts.push(RowError::for_row(row_number, message).to_string());
        }
    }
    let existing_count = requests.len() - created_count - conflicts.len();
    let mut summary = format!("{created_count} sales created, {existing_count} already there");
    let ignored_columns = table.header.list_ignored_columns();
    if !ignored_columns.is_empty() {
        summary += &format!(" (ignored columns: {})", ignored_columns.join(", "));
    }
    ensure_no_errors(&conflicts, &format!("{summary}, and these were not changed:"))?;
    let limited_sales = requests.iter().filter(|request| request.has_hidden_buyer_limit());
    for SaleRequest { id, .. } in limited_sales.take(LISTED_ROWS_MAX) {
        summary += &format!(
            "\n  the sale {id} has the default limit_per_user: a buyer gets 1 unit in total, whatever its other limits"
        );
    }
    Ok(summary)
}

/// Returns a success status or 409.
async fn send_request(client: &ApiClient, request: &SaleRequest<'_>) -> Result<StatusCode> {
    let path = format!("sales/{}", request.id);
    let http_request = client.build_request(Method::PUT, &path).body(request.encode_body());
    let response = client.send_with_retries(http_request).await?;
    match (response.status, response.get_problem_field("detail")) {
        (StatusCode::CONFLICT, _) => Ok(response.status),
        (StatusCode::UNPROCESSABLE_ENTITY, Some(detail)) => {
            Err(anyhow!("{}", request.locate_error(&detail)))
        }
        _ => response.parse_body::<serde::de::IgnoredAny>().map(|_| response.status),
    }
}

struct SalesTable {
    header: Header,
    separator: u8,
    sales: Vec<SaleRows>,
}

impl SalesTable {
    fn parse_text(text: &str) -> Result<Self> {
        let (table, header) = Header::find_in_text(text)
            .context("there is no header row with id, name, price, currency and stock")?;
        table.validate_quotes()?;
        ensure_no_errors(&header.list_errors(), NOTHING_IMPORTED)?;
        let rows = table
            .iter_rows()
            .filter(|row| row.number > header.row.number && !row.has_same_cells(&header.row));
        let sales = SaleRows::group_by_id(&header, rows);
        Ok(Self { header, separator: table.separator, sales })
    }

    fn build_requests(&self, options: SalesOptions) -> Result<Vec<SaleRequest<'_>>> {
        let parser = RowParser::new(&self.header, &self.sales, self.separator, options);
        let mut requests = Vec::new();
        let mut errors = Vec::new();
        for sale in &self.sales {
            let rows = parser.parse_rows(sale);
            match rows.and_then(|(id, rows)| campaign::build_request(&self.header, id, &rows)) {
                Ok(request) => requests.push(request),
                Err(sale_errors) => errors.extend(sale_errors),
            }
        }
        ensure_no_errors(&self.format_errors(errors), NOTHING_IMPORTED)?;
        Ok(requests)
    }

    /// In row order. An invalid row that starts with a totals label is reported as a totals row.
    fn format_errors(&self, mut errors: Vec<RowError>) -> Vec<String> {
        let rows = self.sales.iter().flat_map(|sale| &sale.rows);
        let totals_rows: HashSet<_> = rows
            .filter(|row| cells::is_totals_label(row.get_cell(0)))
            .map(|row| row.number)
            .collect();
        for error in errors.iter_mut().filter(|error| totals_rows.contains(&error.row_number)) {
            *error = RowError::for_totals_row(error.row_number);
        }
        errors.sort_by_key(|error| error.row_number);
        errors.dedup();
        errors.iter().map(RowError::to_string).collect()
    }
}
