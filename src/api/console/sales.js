// The sale list and the sale page.

import { fetchJson, sendRequest, session } from "./api.js";
import { openDialog, parseInteger, parseRows } from "./dialog.js";
import {
  createElement,
  formatCount,
  formatMoney,
  refreshView,
  renderBadge,
  renderButton,
  renderLink,
  renderProperties,
  renderRow,
  renderTime,
} from "./dom.js";
import { ID_FIELD, createItem, createStockColumns, createWindowFields, renderItemList, renderItemPage, renderState, updateItem } from "./items.js";
import { renderList, renderTable, renderTabs } from "./list.js";
import { ORDER_COLUMNS, formatLines } from "./orders.js";

/** @import { Json } from "./api.js" */

const STOCK_COLUMNS = createStockColumns("Available", "Sold");

/** @param {Json} sale */
const formatPrice = ({ price, currency }) => formatMoney({ amount: price, currency });

/** @param {Json} sale @returns {import("./dialog.js").Field[]} */
const createSettingsFields = (sale) => [
  ...createWindowFields(sale),
  { name: "max_per_order", label: "Limit per order", kind: "number", value: sale.max_per_order, hint: "Empty: none." },
  { name: "hold_seconds", label: "Seconds to pay", kind: "number", value: sale.hold_seconds, hint: "Empty: orders never expire." },
  { name: "max_abandoned", label: "Abandoned orders that bar a buyer", kind: "number", value: sale.max_abandoned, hint: "Empty: none do." },
  { name: "public", label: "Anyone may read it", kind: "flag", value: sale.public },
  { name: "gated", label: "Tokens must name this sale", kind: "flag", value: sale.gated },
  { name: "waitlist", label: "Waiting list", kind: "flag", value: sale.waitlist },
  { name: "draws_at", label: "Raffle at", kind: "time", value: sale.raffle?.draws_at, hint: "Empty: first come, first served." },
];

/** @param {Json} values */
function buildRequestBody({ variants, draws_at, ...body }) {
  const rows = parseRows(variants, 3).map(([id, stock, price]) => ({ id, stock: parseInteger(stock), price: price || undefined }));
  const raffle = draws_at === undefined ? {} : { raffle: draws_at && { draws_at }, ...(draws_at && { waitlist: true }) };
  return { ...body, ...raffle, ...(rows.length > 0 && { variants: rows }) };
}

const VARIANTS_HINT = "One per line, like “42, 30” or “43, 20, 99.00”: id, stock, and a price if it has its own.";

const openNewSaleDialog = () =>
  openDialog({
    title: "New sale",
    submitLabel: "Create",
    warning: "Without a start, it sells at once.",
    fields: [
      ID_FIELD,
      { name: "name", label: "Name", required: true },
      { name: "price", label: "Price", required: true, hint: "Like 9.90." },
      { name: "currency", label: "Currency", required: true, hint: "Like CNY or USD. It cannot be changed." },
      { name: "stock", label: "Stock", kind: "number", hint: "Empty if it has variants." },
      { name: "variants", label: "Variants", kind: "lines", hint: VARIANTS_HINT },
      ...createSettingsFields({ limit_per_user: 1, hold_seconds: 900, max_abandoned: 3 }),
    ],
    submit: ({ id, stock, currency, ...values }) =>
      createItem("sales", id, buildRequestBody({ ...values, currency: currency.toUpperCase(), stock: stock ?? undefined })),
  });

/** @param {Json} sale */
const openEditSaleDialog = (sale) =>
  openDialog({
    title: "Edit the sale",
    submitLabel: "Save",
    fields: [
      { name: "name", label: "Name", required: true, value: sale.name },
      { name: "price", label: `Price in ${sale.currency}`, required: true, value: sale.price },
      ...(sale.variants
        ? [
            {
              name: "variants",
              label: "Variants to add or reprice",
              kind: /** @type {const} */ ("lines"),
              hint: `${VARIANTS_HINT} Leave out the stock of one that exists.`,
            },
          ]
        : []),
      ...createSettingsFields(sale),
    ],
    // Removing `raffle` requires an explicit `waitlist`, which decides whether its entries are closed.
    submit: ({ waitlist }, { changed }) =>
      updateItem(`sales/${sale.id}`, buildRequestBody("draws_at" in changed ? { ...changed, waitlist } : changed)),
  });

export const renderSalesView = () => [
  renderRow(createElement("h1", {}, "Sales"), session.hasRole("manage") && renderButton("New sale", openNewSaleDialog, "primary")),
  renderItemList("sales", {
    Sale: (sale) => renderLink("sales", sale.id, sale.name),
    State: renderState,
    Price: formatPrice,
    ...STOCK_COLUMNS,
    Starts: (sale) => renderTime(sale.starts_at),
  }),
];

/** @param {Json} sale @returns {Set<string>} */
const getGroupIdsWithStock = (sale) => new Set((sale.groups ?? []).flatMap((/** @type {Json} */ group) => (group.stock ? [group.id] : [])));

/** @param {Json} sale @returns {{ kind: "group" | "variant", part: Json, label: string }[]} */
const listGroupsAndVariants = (sale) =>
  /** @type {const} */ (["group", "variant"]).flatMap((kind) =>
    (sale[`${kind}s`] ?? []).map((/** @type {Json} */ part) => ({ kind, part, label: `${kind} ${part.id}${part.name ? `: ${part.name}` : ""}` })),
  );

