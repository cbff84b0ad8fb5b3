//! A client for the API, and the commands that use it: `import`, `export` and `rehearse`.

mod api_client;
mod batcher;
pub mod export;
pub mod import;
pub mod rehearse;

pub use self::{
    api_client::{ApiClient, ApiResponse, DEFAULT_URL},
    batcher::{BatchEndpoint, Batcher, ResultFormat},
};
