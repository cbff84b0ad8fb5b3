//! Coalesces and paces concurrent reads of a large resource, so that they take a bounded share of
//! the CPU. A batch is closed before its read starts, so no response is older than its request.

use std::{
    convert::Infallible,
    hash::Hash,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use hyper::http::response::Parts;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::{
    sync::OnceCell,
    time::{Instant, sleep_until},
};

use super::{problem::Problem, response::Response, response_body::ResponseBody};

const RESOURCES_MAX: usize = 4096;
/// Limits one resource to 100 MB of responses a second, until `INTERVAL_MAX` is reached.
const INTERVAL_PER_BYTE: Duration = Duration::from_nanos(10);
/// Serializing a response costs about as much as sending it this many times.
const SERIALIZATION_COST: usize = 10;
/// Until the first response is known.
const ASSUMED_RESPONSE_BYTES: usize = 100_000;
const INTERVAL_MAX: Duration = Duration::from_secs(1);

type Batch = OnceCell<Result<(Parts, Bytes), Problem>>;

/// Tracks each resource from its first read through this until a read fails.
pub struct ReadCoalescer<Key>(Cache<Key, Arc<Mutex<ResourceState>>>);

struct ResourceState {
    /// The batch whose read has not started.
    open_batch: Weak<Batch>,
    next_read_at: Instant,
    response_bytes: usize,
}

impl<Key: Clone + Eq + Hash> ReadCoalescer<Key> {
    pub fn new() -> Self {
        Self(Cache::new(RESOURCES_MAX))
    }

    pub fn is_tracked(&self, key: &Key) -> bool {
        self.0.contains_key(key)
    }

    /// Every caller with the same `key` must be entitled to the result of any other's `read`.
    pub async fn read_resource<F>(
        &self,
        key: Key,
        read: impl FnOnce() -> F,
    ) -> Result<Response, Problem>
    where
        F: Future<Output = Result<Response, Problem>>,
    {
        let make_state = || {
            let state = ResourceState {
                open_batch: Weak::new(),
                next_read_at: Instant::now(),
                response_bytes: ASSUMED_RESPONSE_BYTES,
            };
            Ok::<_, Infallible>(Arc::new(Mutex::new(state)))
        };
        let Ok(state) = self.0.get_or_insert_with(&key, make_state);
        let (batch, read_at) = state.lock().join_batch();
        let read_for_batch = || async {
            if read_at > Instant::now() {
                sleep_until(read_at).await;
            }
            state.lock().close_batch(&batch);
            let (head, body) =
                read().await.inspect_err(|_| drop(self.0.remove(&key)))?.into_parts();
            state.lock().response_bytes = body.unsent.len();
            Ok((head, Bytes::from_owner(SharedBody(body))))
        };
        let (head, body) = batch.get_or_init(read_for_batch).await.clone()?;
        Ok(Response::from_parts(head, body.into()))
    }
}

impl ResourceState {
    /// Returns the open batch, and when its read may start.
    fn join_batch(&mut self) -> (Arc<Batch>, Instant) {
        let batch = self.open_batch.upgrade().unwrap_or_default();
        self.open_batch = Arc::downgrade(&batch);
        (batch, self.next_read_at)
    }

    /// `batch` is already closed if its first read was cancelled.
    fn close_batch(&mut self, batch: &Arc<Batch>) {
        if self.open_batch.ptr_eq(&Arc::downgrade(batch)) {
            self.open_batch = Weak::new();
            let cost_bytes = (Arc::strong_count(batch) + SERIALIZATION_COST) * self.response_bytes;
            let interval = INTERVAL_PER_BYTE * u32::try_from(cost_bytes).unwrap_or(u32::MAX);
            self.next_read_at = Instant::now() + interval.min(INTERVAL_MAX);
        }
    }
}

/// Keeps the body's budget permit until the last reader has been sent its copy.
struct SharedBody(ResponseBody);

impl AsRef<[u8]> for SharedBody {
    fn as_ref(&self) -> &[u8] {
        &self.0.unsent
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::future::join_all;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn concurrent_readers_share_a_read_that_starts_after_they_arrive() {
        let coalescer = ReadCoalescer::new();
        let read_count = Cell::new(0_u8);
        let read = || async {
            read_count.set(read_count.get() + 1);
            let body = Bytes::from(vec![read_count.get(); 1000]);
            tokio::task::yield_now().await;
            Ok(Response::new(body.into()))
        };
        let get_read_number =
            async || coalescer.read_resource("sale", read).await.unwrap().body().unsent[0];
        assert_eq!(join_all((0..4).map(|_| get_read_number())).await, [1, 2, 2, 2]);
        assert_eq!(get_read_number().await, 3);
    }
}
