//! Whether a reply matches one state of the reference model.

use seckill::{authority::CallError, domain::*};

use crate::{
    allocation_model::{are_lines_equal, list_entry_lines, list_order_lines, list_request_lines},
    campaign::is_patch_applied,
    history::Call,
    reference_model::{OrderModel, SaleState},
};

type CallResult<'a> = Result<&'a ReplyView, &'a Rejection>;

/// A reply or rejection that the model does not expect for the command is inconsistent.
pub fn is_reply_consistent(call: &Call, state: &SaleState) -> bool {
    let result = match &call.result {
        Ok(reply) => Ok(&reply.view),
        Err(CallError::Rejected(rejection)) => Err(rejection),
        Err(CallError::Overloaded | CallError::Unavailable | CallError::OutcomeUnknown) => {
            return true;
        }
    };
    if state.event.is_none() {
        return matches!(result, Err(Rejection::NotFound(ResourceKind::Sale | ResourceKind::Draw)));
    }
    match &call.command {
        Command::PlaceOrder(request) => is_order_reply_consistent(request, result, state),
        Command::ActOnOrder { order_no, action, .. } => state
            .orders
            .get(order_no)
            .is_some_and(|expected| is_action_reply_consistent(action, result, expected, state)),
        Command::ChangeStock(request) => is_stock_reply_consistent(request, result, state),
        Command::EnterWaitlist(request) => is_entry_reply_consistent(request, result, state),
        Command::ActOnEntry { buyer, .. } => match result {
            Ok(view) => matches_latest_entry(buyer, view, state),
            Err(Rejection::NotFound(ResourceKind::Entry)) => {
                state.drops.find_latest_entry(buyer).is_none()
            }
            Err(_) => false,
        },
        Command::Draw(command) => state.drops.is_draw_reply_consistent(command, result),
        Command::CreateSale(_) | Command::GetSale => {
            result.is_ok_and(|view| matches_sale(view, state))
        }
        Command::UpdateSale(patch) => {
            result.is_ok_and(|view| matches_sale(view, state))
                && is_patch_applied(patch, state.get_settings())
        }
        Command::Batch(_) => unreachable!("the history has one call for each command of a batch"),
        // The workload does not send these.
        Command::ListBuyerOrders { .. } | Command::ResetClock | Command::DeleteItem => false,
    }
}

fn matches_sale(view: &ReplyView, state: &SaleState) -> bool {
    let ReplyView::Sale(sale) = view else { return false };
    let matches_variant = |(variant, index): (&std::sync::Arc<Variant>, VariantIndex)| {
        let Stock { reserved, sold, .. } = sale.get_variant_stock(index);
        let id = Some(variant.id.clone());
        [reserved, sold] == state.count_reserved_and_sold(|line| line.variant == id)
    };
    sale.counters[..] == state.drops.counters[..]
        && *sale.settings == *state.get_settings()
        && sale.settings.variants.iter().zip(0..).all(matches_variant)
}

fn is_stock_reply_consistent(
    request: &StockRequest,
    result: CallResult,
    state: &SaleState,
) -> bool {
    let is_applied = state.stock_keys.contains(&request.key);
    match result {
        Ok(view) => is_applied && matches_sale(view, state),
        Err(Rejection::InsufficientStock { available }) => {
            !is_applied
                && *available == state.get_stock(state.get_requested_counter(request)).available
                && available.cast_signed() + request.delta < 0
        }
        Err(_) => false,
    }
}

fn is_rejection_justified(
    rejection: &Rejection,
    request: &OrderRequest,
    state: &SaleState,
) -> bool {
    state.list_possible_times().any(|now| state.is_rejection_justified(rejection, request, now))
}

fn is_order_reply_consistent(
    request: &OrderRequest,
    result: CallResult,
    state: &SaleState,
) -> bool {
    let has_requested_lines =
        |order| are_lines_equal(&list_order_lines(order), &list_request_lines(request));
    match (state.find_duplicate_order(&request.buyer, &request.key), result) {
        (Some(expected), Ok(ReplyView::Placed(order))) => {
            expected == order && has_requested_lines(expected)
        }
        (
            Some(expected),
            Err(Rejection::IdempotencyMismatch | Rejection::UnpaidOrderExists { .. }),
        ) => !has_requested_lines(expected),
        (None, Err(rejection)) => is_rejection_justified(rejection, request, state),
        _ => false,
    }
}

