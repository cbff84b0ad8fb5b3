//! Imports CSV through the API. The whole file is validated before the first request, and an
//! import is idempotent.

mod cells;
mod codes;
mod errors;
mod file;
mod numbers;
mod sales;
mod static_regex;
mod table;
mod times;

pub use self::{
    codes::{CodeColumn, import_codes},
    file::CsvFile,
    sales::{SalesOptions, import_sales},
    times::DateOrder,
};
