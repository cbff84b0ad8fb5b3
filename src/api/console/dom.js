// DOM construction. Strings always become text nodes, so user input is never parsed as HTML.

/** @typedef {Node | string | number | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  setChildren(element, ...children);
  return element;
}

/** @param {Element} element @param {...Child} children */
export function setChildren(element, ...children) {
  const visibleChildren = children.filter((child) => child || child === 0);
  element.replaceChildren(...visibleChildren.map((child) => (child instanceof Node ? child : String(child))));
}

/** Like `setChildren`, but preserves the focus and scroll position of tables. @param {Element} element @param {...Child} children */
export function refreshChildren(element, ...children) {
  const findTables = () => /** @type {HTMLElement[]} */ ([...element.querySelectorAll(".scroll")]);
  const previousStates = findTables().map((table) => ({ left: table.scrollLeft, hadFocus: table === document.activeElement }));
  setChildren(element, ...children);
  findTables().forEach((table, index) => {
    table.scrollLeft = previousStates[index]?.left ?? 0;
    if (previousStates[index]?.hadFocus) table.focus({ preventScroll: true });
  });
}

/** @param {string} title @param {...Child} children */
export const renderCard = (title, ...children) =>
  createElement("section", { className: "card" }, title && createElement("h2", {}, title), ...children);

/** @param {...Child} children */
export const renderRow = (...children) => createElement("div", { className: "row" }, ...children);

/** @param {string} label @param {() => unknown} onClick @param {string} [className] */
export const renderButton = (label, onClick, className = "") =>
  createElement("button", { type: "button", className, onclick: () => Promise.resolve().then(onClick).catch(showError) }, label);

/** @param {string} view @param {string} id @param {string} [label] */
export const renderLink = (view, id, label = id) => createElement("a", { href: `#/${view}/${encodeURIComponent(id)}` }, label);

/** @param {string} status */
export const renderBadge = (status) => createElement("span", { className: `badge ${status}` }, status.replace("_", " "));

/** @param {number} number */
export const formatCount = (number) => number.toLocaleString();

/** @param {import("./api.js").Json} payable */
export const formatMoney = ({ amount, currency }) => `${amount} ${currency}`;

const timeFormat = new Intl.DateTimeFormat(undefined, {
  year: "numeric",
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
  timeZoneName: "short",
});

export const TIME_ZONE = timeFormat.resolvedOptions().timeZone;

/** @param {string | null | undefined} utcTimestamp */
export const renderTime = (utcTimestamp) =>
  utcTimestamp ? createElement("time", { dateTime: utcTimestamp, title: utcTimestamp }, timeFormat.format(new Date(utcTimestamp))) : "–";

/** @param {Record<string, Child>} properties Entries with the value `undefined` are omitted. @param {string} [className] */
export function renderProperties(properties, className = "") {
  const definedEntries = Object.entries(properties).filter(([, value]) => value !== undefined);
  const renderProperty = (/** @type {[string, Child]} */ [name, value]) =>
    createElement("div", {}, createElement("dt", {}, name), createElement("dd", {}, value));
  return createElement("dl", { className }, ...definedEntries.map(renderProperty));
}

let noticeTimer = 0;

/** @param {string} text */
export function showNotice(text) {
  const notice = /** @type {Element} */ (document.querySelector("#notice"));
  setChildren(notice, text);
  clearTimeout(noticeTimer);
  noticeTimer = window.setTimeout(() => setChildren(notice), 6000);
}

/** @param {unknown} error */
export const formatError = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
const showError = (error) => showNotice(formatError(error));

/** Renders the current view again. */
export const refreshView = () => window.dispatchEvent(new Event("refresh"));
