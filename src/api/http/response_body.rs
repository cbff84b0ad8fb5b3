//! A response body that is passed to hyper in chunks, so that a stalled client retains one copy,
//! charged to a budget, and an idle connection retains none.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use tokio::sync::OwnedSemaphorePermit;

/// A body of up to one chunk fits the connection's own write buffer.
pub const CHUNK_BYTES: usize = 16 * 1024;

/// Byte permits from the tenant's budget and from the total budget.
pub type BudgetPermit = Box<[OwnedSemaphorePermit; 2]>;

#[derive(Default)]
pub struct ResponseBody {
    pub unsent: Bytes,
    pub permit: Option<BudgetPermit>,
}

impl From<Bytes> for ResponseBody {
    fn from(unsent: Bytes) -> Self {
        Self { unsent, permit: None }
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let chunk_bytes = self.unsent.len().min(CHUNK_BYTES);
        Poll::Ready((chunk_bytes > 0).then(|| Ok(Frame::data(self.unsent.split_to(chunk_bytes)))))
    }

    fn is_end_stream(&self) -> bool {
        self.unsent.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.unsent.len() as u64)
    }
}
