//! Random workload: clients that order, read, pay late, cancel and retry, singly and in batches.

use seckill::{cluster::CallError, domain::*};

use crate::{
    campaign::{create_campaign, generate_campaign_command},
    commands::{
        build_order_request, build_sale_patch, build_stock_request, create_sale, get_timestamp,
    },
    order_actions::KnownOrder,
    simulator::Simulator,
};

const REQUESTS_PER_CLIENT: usize = 36;

#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    /// The sales without groups, and the prize draw.
    Drops,
    Campaign,
}

pub fn build_create_command(simulator: &Simulator, item: &ItemKey) -> Command {
    let ids = ["0", "1"].map(|id| id.parse::<ItemId>().unwrap());
    let stock = Some(simulator.initial_stock / 2);
    if *item == simulator.draw {
        let slots = ids
            .map(|id| SlotPatch {
                id,
                machine: None,
                prize: Some("Pin".into()),
                weight: None,
                stock,
            })
            .into();
        let draw = DrawPatch {
            name: Some("Lucky".into()),
            rate_limit: Some(None),
            slots,
            ..DrawPatch::default()
        };
        Command::Draw(DrawCommand::Create(NewDraw::new(draw).unwrap().into()))
    } else if *item == simulator.sales[1] {
        let variants = ids.map(|id| VariantPatch { stock, ..VariantPatch::for_id(id) }).into();
        let draws_at = Some(Some(get_timestamp(8)));
        let patch =
            SalePatch { variants, draws_at, offer_seconds: Some(Some(2)), ..build_sale_patch() };
        Command::CreateSale(NewSale::new("CNY".parse().unwrap(), None, patch).unwrap().into())
    } else if *item == simulator.campaign {
        create_campaign(simulator.initial_stock)
    } else {
        create_sale(simulator.initial_stock)
    }
}

pub async fn run_client(simulator: &Simulator, workload: Workload) {
    let mut request_count = 0;
    while request_count < REQUESTS_PER_CLIENT {
        simulator.context.sleep_random_delay(2000).await;
        let (sale, command) = generate_request(simulator, workload);
        let is_batch = get_batch_kind(&command).is_some() && simulator.context.sample_one_in(6);
        let mut commands = match is_batch {
            true => generate_batch(simulator, workload, &sale, command),
            false => vec![command],
        };
        request_count += commands.len();
        // The number of attempts is random, so that some outcomes stay unknown.
        for _ in 0..simulator.context.sample_range(1..12) {
            commands = send_commands(simulator, &sale, commands, is_batch).await;
            if commands.is_empty() {
                break;
            }
            simulator.context.sleep_random_delay(1000).await;
        }
    }
}

/// Returns the commands to retry. Unless `is_batch`, `commands` has one element.
async fn send_commands(
    simulator: &Simulator,
    sale: &ItemKey,
    commands: Vec<Command>,
    is_batch: bool,
) -> Vec<Command> {
    let node = simulator.choose_node();
    let results = match is_batch {
        true => simulator.call_batch(&node, sale, commands.clone()).await,
        false => vec![simulator.call_item(&node, sale, commands[0].clone()).await],
    };
    drop(node);
    let mut retryable_commands = Vec::new();
    let mut is_item_missing = false;
    for (command, result) in commands.into_iter().zip(results) {
        match result {
            Ok(Reply { view: ReplyView::Placed(order), .. }) => {
                simulator.known_orders.lock().push(KnownOrder::from_order(sale, &order))
            }
            Ok(Reply { view: ReplyView::Entry { entry, .. }, .. }) => {
                simulator.known_orders.lock().extend(KnownOrder::from_entry(sale, &entry))
            }
            Ok(Reply { view: ReplyView::Result(result), .. }) => {
                simulator.known_results.lock().push(result.result_no)
            }
            Err(CallError::Unavailable | CallError::Overloaded | CallError::OutcomeUnknown) => {
                retryable_commands.push(command)
            }
            Err(CallError::Rejected(Rejection::NotFound(
                ResourceKind::Sale | ResourceKind::Draw,
            ))) => is_item_missing = true,
            Ok(_) | Err(CallError::Rejected(_)) => {}
        }
    }
    if is_item_missing && simulator.context.sample_one_in(2) {
        let command = build_create_command(simulator, sale);
        simulator.call_item(&simulator.choose_node(), sale, command).await.ok();
    }
    retryable_commands
}

