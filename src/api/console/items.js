// Components shared by the sale page and the draw page.

import { sendRequest, session } from "./api.js";
import { openDialog } from "./dialog.js";
import {
  createElement,
  formatCount,
  refreshChildren,
  refreshView,
  renderBadge,
  renderButton,
  renderCard,
  renderProperties,
  renderRow,
  setChildren,
  showNotice,
} from "./dom.js";
import { renderList } from "./list.js";
import { createChart, startPolling } from "./live.js";

/** @import { Json } from "./api.js" */
/** @import { Field } from "./dialog.js" */
/** @import { Child } from "./dom.js" */

/** @param {string} availableTitle @param {string} soldTitle @returns {import("./list.js").Columns} */
export const createStockColumns = (availableTitle, soldTitle) => ({
  [availableTitle]: (item) => formatCount(item.stock.available),
  [soldTitle]: (item) => formatCount(item.stock.sold),
  Total: (item) => formatCount(item.stock.total),
});

/** @param {Json} item @returns {Field[]} */
export const createWindowFields = (item) => [
  { name: "starts_at", label: "Starts", kind: "time", value: item.starts_at, hint: "Empty: at once." },
  { name: "ends_at", label: "Ends", kind: "time", value: item.ends_at, hint: "Empty: never." },
  { name: "limit_per_user", label: "Limit per buyer", kind: "number", value: item.limit_per_user, hint: "Empty: none." },
];

/** @type {Field} */
export const ID_FIELD = { name: "id", label: "Id", required: true, hint: "For URLs: letters, digits, _ . and -. It cannot be changed." };

/** @param {"sales" | "draws"} kind @param {string} id @param {Json} body */
export async function createItem(kind, id, body) {
  await sendRequest("PUT", `${kind}/${encodeURIComponent(id)}`, { body });
  location.hash = `#/${kind}/${id}`;
}

/** @param {string} path @param {Json} body */
export async function updateItem(path, body) {
  await sendRequest("PATCH", path, { body });
  showNotice("Saved.");
  refreshView();
}

/** @param {Json} item */
export const renderState = (item) => renderBadge(item.archived ? "archived" : item.state);

/** @param {"sales" | "draws"} kind @param {import("./list.js").Columns} columns */
export function renderItemList(kind, columns) {
  const list = createElement("div");
  const showList = () => setChildren(list, renderList(archivedInput.checked ? `${kind}?archived=true` : kind, columns, `There are no ${kind} yet.`));
  /** @type {HTMLInputElement} */
  const archivedInput = createElement("input", { type: "checkbox", name: "archived", onchange: showList });
  showList();
  return renderCard("", list, createElement("label", { className: "row quiet" }, archivedInput, "Show archived"));
}

/** @param {string} path @param {Json} item */
const openDeleteDialog = (path, item) =>
  openDialog({
    title: `Delete ${item.name}?`,
    submitLabel: "Delete permanently",
    isDestructive: true,
    warning: "This cannot be undone. Once it has had an order, an entry or a result, it can only be archived.",
    async submit() {
      await sendRequest("DELETE", path);
      showNotice("Deleted.");
      location.hash = `#/${path.split("/")[0]}`;
    },
  });

/** @param {string} path @param {[Json, string][]} counters For each variant, group or slot: the request fields that identify it, and its label. */
function openRestockDialog(path, counters) {
  /** @type {Field[]} */
  const counterFields =
    counters.length > 0 ? [{ name: "part", label: "Of", choices: counters.map(([, label], index) => [String(index), label]) }] : [];
  openDialog({
    title: "Change the stock",
    submitLabel: "Change stock",
    warning: "Added units go on sale at once, and what is sold cannot be taken back.",
    fields: [
      ...counterFields,
      { name: "delta", label: "Units to add", kind: "number", required: true, hint: "Negative to remove." },
      { name: "reason", label: "Reason" },
    ],
    async submit({ part, delta, reason }, { idempotencyKey }) {
      await sendRequest("POST", `${path}/stock`, { body: { ...counters[part]?.[0], delta, reason: reason || null }, idempotencyKey });
      showNotice("The stock has been changed.");
      refreshView();
    },
  });
}

/**
 * @param {object} page
 * @param {string} page.path
 * @param {Json} page.item
 * @param {[Json, string][]} page.counters
 * @param {Child[]} page.actions
 * @param {(stock: Json) => Record<string, number>} page.getStockSeries Maps the stock to the values of the chart's series.
 * @param {string} page.rateTitle
 * @param {(item: Json) => number} page.getAllocationCount Returns the item's total number of orders or results.
 * @param {(item: Json) => Child[]} page.renderDetails
 */
export function renderItemPage({ path, item, counters, actions, getStockSeries, rateTitle, getAllocationCount, renderDetails }) {
  const stateBadge = createElement("span");
  const countsCard = renderCard("");
  const detailsCard = createElement("section", { className: "card list" });
  const stockChart = createChart("Stock", Object.keys(getStockSeries(item.stock)));
  const rateChart = createChart(rateTitle, ["rate"]);
  let previous = item;
  const pauseButton = renderButton("", () => updateItem(path, { paused: !previous.paused }));
  const archiveButton = renderButton("", () => updateItem(path, { archived: !previous.archived }));
  /** @param {Json} current */
  function showItem(current) {
    const elapsedSeconds = (Date.parse(current.server_time) - Date.parse(previous.server_time)) / 1000;
    setChildren(stateBadge, renderState(current));
    const counts = Object.entries({ ...getStockSeries(current.stock), total: current.stock.total, waiting: current.waiting });
    setChildren(countsCard, renderProperties(Object.fromEntries(counts.map(([name, number]) => [name, number?.toLocaleString()])), "figures"));
    refreshChildren(detailsCard, ...renderDetails(current));
    setChildren(pauseButton, current.paused ? "Resume" : "Pause");
    pauseButton.hidden = current.archived;
    setChildren(archiveButton, current.archived ? "Unarchive" : "Archive");
    stockChart.addSample(getStockSeries(current.stock));
    rateChart.addSample({ rate: elapsedSeconds > 0 ? Math.round((getAllocationCount(current) - getAllocationCount(previous)) / elapsedSeconds) : 0 });
    previous = current;
  }
  showItem(item);
  const restockButton = renderButton("Restock", () => openRestockDialog(path, counters));
  const deleteButton = renderButton("Delete", () => openDeleteDialog(path, item));
  const buttons = session.hasRole("manage") ? [...actions, pauseButton, restockButton, archiveButton, deleteButton] : [];
  return [
    renderRow(stateBadge, createElement("h1", {}, item.name), ...buttons),
    startPolling(path, showItem),
    countsCard,
    createElement("div", { className: "pair" }, stockChart.element, rateChart.element),
    detailsCard,
  ];
}
