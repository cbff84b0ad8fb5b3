// Order search, the order page, and the list of refunds due.

import { fetchJson, sendRequest, session } from "./api.js";
import { openDialog } from "./dialog.js";
import {
  createElement,
  formatMoney,
  refreshView,
  renderBadge,
  renderButton,
  renderCard,
  renderLink,
  renderProperties,
  renderRow,
  renderTime,
  setChildren,
  showNotice,
} from "./dom.js";
import { renderList, renderTable } from "./list.js";

/** @import { Json } from "./api.js" */
/** @import { Columns } from "./list.js" */

const ORDER_NO_PATTERN = /^[0-9A-Z]{24}$/;

/** @param {Json} owner An order, entry or refund. */
export const formatLines = ({ lines }) =>
  lines.map((/** @type {Json} */ { quantity, variant }) => (variant ? `${quantity} × ${variant}` : quantity)).join(", ") || "–";

/** @type {Columns} */
export const ORDER_COLUMNS = {
  Order: (order) => renderLink("orders", order.order_no),
  Buyer: (order) => order.user,
  Goods: (order) => (order.lines[0].variant ? `${order.sale}: ${formatLines(order)}` : `${order.quantity} × ${order.sale}`),
  Amount: (order) => formatMoney(order),
  Status: (order) => renderBadge(order.status),
  Placed: (order) => renderTime(order.created_at),
};

export function renderOrdersView() {
  const resultsCard = renderCard("", renderList("orders", ORDER_COLUMNS, "There are no orders yet."));
  const input = createElement("input", { type: "search", name: "search", ariaLabel: "Order number or buyer", placeholder: "Order number or buyer" });
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    const text = input.value.trim();
    const orderNo = text.toUpperCase();
    // For any error other than 404, open the order page, which displays the error.
    const isOrder = ORDER_NO_PATTERN.test(orderNo) && (await fetchJson(`orders/${orderNo}`).catch((caughtError) => caughtError.cause !== 404));
    if (isOrder) location.hash = `#/orders/${orderNo}`;
    else
      setChildren(
        resultsCard,
        renderList(text ? `orders?user=${encodeURIComponent(text)}` : "orders", ORDER_COLUMNS, "No order has this number or buyer."),
      );
  }
  return [
    createElement("h1", {}, "Orders"),
    createElement("form", { className: "row", onsubmit }, input, createElement("button", { className: "primary" }, "Find")),
    resultsCard,
  ];
}

/** @param {string} path @param {string} successMessage @returns {(body: Json) => Promise<void>} */
const createSubmitHandler = (path, successMessage) => async (body) => {
  await sendRequest("POST", path, { body });
  showNotice(successMessage);
  refreshView();
};

/** @param {string} orderNo @param {Json} payment */
function renderSettlement(orderNo, payment) {
  if (payment.outcome !== "refund_due") return "–";
  if (payment.settled_at) return createElement("span", {}, "Settled ", renderTime(payment.settled_at));
  const openSettleDialog = () =>
    openDialog({
      title: "Mark this refund as paid?",
      submitLabel: "Settle",
      isDestructive: true,
      warning: `This moves no money. It takes ${formatMoney(payment)} off the list permanently, so refund it first.`,
      submit: createSubmitHandler(`orders/${orderNo}/payments/${encodeURIComponent(payment.payment_id)}/settle`, "Settled."),
    });
  return session.hasRole("shop") && renderButton("Settle", openSettleDialog);
}

/** @param {Json} payment */
const formatPaymentAmount = (payment) =>
  [formatMoney(payment), Number(payment.extra_amount) > 0 && `of which ${payment.extra_amount} extra`, payment.split && "split"]
    .filter(Boolean)
    .join(", ");

/** @type {Columns} */
const PAYMENT_COLUMNS = {
  Payment: (payment) => payment.payment_id,
  Amount: formatPaymentAmount,
  Outcome: (payment) => renderBadge(payment.outcome),
  Reason: (payment) => payment.reason?.replace("_", " ") ?? "–",
  Received: (payment) => renderTime(payment.received_at),
};

/** @type {Columns} */
const REFUND_COLUMNS = {
  Refund: (refund) => refund.refund_id ?? "–",
  Units: formatLines,
  Amount: formatMoney,
  Restocked: (refund) => (refund.restock ? "yes" : "no"),
  Refunded: (refund) => renderTime(refund.created_at),
};

/** @param {Json} order */
const renderLines = (order) =>
  renderTable(order.lines, {
    Variant: (line) => line.variant ?? "–",
    Name: (line) => order.snapshot.variants?.find((/** @type {Json} */ variant) => variant.id === line.variant)?.name ?? "–",
    Quantity: (line) => line.quantity,
    "Unit price": (line) => line.unit_price,
    Amount: (line) => line.amount,
    "Refunded units": (line) => line.refunded_quantity,
  });

