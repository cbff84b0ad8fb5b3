// Sign-in, and routing by the URL fragment.

import { fetchJson, session } from "./api.js";
import { createElement, formatError, renderButton, setChildren } from "./dom.js";
import { renderDrawView, renderDrawsView } from "./draws.js";
import { renderClusterView, renderDeadLettersView } from "./health.js";
import { renderOrderView, renderOrdersView, renderRefundsView } from "./orders.js";
import { renderSaleView, renderSalesView } from "./sales.js";

/** @import { Child } from "./dom.js" */
/** @typedef {Child[] | Promise<Child[]>} Page */

/** @type {Record<string, { title: string, renderIndex: () => Page, renderItem?: (id: string) => Page, isAdminOnly?: boolean }>} */
const VIEWS = {
  sales: { title: "Sales", renderIndex: renderSalesView, renderItem: renderSaleView },
  draws: { title: "Draws", renderIndex: renderDrawsView, renderItem: renderDrawView },
  orders: { title: "Orders", renderIndex: renderOrdersView, renderItem: renderOrderView },
  refunds: { title: "Refunds due", renderIndex: renderRefundsView },
  "dead-letters": { title: "Dead letters", renderIndex: renderDeadLettersView },
  cluster: { title: "Cluster", renderIndex: renderClusterView, isAdminOnly: true },
};

const [header, main] = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("header, main")]);
let latestRenderId = 0;

/** @param {string} [errorMessage] The error from the previous sign-in attempt. */
function showSignIn(errorMessage) {
  const keyInput = createElement("input", { type: "password", name: "key", required: true, autocomplete: "current-password" });
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    session.key = keyInput.value.trim();
    void signIn();
  }
  const hint = createElement("small", {}, "The admin key, or a tenant's. A new server writes its own to seckill-data/admin-key.");
  const error = createElement("p", { className: "error", role: "alert" }, errorMessage);
  setChildren(header, createElement("strong", {}, "seckill"));
  setChildren(
    main,
    createElement(
      "form",
      { className: "card narrow", onsubmit },
      createElement("h1", {}, "Sign in"),
      createElement("label", {}, "Key", keyInput, hint),
      error,
      createElement("button", { className: "primary" }, "Sign in"),
    ),
  );
  keyInput.focus();
}

async function signIn() {
  try {
    session.caller = await fetchJson("tenant");
    await showCurrentView();
  } catch (caughtError) {
    showSignIn(`Not signed in: ${formatError(caughtError)}`);
  }
}

function signOut() {
  session.key = "";
  session.caller = null;
  showSignIn();
}

async function showCurrentView() {
  if (!session.caller) return;
  const [, requestedName, id] = location.hash.split("/");
  const name = Object.hasOwn(VIEWS, requestedName) ? requestedName : "sales";
  const view = VIEWS[name];
  const renderId = ++latestRenderId;
  const allowedViews = Object.entries(VIEWS).filter(([, { isAdminOnly }]) => !isAdminOnly || session.hasRole("admin"));
  const links = allowedViews.map(([viewName, { title }]) =>
    createElement("a", { href: `#/${viewName}`, ariaCurrent: viewName === name ? "page" : null }, title),
  );
  const callerLabel = createElement("small", {}, `${session.caller.tenant}, ${session.caller.role}`);
  setChildren(header, createElement("strong", {}, "seckill"), createElement("nav", {}, ...links), callerLabel, renderButton("Sign out", signOut));

  const renderView = async () => (id && view.renderItem ? view.renderItem(decodeURIComponent(id)) : view.renderIndex());
  const page = await renderView().catch((caughtError) => [createElement("p", { className: "error", role: "alert" }, formatError(caughtError))]);
  if (renderId !== latestRenderId) return;
  setChildren(main, ...page);
  document.title = `${main.querySelector("h1")?.textContent ?? view.title} · seckill`;
  main.focus({ preventScroll: true });
}

window.addEventListener("hashchange", showCurrentView);
window.addEventListener("refresh", showCurrentView);
if (session.key) void signIn();
else showSignIn();
