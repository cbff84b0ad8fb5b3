//! Routes each command to its rule, applies the resulting event and builds the reply.

use std::sync::Arc;

use super::{DrawCommand, DrawView, decision::Decision, state::Draw};
use crate::domain::{
    Change, Command, DecisionContext, Events, Rejection, Reply, ReplyView, Timestamp,
};

impl Draw {
    pub fn handle_command(
        &mut self,
        command: Command,
        context: DecisionContext<'_>,
    ) -> (Events, Result<Reply, Rejection>) {
        let is_reset = matches!(command, Command::ResetClock);
        let now = if is_reset {
            context.wall_clock
        } else {
            self.metadata.get_item_time(context.wall_clock)
        };
        match self.decide_command(command, now, context) {
            Ok(Decision { change, view }) => {
                let events: Events = change
                    .map(|change| self.metadata.make_event(change, now))
                    .into_iter()
                    .collect();
                events.iter().for_each(|event| self.apply_event(event));
                let reply = self.build_reply(view, !events.is_empty(), now);
                (events, Ok(reply))
            }
            Err(rejection) => (Events::new(), Err(rejection)),
        }
    }

    fn decide_command(
        &self,
        command: Command,
        now: Timestamp,
        context: DecisionContext<'_>,
    ) -> Result<Decision, Rejection> {
        let command = match command {
            Command::Draw(command) => command,
            Command::ChangeStock(request) => {
                return Ok(Decision { change: self.change_stock(*request)?, view: None });
            }
            Command::ResetClock => {
                let change = self.metadata.reset_clock(now).map(|event| event.change);
                return Ok(Decision { change, view: None });
            }
            Command::DeleteItem if self.results.len() > 0 => return Err(Rejection::ItemInUse),
            Command::DeleteItem => {
                let view = Some(ReplyView::Deleted);
                return Ok(Decision { change: Some(Change::ItemDeleted), view });
            }
            Command::CreateSale(_)
            | Command::UpdateSale(_)
            | Command::GetSale
            | Command::PlaceOrder(_)
            | Command::ListBuyerOrders { .. }
            | Command::ActOnOrder { .. }
            | Command::EnterWaitlist(_)
            | Command::ActOnEntry { .. }
            | Command::Batch(_) => {
                return Err(Rejection::NotFound(command.get_resource_kind()));
            }
        };
        let change = match command {
            DrawCommand::Redeem(redemption) => return self.redeem_code(redemption, now, context),
            DrawCommand::ActOnResult { result_no, buyer, machine, action } => {
                return self.act_on_result(
                    self.find_result(result_no, buyer.as_ref(), machine.as_ref())?,
                    action,
                    now,
                );
            }
            DrawCommand::AddCodes(codes) => return Ok(self.add_codes(&codes)),
            DrawCommand::RevokeCodes(codes) => return Ok(self.revoke_codes(&codes)),
            DrawCommand::GenerateCodes { key, count } => {
                return self.generate_codes(key, count, context.random_source);
            }
            DrawCommand::Create(new_draw) => self.check_duplicate_creation(&new_draw)?,
            DrawCommand::Update(patch) => self.update_settings(*patch)?,
            DrawCommand::Get => None,
        };
        Ok(Decision { change, view: None })
    }

    pub(in crate::domain) fn build_reply(
        &self,
        view: Option<ReplyView>,
        has_changed: bool,
        now: Timestamp,
    ) -> Reply {
        let build_draw_view = || {
            ReplyView::Draw(DrawView {
                settings: Arc::clone(self.get_settings()),
                counters: self.stock.counters.clone(),
                code_count: Some(self.codes.entries.len() - self.revoked_count),
                created_at: self.metadata.created_at,
                now,
            })
        };
        Reply {
            item: self.metadata.key.id.clone(),
            has_changed,
            view: view.unwrap_or_else(build_draw_view),
        }
    }
}