/** A variant of a group with stock has no counter of its own. @param {Json} sale @returns {[Json, string][]} */
function listCounters(sale) {
  const groupIdsWithStock = getGroupIdsWithStock(sale);
  return listGroupsAndVariants(sale)
    .filter(({ part }) => part.stock && !groupIdsWithStock.has(part.group))
    .map(({ kind, part, label }) => [{ [kind]: part.id }, label]);
}

/** @param {string} path */
async function openPauseVariantDialog(path) {
  const targets = listGroupsAndVariants(await fetchJson(path));
  openDialog({
    title: "Pause or resume a variant or group",
    submitLabel: "Apply",
    fields: [
      {
        name: "target",
        label: "Action",
        choices: targets.map(({ part, label }, index) => [String(index), `${part.paused ? "Resume" : "Pause"} ${label}`]),
      },
    ],
    submit({ target }) {
      const { kind, part } = targets[target];
      return updateItem(path, { [`${kind}s`]: [{ id: part.id, paused: !part.paused }] });
    },
  });
}

/** @type {import("./list.js").Columns} */
const LISTING_COLUMNS = {
  Name: (part) => part.name ?? "–",
  State: (part) => renderBadge(part.state),
  ...Object.fromEntries(
    Object.entries(STOCK_COLUMNS).map(([title, renderCell]) => [title, (/** @type {Json} */ part) => (part.stock ? renderCell(part) : "–")]),
  ),
};

/** @param {Json} sale */
function renderVariants(sale) {
  const groupIdsWithStock = getGroupIdsWithStock(sale);
  /** @param {Json} variant */
  const formatSharedTotal = ({ max_units }) => (max_units === null ? "shared" : `shared, at most ${formatCount(max_units)}`);
  return renderTable(sale.variants, {
    Variant: (variant) => variant.id,
    ...(sale.groups && { Group: (/** @type {Json} */ variant) => variant.group ?? "–" }),
    ...LISTING_COLUMNS,
    Total: (variant) => (groupIdsWithStock.has(variant.group) ? formatSharedTotal(variant) : STOCK_COLUMNS.Total(variant)),
    Price: (variant) => variant.price,
  });
}

/** @param {Json} sale */
const renderDetails = (sale) => [
  renderProperties({
    Id: sale.id,
    Price: formatPrice(sale),
    Starts: renderTime(sale.starts_at),
    Ends: renderTime(sale.ends_at),
    "Limit per buyer": sale.limit_per_user ?? "none",
    "Limit per order": sale.max_per_order ?? undefined,
    "Seconds to pay": sale.hold_seconds ?? "no limit",
    [sale.drawn ? "Raffle drawn" : "Raffle at"]: sale.raffle ? renderTime(sale.drawn?.at ?? sale.raffle.draws_at) : undefined,
  }),
  sale.groups && renderTable(sale.groups, { Group: (group) => group.id, ...LISTING_COLUMNS }),
  sale.variants && renderVariants(sale),
];

/** @param {string} path @param {Json} entry */
const openRemoveEntryDialog = (path, entry) =>
  openDialog({
    title: "Remove this entry?",
    submitLabel: "Remove",
    isDestructive: true,
    warning: `${entry.user} permanently loses their position in the queue.`,
    submit: () => sendRequest("DELETE", `${path}/entries/mine`, { buyer: entry.user }).then(refreshView),
  });

/** @param {string} id */
export async function renderSaleView(id) {
  const path = `sales/${encodeURIComponent(id)}`;
  const sale = await fetchJson(path);
  const page = renderItemPage({
    path,
    item: sale,
    counters: listCounters(sale),
    actions: [
      renderButton("Edit", () => openEditSaleDialog(sale)),
      sale.variants && renderButton("Pause variants", () => openPauseVariantDialog(path)),
    ],
    getStockSeries: ({ available, reserved, sold }) => ({ available, reserved, sold }),
    rateTitle: "Orders per second",
    getAllocationCount: (current) => current.order_count,
    renderDetails,
  });
  return [
    ...page,
    renderTabs({
      Orders: () => renderList(`orders?sale=${id}`, ORDER_COLUMNS, "There are no orders yet."),
      "Waiting list": () =>
        renderList(
          `${path}/entries?status=waiting`,
          {
            Buyer: (entry) => entry.user,
            Units: formatLines,
            Entered: (entry) => renderTime(entry.created_at),
            Action: (entry) => session.hasRole("shop") && renderButton("Remove", () => openRemoveEntryDialog(path, entry)),
          },
          "Nobody is waiting.",
        ),
      Ledger: () =>
        renderList(
          `${path}/ledger`,
          {
            Time: (movement) => renderTime(movement.created_at),
            Cause: (movement) => [movement.cause, movement.variant ?? movement.group, movement.reason].filter(Boolean).join(", "),
            Order: (movement) => movement.order_no && renderLink("orders", movement.order_no),
            Change: (movement) => formatCount(movement.delta),
            "Available after": (movement) => formatCount(movement.balance.available),
          },
          "Nothing has reached the database yet.",
        ),
    }),
  ];
}
