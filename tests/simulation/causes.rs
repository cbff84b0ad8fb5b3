//! Whether a call, or a timer, can have caused an event.

use seckill::domain::*;

use crate::{
    allocation_model::{list_entry_lines, list_order_lines, list_request_lines},
    campaign::is_patch_applied,
    drop_model::get_code_hash,
    history::Call,
    money_model::is_payment_for,
    reference_model::{OrderModel, SaleState},
};

pub fn is_timer_driven(state: &SaleState) -> bool {
    matches!(
        get_change(state),
        Some(
            Change::OrderChanged { cause: OrderCause::Expired | OrderCause::Served { .. }, .. }
                | Change::EntryChanged { entry: Entry { status: EntryStatus::Closed, .. }, .. }
                | Change::RaffleDrawn { .. }
        )
    )
}

fn get_change(state: &SaleState) -> Option<&Change> {
    state.event.as_ref().map(|event| &event.change)
}

pub fn is_caused_by(call: &Call, state: &SaleState) -> bool {
    let Some(change) = get_change(state) else { return false };
    call.sent_at < state.appended_at && can_command_cause(&call.command, change, state)
}

/// `state` is the result of `change`.
fn can_command_cause(command: &Command, change: &Change, state: &SaleState) -> bool {
    match command {
        Command::CreateSale(_) => matches!(change, Change::SaleCreated { .. }),
        Command::UpdateSale(patch) => {
            matches!(change, Change::SaleUpdated { settings, .. } if is_patch_applied(patch, settings))
        }
        Command::ChangeStock(request) => {
            let Change::StockChanged { change, .. } = change else { return false };
            (&change.key, change.delta, change.counter)
                == (&request.key, request.delta, state.get_requested_counter(request))
        }
        Command::PlaceOrder(request) => {
            let Change::OrderChanged { cause: OrderCause::Reserved { key }, order, .. } = change
            else {
                return false;
            };
            order.buyer == request.buyer
                && *key == request.key
                && list_order_lines(order) == list_request_lines(request)
                && order.metadata == request.metadata
        }
        Command::ActOnOrder { order_no, action, .. } => {
            let Change::OrderChanged { cause, order, .. } = change else { return false };
            order.order_no == *order_no && can_action_cause(action, cause, &state.orders[order_no])
        }
        Command::EnterWaitlist(request) => {
            let Change::EntryChanged { entry, .. } = change else { return false };
            entry.buyer == request.buyer
                && entry.status == EntryStatus::Waiting
                && list_entry_lines(entry) == list_request_lines(request)
                && entry.metadata == request.metadata
        }
        Command::ActOnEntry { buyer, should_leave } => {
            let Change::EntryChanged { entry, .. } = change else { return false };
            *should_leave && entry.buyer == *buyer && entry.status == EntryStatus::Left
        }
        Command::Draw(command) => can_draw_command_cause(command, change),
        Command::Batch(_) => unreachable!("the history has one call for each command of a batch"),
        // Reads, and commands that the workload does not send.
        Command::GetSale
        | Command::ListBuyerOrders { .. }
        | Command::ResetClock
        | Command::DeleteItem => false,
    }
}

fn can_action_cause(action: &OrderAction, cause: &OrderCause, model: &OrderModel) -> bool {
    match action {
        OrderAction::Cancel { forgive } => {
            matches!(cause, OrderCause::Cancelled | OrderCause::Forgiven)
                && model.order.state.is_abandoned != *forgive
        }
        OrderAction::Refund(request) => {
            matches!(cause, OrderCause::Refunded(refund) if model.is_refund_for(request, refund))
        }
        OrderAction::Pay(request) => cause
            .get_payment()
            .is_some_and(|payment| is_payment_for(request, payment, &model.order)),
        OrderAction::Get | OrderAction::Extend { .. } | OrderAction::Settle(_) => false,
    }
}

fn can_draw_command_cause(command: &DrawCommand, change: &Change) -> bool {
    match command {
        DrawCommand::Create(_) => matches!(change, Change::DrawCreated { .. }),
        DrawCommand::AddCodes(requested_codes) => {
            matches!(change, Change::CodesAdded { codes, .. } if codes.iter().copied().eq(requested_codes.iter().map(get_code_hash)))
        }
        DrawCommand::Redeem(request) => {
            let Change::ResultChanged { cause: ResultCause::Won { code }, result, .. } = change
            else {
                return false;
            };
            result.buyer == request.buyer && Some(*code) == request.code.as_ref().map(get_code_hash)
        }
        DrawCommand::ActOnResult { result_no, .. } => {
            let Change::ResultChanged { cause, result, .. } = change else { return false };
            matches!(cause, ResultCause::Dispensing { .. }) && result.result_no == *result_no
        }
        DrawCommand::Get
        | DrawCommand::RevokeCodes(_)
        | DrawCommand::Update(_)
        | DrawCommand::GenerateCodes { .. } => false,
    }
}
