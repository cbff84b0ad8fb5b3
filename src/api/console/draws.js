// The draw list and the draw page.

import { fetchJson, sendRequest, session } from "./api.js";
import { openDialog, parseInteger, parseRows } from "./dialog.js";
import {
  createElement,
  formatCount,
  renderBadge,
  renderButton,
  renderCard,
  renderLink,
  renderProperties,
  renderRow,
  renderTime,
  showNotice,
} from "./dom.js";
import { ID_FIELD, createItem, createStockColumns, createWindowFields, renderItemList, renderItemPage, renderState, updateItem } from "./items.js";
import { renderList, renderTable } from "./list.js";

/** @import { Json } from "./api.js" */

const STOCK_COLUMNS = createStockColumns("Left", "Drawn");
const SLOTS_HINT = "One per line, like “15, Pin, 9”: slot, prize, stock, and then a machine and a weight if you use them.";

/** @param {Json} values */
function buildRequestBody({ slots, ...body }) {
  const parseSlot = (/** @type {string[]} */ [id, prize, stock, machine, weight]) => ({
    id,
    prize: prize || undefined,
    stock: parseInteger(stock),
    machine: machine || undefined,
    weight: parseInteger(weight),
  });
  return { ...body, slots: parseRows(slots, 5).map(parseSlot) };
}

const openNewDrawDialog = () =>
  openDialog({
    title: "New draw",
    submitLabel: "Create",
    fields: [
      ID_FIELD,
      { name: "name", label: "Name", required: true },
      { name: "slots", label: "Slots", kind: "lines", required: true, hint: SLOTS_HINT },
      ...createWindowFields({}),
    ],
    submit: ({ id, ...values }) => createItem("draws", id, buildRequestBody(values)),
  });

/** @param {Json} draw */
const openEditDrawDialog = (draw) =>
  openDialog({
    title: "Edit the draw",
    submitLabel: "Save",
    fields: [
      { name: "name", label: "Name", required: true, value: draw.name },
      { name: "slots", label: "Slots to add or change", kind: "lines", hint: `${SLOTS_HINT} Leave out the stock of one that exists.` },
      ...createWindowFields(draw),
    ],
    submit: (_, { changed }) => updateItem(`draws/${draw.id}`, buildRequestBody(changed)),
  });

/** @param {string} path */
const openGenerateCodesDialog = (path) =>
  openDialog({
    title: "Generate codes",
    submitLabel: "Generate and download",
    warning: "The codes are shown only this once.",
    fields: [{ name: "count", label: "How many", kind: "number", required: true, hint: "Up to 2,000." }],
    async submit(body, { idempotencyKey }) {
      const { codes } = await sendRequest("POST", `${path}/codes`, { body, idempotencyKey });
      const href = URL.createObjectURL(new Blob([["code", ...codes, ""].join("\n")], { type: "text/csv" }));
      createElement("a", { href, download: "codes.csv" }).click();
      showNotice(`${formatCount(codes.length)} codes are in codes.csv.`);
    },
  });

/** @param {string} path */
const openRevokeCodesDialog = (path) =>
  openDialog({
    title: "Revoke codes",
    submitLabel: "Revoke",
    isDestructive: true,
    warning: "A revoked code can never be redeemed, even if it is added again. A used code keeps its prize.",
    fields: [{ name: "codes", label: "Codes", kind: "lines", required: true, hint: "One per line, up to 2,000." }],
    async submit(values) {
      const codes = values.codes.split("\n").filter((/** @type {string} */ line) => line.trim());
      const { revoked, used, unknown } = await sendRequest("POST", `${path}/codes/revoke`, { body: { codes } });
      showNotice(`${formatCount(revoked)} revoked, ${formatCount(used)} already used, ${formatCount(unknown)} unknown.`);
    },
  });

export const renderDrawsView = () => [
  renderRow(createElement("h1", {}, "Draws"), session.hasRole("manage") && renderButton("New draw", openNewDrawDialog, "primary")),
  renderItemList("draws", { Draw: (draw) => renderLink("draws", draw.id, draw.name), State: renderState, ...STOCK_COLUMNS }),
];

/** @param {Json} draw */
const renderDetails = (draw) => [
  renderProperties({
    Id: draw.id,
    Codes: formatCount(draw.code_count),
    Starts: renderTime(draw.starts_at),
    Ends: renderTime(draw.ends_at),
    "Limit per buyer": draw.limit_per_user ?? "none",
  }),
  renderTable(draw.slots, {
    Machine: (slot) => slot.machine ?? "any",
    Slot: (slot) => slot.id,
    Prize: (slot) => slot.prize,
    Weight: (slot) => slot.weight ?? "–",
    ...STOCK_COLUMNS,
  }),
];

/** @param {string} id */
export async function renderDrawView(id) {
  const path = `draws/${encodeURIComponent(id)}`;
  const draw = await fetchJson(path);
  const page = renderItemPage({
    path,
    item: draw,
    counters: draw.slots.map((/** @type {Json} */ { id: slot, machine, prize }) => [{ slot, machine }, `${machine ?? ""} ${slot}: ${prize}`]),
    actions: [
      renderButton("Edit", () => openEditDrawDialog(draw)),
      renderButton("Generate codes", () => openGenerateCodesDialog(path)),
      renderButton("Revoke codes", () => openRevokeCodesDialog(path)),
    ],
    getStockSeries: ({ available, sold }) => ({ left: available, drawn: sold }),
    rateTitle: "Prizes per second",
    getAllocationCount: (current) => current.stock.sold,
    renderDetails,
  });
  return [
    ...page,
    renderCard(
      "Results",
      renderList(
        `${path}/results`,
        {
          Result: (result) => result.result_no,
          Buyer: (result) => result.user,
          Prize: (result) => result.prize,
          Machine: (result) => result.machine ?? "–",
          Status: (result) => renderBadge(result.status),
          Won: (result) => renderTime(result.created_at),
        },
        "Nothing has been won yet.",
      ),
    ),
  ];
}