/** @param {string} path @param {Json} order */
function openRefundDialog(path, order) {
  /** @type {Json[]} */
  const lines = order.lines.filter((/** @type {Json} */ line) => line.quantity > line.refunded_quantity);
  /** @type {import("./dialog.js").Field[]} */
  const unitFields = lines.map(({ variant, quantity, refunded_quantity }, index) => ({
    name: `quantity${index}`,
    label: variant ? `Units of ${variant}` : "Units",
    kind: "number",
    value: quantity - refunded_quantity,
  }));
  if (lines.length > 0)
    unitFields.push({ name: "restock", label: "Put these units back on sale", kind: "flag", hint: "Not if they have been shipped." });
  openDialog({
    title: "Refund this order?",
    submitLabel: "Refund the order",
    isDestructive: true,
    warning: "This moves no money, and cannot be undone.",
    fields: [...unitFields, { name: "amount", label: `Amount in ${order.currency}`, hint: "Empty: the price of these units." }],
    async submit({ amount, restock, ...quantities }, { idempotencyKey }) {
      const returnedLines = lines
        .map(({ variant }, index) => ({ variant, quantity: quantities[`quantity${index}`] }))
        .filter((line) => line.quantity);
      // The API refunds everything if a request has neither.
      if (returnedLines.length === 0 && !amount) throw new Error("Enter units or an amount.");
      const units = returnedLines.length > 0 && {
        restock,
        ...(order.lines.length > 1 ? { lines: returnedLines } : { quantity: returnedLines[0].quantity }),
      };
      await createSubmitHandler(`${path}/refund`, "Refunded.")({ refund_id: idempotencyKey, amount: amount || undefined, ...units });
    },
  });
}

/** @param {string} orderNo */
export async function renderOrderView(orderNo) {
  const path = `orders/${encodeURIComponent(orderNo)}`;
  const order = await fetchJson(path);
  const openCancelDialog = () =>
    openDialog({
      title: "Cancel this order?",
      submitLabel: "Cancel the order",
      isDestructive: true,
      warning: "Its units go to the next buyer at once. This cannot be undone.",
      fields: [{ name: "forgive", label: "Do not count it against the buyer", kind: "flag", value: true }],
      submit: createSubmitHandler(`${path}/cancel`, "Cancelled."),
    });
  const openForgiveDialog = () =>
    openDialog({
      title: "Forgive this order?",
      submitLabel: "Forgive the order",
      warning: "It stops counting as abandoned by this buyer.",
      submit: () => createSubmitHandler(`${path}/cancel`, "Forgiven.")({ forgive: true }),
    });
  const isRefundable = order.status === "paid" || (order.status === "refunded" && order.refunded_amount !== order.amount);
  const buttons = [
    order.status === "reserved" && renderButton("Cancel", openCancelDialog),
    ["expired", "cancelled"].includes(order.status) && renderButton("Forgive", openForgiveDialog),
    isRefundable && renderButton("Refund", () => openRefundDialog(path, order)),
  ];
  return [
    renderRow(renderBadge(order.status), createElement("h1", {}, order.order_no), ...(session.hasRole("shop") ? buttons : [])),
    renderCard(
      "",
      renderProperties({
        Sale: renderLink("sales", order.sale, order.snapshot.name),
        Buyer: order.user,
        Quantity: order.quantity,
        Amount: formatMoney(order),
        Placed: renderTime(order.created_at),
        "Pay by": renderTime(order.expires_at),
        Paid: renderTime(order.paid_at),
        Refunded: renderTime(order.refunded_at),
        "Refunded amount": order.refunds.length > 0 ? formatMoney({ amount: order.refunded_amount, currency: order.currency }) : undefined,
        Metadata: order.metadata ? JSON.stringify(order.metadata) : undefined,
      }),
    ),
    renderCard("Lines", renderLines(order)),
    order.refunds.length > 0 && renderCard("Refunds", renderTable(order.refunds, REFUND_COLUMNS)),
    order.payments.length > 0 &&
      renderCard("Payments", renderTable(order.payments, { ...PAYMENT_COLUMNS, Refund: (payment) => renderSettlement(order.order_no, payment) })),
  ];
}

export const renderRefundsView = () => [
  createElement("h1", {}, "Refunds due"),
  renderCard(
    "",
    renderList(
      "payments?outcome=refund_due",
      {
        Order: (payment) => renderLink("orders", payment.order_no),
        ...PAYMENT_COLUMNS,
        Refund: (payment) => renderSettlement(payment.order_no, payment),
      },
      "No refund is due.",
    ),
  ),
];
