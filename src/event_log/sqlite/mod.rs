//! The embedded log: records as rows of one SQLite file.

mod committer;
mod error;
mod lock;
mod log;
mod reader;
mod row_id;
mod services;

pub use self::log::SqliteLog;