#[derive(PartialEq)]
enum BatchKind {
    Orders,
    Payments,
}

fn get_batch_kind(command: &Command) -> Option<BatchKind> {
    if matches!(command, Command::PlaceOrder(_)) {
        Some(BatchKind::Orders)
    } else if matches!(command, Command::ActOnOrder { action: OrderAction::Pay(_), .. }) {
        Some(BatchKind::Payments)
    } else {
        None
    }
}

/// Returns `first_command`, followed by up to three commands of its kind for `sale`.
fn generate_batch(
    simulator: &Simulator,
    workload: Workload,
    sale: &ItemKey,
    first_command: Command,
) -> Vec<Command> {
    let kind = get_batch_kind(&first_command);
    let further_commands = (0..24)
        .map(|_| generate_request(simulator, workload))
        .filter(|(item, command)| item == sale && get_batch_kind(command) == kind)
        .map(|(_, command)| command);
    std::iter::once(first_command).chain(further_commands.take(3)).collect()
}

fn choose_recent_order(simulator: &Simulator, workload: Workload) -> Option<KnownOrder> {
    let known_orders = simulator.known_orders.lock();
    let recent_orders: Vec<&KnownOrder> = (known_orders.iter().rev())
        .filter(|order| (order.sale == simulator.campaign) == (workload == Workload::Campaign))
        .take(6)
        .collect();
    simulator.context.choose_item(&recent_orders).cloned()
}

fn generate_request(simulator: &Simulator, workload: Workload) -> (ItemKey, Command) {
    let context = &simulator.context;
    if context.sample_range(0..10) < 4
        && let Some(order) = choose_recent_order(simulator, workload)
    {
        return (order.sale.clone(), order.generate_command(context));
    }
    if workload == Workload::Campaign {
        return (simulator.campaign.clone(), generate_campaign_command(context));
    }
    if context.sample_one_in(5) {
        return (simulator.draw.clone(), Command::Draw(generate_draw_command(simulator)));
    }
    let sale = context.choose_item(&simulator.sales).unwrap();
    let select_variant = |number: u64| {
        (sale == simulator.sales[1]).then(|| (number % 2).to_string().parse().unwrap())
    };
    let generate_order = |key| {
        let quantity = 1 + u32::from(context.sample_one_in(4));
        let mut request = build_order_request(context.sample_range(0..8), key, quantity);
        request.lines[0].variant = select_variant(context.sample_range(0..2));
        request
    };
    let command = match context.sample_range(0..20) {
        0 => build_create_command(simulator, &sale),
        1 => {
            let key = context.sample_range(0..6);
            let variant_or_slot = select_variant(key);
            Command::ChangeStock(
                StockRequest { variant_or_slot, ..build_stock_request(key) }.into(),
            )
        }
        2..7 => Command::GetSale,
        7..13 if sale == simulator.sales[1] => Command::EnterWaitlist(generate_order(None)),
        13..17 if sale == simulator.sales[1] => Command::ActOnEntry {
            buyer: generate_order(None).buyer,
            should_leave: context.sample_one_in(3),
        },
        _ => Command::PlaceOrder(generate_order(
            Some(context.sample_range(0..5)).filter(|&key| key > 0),
        )),
    };
    (sale, command)
}

fn generate_draw_command(simulator: &Simulator) -> DrawCommand {
    let context = &simulator.context;
    let known_result = simulator.context.choose_item(&simulator.known_results.lock());
    let code = Code::parse(&simulator.draw, &context.sample_range(0..5).to_string()).unwrap();
    match (context.sample_range(0..10), known_result) {
        (0, _) => DrawCommand::Get,
        (1..4, _) => DrawCommand::AddCodes(vec![code]),
        (4..6, Some(result_no)) => DrawCommand::ActOnResult {
            result_no,
            buyer: None,
            machine: None,
            action: ResultAction::Dispense { key: None },
        },
        _ => DrawCommand::Redeem(Redemption {
            buyer: build_order_request(context.sample_range(0..3), None, 1).buyer,
            code: Some(code),
            machine: None,
        }),
    }
}
