//! The interface between a listener and the code that handles its requests.

use std::time::Duration;

use hyper::{Request, body::Incoming};
use tokio::time::Instant;

use super::response::Response;

/// Leaves a margin below the 4 seconds that the API guarantees.
pub const RESPONSE_TIMEOUT: Duration = Duration::from_millis(3500);

pub trait Service: Send + Sync + 'static {
    fn handle_request(
        &self,
        request: Request<Incoming>,
        arrived_at: Instant,
    ) -> impl Future<Output = Response> + Send;
}
