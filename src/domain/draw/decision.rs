//! The result of a command's rule, before it is applied.

use super::DrawResult;
use crate::domain::{Change, ReplyView};

pub(super) struct Decision {
    pub change: Option<Change>,
    /// `None` replies with the draw's state after the change.
    pub view: Option<ReplyView>,
}

impl Decision {
    pub fn with_result(result: DrawResult, change: Option<Change>) -> Self {
        Self { change, view: Some(ReplyView::Result(Box::new(result))) }
    }
}