fn is_entry_reply_consistent(
    request: &OrderRequest,
    result: CallResult,
    state: &SaleState,
) -> bool {
    let Some(entry) = state.drops.find_latest_entry(&request.buyer) else {
        return result.is_err_and(|rejection| is_rejection_justified(rejection, request, state));
    };
    let is_waiting = entry.status == EntryStatus::Waiting;
    let has_requested_lines =
        are_lines_equal(&list_entry_lines(entry), &list_request_lines(request));
    match result {
        Ok(view) => has_requested_lines && matches_latest_entry(&request.buyer, view, state),
        Err(Rejection::EntryExists) => is_waiting && !has_requested_lines,
        Err(rejection) => !is_waiting && is_rejection_justified(rejection, request, state),
    }
}

fn matches_latest_entry(buyer: &BuyerId, view: &ReplyView, state: &SaleState) -> bool {
    let ReplyView::Entry { entry, position } = view else { return false };
    let queue = state.drops.list_queue(entry.lines[0].counter);
    let expected_position = (queue.iter().zip(1..))
        .find(|(queued, _)| queued.index == entry.index && !state.is_raffle_pending())
        .map(|(_, position)| position);
    state.drops.find_latest_entry(buyer) == Some(entry) && *position == expected_position
}

fn matches_order(detail: &OrderDetail, expected: &OrderModel) -> bool {
    detail.order == expected.order
        && detail.payments == expected.payments
        && detail.refunds == expected.refunds
}

fn is_action_reply_consistent(
    action: &OrderAction,
    result: CallResult,
    expected: &OrderModel,
    state: &SaleState,
) -> bool {
    use OrderStatus::*;
    let OrderState { status, is_abandoned, .. } = expected.order.state;
    let shows_order =
        matches!(result, Ok(ReplyView::Order(detail)) if matches_order(detail, expected));
    match action {
        OrderAction::Get => shows_order,
        OrderAction::Cancel { forgive } => match status {
            Cancelled | Expired => shows_order && !(*forgive && is_abandoned),
            Paid | Refunded => matches!(result, Err(Rejection::OrderPaid)),
            Reserved => false,
        },
        OrderAction::Refund(request) => match status {
            Paid | Refunded => {
                (shows_order || result.is_err())
                    && is_refund_reply_consistent(request, result, expected)
            }
            Reserved | Cancelled | Expired => matches!(result, Err(Rejection::OrderNotPaid)),
        },
        OrderAction::Pay(request) => match result {
            Ok(ReplyView::Payment(payment, detail)) => {
                matches_order(detail, expected)
                    && expected.find_payment(&request.id) == Some(payment)
                    && !expected.is_new_or_correction(request)
            }
            Err(Rejection::PaymentIdUsed { order_no }) => {
                expected.is_new_or_correction(request)
                    && state
                        .list_payment_conflicts(
                            expected.order.order_no,
                            &request.id,
                            request.is_split,
                        )
                        .contains(order_no)
            }
            _ => false,
        },
        OrderAction::Extend { .. } | OrderAction::Settle(_) => false,
    }
}

fn is_refund_reply_consistent(
    request: &RefundRequest,
    result: CallResult,
    expected: &OrderModel,
) -> bool {
    let refund_count = expected.refunds.len();
    if request.id.is_none() {
        let (quantities, minor) = expected.compute_remainder(refund_count).unwrap();
        return result.is_ok() && minor == 0 && quantities.iter().all(|&units| units == 0);
    }
    match (
        expected.refunds.iter().find(|refund| refund.id == request.id),
        result.map_err(Rejection::get_cause),
    ) {
        (Some(refund), Ok(_)) => expected.is_refund_for(request, refund),
        (Some(refund), Err(Rejection::RefundMismatch)) => !expected.is_refund_for(request, refund),
        (None, Err(Rejection::RefundExceedsOrder(_))) => {
            expected.predict_refund(request, refund_count).is_none()
        }
        _ => false,
    }
}
