//! Sends a sequence of commands to one item, in as few calls as its actor takes.

use std::{collections::VecDeque, sync::Arc};

use tokio::time::Instant;

use super::service::Cluster;
use crate::{
    authority::{CallError, PriorityClass, Target},
    domain::{BATCH_COMMANDS_MAX, Command, Reply, ReplyView},
};

impl Cluster {
    /// Decides `commands` in order, and passes each one's result to `on_result`, so that only one
    /// call's replies are in memory. After a failed call the rest are not sent, since the retry of
    /// that call must precede them.
    pub async fn call_batch(
        &self,
        target: &Target,
        commands: Vec<Command>,
        priority_class: PriorityClass,
        deadline: Instant,
        mut on_result: impl FnMut(Result<Reply, CallError>),
    ) {
        let mut unsent = VecDeque::from(commands);
        let mut part_length = BATCH_COMMANDS_MAX;
        while !unsent.is_empty() {
            let part: Arc<[_]> = unsent.drain(..part_length.min(unsent.len())).collect();
            let command = Command::Batch(Arc::clone(&part));
            match self.call_item(target.clone(), command, priority_class, deadline).await {
                Ok(Reply { view: ReplyView::Batch(results), .. }) => {
                    part[results.len()..]
                        .iter()
                        .rev()
                        .for_each(|command| unsent.push_front(command.clone()));
                    part_length = BATCH_COMMANDS_MAX.min(2 * results.len());
                    results.into_iter().for_each(|result| on_result(result.map_err(Into::into)));
                }
                Ok(reply) => unreachable!("the reply to a batch is {reply:?}"),
                Err(error) => {
                    part.iter().for_each(|_| on_result(Err(error.clone())));
                    let error = if error == CallError::OutcomeUnknown {
                        CallError::Unavailable
                    } else {
                        error
                    };
                    unsent.drain(..).for_each(|_| on_result(Err(error.clone())));
                }
            }
        }
    }
}
