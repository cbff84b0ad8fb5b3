// Tables, and lists that are fetched one page at a time.

import { fetchJson } from "./api.js";
import { TIME_ZONE, createElement, formatError, renderButton, renderRow, setChildren } from "./dom.js";

/** @import { Json } from "./api.js" */
/** @typedef {Record<string, (item: Json) => import("./dom.js").Child>} Columns */

const PAGE_SIZE = 25;

/** @param {Json[]} items @param {Columns} columns */
export function renderTable(items, columns) {
  const headerRow = createElement("tr", {}, ...Object.keys(columns).map((name) => createElement("th", { scope: "col" }, name)));
  const rows = items.map((item) => createElement("tr", {}, ...Object.values(columns).map((renderCell) => createElement("td", {}, renderCell(item)))));
  return createElement(
    "div",
    { className: "scroll", tabIndex: 0 },
    createElement("table", {}, createElement("thead", {}, headerRow), createElement("tbody", {}, ...rows)),
  );
}

/** @param {string} path @param {Columns} columns @param {string} emptyMessage */
export function renderList(path, columns, emptyMessage) {
  const rows = createElement("div");
  const pager = renderRow();
  const fromInput = createElement("input", { type: "datetime-local", name: "from", onchange: () => showPage([]) });
  /** @param {string[]} cursors The `after` cursor of each page from the second to the requested one. */
  async function showPage(cursors) {
    const hadFocus = pager.contains(document.activeElement);
    const refreshButton = renderButton("Refresh", () => showPage(cursors));
    try {
      const fromParameter = fromInput.value && `&from=${new Date(fromInput.value).toISOString()}`;
      const page = await fetchJson(`${path}${path.includes("?") ? "&" : "?"}limit=${PAGE_SIZE}&after=${cursors.at(-1) ?? ""}${fromParameter}`);
      setChildren(
        rows,
        page.data.length > 0
          ? renderTable(page.data, columns)
          : createElement("p", { className: "quiet" }, fromParameter ? "There is nothing from this time on." : emptyMessage),
      );
      const earlierButton = cursors.length > 0 && renderButton("Earlier", () => showPage(cursors.slice(0, -1)));
      setChildren(pager, earlierButton, page.next && renderButton("Later", () => showPage([...cursors, page.next])), refreshButton);
    } catch (caughtError) {
      setChildren(rows, createElement("p", { className: "error", role: "alert" }, formatError(caughtError)));
      setChildren(pager, refreshButton);
    }
    if (hadFocus) pager.querySelector("button")?.focus();
  }
  void showPage([]);
  return createElement(
    "div",
    { className: "list" },
    rows,
    renderRow(pager, createElement("label", { className: "row quiet from" }, `From (${TIME_ZONE})`, fromInput)),
  );
}

/** Shows one of `panels`, rendering it when its tab is selected. @param {Record<string, () => Node>} panels */
export function renderTabs(panels) {
  const body = createElement("div");
  const selectTab = (/** @type {string} */ selectedName) => {
    buttons.forEach((tab) => (tab.ariaPressed = String(tab.textContent === selectedName)));
    setChildren(body, panels[selectedName]());
  };
  const buttons = Object.keys(panels).map((name) => renderButton(name, () => selectTab(name)));
  selectTab(Object.keys(panels)[0]);
  return createElement("section", { className: "card list" }, renderRow(...buttons), body);
}
